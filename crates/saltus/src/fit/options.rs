//! What a user can ask of a fit.

use saltus_learn::{Base, Network, Wishes};
use saltus_solve::Projection;
use serde::{Deserialize, Serialize};

use crate::{Result, require, require_positive};

/// The order of the differential equation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Velocities are recognised, and estimated if the columns leave their own rates open.
    #[serde(rename = "auto")]
    Auto,
    /// The rate of every column is learned.
    #[serde(rename = "1")]
    First,
    /// Only accelerations are learned. A column that no other is the rate of gets an estimated velocity.
    #[serde(rename = "2")]
    Second,
}

/// The precision of training. Prediction is always in f64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    /// Twice as fast, and enough for increments.
    F32,
    /// For very clean data.
    F64,
}

/// The options of [`fit`](crate::fit()). Those that are `None` are chosen by the recipe.
#[derive(Clone, Debug)]
pub struct FitOptions {
    /// How many invariants to learn, besides the known ones. By default, as many as the data bears out.
    pub invariants: Option<usize>,
    /// Whether to look for formulas. Without them, networks do everything.
    pub library: bool,
    /// Whether to look for jumps of the state and switches of the flow.
    pub events: bool,
    /// Invariants that are known, as formulas of the columns.
    pub known: Vec<String>,
    /// The flow's kind of network. By default, formulas and networks compete.
    pub base: Option<Base>,
    /// The order of the equation.
    pub order: Order,
    /// Columns that are positions.
    pub positions: Vec<String>,
    /// Their velocities or momenta, in the same order. Without them, velocities are found or estimated.
    pub velocities: Vec<String>,
    /// Columns that are angles, besides those that the data shows to be.
    pub angles: Vec<String>,
    /// Columns that drive the flow, and are not predicted.
    pub inputs: Vec<String>,
    /// How the invariants are kept.
    pub projection: Projection,
    /// Whether to follow the recipe of the FINDE paper.
    pub paper: bool,
    /// The share of the data that is kept out of training, to choose the weights and to score them.
    pub holdout: f64,
    /// By default f32, or f64 where a network is trained beside formulas, which may need its range.
    pub dtype: Option<Dtype>,
    /// The most seconds to take. A fit that it shortens depends on the machine's speed.
    pub budget: Option<f64>,
    /// Seeds the weights, the held-out runs and the batches.
    pub seed: u64,
    /// Steps of the optimiser.
    pub steps: Option<usize>,
    /// Units in each hidden layer.
    pub width: Option<usize>,
    /// Hidden layers.
    pub depth: Option<usize>,
    /// A folder in which networks' training keeps its progress. The same fit, given it again, goes on from there.
    pub journal: Option<std::path::PathBuf>,
    /// For a model file without networks: how many guesses at its parameters to improve side by side. By default a few
    /// are tried, until one fits.
    pub starts: Option<usize>,
    /// The card that trains the networks, or solves a model file's runs.
    pub card: Option<crate::Card>,
}

impl Default for FitOptions {
    fn default() -> Self {
        FitOptions {
            invariants: None,
            library: true,
            events: true,
            known: Vec::new(),
            base: None,
            order: Order::Auto,
            positions: Vec::new(),
            velocities: Vec::new(),
            angles: Vec::new(),
            inputs: Vec::new(),
            projection: Projection::Discrete,
            paper: false,
            holdout: 0.1,
            dtype: None,
            budget: None,
            seed: 0,
            steps: None,
            width: None,
            depth: None,
            journal: None,
            starts: None,
            card: None,
        }
    }
}

impl FitOptions {
    pub(super) fn check(&self) -> Result<()> {
        require((0.0..1.0).contains(&self.holdout), "--holdout must be from 0 to below 1")?;
        require_positive("--budget", self.budget)?;
        require(self.steps != Some(0), "--steps must be at least 1")?;
        require(self.starts.is_none(), "--starts needs --model")?;
        require(self.depth != Some(0), "--depth must be at least 1")?;
        let hidden = vec![self.width.unwrap_or(1); self.depth.unwrap_or(3).min(1000)];
        Network::new(1, &hidden, 1).check().map_err(|limits| format!("{limits}; change --width or --depth"))?;
        require(!self.paper || self.inputs.is_empty(), "the paper's recipe has no inputs; drop --preset or --inputs")?;
        require(
            self.velocities.is_empty() || self.velocities.len() == self.positions.len(),
            "--velocities needs --positions with as many columns, in the same order",
        )?;
        require(
            self.order != Order::First || self.base == Some(Base::Hnn) || self.positions.is_empty(),
            "--positions makes the equation one of second order; drop it or --order 1",
        )?;
        require(
            !(self.paper && self.invariants > Some(0) && self.projection == Projection::None),
            "the paper's recipe learns invariants through the projection alone; choose another --projection",
        )
    }

    pub(super) fn wishes(&self) -> Wishes {
        let FitOptions { base, library: has_library, paper: is_paper, steps, width, depth, .. } = *self;
        Wishes {
            base,
            has_library,
            is_paper,
            is_double: self.dtype.map(|dtype| dtype == Dtype::F64),
            steps,
            width,
            depth,
        }
    }
}

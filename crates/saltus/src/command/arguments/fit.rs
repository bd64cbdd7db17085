//! The command line of `fit`.

use std::path::PathBuf;

use clap::Args;

use super::{Auto, Data, named, named_or_auto};
use crate::{Base, Card, Dtype, FitOptions, Model, Order, Progress, Projection, Runs};

#[derive(Args)]
pub struct Fit {
    #[command(flatten)]
    pub data: Data,
    /// The folder for the model and its summary [default: <the data's stem>.fit]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Go on from where the same fit was stopped or killed
    #[arg(long)]
    pub resume: bool,
    /// A model file whose marked parameters and networks are to be learned
    #[arg(long, value_name = "FILE.toml", conflicts_with_all = ["invariants", "known", "base", "order", "positions", "velocities", "angles", "library", "events", "projection", "preset", "holdout", "dtype", "width", "depth"])]
    pub model: Option<PathBuf>,
    /// How many invariants to learn: auto, for as many as the data bears out, or their number
    #[arg(long, value_name = "N", default_value = "auto", value_parser = count_of_invariants)]
    invariants: Auto<usize>,
    /// Whether to look for jumps of the state and switches of the flow
    #[arg(long, default_value = "auto", value_parser = ["auto", "off"])]
    events: String,
    /// Whether to look for formulas; off leaves the flow and the invariants to networks
    #[arg(long, default_value = "on", value_parser = ["on", "off"])]
    library: String,
    /// An invariant that is known, as a formula of the columns; may be repeated
    #[arg(long, value_name = "FORMULA", allow_hyphen_values = true)]
    known: Vec<String>,
    /// The flow: auto, or a network of the kind node (a neural ODE), hnn (Hamiltonian) or cnn (on a grid)
    #[arg(long, default_value = "auto", value_parser = named_or_auto::<Base>)]
    base: Auto<Base>,
    /// auto, 1 or 2; at 2 only accelerations are learned, and missing velocities are estimated
    #[arg(long, default_value = "auto", value_parser = named::<Order>)]
    order: Order,
    /// Columns that are positions
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    positions: Vec<String>,
    /// Their velocities or momenta, in the same order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    velocities: Vec<String>,
    /// Columns that are angles
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    angles: Vec<String>,
    /// How invariants are kept: discrete (dFINDE), continuous (cFINDE) or none
    #[arg(long, default_value = "discrete", value_parser = named::<Projection>)]
    projection: Projection,
    /// Follow the recipe of the FINDE paper
    #[arg(long, value_parser = ["paper"])]
    preset: Option<String>,
    /// The share of the data that is kept out of training
    #[arg(long, value_name = "FRACTION", default_value_t = FitOptions::default().holdout, allow_hyphen_values = true)]
    holdout: f64,
    /// The precision of training: f32 or f64 [default: f32, or f64 beside formulas]
    #[arg(long, value_parser = named::<Dtype>)]
    dtype: Option<Dtype>,
    /// The most time to take
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true)]
    budget: Option<f64>,
    /// Seeds the weights, the held-out runs and the batches
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Steps of the optimiser [default: by the amount of data]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Units in each hidden layer [default: 64, or more for many states]
    #[arg(long, value_name = "N")]
    width: Option<usize>,
    /// Hidden layers [default: 3]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Guesses at a model file's parameters to improve side by side [default: until one fits, or several agree]
    #[arg(long, value_name = "N")]
    starts: Option<usize>,
}

impl Fit {
    /// Fits the data, with a model file or without.
    pub fn run(
        &self,
        data: Runs,
        model: Option<&Model>,
        journal: Option<PathBuf>,
        card: Option<Card>,
        progress: Progress<'_>,
    ) -> crate::Result<crate::Fit> {
        let options = FitOptions { journal, card, ..self.options() };
        match model {
            Some(model) => crate::fit_model(model, &data, &options, progress),
            None => crate::fit(data, &options, progress),
        }
    }

    pub fn options(&self) -> FitOptions {
        let Fit { invariants, base, order, projection, holdout, dtype, budget, seed, steps, width, depth, .. } = *self;
        let (known, positions, velocities) = (self.known.clone(), self.positions.clone(), self.velocities.clone());
        let paper = self.preset.is_some();
        FitOptions {
            invariants,
            events: self.events == "auto",
            library: self.library == "on",
            angles: self.angles.clone(),
            inputs: self.data.inputs.clone(),
            known,
            base,
            order,
            positions,
            velocities,
            projection,
            paper,
            holdout,
            dtype,
            budget,
            seed,
            steps,
            width,
            depth,
            journal: None,
            starts: self.starts,
            card: None,
        }
    }
}

fn count_of_invariants(text: &str) -> Result<Auto<usize>, &'static str> {
    (text != "auto").then(|| text.parse().map_err(|_| "give auto, or their number, such as 0, 1 or 2")).transpose()
}

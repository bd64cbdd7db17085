//! The command lines that use a model.

use std::path::PathBuf;

use clap::Args;

use super::{Data, named};
use crate::{Method, Model, Projection, SimulateOptions};

#[derive(Args)]
pub struct ModelAndData {
    /// A fit's folder, a .safetensors file or a model file
    pub model: PathBuf,
    #[command(flatten)]
    pub data: Data,
}

/// The files that a model may be read from.
pub fn sources_of(model: &std::path::Path) -> [PathBuf; 2] {
    [model.to_owned(), model.join(Model::FILE_NAME)]
}

impl ModelAndData {
    /// The files that are read.
    pub fn sources(&self) -> Vec<PathBuf> {
        [&self.data.paths[..], &sources_of(&self.model)].concat()
    }
}

#[derive(Args)]
pub struct Predict {
    #[command(flatten)]
    pub input: ModelAndData,
    /// The last time of a grid from each run's first [default: the run's own times]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    pub until: Option<f64>,
    /// The grid's spacing [default: that of the training data]
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    pub every: Option<f64>,
    /// How many leading rows to estimate the start from [default: the fewest that the model needs]
    #[arg(long, value_name = "N")]
    pub given: Option<usize>,
    /// Add <name>_low and <name>_high, between which this share of new measurements will lie, such as 0.9
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    pub bands: Option<f64>,
    /// The CSV file to write the events to
    #[arg(long, value_name = "FILE")]
    pub events_out: Option<PathBuf>,
    /// The CSV file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Predict {
    pub fn options(&self) -> crate::PredictOptions {
        crate::PredictOptions { until: self.until, every: self.every, given: self.given, bands: self.bands }
    }
}

#[derive(Args)]
pub struct Score {
    #[command(flatten)]
    pub input: ModelAndData,
    /// Rows by which a prediction may be early or late
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub slack: usize,
}

#[derive(Args)]
pub struct Invariants {
    #[command(flatten)]
    pub input: ModelAndData,
    /// The CSV file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

/// What varies between the runs of a model file.
#[derive(Args)]
pub struct Draws {
    /// How many runs to make, each with its own random start and events
    #[arg(long, value_name = "N", default_value_t = 1)]
    runs: usize,
    /// Seeds the random starts and events
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// A new value for a parameter or a start value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, f64)>,
}

impl Draws {
    pub(super) fn between(&self, t0: f64, until: f64) -> SimulateOptions {
        SimulateOptions { t0, runs: self.runs, seed: self.seed, set: self.set.clone(), ..SimulateOptions::until(until) }
    }
}

#[derive(Args)]
pub struct Simulate {
    /// A model file
    pub model: PathBuf,
    /// The first time
    #[arg(long, value_name = "T", default_value_t = 0.0, allow_hyphen_values = true)]
    t0: f64,
    /// The last time [default: that of a reward]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    until: Option<f64>,
    /// The time between rows [default: rows at the two ends alone]
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    every: Option<f64>,
    #[command(flatten)]
    draws: Draws,
    /// euler, midpoint, leapfrog, heun2, heun3, rk4 or rk38 with fixed steps; heun-euler, bosh3, dopri5, tsit5, dop853 or rodas4 [default: dop853]
    #[arg(long, value_parser = named::<Method>)]
    method: Option<Method>,
    /// A fixed step [default: chosen by the method, or else --every]
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    step: Option<f64>,
    /// The relative tolerance [default: 1e-9]
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    rtol: Option<f64>,
    /// The absolute tolerance [default: from each state's scale]
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    atol: Option<f64>,
    /// How invariants are kept: discrete, continuous or none [default: discrete]
    #[arg(long, value_parser = named::<Projection>)]
    projection: Option<Projection>,
    /// The most steps that a run may try [default: 10000000]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// Give the derivatives of the last state and of the events' times; this implies --json
    #[arg(long)]
    pub gradient: bool,
    /// The CSV file to write the events to
    #[arg(long, value_name = "FILE")]
    pub events_out: Option<PathBuf>,
    /// The CSV file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Simulate {
    pub fn options(&self, model: &crate::Model) -> crate::Result<SimulateOptions> {
        let Simulate { t0, until, every, method, step, rtol, atol, projection, max_steps, gradient, .. } = *self;
        let until = until.or(model.span().map(|span| span[1])).ok_or("give the last time, with --until".to_owned())?;
        Ok(SimulateOptions {
            every,
            method,
            step,
            rtol,
            atol,
            projection,
            max_steps,
            gradient,
            ..self.draws.between(t0, until)
        })
    }
}

#[derive(Args)]
pub struct Export {
    /// A fit's folder, a .safetensors file or a model file
    pub model: PathBuf,
    /// c, one file with the solver; or onnx, the flow, invariants, guards and updates [default: by the ending of --out, or c]
    #[arg(long, value_parser = ["c", "onnx"])]
    pub format: Option<String>,
    /// The file to write [default: <the model's stem>.c or .onnx]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

fn assignment(text: &str) -> Result<(String, f64), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(name, value)| Some((name.trim().to_owned(), value.trim().parse().ok()?)));
    parsed.ok_or("give a name and a number, as in g=9.81")
}

//! The command lines of point processes and control.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use saltus_data::Source;

use super::data::Layout;
use super::solve::Draws;
use super::{Auto, named, named_or_auto};
use crate::{
    ControlOptions, Error, Estimator, Events, Model, ProcessKind, ProcessOptions, ReadOptions, Result, SimulateOptions,
};

#[derive(Subcommand)]
pub enum Process {
    /// Learn a point process from files of event times, and write it to a folder
    Fit(ProcessFit),
    /// Give the log-likelihood of events, and test the fit
    Score(ProcessScore),
    /// Draw events
    Sample(ProcessSample),
}

#[derive(Args)]
pub struct EventFiles {
    /// Tables with a row for each event
    #[arg(required = true, value_name = "DATA")]
    pub paths: Vec<PathBuf>,
    /// The time column, by name or by number from 1 [default: the only one that could be]
    #[arg(long, value_name = "COL", help_heading = "Reading data")]
    time: Option<String>,
    /// The column that tells runs apart [default: `run`]
    #[arg(long, value_name = "COL", help_heading = "Reading data")]
    run: Option<String>,
    /// The column that tells kinds of event apart [default: `mark` or `event`]
    #[arg(long, value_name = "COL", help_heading = "Reading data")]
    mark: Option<String>,
    /// When each run was watched [default: from its first event, which is not scored, to its last]
    #[arg(long, value_name = "A,B", value_parser = window, allow_hyphen_values = true)]
    pub window: Option<[f64; 2]>,
    #[command(flatten)]
    layout: Layout,
}

impl EventFiles {
    /// Reads them as the model's own were read, unless the options say otherwise.
    pub fn read(&self, sources: Vec<Source<'_>>, model: Option<&Model>) -> Result<Events> {
        let options = ReadOptions { time: self.time.clone(), run: self.run.clone(), ..self.layout.options() };
        let options = model.map_or(options.clone(), |model| model.reading(&options, false));
        Ok(saltus_data::read_events(sources, &options, self.mark.as_deref(), self.window)?)
    }
}

#[derive(Args)]
pub struct ProcessFit {
    #[command(flatten)]
    pub events: EventFiles,
    /// The folder for the model and its summary [default: <the data's stem>.fit]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// auto, for the best on held-out events; poisson; change, a rate that changes once; periodic; hawkes; or neural
    #[arg(long, default_value = "auto", value_parser = named_or_auto::<ProcessKind>)]
    kind: Auto<ProcessKind>,
    /// A model file whose marked parameters and networks are to be learned
    #[arg(long, value_name = "FILE.toml", conflicts_with_all = ["kind", "holdout"])]
    pub model: Option<PathBuf>,
    /// The share of the events, the last ones, that the kinds are compared on
    #[arg(long, value_name = "FRACTION", default_value_t = ProcessOptions::default().holdout, allow_hyphen_values = true)]
    holdout: f64,
    /// Steps of the optimiser [default: 600 for a network, 200 for a model file]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// The most time to train for
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true)]
    budget: Option<f64>,
    /// Seeds a network's batches
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl ProcessFit {
    pub fn options(&self, model: Option<Model>) -> ProcessOptions {
        let ProcessFit { kind, holdout, steps, budget, seed, .. } = *self;
        ProcessOptions { model, kind, holdout, steps, budget, seed }
    }
}

#[derive(Args)]
pub struct ProcessScore {
    /// A fit's folder, a .safetensors file or a model file
    pub model: PathBuf,
    #[command(flatten)]
    pub events: EventFiles,
    /// Give the log-likelihood's derivative in each parameter; this implies --json
    #[arg(long)]
    pub gradient: bool,
}

#[derive(Args)]
pub struct ProcessSample {
    /// A fit's folder, a .safetensors file or a model file
    pub model: PathBuf,
    /// The first time and the last [default: those of the fit]
    #[arg(long, value_name = "A,B", value_parser = window, allow_hyphen_values = true)]
    window: Option<[f64; 2]>,
    #[command(flatten)]
    draws: Draws,
    /// The most steps that a run may try [default: 10000000, or fewer if there are many runs]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// In place of the events, give the mean reward and its gradient, by pathwise or reinforce, as JSON
    #[arg(long, value_name = "ESTIMATOR", value_parser = named::<Estimator>, num_args = 0..=1, default_missing_value = "pathwise", conflicts_with = "out")]
    pub gradient: Option<Estimator>,
    /// The CSV file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl ProcessSample {
    pub fn options(&self, model: &Model) -> Result<SimulateOptions> {
        let [t0, until] = self
            .window
            .or(model.span())
            .ok_or_else(|| Error("the model has no window of its own; give --window".to_owned()))?;
        // Events are held in memory, so many runs that all explode must each give up sooner.
        let options = self.draws.between(t0, until);
        let affordable = (200_000_000 / options.runs.max(1)).clamp(10_000, crate::model::DEFAULT_MAX_STEPS);
        Ok(SimulateOptions { max_steps: self.max_steps.or(Some(affordable)), ..options })
    }
}

#[derive(Args)]
pub struct Control {
    /// A model file with [controls] and a [reward]
    pub model: PathBuf,
    /// The folder for the policy and its summary [default: <the model's stem>.policy]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Switch at fixed thresholds, so that one start gives one schedule
    #[arg(long)]
    deterministic: bool,
    /// The last time [default: `until` in the file's reward]
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    until: Option<f64>,
    /// How often the policy looks at the state, over the whole time
    #[arg(long, value_name = "N", default_value_t = ControlOptions::default().looks)]
    looks: usize,
    /// The gradient: pathwise, or reinforce for comparison
    #[arg(long, default_value = "pathwise", value_parser = named::<Estimator>)]
    estimator: Estimator,
    /// Steps of the optimiser
    #[arg(long, value_name = "N", default_value_t = ControlOptions::default().steps)]
    steps: usize,
    /// The most time to train for
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true)]
    budget: Option<f64>,
    /// Seeds the weights and the runs
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Control {
    pub fn options(&self) -> ControlOptions {
        let Control { until, deterministic, estimator, looks, steps, budget, seed, .. } = *self;
        ControlOptions { until, deterministic, estimator, looks, steps, budget, seed }
    }
}

fn window(text: &str) -> std::result::Result<[f64; 2], &'static str> {
    let ends = text
        .split_once(',')
        .and_then(|(from, to)| Some([saltus_data::parse_time(from)?, saltus_data::parse_time(to)?]));
    ends.filter(|[from, to]| from < to).ok_or("give a time and a later one, as in 0,100")
}

//! The command line.

mod process;

use std::path::PathBuf;

use crate::{
    Base, DateOrder, Decimal, Dtype, FitOptions, Method, Model, Order, Progress, Projection, ReadOptions, Runs,
    SimulateOptions, Study,
};
use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

pub use process::{Control, EventFiles, Process, ProcessFit, ProcessSample, ProcessScore};

/// Learns a dynamical system from its trajectories: how it flows, what it conserves, and where it jumps.
#[derive(Parser)]
#[command(name = "saltus", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Learn a model from measured runs, and write it to a folder
    Fit(Fit),
    /// Predict each run of the data from its start
    Predict(Predict),
    /// Measure a model's 1-step error, valid prediction time and drift of invariants
    Score(Score),
    /// Give the invariants' values at each row of the data
    Invariants(Invariants),
    /// Show how files are read
    Inspect(Data),
    /// Solve a model file
    Simulate(Simulate),
    /// Write a model so that it runs without Saltus
    Export(Export),
    /// Fit, score or sample a point process
    #[command(subcommand)]
    Process(Process),
    /// Learn when to switch a model file's controls
    Control(Control),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Simulate a pendulum, fit a model to it and predict with that
    Demo {
        /// The folder for the files
        #[arg(long, value_name = "DIR", default_value = "saltus-demo")]
        out: PathBuf,
    },
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Every command")]
pub struct Common {
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Overwrite earlier results
    #[arg(long, global = true)]
    pub force: bool,
    /// How many threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Where predict, score and simulate solve their runs
    #[arg(long, global = true, default_value = "cpu")]
    pub device: Device,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Device {
    Cpu,
    Cuda,
}

#[derive(Args)]
pub struct Data {
    /// Tables, each of one run or several: CSV, xlsx, xls, ods, npy, npz, mat or Parquet
    #[arg(required = true, value_name = "DATA")]
    pub paths: Vec<PathBuf>,
    /// The time column, by name or by number from 1 [default: `t` or `time`]
    #[arg(long, value_name = "COL", help_heading = "Reading data")]
    time: Option<String>,
    /// The time between rows, for a file with no time column
    #[arg(long, value_name = "X", help_heading = "Reading data", allow_hyphen_values = true)]
    dt: Option<f64>,
    /// The column that tells runs apart [default: `run`]
    #[arg(long, value_name = "COL", help_heading = "Reading data")]
    run: Option<String>,
    /// The state's columns [default: all the others]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading data")]
    columns: Vec<String>,
    /// Columns that drive the flow, and are not predicted [default: those of the model]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading data")]
    inputs: Vec<String>,
    #[command(flatten)]
    layout: Layout,
}

/// What a file leaves open about its own form.
#[derive(Args)]
pub struct Layout {
    /// Lines to ignore at the top of each file
    #[arg(long, value_name = "N", help_heading = "Reading data")]
    skip: Option<usize>,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "MARK", value_parser = decimal, help_heading = "Reading data")]
    decimal: Option<Decimal>,
    /// The order of a date such as 01/02/2024: dmy or mdy
    #[arg(long, value_name = "ORDER", value_parser = named::<DateOrder>, help_heading = "Reading data")]
    dates: Option<DateOrder>,
    /// A workbook's sheet, by name or by number from 1
    #[arg(long, value_name = "SHEET", help_heading = "Reading data")]
    sheet: Option<String>,
    /// The arrays to take from a NumPy or MATLAB file [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading data")]
    variable: Vec<String>,
}

impl Layout {
    fn options(&self) -> ReadOptions {
        let (sheet, variable) = (self.sheet.clone(), self.variable.clone());
        ReadOptions { skip: self.skip, decimal: self.decimal, dates: self.dates, sheet, variable, ..Default::default() }
    }
}

impl Data {
    pub fn options(&self) -> ReadOptions {
        let (time, run, mut columns) = (self.time.clone(), self.run.clone(), self.columns.clone());
        if !columns.is_empty() {
            columns.extend(self.inputs.iter().filter(|input| !self.columns.contains(input)).cloned());
        }
        ReadOptions { time, dt: self.dt, run, columns, ..self.layout.options() }
    }
}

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
}

impl Fit {
    /// Fits the data, with a model file or without. `line` is what asked for it.
    pub fn study(
        &self,
        data: Runs,
        model: Option<&Model>,
        journal: Option<PathBuf>,
        line: &str,
        progress: Progress<'_>,
    ) -> crate::Result<Study> {
        let options = FitOptions { journal, ..self.options() };
        let fit = match model {
            Some(model) => crate::fit_model(model, &data, &options, progress),
            None => crate::fit(data, &options, progress),
        };
        Ok(Study::of_fit(fit?, line))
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
        }
    }
}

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
    /// The CSV file to write the events to
    #[arg(long, value_name = "FILE")]
    pub events_out: Option<PathBuf>,
    /// The CSV file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Predict {
    pub fn options(&self) -> crate::PredictOptions {
        crate::PredictOptions { until: self.until, every: self.every, given: self.given }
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
    /// How many runs to make, each with its own random start
    #[arg(long, value_name = "N", default_value_t = 1)]
    runs: usize,
    /// Seeds the random starts and events
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// A new value for a parameter or a start value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, f64)>,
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
        let Simulate {
            t0, until, every, runs, seed, method, step, rtol, atol, projection, max_steps, gradient, ..
        } = *self;
        let until = until.or(model.span().map(|span| span[1])).ok_or("give the last time, with --until".to_owned())?;
        Ok(SimulateOptions {
            t0,
            until,
            every,
            runs,
            seed,
            set: self.set.clone(),
            method,
            step,
            rtol,
            atol,
            projection,
            max_steps,
            gradient,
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

/// A choice, under the name that it has in JSON too.
fn named<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::new(text))
}

/// Nothing stands for `auto`. The alias keeps clap from taking the option for one that may be absent.
type Auto<T> = Option<T>;

fn named_or_auto<T: DeserializeOwned>(text: &str) -> Result<Auto<T>, Error> {
    (text != "auto").then(|| named(text)).transpose()
}

fn count_of_invariants(text: &str) -> Result<Auto<usize>, &'static str> {
    (text != "auto").then(|| text.parse().map_err(|_| "give auto, or their number, such as 0, 1 or 2")).transpose()
}

fn decimal(text: &str) -> Result<Decimal, &'static str> {
    match text {
        "." | "point" => Ok(Decimal::Point),
        "," | "comma" => Ok(Decimal::Comma),
        _ => Err("give . or ,"),
    }
}

fn assignment(text: &str) -> Result<(String, f64), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(name, value)| Some((name.trim().to_owned(), value.trim().parse().ok()?)));
    parsed.ok_or("give a name and a number, as in g=9.81")
}

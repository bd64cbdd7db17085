//! The command line.

mod data;
mod fit;
mod process;
mod solve;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

pub use data::Data;
pub use fit::Fit;
pub use process::{Control, EventFiles, Process, ProcessFit, ProcessSample, ProcessScore};
pub use solve::{Export, Invariants, ModelAndData, Predict, Score, Simulate, sources_of};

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
    /// Where fit trains, and where predict, score and simulate solve their runs
    #[arg(long, global = true, default_value = "cpu")]
    pub device: Device,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Device {
    Cpu,
    Cuda,
}

impl Device {
    pub fn card(self) -> crate::Result<Option<crate::Card>> {
        (self == Device::Cuda).then(crate::cuda).transpose()
    }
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

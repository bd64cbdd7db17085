//! The `saltus` command.

mod arguments;
mod demo;
mod findings;
mod fit;
mod output;
mod progress;
mod report;
mod solve;

use std::process::ExitCode;

use clap::Parser;
use saltus::{Error, Result};

use arguments::{Arguments, Command, Device};

const BAD_INPUT: u8 = 2;

/// How a command ended that was given good input. Its results so far are written in each case.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Done = 0,
    NumericalFailure = 3,
    Interrupted = 130,
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(ending) => ExitCode::from(ending as u8),
        Err(error) => {
            output::tell(format!("error: {error}"));
            ExitCode::from(BAD_INPUT)
        }
    }
}

fn run(Arguments { command, common }: Arguments) -> Result<Ending> {
    if common.device == Device::Cuda {
        return Err(Error("this version of Saltus has no CUDA back end; pass --device cpu".to_owned()));
    }
    // This thread joins the pool, so that parallel work never has to wake it.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(common.threads.unwrap_or(0).into()).use_current_thread();
    pool.build_global().map_err(|error| Error(format!("cannot start threads: {error}; lower --threads")))?;
    match command {
        Command::Fit(arguments) => fit::fit(&arguments, &common),
        Command::Predict(arguments) => solve::predict(&arguments, &common),
        Command::Score(arguments) => solve::score(&arguments, &common),
        Command::Invariants(arguments) => solve::invariants(&arguments, &common),
        Command::Simulate(arguments) => solve::simulate(&arguments, &common),
        Command::Demo { out } => demo::demo(&out, &common),
    }
}

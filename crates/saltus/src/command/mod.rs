//! The `saltus` command. It is in the library so that the Python package can be it, and share its options.

pub mod arguments;
mod demo;
mod fit;
mod folder;
mod inspect;
mod output;
mod process;
mod progress;
mod report;
mod solve;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use crate::{Error, Model, Result, Study};
use arguments::{Arguments, Command, Device};
pub use report::details;

const BAD_INPUT: u8 = 2;

/// How a command ended that was given good input. Its results so far are written in each case.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Done = 0,
    NumericalFailure = 3,
    Interrupted = 130,
}

/// Runs a command line, and gives its exit status.
pub fn main(words: Vec<OsString>) -> u8 {
    let line: Vec<_> = words.iter().skip(1).map(|word| word.to_string_lossy()).collect();
    let line = shlex::try_join(["saltus"].into_iter().chain(line.iter().map(AsRef::as_ref))).unwrap_or_default();
    match run(Arguments::parse_from(words), &line) {
        Ok(ending) => ending as u8,
        Err(error) => {
            output::tell(format!("error: {error}"));
            BAD_INPUT
        }
    }
}

fn run(Arguments { command, common }: Arguments, line: &str) -> Result<Ending> {
    let takes_a_card =
        matches!(command, Command::Fit(_) | Command::Predict(_) | Command::Score(_) | Command::Simulate(_));
    if common.device == Device::Cuda && !takes_a_card {
        return Err(Error("only fit, predict, score and simulate run on a card; pass --device cpu".to_owned()));
    }
    // This thread joins the pool, so that parallel work never has to wake it.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(common.threads.unwrap_or(0).into()).use_current_thread();
    pool.build_global().map_err(|error| Error(format!("cannot start threads: {error}; lower --threads")))?;
    match command {
        Command::Fit(arguments) => fit::fit(&arguments, &common, line),
        Command::Export(arguments) => solve::export(&arguments, &common),
        Command::Control(arguments) => {
            let folder = folder::choose(arguments.out.as_deref(), &arguments.model, "policy", &common)?;
            let model = Model::load(&arguments.model)?;
            folder::fill(&folder, &common, |progress| {
                Study::of_control(crate::control(&model, &arguments.options(), progress)?, line)
            })
        }
        Command::Process(command) => process::run(&command, &common, line),
        Command::Predict(arguments) => solve::predict(&arguments, &common),
        Command::Score(arguments) => solve::score(&arguments, &common),
        Command::Invariants(arguments) => solve::invariants(&arguments, &common),
        Command::Simulate(arguments) => solve::simulate(&arguments, &common),
        Command::Inspect(arguments) => inspect::inspect(&arguments, &common),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "saltus", &mut script);
            output::write(None, |out| out.write_all(&script)).map(|()| Ending::Done)
        }
        Command::Demo { out } => demo::demo(&out, &common),
    }
}

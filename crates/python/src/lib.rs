//! `saltus._native`: what the Python package calls. Options arrive as the words of a command line, so that both have
//! the same names, defaults and checks.

mod attend;
mod card;
mod data;
mod learn;
mod model;
mod program;
mod traced;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Bad input, with the command's options under their names in Python.
fn refusal(error: impl std::fmt::Display) -> PyErr {
    let message = error.to_string();
    let mut parts = message.split("--");
    let first = parts.next().unwrap_or_default().to_owned();
    PyValueError::new_err(parts.fold(first, |text, part| {
        let (name, rest) =
            part.split_at(part.find(|c: char| !c.is_ascii_lowercase() && !"-0".contains(c)).unwrap_or(part.len()));
        if name.starts_with(|c: char| c.is_ascii_lowercase()) {
            format!("{text}`{}`{rest}", name.replace('-', "_"))
        } else {
            format!("{text}--{part}")
        }
    }))
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("results are plain data")
}

/// A command's options.
fn parse<T: clap::Args>(words: Vec<String>) -> PyResult<T> {
    let command = T::augment_args(clap::Command::new("saltus").no_binary_name(true).disable_help_flag(true));
    command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let message = error.to_string();
        refusal(message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    })
}

/// The options of a command, such as `process fit`, each with whether it is a flag, is repeated, or takes one word.
#[pyfunction]
fn options(command: &str) -> Vec<(String, &'static str)> {
    let all = <saltus::command::arguments::Arguments as clap::CommandFactory>::command();
    let own = command.split(' ').try_fold(&all, |outer, name| outer.find_subcommand(name));
    let kind = |argument: &clap::Arg| match argument.get_action() {
        clap::ArgAction::SetTrue => "flag",
        clap::ArgAction::Append => "list",
        _ => "one",
    };
    own.into_iter()
        .flat_map(clap::Command::get_arguments)
        .filter_map(|argument| Some((argument.get_long()?.to_owned(), kind(argument))))
        .collect()
}

#[pyfunction]
fn command(py: Python<'_>, words: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| saltus::command::main(words))
}

#[pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::card::{CardProgram, CardRun};
    #[pymodule_export]
    use super::learn::{Pages, control, fit, fit_process, save};
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::program::{Program, Run, tableau};
    #[pymodule_export]
    use super::{command, options};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// NVRTC is looked for among this interpreter's packages, and not those of another on the path.
    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let folders = module.py().import("sys")?.getattr("path")?.try_iter()?;
        saltus_engine::cuda::search_packages_in(folders.filter_map(|folder| folder.ok()?.extract().ok()).collect());
        Ok(())
    }
}

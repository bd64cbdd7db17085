//! Results to files and standard output, and messages to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result, Runs};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::arguments::Common;

pub fn tell(message: impl Display) {
    // With standard error closed there is nobody left to tell.
    _ = writeln!(io::stderr(), "{message}");
}

/// Refuses, before any work is done, a file that could not or should not be written.
pub fn check_target(path: Option<&Path>, common: &Common) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let fault = if path.is_dir() {
        "is a folder; name a file"
    } else if path.is_file() && !common.force {
        "exists already; pass --force to overwrite it, or choose another --out"
    } else if path.parent().is_some_and(|folder| folder != Path::new("") && !folder.is_dir()) {
        "is in a folder that does not exist; make the folder first"
    } else {
        return Ok(());
    };
    Err(Error(format!("{}: {fault}", path.display())))
}

/// As [`check_target`]. Not even `--force` lets a result replace another, or a file that it is made from.
pub fn check_targets(targets: &[Option<&Path>], sources: &[PathBuf], common: &Common) -> Result<()> {
    let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let mut taken: Vec<_> = sources.iter().map(|source| resolved(source)).collect();
    for &target in targets.iter().flatten().filter(|target| target.is_file() || !target.exists()) {
        if taken.contains(&resolved(target)) {
            return Err(Error(format!(
                "{}: this command already reads or writes it; choose another file",
                target.display()
            )));
        }
        taken.push(resolved(target));
    }
    targets.iter().try_for_each(|&target| check_target(target, common))
}

/// Writes to the file, or else to standard output.
pub fn write(path: Option<&Path>, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = match path {
        Some(path) => saltus_data::write_atomically(path, fill),
        None => {
            let mut out = BufWriter::new(io::stdout().lock());
            fill(&mut out).and_then(|()| out.flush())
        }
    };
    match written {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.map_err(|error| {
            Error(format!("{}: cannot be written: {error}", path.unwrap_or(Path::new("standard output")).display()))
        }),
    }
}

pub fn print(text: impl Display) -> Result<()> {
    write(None, |out| writeln!(out, "{text}"))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    write(None, |out| serde_json::to_writer(&mut *out, value).map_err(io::Error::from).and_then(|()| writeln!(out)))
}

/// Writes a table as CSV. With `--json` it prints each run's `details`, and its rows too if no file has them.
pub fn table(
    runs: &Runs,
    path: Option<&Path>,
    common: &Common,
    details: impl Fn(usize) -> Map<String, Value>,
) -> Result<()> {
    if path.is_some() || !common.json {
        write(path, |out| crate::write_csv(runs, out))?;
    }
    if !common.json {
        return Ok(());
    }
    let described = runs.iter().enumerate().map(|(index, run)| {
        let mut object = Map::from_iter([("run".to_owned(), json!(run.label))]);
        object.extend(details(index));
        if path.is_none() {
            let column = |index: usize| run.values.iter().skip(index).step_by(runs.width()).copied().collect();
            object.insert("times".to_owned(), json!(run.times));
            object.insert("values".to_owned(), by_column(runs, (0..runs.width()).map(column)));
        }
        object
    });
    print_json(&json!({ "runs": described.collect::<Vec<_>>() }))
}

pub fn by_column(runs: &Runs, values: impl Iterator<Item = Value>) -> Value {
    runs.columns().iter().map(|column| column.name.clone()).zip(values).collect()
}

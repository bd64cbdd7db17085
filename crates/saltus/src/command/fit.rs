//! The `fit` command.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use saltus::{Error, Model, Progress, Result, Summary};

use crate::arguments::{Common, Fit};
use crate::findings::{describe, ending};
use crate::progress::Bar;
use crate::{Ending, output};

const SUMMARY_FILE: &str = "summary.json";

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn fit(arguments: &Fit, common: &Common) -> Result<Ending> {
    let folder = arguments.out.clone().unwrap_or_else(|| default_folder(&arguments.data.paths[0]));
    check_folder(&folder, common)?;
    let (paths, reading, options) = (&arguments.data.paths, arguments.data.options(), arguments.options());
    let (_, summary) = match arguments.model.as_ref().map(Model::load).transpose()? {
        Some(model) => {
            let data = model.read_to_fit(paths, &reading)?;
            fit_into(&folder, |progress| saltus::fit_model(&model, &data, &options, progress))?
        }
        None => {
            let data = saltus::read(paths, &reading)?;
            fit_into(&folder, |progress| saltus::fit(data, &options, progress))?
        }
    };
    if common.json { output::print_json(&summary) } else { output::print(describe(&summary, &folder)) }?;
    Ok(ending(&summary))
}

fn default_folder(data: &Path) -> PathBuf {
    let mut name = data.file_stem().unwrap_or_default().to_owned();
    name.push(".fit");
    name.into()
}

pub fn check_folder(folder: &Path, common: &Common) -> Result<()> {
    let files = [Model::FILE_NAME, SUMMARY_FILE].map(|name| folder.join(name));
    files.iter().filter(|_| folder.is_dir()).try_for_each(|file| output::check_target(Some(file), common))
}

/// Fits, and writes the model and its summary.
pub fn fit_into(folder: &Path, fit: impl FnOnce(Progress<'_>) -> Result<saltus::Fit>) -> Result<(Model, Summary)> {
    // A folder that cannot be written should fail before training, not after it.
    let is_new = !folder.exists();
    let probe = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.map_err(|error| Error(format!("{}: cannot be written: {error}; choose another --out", folder.display())))?;
    let (bar, listen) = (Bar::new("training"), Once::new());
    let progress = |done| {
        // Until training begins there is nothing to keep, so Ctrl-C ends the program at once. So does a second one.
        listen.call_once(|| _ = ctrlc::set_handler(interrupt));
        bar.show(done) && !INTERRUPTED.load(Ordering::Relaxed)
    };
    let fit = fit(&progress).inspect_err(|_| {
        if is_new {
            _ = std::fs::remove_dir(folder);
        }
    })?;
    fit.model.save(folder.join(Model::FILE_NAME))?;
    output::write(Some(&folder.join(SUMMARY_FILE)), |out| {
        serde_json::to_writer_pretty(&mut *out, &fit.summary).map_err(io::Error::from).and_then(|()| writeln!(out))
    })?;
    Ok((fit.model, fit.summary))
}

fn interrupt() {
    if INTERRUPTED.swap(true, Ordering::Relaxed) {
        std::process::exit(Ending::Interrupted as i32);
    }
}

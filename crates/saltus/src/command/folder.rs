//! What the commands that learn have in common: a folder, progress, and Ctrl-C.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arguments::Common;
use super::progress::Bar;
use super::{Ending, output};
use crate::{Error, Model, Progress, Result, Study};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn named_after(source: &Path, ending: &str) -> PathBuf {
    let mut name = source.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{ending}"));
    name.into()
}

/// The folder that was asked for, or else one named after the source. It must hold no earlier result.
pub fn choose(asked: Option<&Path>, source: &Path, ending: &str, common: &Common) -> Result<PathBuf> {
    let folder = asked.map_or_else(|| named_after(source, ending), Path::to_owned);
    let files = [Model::FILE_NAME, Study::SUMMARY, Study::REPORT, Study::MODEL_FILE, Study::FITTED]
        .map(|name| folder.join(name));
    files.iter().filter(|_| folder.is_dir()).try_for_each(|file| output::check_target(Some(file), common))?;
    Ok(folder)
}

/// Learns, and saves the result.
pub fn learn(folder: &Path, work: impl FnOnce(Progress<'_>) -> Result<Study>) -> Result<Study> {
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
    let study = work(&progress).inspect_err(|_| {
        if is_new {
            _ = std::fs::remove_dir(folder);
        }
    })?;
    study.save(folder).map(|()| study)
}

/// Learns, saves, and prints what was found.
pub fn fill(folder: &Path, common: &Common, work: impl FnOnce(Progress<'_>) -> Result<Study>) -> Result<Ending> {
    let study = learn(folder, work)?;
    if common.json { output::print_json(&study.summary) } else { output::print(describe(&study, folder)) }?;
    Ok(ending(&study))
}

pub fn describe(study: &Study, folder: &Path) -> String {
    let seconds = study.summary["seconds"].as_f64().unwrap_or_default();
    format!("{}\n{:<13} {}, after {seconds:.1} s", study.text(), "saved", folder.display())
}

/// Says what went wrong or is in doubt.
pub fn ending(Study { summary, doubts, .. }: &Study) -> Ending {
    doubts.iter().for_each(output::tell);
    if summary["broke_down"] == true
        || summary["converged"] == false && summary["interrupted"] == false
        || summary.get("reward").is_some_and(|reward| reward.is_null())
    {
        Ending::NumericalFailure
    } else if summary["interrupted"] == true {
        output::tell("interrupted; the best model so far is saved");
        Ending::Interrupted
    } else {
        Ending::Done
    }
}

fn interrupt() {
    if INTERRUPTED.swap(true, Ordering::Relaxed) {
        std::process::exit(Ending::Interrupted as i32);
    }
}

//! The `fit` command.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use saltus::{Base, Drift, Error, FitOptions, Model, Result, Runs, Summary};

use crate::arguments::{Common, Fit};
use crate::progress::Bar;
use crate::{Ending, output, solve};

const SUMMARY_FILE: &str = "summary.json";

/// An invariant that drifts by more than this in the data is pointed out.
const MOST_DRIFT: f64 = 0.05;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn fit(arguments: &Fit, common: &Common) -> Result<Ending> {
    let folder = arguments.out.clone().unwrap_or_else(|| default_folder(&arguments.data.paths[0]));
    check_folder(&folder, common)?;
    let data = saltus::read(&arguments.data.paths, &arguments.data.options())?;
    let (_, summary) = fit_into(&folder, data, &arguments.options())?;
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
pub fn fit_into(folder: &Path, data: Runs, options: &FitOptions) -> Result<(Model, Summary)> {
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
    let fit = saltus::fit(data, options, &progress).inspect_err(|_| {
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

pub fn ending(Summary { training, invariants, .. }: &Summary) -> Ending {
    for Drift { name, data_drift, .. } in invariants.iter().filter(|invariant| invariant.data_drift > MOST_DRIFT) {
        output::tell(format!(
            "the data does not keep {name} (it drifts {data_drift:.2}), but predictions will; try without it"
        ));
    }
    if training.broke_down {
        output::tell(
            "training broke down, and the best model until then is saved; try --dtype f64 or fewer invariants",
        );
        Ending::NumericalFailure
    } else if training.interrupted {
        output::tell("interrupted; the best model so far is saved");
        Ending::Interrupted
    } else {
        Ending::Done
    }
}

pub fn describe(summary: &Summary, folder: &Path) -> String {
    let Summary { training, validation, seconds, .. } = summary;
    let states: Vec<&str> = summary.flow.keys().map(String::as_str).collect();
    let pairs: Vec<String> =
        training.pairs.iter().map(|[position, velocity]| format!("{position} with {velocity}")).collect();
    let flow = match training.base {
        _ if pairs.is_empty() => "a neural ODE".to_owned(),
        Base::Node => format!("a neural ODE of second order, pairing {}", pairs.join(", ")),
        Base::Hnn => format!("a Hamiltonian network, pairing {}", pairs.join(", ")),
    };
    let mut lines =
        vec![("data", format!("rows: {}, runs: {}", training.rows, training.runs)), ("states", states.join(", "))];
    if training.gaps > 0 {
        lines.push(("gaps", format!("{} long intervals were not trained on", training.gaps)));
    }
    if !training.estimated.is_empty() {
        lines.push(("estimated", format!("{}, from {} rows at a time", training.estimated.join(", "), training.given)));
    }
    if !training.still.is_empty() {
        lines.push(("fixed", format!("{}: only noise was seen", training.still.join(", "))));
    }
    let judged = if validation.held_out { "held out" } else { "on training" };
    lines.extend([
        ("flow", flow + &solve::drifts(&summary.invariants)),
        (judged, format!("1-step error {:.3e}, VPT {:.3}", validation.one_step, validation.vpt)),
        ("saved", format!("{}, after {} steps in {seconds:.1} s", folder.display(), training.steps)),
    ]);
    lines.iter().map(|(label, text)| format!("{label:<13} {text}")).collect::<Vec<_>>().join("\n")
}

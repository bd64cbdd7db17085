//! The `fit` command, which can be resumed.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::arguments::{Common, Fit};
use super::{Ending, folder, output};
use crate::{FitOptions, Model, Result, Runs, Study};

/// Within a fit's folder, this has a folder for the progress of the fit that is under way.
const PROGRESS: &str = ".progress";

/// It is the same for two fits that give the same model.
fn fingerprint(data: &Runs, model: Option<&Model>, options: &FitOptions) -> String {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), format!("{options:?} {:?}", data.columns()), model.map(Model::to_bytes))
        .hash(&mut hasher);
    data.iter().for_each(|run| run.times.len().hash(&mut hasher));
    data.times().iter().chain(data.values()).for_each(|number| hasher.write_u64(number.to_bits()));
    format!("{:016x}", hasher.finish())
}

pub fn fit(arguments: &Fit, common: &Common, line: &str) -> Result<Ending> {
    let (paths, reading) = (&arguments.data.paths, arguments.data.options());
    let choose =
        |force: bool| folder::choose(arguments.out.as_deref(), &paths[0], "fit", &Common { force, ..common.clone() });
    let folder = choose(common.force || arguments.resume)?;
    let card = common.device.card()?;
    let is_own_model = |path: &std::path::PathBuf| {
        path.canonicalize().is_ok_and(|path| folder.join(Study::MODEL_FILE).canonicalize().is_ok_and(|own| own == path))
    };
    crate::require(
        !arguments.model.as_ref().is_some_and(is_own_model),
        "the fit would overwrite its --model; choose another --out",
    )?;
    let model = arguments.model.as_ref().map(Model::load).transpose()?;
    let data =
        model.as_ref().map_or_else(|| crate::read(paths, &reading), |model| model.read_to_fit(paths, &reading))?;
    data.notes().iter().for_each(output::tell);

    let options = FitOptions { card: card.clone(), ..arguments.options() };
    let (own, progress) = (fingerprint(&data, model.as_ref(), &options), folder.join(PROGRESS));
    let journal = progress.join(&own);
    let earlier = std::fs::read(folder.join(Study::SUMMARY))
        .ok()
        .and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok());
    // Resuming may replace what this same fit left, and no other result.
    if arguments.resume && !journal.is_dir() && earlier.is_none_or(|summary| summary["fingerprint"] != own) {
        choose(common.force)
            .map_err(|fault| format!("--resume: the data or the options are not those of the fit here; {fault}"))?;
    }
    if arguments.resume && !journal.is_dir() {
        output::tell("--resume: no fit was under way here, so this one begins anew");
    }
    let ending = folder::fill(&folder, common, |report| {
        if !arguments.resume {
            _ = std::fs::remove_dir_all(&journal);
        }
        let is_kept = std::fs::create_dir_all(&journal).is_ok();
        let study = arguments
            .run(data, model.as_ref(), is_kept.then(|| journal.clone()), card, report)
            .map(|fit| Study::of_fit(fit, line));
        let mut study =
            study.inspect_err(|_| _ = std::fs::remove_dir(&journal).and_then(|()| std::fs::remove_dir(&progress)))?;
        study.summary["fingerprint"] = own.into();
        Ok(study)
    })?;
    if ending != Ending::Interrupted {
        _ = std::fs::remove_dir_all(&progress);
    }
    Ok(ending)
}

//! The `demo` command: the main job, on a pendulum.

use std::path::Path;

use crate::{Error, FitOptions, Model, PredictOptions, Result, Runs, SimulateOptions, Study, quiet};

use super::arguments::Common;
use super::{Ending, folder, output};

const PENDULUM: &str = include_str!("../../../../examples/pendulum.toml");

pub fn demo(place: &Path, common: &Common) -> Result<Ending> {
    let [model_file, swings, new, future, fitted] =
        ["pendulum.toml", "swings.csv", "new.csv", "future.csv", "swings.fit"].map(|name| place.join(name));
    std::fs::create_dir_all(place).map_err(|error| Error(format!("{}: cannot be made: {error}", place.display())))?;
    [&model_file, &swings, &new, &future].iter().try_for_each(|file| output::check_target(Some(file), common))?;
    folder::choose(Some(&fitted), &swings, "fit", common)?;
    let show = |command: &str| output::tell(format!("$ saltus {command}"));
    let save = |path: &Path, runs: &Runs| output::write(Some(path), |out| crate::write_csv(runs, out));

    output::tell(format!("In {}:", place.display()));
    output::write(Some(&model_file), |out| out.write_all(PENDULUM.as_bytes()))?;
    let pendulum = Model::parse(PENDULUM)?;
    let simulate = |path: &Path, runs: usize, until: f64, seed: u64| {
        let name = path.file_name().unwrap_or_default().display();
        show(&format!("simulate pendulum.toml --runs {runs} --until {until} --every 0.05 --seed {seed} --out {name}"));
        let options = SimulateOptions { runs, seed, every: Some(0.05), ..SimulateOptions::until(until) };
        let runs = pendulum.simulate(&options, &quiet)?.runs;
        save(path, &runs).map(|()| runs)
    };
    let (training, test) = (simulate(&swings, 100, 5.0, 0)?, simulate(&new, 5, 100.0, 1)?);

    show("fit swings.csv");
    let fit = |progress: crate::Progress<'_>| crate::fit(training, &FitOptions::default(), progress);
    let study = folder::learn(&fitted, |progress| Ok(Study::of_fit(fit(progress)?, "saltus fit swings.csv")))?;
    let model = &study.model;
    output::tell(folder::describe(&study, &fitted));
    show("predict swings.fit new.csv --out future.csv");
    save(&future, &model.predict(&test, &PredictOptions::default(), &quiet)?.runs)?;
    show("score swings.fit new.csv");
    let score = model.score(&test, 0, &quiet)?;
    if common.json {
        output::print_json(&score)?;
    } else {
        output::print(format!(
            "Trained on swings of 5 s, the model follows new ones for {:.0} s of 100 s.",
            100.0 * score.vpt
        ))?;
    }
    Ok(folder::ending(&study))
}

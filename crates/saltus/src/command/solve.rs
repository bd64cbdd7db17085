//! The commands that use a model: `predict`, `score`, `invariants`, `simulate` and `export`.

use std::fmt::Write;
use std::path::Path;

use crate::{Drift, Model, Result, Runs, explain};
use serde_json::Map;

use super::arguments::{Common, Export, Invariants, ModelAndData, Predict, Score, Simulate, sources_of};
use super::progress::showing;
use super::report::{list_failures, report};
use super::{Ending, output};

fn load(path: &Path, common: &Common) -> Result<Model> {
    Ok(Model::load(path)?.on(common.device.card()?))
}

fn open(input: &ModelAndData, common: &Common) -> Result<(Model, Runs)> {
    let model = load(&input.model, common)?;
    let data = model.read(&input.data.paths, &input.data.options())?;
    data.notes().iter().for_each(output::tell);
    Ok((model, data))
}

pub fn predict(arguments: &Predict, common: &Common) -> Result<Ending> {
    let targets = [arguments.out.as_deref(), arguments.events_out.as_deref()];
    output::check_targets(&targets, &arguments.input.sources(), common)?;
    let (model, data) = open(&arguments.input, common)?;
    let prediction = showing("predicting", |progress| model.predict(&data, &arguments.options(), progress))?;
    report(&model, &prediction, targets, common)
}

pub fn simulate(arguments: &Simulate, common: &Common) -> Result<Ending> {
    let targets = [arguments.out.as_deref(), arguments.events_out.as_deref()];
    output::check_targets(&targets, &sources_of(&arguments.model), common)?;
    let model = load(&arguments.model, common)?;
    let options = arguments.options(&model)?;
    let prediction = showing("simulating", |progress| model.simulate(&options, progress))?;
    report(&model, &prediction, targets, &Common { json: common.json || arguments.gradient, ..common.clone() })
}

pub fn export(arguments: &Export, common: &Common) -> Result<Ending> {
    let is_onnx = |path: &&Path| path.extension().is_some_and(|ending| ending == "onnx");
    let format =
        arguments.format.as_deref().unwrap_or(arguments.out.as_deref().filter(is_onnx).map_or("c", |_| "onnx"));
    let target = arguments.out.clone().unwrap_or_else(|| super::folder::named_after(&arguments.model, format));
    output::check_targets(&[Some(&target)], &sources_of(&arguments.model), common)?;
    let model = Model::load(&arguments.model)?;
    let bytes = if format == "c" { model.to_c()?.into_bytes() } else { model.to_onnx()? };
    output::write(Some(&target), |out| out.write_all(&bytes))?;
    if common.json {
        output::print_json(&serde_json::json!({ "format": format, "path": target.to_string_lossy() }))?;
    }
    output::tell(format!("wrote {}", target.display()));
    Ok(Ending::Done)
}

pub fn invariants(arguments: &Invariants, common: &Common) -> Result<Ending> {
    output::check_targets(&[arguments.out.as_deref()], &arguments.input.sources(), common)?;
    let (model, data) = open(&arguments.input, common)?;
    let values = model.invariants(&data)?;
    output::table(&values, arguments.out.as_deref(), common, |_| Map::new())?;
    let Some(at) = values.values().iter().position(|value| !value.is_finite()) else { return Ok(Ending::Done) };
    let (row, name) = (at / values.width(), &values.columns()[at % values.width()].name);
    let (time, run) = (values.times()[row], values.run(values.run_of(row)).label);
    output::tell(format!("`{name}` is not a finite number at t = {time} of run {run}"));
    Ok(Ending::NumericalFailure)
}

pub fn score(arguments: &Score, common: &Common) -> Result<Ending> {
    let (model, data) = open(&arguments.input, common)?;
    let score = showing("scoring", |progress| model.score(&data, arguments.slack, progress))?;
    if common.json {
        output::print_json(&score)?;
    } else {
        let (one_step, vpt, runs) = (crate::findings::one_step(score.one_step), score.vpt, score.runs.len());
        output::print(format!(
            "errors        {}\n1-step error  {one_step}\nVPT           {vpt:.3} (runs: {runs}){}",
            crate::findings::errors(&score.rmse, &score.r_squared).join("\n              "),
            drifts(&score.invariants, !model.event_names().is_empty())
        ))?;
    }
    let failed = score.runs.iter().filter(|run| run.status.is_failure());
    Ok(list_failures(failed.map(|run| format!("run {}: {}", run.run, explain(run.status)))))
}

/// A line for each invariant, each after a line break.
fn drifts(invariants: &[Drift], has_events: bool) -> String {
    let events = if has_events { ", with what events change" } else { "" };
    invariants.iter().fold(String::new(), |mut text, Drift { name, formula, drift, data_drift }| {
        let what = crate::findings::readable(formula.as_deref().unwrap_or("a network"));
        _ = write!(
            text,
            "\n{name:<13} {what}; drifts {data_drift:.1e} in the data, {drift:.1e} in predictions{events}"
        );
        text
    })
}

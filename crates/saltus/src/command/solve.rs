//! The commands that use a model: `predict`, `score`, `invariants` and `simulate`.

use std::fmt::Write;
use std::path::Path;

use saltus::{Drift, Model, PredictOptions, Prediction, Result, Runs, Status};
use serde_json::{Map, json};

use crate::arguments::{Common, Invariants, ModelAndData, Predict, Score, Simulate};
use crate::progress::showing;
use crate::{Ending, output};

/// Failed runs beyond this many are counted, not listed.
const LISTED_FAILURES: usize = 10;

fn open(input: &ModelAndData) -> Result<(Model, Runs)> {
    let model = Model::load(&input.model)?;
    let data = model.read(&input.data.paths, &input.data.options())?;
    Ok((model, data))
}

pub fn predict(arguments: &Predict, common: &Common) -> Result<Ending> {
    output::check_target(arguments.out.as_deref(), common)?;
    let (model, data) = open(&arguments.input)?;
    let options = PredictOptions { until: arguments.until, every: arguments.every, given: arguments.given };
    let prediction = showing("predicting", |progress| model.predict(&data, &options, progress))?;
    report(&prediction, arguments.out.as_deref(), common)
}

pub fn simulate(arguments: &Simulate, common: &Common) -> Result<Ending> {
    output::check_target(arguments.out.as_deref(), common)?;
    let model = Model::load(&arguments.model)?;
    let prediction = showing("simulating", |progress| model.simulate(&arguments.options(), progress))?;
    report(&prediction, arguments.out.as_deref(), common)
}

pub fn invariants(arguments: &Invariants, common: &Common) -> Result<Ending> {
    output::check_target(arguments.out.as_deref(), common)?;
    let (model, data) = open(&arguments.input)?;
    let values = model.invariants(&data)?;
    output::table(&values, arguments.out.as_deref(), common, |_| Map::new())?;
    let Some(at) = values.values().iter().position(|value| !value.is_finite()) else { return Ok(Ending::Done) };
    let (row, name) = (at / values.width(), &values.columns()[at % values.width()].name);
    let (time, run) = (values.times()[row], values.run(values.run_of(row)).label);
    output::tell(format!("`{name}` is not a finite number at t = {time} of run {run}"));
    Ok(Ending::NumericalFailure)
}

pub fn score(arguments: &Score, common: &Common) -> Result<Ending> {
    let (model, data) = open(&arguments.input)?;
    let score = showing("scoring", |progress| model.score(&data, arguments.slack, progress))?;
    if common.json {
        output::print_json(&score)?;
    } else {
        let (one_step, vpt, runs) = (score.one_step, score.vpt, score.runs.len());
        output::print(format!(
            "1-step error  {one_step:.3e}\nVPT           {vpt:.3} (runs: {runs}){}",
            drifts(&score.invariants)
        ))?;
    }
    let failed = score.runs.iter().filter(|run| run.status != Status::Ok || run.one_step.is_nan());
    Ok(list_failures(failed.map(|run| format!("run {}: {}", run.run, explain(run.status)))))
}

/// A line for each invariant, each after a line break.
pub fn drifts(invariants: &[Drift]) -> String {
    invariants.iter().fold(String::new(), |mut text, Drift { name, formula, drift, data_drift }| {
        let what = formula.as_deref().unwrap_or("a network");
        _ = write!(text, "\n{name:<13} {what}; drifts {data_drift:.1e} in the data, {drift:.1e} in predictions");
        text
    })
}

fn report(Prediction { runs, outcomes }: &Prediction, path: Option<&Path>, common: &Common) -> Result<Ending> {
    output::table(runs, path, common, |index| {
        let outcome = &outcomes[index];
        let state = output::by_column(runs, outcome.state.iter().map(|&value| json!(value)));
        let details =
            [("status", json!(outcome.status)), ("t", json!(outcome.time)), ("state", state), ("events", json!([]))];
        details.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    })?;
    let failed = outcomes.iter().zip(runs.iter()).filter(|(outcome, _)| outcome.status != Status::Ok);
    Ok(list_failures(
        failed.map(|(end, run)| format!("run {} ends at t = {}: {}", run.label, end.time, explain(end.status))),
    ))
}

fn explain(status: Status) -> &'static str {
    match status {
        Status::Ok => "a step from one of its rows could not be solved",
        Status::BlowUp => "blow-up; the state or its rate grows without bound",
        Status::Undefined => "undefined; the flow is not a number beyond here",
        Status::StepLimit => {
            "step-limit; the problem may be stiff or chatter at a jump, or may need a higher --max-steps"
        }
        Status::ProjectionFailed => "projection-failed; no nearby state has the invariants' starting values",
    }
}

fn list_failures(mut failures: impl Iterator<Item = String>) -> Ending {
    let listed = failures.by_ref().take(LISTED_FAILURES).map(output::tell).count();
    if let more @ 1.. = failures.count() {
        output::tell(format!("{more} more runs failed; --json lists them all"));
    }
    if listed > 0 { Ending::NumericalFailure } else { Ending::Done }
}

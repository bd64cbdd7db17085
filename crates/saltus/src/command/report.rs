//! Writes computed runs, their events and their derivatives, and says which runs failed.

use std::path::Path;

use crate::{Derivatives, Model, Occurrence, Outcome, Prediction, Result, Runs, Status, Variation, explain};
use serde_json::{Map, Value, json};

use super::arguments::Common;
use super::{Ending, output};

/// Failed runs beyond this many are counted, not listed.
const LISTED_FAILURES: usize = 10;

/// `targets` are the files for the table and for the events.
pub fn report(model: &Model, prediction: &Prediction, targets: [Option<&Path>; 2], common: &Common) -> Result<Ending> {
    let Prediction { runs, outcomes } = prediction;
    if targets[1].is_some() {
        write_events(model, prediction, targets[1])?;
    }
    output::table(runs, targets[0], common, |index| details(&outcomes[index], runs, model))?;
    Ok(ending(model, prediction))
}

pub fn write_events(model: &Model, prediction: &Prediction, path: Option<&Path>) -> Result<()> {
    let runs = prediction.runs.iter().zip(&prediction.outcomes);
    let rows = runs.flat_map(|(run, outcome)| {
        outcome.events.iter().map(move |event| (run.label, event.time, model.event_label(event)))
    });
    output::write(path, |out| saltus_data::write_events(rows, out))
}

/// Says which runs failed.
pub fn ending(model: &Model, Prediction { runs, outcomes }: &Prediction) -> Ending {
    let failure = |(outcome, run): (&Outcome, crate::Run<'_>)| {
        let cause = outcome.grazes.first().filter(|_| outcome.status == Status::Graze).or(outcome.events.last());
        let event =
            cause.map_or(String::new(), |event| format!(" (`{}` at t = {})", model.event_label(event), event.time));
        format!("run {} ends at t = {}: {}{event}", run.label, outcome.time, explain(outcome.status))
    };
    list_failures(outcomes.iter().zip(runs.iter()).filter(|(outcome, _)| outcome.status.is_failure()).map(failure))
}

/// Adds the derivatives of something in the parameters and in the start.
fn add_gradients(
    object: &mut Map<String, Value>,
    derivatives: &Option<Derivatives>,
    of: impl Fn(&[(String, Variation)]) -> Value,
) {
    if let Some(Derivatives { parameters, start }) = derivatives {
        object.extend([("gradient".to_owned(), of(parameters)), ("start_gradient".to_owned(), of(start))]);
    }
}

fn by_name(changes: &[(String, Variation)], pick: impl Fn(&Variation) -> f64) -> Value {
    changes.iter().map(|(name, change)| (name.clone(), pick(change))).collect()
}

/// How a run ended, as JSON has it.
pub fn details(outcome: &Outcome, runs: &Runs, model: &Model) -> Map<String, Value> {
    let occurrence = |event: &Occurrence| {
        Map::from_iter([("name".to_owned(), json!(model.event_label(event))), ("t".to_owned(), json!(event.time))])
    };
    let event = |(index, event): (usize, &Occurrence)| {
        let mut object = occurrence(event);
        add_gradients(&mut object, &outcome.derivatives, |changes| {
            by_name(changes, |change| change.event_times[index])
        });
        object
    };
    let fields = [
        ("status", json!(outcome.status)),
        ("t", json!(outcome.time)),
        ("steps", json!(outcome.steps)),
        ("state", output::by_column(runs, outcome.state.iter().map(|&value| json!(value)))),
        ("events", outcome.events.iter().enumerate().map(event).collect()),
        ("grazes", outcome.grazes.iter().map(occurrence).collect()),
    ];
    let mut object = fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    add_gradients(&mut object, &outcome.derivatives, |changes| {
        output::by_column(runs, (0..runs.width()).map(|state| by_name(changes, |change| change.state[state])))
    });
    object
}

pub fn list_failures(mut failures: impl Iterator<Item = String>) -> Ending {
    let listed = failures.by_ref().take(LISTED_FAILURES).map(output::tell).count();
    if let more @ 1.. = failures.count() {
        output::tell(format!("{more} more runs failed; --json lists them all"));
    }
    if listed > 0 { Ending::NumericalFailure } else { Ending::Done }
}

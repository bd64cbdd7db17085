//! What a fit found, in words.

use std::path::Path;

use saltus::{Base, Drift, Summary, TrainingSummary};

use crate::{Ending, output, solve};

/// An invariant that drifts by more than this in the data is pointed out.
const MOST_DRIFT: f64 = 0.05;
/// A first-order fit whose predictions are valid for less than this may lack its velocities.
const POOR_VPT: f64 = 0.1;

const MOST_MISFIT: f64 = 5.0;

type Lines = Vec<(String, String)>;

/// Says what went wrong or is in doubt.
pub fn ending(summary: &Summary) -> Ending {
    for Drift { name, data_drift, .. } in
        summary.invariants.iter().filter(|invariant| invariant.data_drift > MOST_DRIFT)
    {
        output::tell(format!(
            "{name} drifts by {data_drift:.2} in the data; it may need more --steps, or not be conserved"
        ));
    }
    if summary.validation.vpt < POOR_VPT
        && !summary.interrupted
        && summary.training.as_ref().is_some_and(|training| training.pairs.is_empty())
    {
        output::tell("predictions soon fail; if the columns are positions alone, try --order 2");
    }
    if let Some(misfit) = summary.misfit.filter(|&misfit| misfit > MOST_MISFIT && summary.validation.vpt < 1.0) {
        output::tell(format!(
            "the residuals are {misfit:.0} times the noise, so the standard errors are too small; check the model and the guesses"
        ));
    }
    if summary.broke_down {
        output::tell(match summary.training {
            Some(_) => {
                "training broke down, and the best model until then is saved; try --dtype f64 or fewer invariants"
            }
            None => "the fitted model cannot be solved over every run; summary.json gives each run's status",
        });
        Ending::NumericalFailure
    } else if summary.interrupted {
        output::tell("interrupted; the best model so far is saved");
        Ending::Interrupted
    } else {
        Ending::Done
    }
}

pub fn one_step(error: f64) -> String {
    if error.is_nan() { "not available".to_owned() } else { format!("{error:.3e}") }
}

pub fn describe(summary: &Summary, folder: &Path) -> String {
    let Summary { validation, seconds, .. } = summary;
    let mut lines = vec![("states".to_owned(), summary.flow.keys().cloned().collect::<Vec<_>>().join(", "))];
    lines.extend(summary.training.as_ref().map_or_else(|| model_file(summary), networks));
    lines.last_mut().expect("the states come first").1 += &solve::drifts(&summary.invariants);
    let judged = if validation.held_out { "held out" } else { "on training" };
    lines.push((
        judged.to_owned(),
        format!("1-step error {}, VPT {:.3}", one_step(validation.one_step), validation.vpt),
    ));
    lines.push(("saved".to_owned(), format!("{}, after {seconds:.1} s", folder.display())));
    lines.iter().map(|(label, text)| format!("{label:<13} {text}")).collect::<Vec<_>>().join("\n")
}

fn networks(training: &TrainingSummary) -> Lines {
    let pairs: Vec<String> =
        training.pairs.iter().map(|[position, velocity]| format!("{position} with {velocity}")).collect();
    let flow = match training.base {
        _ if pairs.is_empty() => "a neural ODE".to_owned(),
        Base::Node => format!("a neural ODE of second order, pairing {}", pairs.join(", ")),
        Base::Hnn => format!("a Hamiltonian network, pairing {}", pairs.join(", ")),
    };
    let estimated = format!("{}, from {} rows at a time", training.estimated.join(", "), training.given);
    let lines = [
        (
            true,
            "data",
            format!("rows: {}, runs: {}, steps of training: {}", training.rows, training.runs, training.steps),
        ),
        (training.gaps > 0, "gaps", format!("{} long intervals were not trained on", training.gaps)),
        (!training.estimated.is_empty(), "estimated", estimated),
        (!training.still.is_empty(), "fixed", format!("{}: too little motion was seen", training.still.join(", "))),
        (true, "flow", flow),
    ];
    lines.into_iter().filter(|line| line.0).map(|(_, label, text)| (label.to_owned(), text)).collect()
}

fn model_file(summary: &Summary) -> Lines {
    let number = |value: &serde_json::Value| value.as_f64().unwrap_or(f64::NAN);
    let parameters = summary.parameters.iter().map(|(name, found)| {
        let error = found["stderr"].as_f64().map_or("(not determined)".to_owned(), |error| format!("± {error:.1e}"));
        (name.clone(), format!("{:.6e} {error}", number(&found["value"])))
    });
    let groups = summary.unidentifiable.iter().map(|group| match &group[..] {
        [only] => format!("the data says nothing of {only}, or a start value makes up for it"),
        _ => format!("the data cannot tell {} apart; fix one of them", group.join(" and ")),
    });
    let events = summary
        .events
        .iter()
        .map(|event| format!("{}: {}", event["name"].as_str().unwrap_or_default(), event["count"]));
    let residuals = summary.residuals.iter().map(|(name, size)| format!("{name}: {:.2e}", number(size)));
    let labelled = |label: &'static str| move |text| (label.to_owned(), text);
    parameters
        .chain(groups.map(labelled("open")))
        .chain(events.map(labelled("events")))
        .chain(residuals.map(labelled("residual")))
        .collect()
}

//! Estimates, their errors and the noise, in words.

use saltus_learn::estimate::{CONFIDENCE, Family, NoiseModel};
use serde_json::{Map, Value};

use super::{LISTED, Lines, line, number};
use crate::{Summary, short};

/// A value to the digit that its error reaches, as 140.9 ± 0.5. An error that begins with 1 or 2 has two digits.
pub fn with_error(value: f64, error: f64) -> String {
    let error = error.max(1e-13 * value.abs());
    if !(error > 0.0 && error.is_finite()) {
        return short(value);
    }
    let (last, size) = ((error / 2.95).log10().floor(), value.abs().max(error).log10().floor());
    let power = if (-3.0..6.0).contains(&size) { 0.0 } else { size };
    let rounded = |x: f64| {
        format!(
            "{:.*}",
            (power - last).max(0.0) as usize,
            (x / 10f64.powf(last)).round() * 10f64.powf(last - power) + 0.0
        )
    };
    let pair = format!("{} ± {}", rounded(value), rounded(error));
    if power == 0.0 { pair } else { format!("({pair})e{power}") }
}

/// An entry with a `value` and a `stderr`, and whatever else is known of it.
pub fn estimate(found: &Value) -> String {
    let value = number(&found["value"]);
    let end = |side: usize| found["interval"][side].as_f64().map_or(["-∞", "∞"][side].to_owned(), short);
    let interval =
        found["interval"].is_array().then(|| format!("{:.0}% from {} to {}", 100.0 * CONFIDENCE, end(0), end(1)));
    match (found["bound"].as_str(), interval, found["stderr"].as_f64()) {
        (Some(bound), Some(interval), _) => format!("{} (on its {bound}; {interval})", short(value)),
        (Some(bound), None, _) => format!("{} (on its {bound})", short(value)),
        (None, Some(interval), _) => format!("{} ({interval})", short(value)),
        (None, None, Some(error)) => with_error(value, error),
        (None, None, None) => format!("{} (not determined)", short(value)),
    }
}

fn parameter((name, found): (&String, &Value)) -> Lines {
    let Some(per) = found["per"].as_str() else { return vec![line(name, estimate(found))] };
    let (mean, deviation) = (short(number(&found["value"])), short(number(&found["deviation"])));
    let groups = found["groups"].as_object().into_iter().flatten().take(LISTED);
    let groups = groups.map(|(group, own)| line("", format!("{per} {group}: {}", estimate(own))));
    [line(name, format!("one for each {per}: {mean} on average, with a standard deviation of {deviation}"))]
        .into_iter()
        .chain(groups)
        .collect()
}

/// A run's own parameters and derived values.
pub fn own(run: &Value) -> impl Iterator<Item = (&String, &Value)> {
    ["parameters", "derived"].into_iter().flat_map(|key| run[key].as_object().into_iter().flatten())
}

fn noise(noise: NoiseModel) -> String {
    let (constant, percent) = (short(noise.constant), short(100.0 * noise.proportional));
    let size = match (noise.family, noise.proportional > 0.0) {
        (Family::Stated, _) => "as stated".to_owned(),
        (Family::Log, _) => format!("{constant} in the logarithm"),
        (Family::Counts, false) => "that of counts".to_owned(),
        (Family::Counts, true) => format!("that of counts, and {percent}% of the value"),
        (Family::Additive, false) => constant,
        (Family::Additive, true) => format!("{constant}, and {percent}% of the value"),
    };
    let correlation = noise
        .correlation
        .map(|own| format!("{:.0}% of it is correlated over a time of {}", 100.0 * own.share, short(own.time)));
    let tails =
        noise.tails.map(|freedom| format!("it has heavy tails (Student's, with {freedom:.1} degrees of freedom)"));
    [size].into_iter().chain(correlation).chain(tails).collect::<Vec<_>>().join("; ")
}

fn open(group: &[String]) -> String {
    match group {
        [only] => format!("{only} has no effect on what is measured"),
        _ => format!("the data cannot tell {} apart; fix one of them, or measure more", group.join(" and ")),
    }
}

pub fn model_file(summary: &Summary) -> Lines {
    if summary.converged == Some(false) {
        return vec![line("no result", "the fit did not converge; summary.json has where it stopped")];
    }
    let mut lines: Lines = summary.parameters.iter().flat_map(parameter).collect();
    lines.extend(summary.derived.iter().map(|(name, found)| line(name, estimate(found))));
    let is_per_run = |name: &String| summary.parameters.get(name).is_none_or(|own| own["per"] == "run");
    let of_run = |run: &Value| {
        let values =
            own(run).filter(|(name, _)| is_per_run(name)).map(|(name, found)| format!("{name} = {}", estimate(found)));
        let errors = run["start_stderr"].as_object().into_iter().flatten().filter(|_| summary.runs.len() == 1);
        let start = |(name, error): (&String, &Value)| {
            format!(
                "{name} starts at {}",
                estimate(&serde_json::json!({ "value": run["start"][name], "stderr": error }))
            )
        };
        let all: Vec<String> = values.chain(errors.take(LISTED).map(start)).collect();
        (!all.is_empty()).then(|| line(&format!("run {}", run["run"].as_str().unwrap_or_default()), all.join(", ")))
    };
    let runs: Lines = summary.runs.iter().filter_map(of_run).collect();
    lines.extend(runs.iter().take(2 * LISTED).cloned());
    lines.extend((runs.len() > 2 * LISTED).then(|| line("", "and the other runs, which summary.json has")));
    let refuted = |name: &String| {
        line("start", format!("the data refutes the written start of {name}, so each run's was estimated"))
    };
    lines.extend(summary.refuted_starts.iter().map(refuted));
    let pieces = summary.runs.iter().filter_map(|run| run["pieces"].as_u64()).max().filter(|&most| most > 1);
    lines.extend(pieces.map(|most| {
        line("pieces", format!("no one solution follows a whole run, so each was fitted in up to {most} pieces"))
    }));
    lines.extend(summary.unidentifiable.iter().map(|group| line("open", open(group))));
    lines.extend(
        summary
            .events
            .iter()
            .map(|event| line("events", format!("{}: {}", event["name"].as_str().unwrap_or_default(), event["count"]))),
    );
    let of_column = |(name, own): (&String, &Value)| {
        Some(line("noise", format!("{name}: {}", noise(serde_json::from_value(own.clone()).ok()?))))
    };
    lines.extend(summary.noise.iter().filter_map(of_column).take(2 * LISTED));
    lines.extend(summary.log_likelihood.map(|value| line("likelihood", format!("{value:.3}, as a logarithm"))));
    lines
}

/// Each column's RMSE and R².
pub fn errors(rmse: &Map<String, Value>, r_squared: &Map<String, Value>) -> Vec<String> {
    let of_column = |(name, rmse): (&String, &Value)| match rmse.as_f64() {
        Some(rmse) => format!("{name}: RMSE {}, R² {:.4}", short(rmse), number(&r_squared[name])),
        None => format!("{name}: no RMSE, as a prediction ends early"),
    };
    let more = (rmse.len() > LISTED).then(|| "and the other columns, which the JSON has".to_owned());
    rmse.iter().take(LISTED).map(of_column).chain(more).collect()
}

#[test]
fn a_value_is_written_to_the_digit_of_its_error() {
    for (value, error, text) in [
        (140.912, 0.48, "140.9 ± 0.5"),
        (0.080123, 0.0123, "0.080 ± 0.012"),
        (-12345.6, 780.0, "-12300 ± 800"),
        (-0.001, 0.3, "0.0 ± 0.3"),
        (1.2344e-7, 5e-10, "(1.234 ± 0.005)e-7"),
    ] {
        assert_eq!(with_error(value, error), text);
    }
}

//! What was found, in words.

mod estimates;
mod fit;

use serde_json::Value;

pub use estimates::{errors, estimate, own};
pub use fit::{doubts, fit, one_step, readable};

use crate::{ControlSummary, ProcessSummary, Rescaling, short};

/// Lines of text, each after a label that may be empty.
pub type Lines = Vec<(String, String)>;

const LISTED: usize = 12;

pub fn as_text(lines: &Lines) -> String {
    lines.iter().map(|(label, text)| format!("{label:<13} {text}")).collect::<Vec<_>>().join("\n")
}

fn line(label: &str, text: impl Into<String>) -> (String, String) {
    (label.to_owned(), text.into())
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

pub fn rescaling(test: &Rescaling) -> String {
    let verdict = if test.p_value < 0.01 { "the model misses something" } else { "no misfit is seen" };
    format!("KS distance {:.4}, p = {}: {verdict}", test.statistic, short(test.p_value))
}

pub fn events(count: usize, ties: usize) -> String {
    if ties == 0 {
        count.to_string()
    } else {
        format!("{count}, of which {ties} had another's time and were moved off it")
    }
}

pub fn process(summary: &ProcessSummary) -> Lines {
    let name = |kind| format!("{kind:?}").to_lowercase();
    let mut lines = vec![line("events", events(summary.events, summary.ties))];
    let marks: Vec<String> = summary.marks.iter().zip(1..).map(|(mark, number)| format!("{number}: {mark}")).collect();
    lines.extend((marks.len() > 1).then(|| line("marks", marks.join(", "))));
    lines.push(line("process", summary.kind.map_or(String::new(), |kind| name(kind) + ": ") + &summary.finding));
    lines.extend(
        summary
            .parameters
            .iter()
            .filter(|(name, _)| *name != "change")
            .take(2 * LISTED)
            .map(|(name, found)| line(name, estimate(found))),
    );
    let quantiles = |source: &str| {
        summary.intervals[source]
            .as_array()
            .into_iter()
            .flatten()
            .map(|gap| short(number(gap)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    lines.push(line("intervals", format!("1%, 10%, 50%, 90% and 99% are under {}", quantiles("data"))));
    lines.push(line("", format!("and in the model's samples, under {}", quantiles("model"))));
    lines.push(line("likelihood", format!("{:.3}, as a logarithm", summary.log_likelihood)));
    lines.push(line("rescaling", rescaling(&summary.rescaling)));
    lines.extend(
        (summary.held_out_events > 0)
            .then(|| line("held out", format!("log-likelihoods of {} later events:", summary.held_out_events))),
    );
    lines.extend(
        summary
            .candidates
            .iter()
            .map(|own| line("", format!("{:>10.2}  {}: {}", own.held_out, name(own.kind), own.finding))),
    );
    lines
}

pub fn control(summary: &ControlSummary) -> Lines {
    let spread = if summary.runs > 1 {
        format!(" ± {:.1e}, over {} runs", summary.stderr, summary.runs)
    } else {
        String::new()
    };
    let kind = if summary.deterministic { "deterministic" } else { "stochastic" };
    let mut lines = vec![line("policy", format!("{kind}, with {} switches in a run", short(summary.switches)))];
    let advice = "it blends the values by switching fast; a `switch_cost` in [reward] gives a calmer schedule";
    lines.extend(summary.chatters.then(|| line("", advice)));
    lines.push(line("reward", format!("{:.6e}{spread}", summary.reward)));
    let finite = summary.constants.iter().filter(|constant| constant["reward"].is_number());
    if let Some(best) = finite.max_by(|a, b| number(&a["reward"]).total_cmp(&number(&b["reward"]))) {
        let values = best["controls"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("{name} = {}", number(value)));
        lines.push(line(
            "never switch",
            format!("{:.6e} at best, with {}", number(&best["reward"]), values.collect::<Vec<_>>().join(", ")),
        ));
    }
    let switches = summary
        .schedule
        .iter()
        .take(LISTED)
        .map(|switch| format!("t = {}: {} = {}", switch.t as f32, switch.control, switch.value));
    let more = summary
        .schedule
        .len()
        .checked_sub(LISTED)
        .filter(|&more| more > 0)
        .map(|more| format!("and {more} more in summary.json"));
    lines.extend(
        switches.chain(more).enumerate().map(|(index, text)| line(if index == 0 { "schedule" } else { "" }, text)),
    );
    lines
}

//! The Poisson and Hawkes processes, fitted in closed form and written as model files.

use saltus_data::Events;
use saltus_learn::process::{Change, Estimate, Hawkes, Rates, Rhythm};

use super::Candidate;
use crate::{Model, Result};

/// The start of the table of each kind of event.
pub fn event_heads(data: &Events) -> Vec<String> {
    let unmarked = data.marks.is_empty().then_some("event");
    let head = |name: &str| format!("\n[[events]]\nname = {}\n", serde_json::Value::from(name));
    data.marks.iter().map(String::as_str).chain(unmarked).map(head).collect()
}

/// What follows a name that there is one of for each mark.
fn suffixes(data: &Events) -> Vec<String> {
    if data.marks.len() <= 1 { vec![String::new()] } else { (1..=data.marks.len()).map(|k| format!("_{k}")).collect() }
}

fn named(stem: &str, suffixes: &[String], estimates: &[Estimate]) -> Vec<(String, Estimate)> {
    suffixes.iter().zip(estimates).map(|(suffix, &estimate)| (format!("{stem}{suffix}"), estimate)).collect()
}

fn candidate(
    parameters: Vec<(String, Estimate)>,
    rest: String,
    log_likelihood: f64,
    finding: String,
) -> Result<Candidate> {
    // A time of change has no gradient, and no standard error either.
    let line = |(name, (value, _)): &(String, Estimate)| match name.as_str() {
        "change" => format!("{name} = {value:?}\n"),
        "peak" => format!("{name} = {{ start = {value:?}, learn = true }}\n"),
        _ => format!("{name} = {{ start = {value:?}, learn = true, min = 0 }}\n"),
    };
    let model = Model::parse(&format!("[parameters]\n{}{rest}", parameters.iter().map(line).collect::<String>()))?;
    Ok(Candidate { model, parameters, log_likelihood, finding })
}

fn total(rates: &[Estimate]) -> f64 {
    rates.iter().map(|rate| rate.0).sum()
}

fn events(data: &Events, body: impl Fn(&String) -> String) -> String {
    event_heads(data).into_iter().zip(&suffixes(data)).map(|(head, suffix)| head + &body(suffix)).collect()
}

pub fn poisson(data: &Events) -> Result<Candidate> {
    let Rates { rates, log_likelihood } = Rates::fit(data);
    let finding = format!("a steady rate of {}", crate::short(total(&rates)));
    candidate(
        named("mu", &suffixes(data), &rates),
        events(data, |k| format!("rate = \"mu{k}\"\n")),
        log_likelihood,
        finding,
    )
}

pub fn change(data: &Events) -> Result<Candidate> {
    let Change { time, before, after } =
        Change::fit(data).ok_or("the events are too few to show a change of rate".to_owned())?;
    let (suffixes, [old, new]) = (suffixes(data), [&before, &after].map(|side| total(&side.rates)));
    let parameters = [
        vec![("change".to_owned(), (time, None))],
        named("before", &suffixes, &before.rates),
        named("after", &suffixes, &after.rates),
    ];
    let way = if new < old { "falls" } else { "rises" };
    let finding = format!("the rate {way} from {} to {} at t = {}", crate::short(old), crate::short(new), time as f32);
    let events = events(data, |k| format!("rate = \"if(t < change, before{k}, after{k})\"\n"));
    candidate(parameters.concat(), events, before.log_likelihood + after.log_likelihood, finding)
}

pub fn periodic(data: &Events) -> Result<Candidate> {
    let Rhythm { period, depth, peak, level } =
        Rhythm::fit(data).ok_or("the events are too few to show a rhythm".to_owned())?;
    let raised = |&(rate, error): &Estimate| (level * rate, error.map(|error| level * error));
    let (rates, shape) = (
        Rates::fit(data).rates.iter().map(raised).collect::<Vec<_>>(),
        [("period", period), ("depth", depth), ("peak", peak)],
    );
    let [mean, swing, every] = [total(&rates), 100.0 * depth.0, period.0].map(crate::short);
    let finding = format!("a rate of {mean} that rises and falls by {swing}%, with a period of {every}");
    let parameters = [named("mu", &suffixes(data), &rates), shape.map(|(name, own)| (name.to_owned(), own)).into()];
    let events = events(data, |k| format!("rate = \"mu{k} * (1 + depth * cos(2 * pi * (t - peak) / period))\"\n"));
    candidate(parameters.concat(), events, f64::NAN, finding)
}

pub fn hawkes(data: &Events) -> Result<Candidate> {
    let (found, suffixes) = (Hawkes::fit(data), suffixes(data));
    let each =
        |line: &dyn Fn(&String) -> String, joint: &str| suffixes.iter().map(line).collect::<Vec<_>>().join(joint);
    let pairs: Vec<String> = suffixes.iter().flat_map(|j| suffixes.iter().map(move |k| format!("{j}{k}"))).collect();
    let parameters = [
        named("mu", &suffixes, &found.mu),
        named("alpha", &pairs, &found.alpha),
        vec![("beta".to_owned(), found.beta)],
    ];
    let text = format!(
        "\n[state]\n{}\n\n[flow]\n{}\n{}",
        each(&|k| format!("excitement{k} = 0"), "\n"),
        each(&|k| format!("excitement{k} = \"-beta * excitement{k}\""), "\n"),
        events(data, |j| {
            let set = each(&|k| format!("excitement{k} = \"excitement{k} + alpha{j}{k}\""), ", ");
            format!("rate = \"mu{j} + excitement{j}\"\nset = {{ {set} }}\n")
        }),
    );
    let [base, offspring, delay] = [total(&found.mu), found.branching(), found.beta.0.recip()].map(crate::short);
    let finding =
        format!("on a base rate of {base}, each event sets off {offspring} more, after a mean time of {delay}");
    candidate(parameters.concat(), text, found.log_likelihood, finding)
}

//! Reads the TOML of a model file.

use std::collections::BTreeMap;

use saltus_graph::Graph;
use saltus_learn::Network;
use saltus_solve::Direction;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::entries::{
    Control, EventEntry, File, Formula, Input, Marks, NamedNetwork, Parameter, Reward, Trigger, fault,
};
use super::grid;
use crate::inputs::Between;

const VERSION: i64 = 1;
const MOST_BYTES: usize = 4 << 20;
const MOST_STATES: usize = 20_000;
const MOST_EVENTS: usize = 1000;
const MOST_MARKS: usize = 64;
/// Learning a policy evaluates the flow at every combination of the controls' values.
const MOST_COMBINATIONS: usize = 64;

type Table<T> = BTreeMap<Spanned<String>, T>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tables {
    version: Option<i64>,
    grid: Option<GridTable>,
    state: Table<Value>,
    parameters: Table<Value>,
    definitions: Table<Value>,
    networks: Table<NetworkTable>,
    flow: Table<Value>,
    invariants: Table<Value>,
    events: Vec<Spanned<EventTable>>,
    inputs: Table<Between>,
    observe: Table<Value>,
    controls: Table<Vec<f64>>,
    reward: Option<Spanned<RewardTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RewardTable {
    rate: Option<Spanned<Value>>,
    r#final: Option<Spanned<Value>>,
    #[serde(default)]
    switch_cost: f64,
    until: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventTable {
    name: Option<String>,
    when: Option<Spanned<String>>,
    direction: Option<Direction>,
    rate: Option<Spanned<Value>>,
    threshold: Option<Spanned<Value>>,
    #[serde(default)]
    marks: Table<Value>,
    reward: Option<Spanned<Value>>,
    #[serde(default)]
    set: Table<Value>,
    stop: Option<Value>,
    #[serde(default)]
    keep: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GridTable {
    points: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkTable {
    inputs: usize,
    hidden: Vec<usize>,
    outputs: usize,
    #[serde(default)]
    seed: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ParameterTable {
    start: f64,
    #[serde(default)]
    learn: bool,
    min: Option<f64>,
    max: Option<f64>,
}

impl File {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MOST_BYTES {
            return Err(format!("is longer than {} MB; write repeated entries once, with a [grid]", MOST_BYTES >> 20));
        }
        let tables: Tables = toml::from_str(text).map_err(|error| {
            // The message quotes a line, however long that is.
            error.to_string().lines().map(|line| format!("{line:.400}")).collect::<Vec<_>>().join("\n")
        })?;
        if let Some(version) = tables.version.filter(|&version| version != VERSION) {
            return Err(format!("has version {version}, and this Saltus reads version {VERSION}; upgrade Saltus"));
        }
        if tables.state.is_empty() && tables.events.iter().all(|event| event.get_ref().rate.is_none()) {
            return Err("has no states; list them with their start values under [state]".to_owned());
        }
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let points = tables.grid.map(|grid| grid.points);
        if points.is_some_and(|points| !(1..=grid::MOST_POINTS).contains(&points)) {
            return Err(format!("[grid] must have from 1 to {} points", grid::MOST_POINTS));
        }
        let formulas = |table| match points {
            Some(points) => grid::expand(entries(table, &line_ends, formula)?, points),
            None => entries(table, &line_ends, formula),
        };
        let controls = entries(tables.controls, &line_ends, control)?;
        if controls.iter().map(|control| control.values.len() as f64).product::<f64>() > MOST_COMBINATIONS as f64 {
            return Err(format!("[controls] has more than {MOST_COMBINATIONS} combinations of values; list fewer"));
        }
        let underscores = text.split(|c| c != '_').map(str::len).max().unwrap_or(0);
        let file = File {
            controls,
            reward: tables.reward.map(|table| reward(table, &line_ends)).transpose()?,
            hidden: 0,
            prefix: "_".repeat(underscores + 1),
            surprise: None,
            state: formulas(tables.state)?,
            parameters: entries(tables.parameters, &line_ends, parameter)?,
            definitions: formulas(tables.definitions)?,
            networks: entries(tables.networks, &line_ends, network)?,
            flow: formulas(tables.flow)?,
            invariants: formulas(tables.invariants)?,
            events: tables
                .events
                .into_iter()
                .zip(1..)
                .map(|(table, number)| event(table, number, &line_ends))
                .collect::<Result<_, _>>()?,
            inputs: entries(tables.inputs, &line_ends, |name, line, between| Ok(Input { name, line, between }))?,
            observe: formulas(tables.observe)?,
        };
        let weights = file.networks.iter().map(|network| network.layers.size()).sum();
        let sizes = [
            ("states", file.state.len(), MOST_STATES),
            ("events", file.events.len(), MOST_EVENTS),
            ("weights", weights, Network::MOST_WEIGHTS),
        ];
        match sizes.into_iter().find(|(_, count, most)| count > most) {
            Some((what, count, most)) => Err(format!("has {count} {what}, and the limit is {most}; make it smaller")),
            None => Ok(file),
        }
    }
}

fn entries<T, U>(
    table: Table<T>,
    line_ends: &[usize],
    entry: fn(String, usize, T) -> Result<U, String>,
) -> Result<Vec<U>, String> {
    let mut rows: Vec<_> = table.into_iter().collect();
    rows.sort_by_key(|(key, _)| key.span().start);
    let convert = |(key, value): (Spanned<String>, T)| {
        let line = line_of(&key, line_ends);
        entry(key.get_ref().clone(), line, value).map_err(|message| fault(line, format!("`{key}` {message}")))
    };
    rows.into_iter().map(convert).collect()
}

fn line_of<T>(item: &Spanned<T>, line_ends: &[usize]) -> usize {
    1 + line_ends.partition_point(|&end| end < item.span().start)
}

/// The formula under a key that may be absent.
fn optional(
    key: &str,
    name: &str,
    value: Option<Spanned<Value>>,
    line_ends: &[usize],
) -> Result<Option<Formula>, String> {
    let convert = |value: Spanned<Value>| {
        let line = line_of(&value, line_ends);
        formula(name.to_owned(), line, value.into_inner()).map_err(|message| fault(line, format!("`{key}` {message}")))
    };
    value.map(convert).transpose()
}

fn event(table: Spanned<EventTable>, number: usize, line_ends: &[usize]) -> Result<EventEntry, String> {
    let (line, table) = (line_of(&table, line_ends), table.into_inner());
    let name = table.name.unwrap_or(format!("event{number}"));
    let threshold = optional("threshold", "threshold", table.threshold, line_ends)?;
    let (when, trigger) = match (table.when, optional("rate", &name, table.rate, line_ends)?) {
        (Some(when), None) if threshold.is_none() => {
            (Formula::new(&name, line_of(&when, line_ends), when.into_inner()), Trigger::Guard)
        }
        (None, Some(rate)) if table.direction.is_none() => (rate, Trigger::Threshold { threshold }),
        _ => {
            return Err(fault(
                line,
                "an event has either `when` and perhaps a `direction`, or `rate` and perhaps a `threshold`",
            ));
        }
    };
    let stop_after = match table.stop {
        None | Some(Value::Boolean(false)) => None,
        Some(Value::Boolean(true)) => Some(1),
        Some(Value::Integer(count @ 1..)) => Some(count as usize),
        Some(_) => return Err(when.fault("`stop` must be true, false, or the number of firings to stop at")),
    };
    let weights = entries(table.marks, line_ends, formula)?;
    if weights.len() > MOST_MARKS {
        return Err(when.fault(format!("an event has at most {MOST_MARKS} marks; draw a number in `set` instead")));
    }
    Ok(EventEntry {
        direction: table.direction.unwrap_or_default(),
        set: entries(table.set, line_ends, formula)?,
        stop_after,
        keep: table.keep,
        reward: optional("reward", super::hidden::REWARD, table.reward, line_ends)?,
        marks: Marks { names: weights.iter().map(|weight| weight.name.clone()).collect(), pick: None },
        weights,
        ..EventEntry::new(when, trigger)
    })
}

fn control(name: String, line: usize, values: Vec<f64>) -> Result<Control, String> {
    let is_new = |(index, value): (usize, &f64)| value.is_finite() && !values[..index].contains(value);
    if !(2..=MOST_COMBINATIONS).contains(&values.len()) || !values.iter().enumerate().all(is_new) {
        return Err(format!("must list from 2 to {MOST_COMBINATIONS} different numbers, as in [0, 1]"));
    }
    Ok(Control { name, line, values })
}

fn reward(table: Spanned<RewardTable>, line_ends: &[usize]) -> Result<Reward, String> {
    let (line, RewardTable { rate, r#final, switch_cost, until }) = (line_of(&table, line_ends), table.into_inner());
    if !(0.0..f64::INFINITY).contains(&switch_cost) || until.is_some_and(|until| !(until > 0.0 && until.is_finite())) {
        return Err(fault(line, "in [reward], `until` must be positive, and `switch_cost` zero or positive"));
    }
    let rate = optional("rate", super::hidden::REWARD, rate, line_ends)?;
    Ok(Reward { line, rate, at_end: optional("final", "final", r#final, line_ends)?, switch_cost, until })
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64)).filter(|number| number.is_finite())
}

fn formula(name: String, line: usize, value: Value) -> Result<Formula, String> {
    let text = value.as_str().map(String::from).or(number(&value).map(|number| format!("{number:?}")));
    Ok(Formula { name, line, text: text.ok_or("must be a finite number, or a formula in quotes")? })
}

fn parameter(name: String, line: usize, value: Value) -> Result<Parameter, String> {
    if !value.is_table() {
        let constant = |text| {
            saltus_graph::formula::parse(text, &Graph::new(), &Vec::new()).ok()?.as_number().filter(|x| x.is_finite())
        };
        let value = number(&value).or_else(|| constant(value.as_str()?));
        let value = value.ok_or("must be a finite number; formulas of other names go under [definitions]")?;
        return Ok(Parameter { name, line, value, learn: false, bounds: [f64::MIN, f64::MAX] });
    }
    let ParameterTable { start, learn, min, max } =
        value.try_into().map_err(|error| format!("is faulty: {}", error.message()))?;
    let bounds = [min.unwrap_or(f64::MIN), max.unwrap_or(f64::MAX)];
    if !(bounds[0]..=bounds[1]).contains(&start) {
        return Err("must start between its `min` and `max`".to_owned());
    }
    Ok(Parameter { name, line, value: start, learn, bounds })
}

fn network(name: String, line: usize, table: NetworkTable) -> Result<NamedNetwork, String> {
    let NetworkTable { inputs, hidden, outputs, seed } = table;
    let layers = Network::new(inputs, &hidden, outputs);
    layers.check().map_err(|limits| format!("is too large or empty: {limits}"))?;
    Ok(NamedNetwork { name, line, layers, seed })
}

//! The tables of a model file, each entry with its line.

use std::collections::BTreeMap;
use std::fmt::Display;

use saltus_graph::Graph;
use saltus_learn::Network;
use saltus_solve::Direction;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::grid;
use crate::inputs::Between;

const VERSION: i64 = 1;
const WIDEST_LAYER: usize = 4096;
const MOST_LAYERS: usize = 64;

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
    events: Vec<EventTable>,
    inputs: Table<Between>,
    observe: Table<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventTable {
    name: Option<String>,
    when: Spanned<String>,
    #[serde(default)]
    direction: Direction,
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

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub line: usize,
    pub between: Between,
}

pub struct EventEntry {
    /// The guard, under the event's name.
    pub when: Formula,
    pub direction: Direction,
    pub set: Vec<Formula>,
    pub stop_after: Option<usize>,
    /// The names of the invariants that the update is corrected to keep.
    pub keep: Vec<String>,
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

pub struct Formula {
    pub name: String,
    pub line: usize,
    pub text: String,
}

impl Formula {
    pub fn fault(&self, message: impl Display) -> String {
        fault(self.line, message)
    }
}

pub fn fault(line: usize, message: impl Display) -> String {
    format!("line {line}: {message}")
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub line: usize,
    pub value: f64,
    pub learn: bool,
    pub bounds: [f64; 2],
}

pub struct NamedNetwork {
    pub name: String,
    pub line: usize,
    pub layers: Network,
    pub seed: u64,
}

/// The entries of each table, in the order of the file.
pub struct File {
    pub state: Vec<Formula>,
    pub parameters: Vec<Parameter>,
    pub definitions: Vec<Formula>,
    pub networks: Vec<NamedNetwork>,
    pub flow: Vec<Formula>,
    pub invariants: Vec<Formula>,
    pub events: Vec<EventEntry>,
    pub inputs: Vec<Input>,
    pub observe: Vec<Formula>,
}

impl File {
    pub fn parse(text: &str) -> Result<Self, String> {
        let tables: Tables = toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
        if let Some(version) = tables.version.filter(|&version| version != VERSION) {
            return Err(format!("has version {version}, and this Saltus reads version {VERSION}; upgrade Saltus"));
        }
        if tables.state.is_empty() {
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
        Ok(File {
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
        })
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

fn event(table: EventTable, number: usize, line_ends: &[usize]) -> Result<EventEntry, String> {
    let line = line_of(&table.when, line_ends);
    let stop_after = match table.stop {
        None | Some(Value::Boolean(false)) => None,
        Some(Value::Boolean(true)) => Some(1),
        Some(Value::Integer(count @ 1..)) => Some(count as usize),
        Some(_) => return Err(fault(line, "`stop` must be true, false, or the number of firings to stop at")),
    };
    let when = Formula { name: table.name.unwrap_or(format!("event{number}")), line, text: table.when.into_inner() };
    Ok(EventEntry {
        when,
        direction: table.direction,
        set: entries(table.set, line_ends, formula)?,
        stop_after,
        keep: table.keep,
    })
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
    if hidden.len() > MOST_LAYERS
        || hidden.iter().chain([&inputs, &outputs]).any(|size| !(1..=WIDEST_LAYER).contains(size))
    {
        return Err(format!("must have at most {MOST_LAYERS} hidden layers, and sizes from 1 to {WIDEST_LAYER}"));
    }
    Ok(NamedNetwork { name, line, layers: Network::new(inputs, &hidden, outputs), seed })
}

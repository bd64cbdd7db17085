//! Reads the TOML of a model file.

use saltus_graph::Graph;
use saltus_graph::formula::Expression;
use saltus_solve::{Method, Scheme, Stepping};
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use crate::description::{
    Control, Description, EventEntry, Formula, Input, Invariant, Marks, Mechanics, NO_BOUNDS, NamedNetwork, NoiseKind,
    Parameter, Reward, State, Trigger, fault,
};
use crate::tables::{
    EventTable, InvariantTable, MechanicsTable, NetworkTable, NoiseTable, ParameterTable, RewardTable, SolverTable,
    StateTable, Table, Tables,
};
use crate::{Network, grid};

pub const VERSION: i64 = 1;
/// Without the lines of networks' weights.
const MOST_BYTES: usize = 4 << 20;
pub const DEFAULT_RTOL: f64 = 1e-9;
/// Below this, rounding is larger than the tolerance, and steps shrink without end.
pub const LEAST_RTOL: f64 = 1e-15;
const MOST_STATES: usize = 20_000;
const MOST_EVENTS: usize = 1000;
const MOST_MARKS: usize = 64;
/// Learning a policy evaluates the flow at every combination of the controls' values.
const MOST_COMBINATIONS: usize = 64;

impl Description {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.lines().filter(|line| !line.starts_with("weights = [")).map(str::len).sum::<usize>() > MOST_BYTES {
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
        let mut reader = Reader { line_ends: &line_ends, points, bytes: 0 };
        let controls = entries(tables.controls, &line_ends, control)?;
        if controls.iter().map(|control| control.values.len() as f64).product::<f64>() > MOST_COMBINATIONS as f64 {
            return Err(format!("[controls] has more than {MOST_COMBINATIONS} combinations of values; list fewer"));
        }
        let (stepping, projection) = match tables.solver {
            Some(table) => (
                stepping(table.get_ref()).map_err(|message| fault(line_of(&table, &line_ends), message))?,
                table.get_ref().projection,
            ),
            None => (None, None),
        };
        let file = Description {
            controls,
            reward: tables.reward.map(|table| reward(table, &line_ends)).transpose()?,
            state: reader.each(tables.state, state)?,
            parameters: entries(tables.parameters, &line_ends, parameter)?,
            definitions: reader.formulas(tables.definitions)?,
            networks: entries(tables.networks, &line_ends, network)?,
            flow: reader.formulas(tables.flow)?,
            mechanics: tables.mechanics.map(|table| mechanics(table, &line_ends)).transpose()?,
            invariants: reader.each(tables.invariants, invariant)?,
            events: tables
                .events
                .into_iter()
                .zip(1..)
                .map(|(table, number)| event(table, number, &line_ends))
                .collect::<Result<_, _>>()?,
            inputs: entries(tables.inputs, &line_ends, |name, line, between| Ok(Input { name, line, between }))?,
            observe: reader.formulas(tables.observe)?,
            noise: reader.each(tables.noise, noise)?,
            derived: reader.formulas(tables.derived)?,
            stepping,
            projection,
            ..Default::default()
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

    /// Refuses the names that tables of results and formulas have uses for. A found model has the data's names.
    pub fn check_reserved_names(&self) -> Result<(), String> {
        let formulas = self.state.iter().map(|state| &state.start).chain(&self.definitions).chain(&self.derived);
        let others = self.parameters.iter().map(|own| (&own.name, own.line));
        let others = others.chain(self.inputs.iter().map(|own| (&own.name, own.line)));
        let mut names = formulas.map(|own| (&own.name, own.line)).chain(others);
        match names.find(|(name, _)| ["t", "run"].contains(&name.as_str())) {
            Some((name, line)) => Err(fault(line, format!("`{name}` already has a meaning; choose another name"))),
            None => Ok(()),
        }
    }
}

/// Takes an entry apart into its formula, and what makes the entry from that.
type Split<U> = Result<(Value, Box<dyn Fn(Formula) -> U>), String>;

/// Reads the tables whose entries may be written once for every point of a grid.
struct Reader<'a> {
    line_ends: &'a [usize],
    points: Option<usize>,
    bytes: usize,
}

impl Reader<'_> {
    fn each<U>(&mut self, table: Table<Value>, split: fn(Value) -> Split<U>) -> Result<Vec<U>, String> {
        let split =
            |name, line, value| split(value).and_then(|(value, entry)| Ok((name, line, text_of(&value)?, entry)));
        let mut all = Vec::new();
        for (name, line, text, entry) in entries(table, self.line_ends, split)? {
            let texts = match self.points {
                Some(points) => grid::expand(&name, &text, points, &mut self.bytes).map_err(|why| fault(line, why))?,
                None => vec![(name, text)],
            };
            for (name, text) in texts {
                all.push(entry(Formula::parse(&name, line, &text)?));
            }
        }
        Ok(all)
    }

    fn formulas(&mut self, table: Table<Value>) -> Result<Vec<Formula>, String> {
        self.each(table, |value| Ok((value, Box::new(|formula| formula))))
    }
}

fn formulas(table: Table<Value>, line_ends: &[usize]) -> Result<Vec<Formula>, String> {
    Reader { line_ends, points: None, bytes: 0 }.formulas(table)
}

fn fields<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    value.try_into().map_err(|error| format!("is faulty: {}", error.message()))
}

fn bounds(start: Option<f64>, min: Option<f64>, max: Option<f64>) -> Result<[f64; 2], &'static str> {
    let bounds = [min.unwrap_or(NO_BOUNDS[0]), max.unwrap_or(NO_BOUNDS[1])];
    match (bounds[0]..=bounds[1]).contains(&start.unwrap_or(bounds[0])) {
        true => Ok(bounds.map(|bound| bound.clamp(NO_BOUNDS[0], NO_BOUNDS[1]))),
        false => Err("must start between its `min` and `max`"),
    }
}

fn state(value: Value) -> Split<State> {
    if !value.is_table() {
        return Ok((value, Box::new(State::from)));
    }
    let StateTable { start, learn, min, max, mean, scale, wrap, position: is_position } = fields(value)?;
    let (bounds, scale) = (bounds(number(&start), min, max)?, scale.unwrap_or(1.0));
    if !(mean.is_finite() && is_positive(scale) && wrap.is_none_or(|[low, high]| is_positive(high - low))) {
        return Err("needs a finite `mean`, a positive `scale`, and a `wrap` from low to high".to_owned());
    }
    Ok((start, Box::new(move |start| State { start, learn, bounds, mean, scale, wrap, is_position })))
}

fn is_positive(number: f64) -> bool {
    number > 0.0 && number.is_finite()
}

fn invariant(value: Value) -> Split<Invariant> {
    let InvariantTable { formula, keep } =
        if value.is_table() { fields(value)? } else { InvariantTable { formula: value, keep: None } };
    Ok((formula, Box::new(move |formula| Invariant { formula, is_kept: keep != Some(false) })))
}

fn noise(value: Value) -> Split<(Formula, NoiseKind)> {
    let (sd, kind) = match value.is_table() {
        true => (fields::<NoiseTable>(value)?.sd, NoiseKind::Formula),
        false => (0.into(), fields(value).map_err(|fault| fault + ", or a table such as { sd = \"error\" }")?),
    };
    Ok((sd, Box::new(move |formula| (formula, kind))))
}

fn mechanics(table: Spanned<MechanicsTable>, line_ends: &[usize]) -> Result<Mechanics, String> {
    let (line, MechanicsTable { velocities, energy, constraints, friction }) =
        (line_of(&table, line_ends), table.into_inner());
    let friction =
        text_of(&friction.unwrap_or(0.into())).map_err(|message| fault(line, format!("`friction` {message}")))?;
    Ok(Mechanics {
        velocities: entries(velocities, line_ends, |position, _, velocity| Ok((position, velocity)))?,
        energy: Formula::parse("energy", line, &energy)?,
        constraints: constraints.iter().map(|text| Formula::parse("", line, text)).collect::<Result<_, _>>()?,
        friction: Formula::parse("friction", line, &friction)?,
    })
}

fn stepping(table: &SolverTable) -> Result<Option<Stepping>, &'static str> {
    let SolverTable { method, step, substeps, rtol, atol, first_step, .. } = *table;
    let (own, adapts) = (method.unwrap_or(Method::Dop853), [rtol, atol, first_step].iter().any(Option::is_some));
    let (rtol, substeps) = (rtol.unwrap_or(DEFAULT_RTOL), substeps.unwrap_or(1));
    match step {
        _ if ![step, atol, first_step].into_iter().flatten().all(is_positive) || !(LEAST_RTOL..1.0).contains(&rtol) => {
            Err("in [solver], steps and `atol` must be positive, and `rtol` from 1e-15 to below 1")
        }
        Some(step) if !adapts && (1..1000).contains(&substeps) => {
            Ok(Some(Stepping::Fixed { scheme: Scheme::new(own, substeps), step }))
        }
        None if own.is_adaptive() && substeps == 1 => {
            Ok((adapts || method.is_some()).then_some(Stepping::Adaptive { method: own, rtol, atol, first_step }))
        }
        _ => Err(
            "[solver] has either a `step` and up to 999 `substeps`, or tolerances and a method that chooses its steps",
        ),
    }
}

fn entries<T, U>(
    table: Table<T>,
    line_ends: &[usize],
    entry: impl Fn(String, usize, T) -> Result<U, String>,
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
        let text = text_of(value.get_ref()).map_err(|message| fault(line, format!("`{key}` {message}")))?;
        Formula::parse(name, line, &text)
    };
    value.map(convert).transpose()
}

fn event(table: Spanned<EventTable>, number: usize, line_ends: &[usize]) -> Result<EventEntry, String> {
    let (line, table) = (line_of(&table, line_ends), table.into_inner());
    let name = table.name.unwrap_or(format!("event{number}"));
    let threshold = optional("threshold", "threshold", table.threshold, line_ends)?;
    let (when, trigger) = match (table.when, optional("rate", &name, table.rate, line_ends)?) {
        (Some(when), None) if threshold.is_none() => {
            (Formula::parse(&name, line_of(&when, line_ends), when.get_ref())?, Trigger::Guard)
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
    let weights = formulas(table.marks, line_ends)?;
    if weights.len() > MOST_MARKS {
        return Err(when.fault(format!("an event has at most {MOST_MARKS} marks; draw a number in `set` instead")));
    }
    Ok(EventEntry {
        direction: table.direction.unwrap_or_default(),
        within: table.within.iter().map(|text| Formula::parse("", line, text)).collect::<Result<_, _>>()?,
        set: formulas(table.set, line_ends)?,
        stop_after,
        keep: table.keep,
        reward: optional("reward", crate::hidden::REWARD, table.reward, line_ends)?,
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
    let rate = optional("rate", crate::hidden::REWARD, rate, line_ends)?;
    Ok(Reward { line, rate, at_end: optional("final", "final", r#final, line_ends)?, switch_cost, until })
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64)).filter(|number| number.is_finite())
}

fn text_of(value: &Value) -> Result<String, String> {
    let text = value.as_str().map(String::from).or(number(value).map(|number| format!("{number:?}")));
    Ok(text.ok_or("must be a finite number, or a formula in quotes")?)
}

fn parameter(name: String, line: usize, value: Value) -> Result<Parameter, String> {
    if !value.is_table() {
        let constant = |text: &str| {
            text.parse::<Expression>()
                .ok()?
                .lower(&Graph::new(), &Vec::new())
                .ok()?
                .as_number()
                .filter(|x| x.is_finite())
        };
        let value = number(&value).or_else(|| constant(value.as_str()?));
        let value = value.ok_or("must be a finite number; formulas of other names go under [definitions]")?;
        return Ok(Parameter { line, ..Parameter::new(name, value, false) });
    }
    let ParameterTable { start, learn, min, max, per } = fields(value)?;
    if per.is_some() && !learn {
        return Err("has a `per`, and so needs `learn = true`; a known value for each run is an input".to_owned());
    }
    if !start.is_finite() {
        return Err("must start at a finite number".to_owned());
    }
    Ok(Parameter { name, line, value: start, learn, bounds: bounds(Some(start), min, max)?, per })
}

fn network(name: String, line: usize, table: NetworkTable) -> Result<NamedNetwork, String> {
    let NetworkTable { inputs, hidden, outputs, seed, points, kernels, sum: is_summed, learn, weights } = table;
    let (layers, points) = (Network::new(inputs, &hidden, outputs).with_kernels(&kernels), points.unwrap_or(1));
    layers.check().map_err(|limits| format!("is too large or empty: {limits}"))?;
    if !(1..=grid::MOST_POINTS).contains(&points) {
        return Err(format!("must have from 1 to {} points", grid::MOST_POINTS));
    }
    let learn = learn != Some(false);
    if !(weights.is_empty() && learn || weights.len() == layers.size() && weights.iter().all(|x| x.is_finite())) {
        return Err(format!("needs {} finite `weights`, or none if it is to be learned", layers.size()));
    }
    Ok(NamedNetwork { name, line, layers, points, is_summed, seed, learn, weights })
}

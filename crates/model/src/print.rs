//! Writes a description as a model file.

use std::fmt::{self, Display, Formatter};

use saltus_graph::formula::Expression;
use saltus_solve::{Direction, Stepping};
use toml::{Table, Value};

use crate::description::{
    Description, EventEntry, Formula, Invariant, NO_BOUNDS, NamedNetwork, NoiseKind, Parameter, State, Trigger,
};

type Entry<'a> = (&'a str, Option<Value>);

fn some<'a>(key: &'a str, value: impl Into<Value>) -> Entry<'a> {
    (key, Some(value.into()))
}

fn when<'a>(holds: bool, key: &'a str, value: impl Into<Value>) -> Entry<'a> {
    (key, holds.then(|| value.into()))
}

fn word(value: impl serde::Serialize) -> Value {
    Value::try_from(value).expect("it is a plain word")
}

fn value(expression: &Expression) -> Value {
    if let Expression::Number(number) = *expression { number.into() } else { expression.to_string().into() }
}

fn entry(formula: &Formula) -> Entry<'_> {
    some(&formula.name, value(&formula.value))
}

fn optional<'a>(key: &'a str, formula: Option<&Formula>) -> Entry<'a> {
    (key, formula.map(|formula| value(&formula.value)))
}

fn texts(formulas: &[Formula]) -> Vec<String> {
    formulas.iter().map(|formula| formula.value.to_string()).collect()
}

fn table<'a>(entries: impl IntoIterator<Item = Entry<'a>>) -> Table {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// The first entry's value alone, unless there are others.
fn plain_or_table<'a>(name: &'a str, entries: impl IntoIterator<Item = Entry<'a>>) -> Entry<'a> {
    let table = table(entries);
    (name, if table.len() > 1 { Some(table.into()) } else { table.values().next().cloned() })
}

fn bounds(bounds: [f64; 2]) -> [Entry<'static>; 2] {
    [0, 1].map(|end| when(bounds[end] != NO_BOUNDS[end], ["min", "max"][end], bounds[end]))
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_bare { name.to_owned() } else { format!("\"{}\"", name.escape_debug()) }
}

fn section<'a>(out: &mut Formatter<'_>, header: &str, entries: impl IntoIterator<Item = Entry<'a>>) -> fmt::Result {
    let table = table(entries);
    if !table.is_empty() {
        writeln!(out, "\n[{header}]")?;
    }
    table.iter().try_for_each(|(name, value)| writeln!(out, "{} = {value}", key(name)))
}

fn state(state: &State) -> Entry<'_> {
    let own = [some("start", value(&state.start.value)), ("learn", state.learn.map(Value::from))];
    let form = [
        when(state.mean != 0.0, "mean", state.mean),
        when(state.scale != 1.0, "scale", state.scale),
        ("wrap", state.wrap.map(|wrap| wrap.to_vec().into())),
        when(state.is_position, "position", true),
    ];
    plain_or_table(&state.start.name, own.into_iter().chain(bounds(state.bounds)).chain(form))
}

fn parameter(own: &Parameter) -> Entry<'_> {
    let entries = [some("start", own.value), when(own.learn, "learn", true)].into_iter().chain(bounds(own.bounds));
    plain_or_table(&own.name, entries.chain([("per", own.per.clone().map(Value::from))]))
}

fn network(own: &NamedNetwork) -> [Entry<'_>; 9] {
    let whole = |numbers: &[usize]| numbers.iter().map(|&number| number as i64).collect::<Vec<_>>();
    let (layers, sizes) = (&own.layers, whole(own.layers.sizes()));
    [
        some("inputs", sizes[0]),
        some("hidden", sizes[1..sizes.len() - 1].to_vec()),
        some("outputs", sizes[sizes.len() - 1]),
        when(own.points > 1, "points", own.points as i64),
        when(!layers.kernels().is_empty(), "kernels", whole(layers.kernels())),
        when(own.is_summed, "sum", true),
        when(own.seed > 0, "seed", own.seed as i64),
        when(!own.learn, "learn", false),
        when(!own.weights.is_empty(), "weights", own.weights.clone()),
    ]
}

fn invariant(Invariant { formula, is_kept }: &Invariant) -> Entry<'_> {
    plain_or_table(&formula.name, [some("formula", value(&formula.value)), when(!is_kept, "keep", false)])
}

fn event(event: &EventEntry) -> [Entry<'_>; 10] {
    let (trigger, threshold) = match &event.trigger {
        Trigger::Guard => ("when", None),
        Trigger::Threshold { threshold } => ("rate", threshold.as_ref()),
    };
    [
        some("name", event.when.name.as_str()),
        some(trigger, event.when.value.to_string()),
        optional("threshold", threshold),
        when(event.direction != Direction::Both, "direction", word(event.direction)),
        when(!event.within.is_empty(), "within", texts(&event.within)),
        when(!event.weights.is_empty(), "marks", table(event.weights.iter().map(entry))),
        when(!event.set.is_empty(), "set", table(event.set.iter().map(entry))),
        when(!event.keep.is_empty(), "keep", event.keep.clone()),
        optional("reward", event.reward.as_ref()),
        ("stop", event.stop_after.map(|count| (count as i64).into())),
    ]
}

fn stepping(stepping: Stepping) -> Vec<Entry<'static>> {
    match stepping {
        Stepping::Fixed { scheme, step } => vec![
            some("method", word(scheme.method)),
            some("step", step),
            when(scheme.substeps > 1, "substeps", scheme.substeps as i64),
        ],
        Stepping::Adaptive { method, rtol, atol, first_step } => vec![
            some("method", word(method)),
            some("rtol", rtol),
            ("atol", atol.map(Value::from)),
            ("first_step", first_step.map(Value::from)),
        ],
    }
}

impl Display for Description {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "version = {}", crate::syntax::VERSION)?;
        section(out, "state", self.state.iter().map(state))?;
        section(out, "inputs", self.inputs.iter().map(|input| some(&input.name, word(input.between))))?;
        section(out, "parameters", self.parameters.iter().map(parameter))?;
        section(out, "definitions", self.definitions.iter().map(entry))?;
        section(out, "flow", self.flow.iter().map(entry))?;
        if let Some(own) = &self.mechanics {
            let velocities = table(own.velocities.iter().map(|(position, velocity)| some(position, velocity.as_str())));
            let constraints = when(!own.constraints.is_empty(), "constraints", texts(&own.constraints));
            section(
                out,
                "mechanics",
                [some("velocities", velocities), entry(&own.energy), constraints, entry(&own.friction)],
            )?;
        }
        section(out, "invariants", self.invariants.iter().map(invariant))?;
        self.events.iter().try_for_each(|own| section(out, "[events]", event(own)))?;
        section(out, "observe", self.observe.iter().map(entry))?;
        let noise = self.noise.iter().map(|(formula, kind)| match kind {
            NoiseKind::Formula => some(&formula.name, table([some("sd", value(&formula.value))])),
            _ => some(&formula.name, word(kind)),
        });
        section(out, "noise", noise)?;
        section(out, "derived", self.derived.iter().map(entry))?;
        section(out, "controls", self.controls.iter().map(|own| some(&own.name, own.values.clone())))?;
        if let Some(own) = &self.reward {
            let (rate, at_end) = (optional("rate", own.rate.as_ref()), optional("final", own.at_end.as_ref()));
            section(
                out,
                "reward",
                [rate, at_end, some("switch_cost", own.switch_cost), ("until", own.until.map(Value::from))],
            )?;
        }
        let projection = ("projection", self.projection.map(word));
        section(out, "solver", self.stepping.into_iter().flat_map(stepping).chain([projection]))?;
        self.networks.iter().try_for_each(|own| section(out, &format!("networks.{}", key(&own.name)), network(own)))
    }
}

#[cfg(test)]
mod tests {
    use crate::Description;

    #[test]
    fn every_kind_of_entry_reads_back_as_it_was_printed() {
        let text = r#"version = 1

[state]
x = { start = 1.0, learn = true, min = 0.0, mean = 2.0, scale = 3.0, wrap = [0.0, 360.0], position = true }
"ω" = "uniform(0, k)"

[inputs]
u = "hold"

[parameters]
g = 9.8
k = { start = 2.0, learn = true, max = 5.0, per = "run" }

[definitions]
d = "f(x, u)"

[flow]
x = "ω"
"ω" = "d[1] - slope(d[0], x)"

[mechanics]
velocities = { x = "ω" }
energy = "ω^2 / 2 + g * x"
friction = 0.0

[invariants]
e = "x * ω"
other = { formula = "-x^2", keep = false }

[[events]]
name = "turn"
when = "x"
direction = "rising"
within = ["ω"]
set = { x = 1.0 }
keep = ["e"]
stop = 2

[[events]]
name = "call"
rate = "2"
marks = { a = 1.0, b = "k" }
reward = 1.0

[observe]
y = "if(x >= 1, x, 1 / (2 * x))"

[noise]
y = { sd = "error" }

[derived]
h = "1 / k"

[controls]
c = [0.0, 1.0]

[reward]
rate = "c"
switch_cost = 0.0

[solver]
method = "rk4"
step = 0.1
substeps = 2
projection = "none"

[networks.f]
inputs = 2
hidden = []
outputs = 2
learn = false
weights = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
"#;
        let description = Description::parse(text).unwrap();
        assert_eq!(description.to_string(), text);
        assert_eq!(description.lower(None).unwrap().noise_columns, ["error"]);
    }
}

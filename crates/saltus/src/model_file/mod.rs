//! Model files: a system written as formulas in TOML.

mod grid;
mod names;
mod starts;
mod syntax;

use std::ops::Range;

use rand::SeedableRng;
use saltus_data::{Column, Origin};
use saltus_graph::formula::suggestion;
use saltus_graph::{Axis, Function, Graph, Op, Var, jacobian, substitute};
use saltus_learn::{Random, Scaling};
use saltus_solve::{Event, System};

use crate::Model;
use crate::model::Kind;
use names::Names;
use starts::Starts;
use syntax::{File, Formula};
pub use syntax::{Input, Parameter};

/// What a model file has beyond its system.
#[derive(Clone, Debug)]
pub struct Written {
    /// They are the first of the weights, in this order.
    pub parameters: Vec<Parameter>,
    pub starts: Starts,
    pub inputs: Vec<Input>,
    /// Each state's rate, if it has one.
    pub rates: Vec<Option<String>>,
    /// The guard of each event.
    pub guards: Vec<String>,
    /// The columns that data must have: those observed, and then the inputs.
    pub measured: Vec<Column>,
    /// From the time, the state and the weights to the observed columns.
    pub observe: Function,
    /// For each state, the observed column that is simply that state.
    pub observed_as: Vec<Option<usize>>,
    /// Which states some event changes.
    pub is_reset: Vec<bool>,
    has_observe: bool,
    /// Where each network's last layer is among the weights.
    pub last_layers: Vec<Range<usize>>,
    /// How the data was read, if the model has been fitted.
    pub origin: Option<Origin>,
    pub text: String,
}

impl Written {
    /// For each observed column, whether an event can make it jump.
    pub fn jumping_columns(&self) -> Vec<bool> {
        let graph = Graph::new();
        let inputs = graph.inputs(&self.observe.input_shapes());
        let reset: Vec<Var<'_>> = inputs[1]
            .columns()
            .into_iter()
            .zip(&self.is_reset)
            .filter(|(_, is_reset)| **is_reset)
            .map(|(state, _)| state)
            .collect();
        let jumps = |column: Var<'_>| Var::ancestors(&[column]).iter().any(|node| reset.contains(node));
        self.observe.call(&graph, &inputs)[0].columns().into_iter().map(jumps).collect()
    }

    /// Unless the file has `[observe]`, the data is to measure these of the states.
    pub fn observe_states(&mut self, states: &[Column], measured: &[Column]) -> Result<(), String> {
        if self.has_observe {
            return Ok(());
        }
        self.observed_as = states.iter().map(|state| measured.iter().position(|column| column == state)).collect();
        let indices: Vec<usize> =
            measured.iter().filter_map(|column| states.iter().position(|state| state == column)).collect();
        if indices.is_empty() {
            return Err(
                "no column of the data is named as a state; say what the columns measure under [observe]".to_owned()
            );
        }
        self.observe = Function::build(&self.observe.input_shapes(), |_, x| {
            vec![Var::concat(Axis::Cols, &indices.iter().map(|&k| x[1].col(k)).collect::<Vec<_>>())]
        });
        self.measured.splice(..self.measured.len() - self.inputs.len(), indices.iter().map(|&k| states[k].clone()));
        Ok(())
    }
}

pub fn parse(text: &str) -> Result<Model, String> {
    let file = File::parse(text)?;
    let graph = Graph::new();
    let mut names = Names::declare(&file, &graph)?;
    let starts = Starts::define(&file, &mut names)?;

    let mut rates = assigned(&file, &names, &file.flow, vec![graph.number(0.0); file.state.len()])?;
    rates.extend(
        (0..file.inputs.len()).flat_map(|k| [names.state.col(file.state.len() + 2 * k + 1), graph.number(0.0)]),
    );
    let invariants = file.invariants.iter().map(|formula| invariant(&names, formula)).collect::<Result<Vec<_>, _>>()?;
    let inputs = [vec![names.time, names.state], names.weights.clone()].concat();
    let row = |inputs, values: &[Var<'_>]| Function::new(inputs, &[Var::concat(Axis::Cols, values)]);
    let event = |entry: &syntax::EventEntry| {
        let mut update = assigned(&file, &names, &entry.set, names.state.columns())?;
        let kept = |name: &String| {
            let index = file.invariants.iter().position(|invariant| invariant.name == *name);
            let advice = || suggestion(name, file.invariants.iter().map(|invariant| &invariant.name));
            index
                .map(|index| invariants[index])
                .ok_or_else(|| entry.when.fault(format!("`{name}` is not in [invariants]; {}", advice())))
        };
        if !entry.keep.is_empty() {
            update = keeping(&entry.keep.iter().map(kept).collect::<Result<Vec<_>, _>>()?, names.state, &update);
        }
        Ok(Event {
            name: entry.when.name.clone(),
            guard: row(&inputs, &[names.parse_fixed(&entry.when)?]),
            direction: entry.direction,
            update: (!entry.set.is_empty()).then(|| row(&inputs, &update)),
            stop_after: entry.stop_after,
        })
    };
    let seen = if file.observe.is_empty() { &file.state } else { &file.observe };
    let observed = match file.observe.is_empty() {
        true => names.state.columns()[..file.state.len()].to_vec(),
        false => file.observe.iter().map(|formula| names.parse_fixed(formula)).collect::<Result<Vec<_>, _>>()?,
    };
    let mut weights: Vec<f64> = file.parameters.iter().map(|parameter| parameter.value).collect();
    let mut last_layers = Vec::new();
    for network in &file.networks {
        weights.extend(network.layers.initial_weights(&mut Random::seed_from_u64(network.seed)));
        let size: usize = network.layers.weight_shapes().iter().rev().take(2).map(|shape| shape.size()).sum();
        last_layers.push(weights.len() - size..weights.len());
    }

    let rate = |state: &Formula| file.flow.iter().find(|rate| rate.name == state.name).map(|rate| rate.text.clone());
    let written = Written {
        parameters: file.parameters.clone(),
        starts,
        inputs: file.inputs.clone(),
        rates: file.state.iter().map(rate).collect(),
        guards: file.events.iter().map(|event| event.when.text.clone()).collect(),
        measured: Column::all(
            &seen
                .iter()
                .map(|formula| &formula.name)
                .chain(file.inputs.iter().map(|input| &input.name))
                .collect::<Vec<_>>(),
        ),
        observe: row(&inputs, &observed),
        observed_as: (0..file.state.len())
            .map(|k| observed.iter().position(|&value| value == names.state.col(k)))
            .collect(),
        is_reset: file
            .state
            .iter()
            .map(|state| file.events.iter().flat_map(|event| &event.set).any(|set| set.name == state.name))
            .collect(),
        has_observe: !file.observe.is_empty(),
        last_layers,
        origin: None,
        text: text.to_owned(),
    };
    let system = System {
        flow: row(&inputs, &rates),
        invariants: (!invariants.is_empty()).then(|| row(&inputs[1..], &invariants)),
        events: file.events.iter().map(event).collect::<Result<_, String>>()?,
        positions: positions(&rates, names.state),
    };
    Ok(Model {
        columns: Column::all(&file.state.iter().map(|state| &state.name).collect::<Vec<_>>()),
        gauged: system.clone(),
        system,
        scaling: Scaling::identity(file.state.len() + 2 * file.inputs.len()),
        weights,
        invariants: file.invariants.iter().map(|formula| (formula.name.clone(), Some(formula.text.clone()))).collect(),
        kind: Kind::Written(Box::new(written)),
    })
}

/// `values` with those of the states that the formulas name replaced.
fn assigned<'g>(
    file: &File,
    names: &Names<'_, 'g>,
    formulas: &[Formula],
    mut values: Vec<Var<'g>>,
) -> Result<Vec<Var<'g>>, String> {
    for formula in formulas {
        let state = file.state.iter().position(|state| state.name == formula.name).ok_or_else(|| {
            let advice = suggestion(&formula.name, file.state.iter().map(|state| &state.name));
            formula.fault(format!("`{}` is not in [state]; {advice}", formula.name))
        })?;
        values[state] = names.parse_fixed(formula)?;
    }
    Ok(values)
}

/// The update, with the states that it sets moved by Newton's method to where some invariants are as they were.
fn keeping<'g>(invariants: &[Var<'g>], state: Var<'g>, update: &[Var<'g>]) -> Vec<Var<'g>> {
    const NEWTON_STEPS: usize = 4;
    let before = Var::concat(Axis::Cols, invariants);
    let is_set: Vec<f64> = update.iter().zip(state.columns()).map(|(&new, old)| f64::from(new != old)).collect();
    let slopes = jacobian(before, state) * state.graph().row(&is_set);
    let newton = |after: Var<'g>, _| {
        let there = substitute(&[before, slopes], &[(state, after)]);
        after - there[1].gram_solve(there[0] - before).dot(there[1])
    };
    let moved = (0..NEWTON_STEPS).fold(Var::concat(Axis::Cols, update), newton).columns();
    moved
        .into_iter()
        .zip(update)
        .zip(is_set)
        .map(|((moved, &own), is_set)| if is_set > 0.0 { moved } else { own })
        .collect()
}

fn invariant<'g>(names: &Names<'_, 'g>, formula: &Formula) -> Result<Var<'g>, String> {
    let value = names.parse_fixed(formula)?;
    if Var::ancestors(&[value]).contains(&names.time) {
        return Err(formula.fault("an invariant cannot depend on `t`; add a state whose rate is 1, and use that"));
    }
    Ok(value)
}

/// For leapfrog: a position is a state whose rate depends on one other state alone, which is then not a position.
fn positions(rates: &[Var<'_>], state: Var<'_>) -> Vec<bool> {
    let mut roles = vec![None; rates.len()];
    for (index, &rate) in rates.iter().enumerate() {
        let column = |node: Var<'_>| match node.op() {
            Op::Slice(_, column) if node.arg(0) == state => Some(column),
            _ => None,
        };
        if let [velocity] = Var::ancestors(&[rate]).into_iter().filter_map(column).collect::<Vec<_>>()[..]
            && velocity != index
            && roles[index].is_none()
            && roles[velocity] != Some(true)
        {
            (roles[index], roles[velocity]) = (Some(true), Some(false));
        }
    }
    roles.into_iter().map(Option::unwrap_or_default).collect()
}

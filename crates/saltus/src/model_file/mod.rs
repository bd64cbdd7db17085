//! Model files: a system written as formulas in TOML.

mod entries;
mod events;
mod grid;
mod hidden;
mod names;
mod policy;
mod starts;
mod syntax;

use std::ops::Range;

use rand::SeedableRng;
use saltus_data::{Column, Origin};
use saltus_graph::{Axis, Function, Graph, Op, Var};
use saltus_learn::{Random, Scaling};
use saltus_solve::System;

use crate::Model;
use crate::model::Kind;
pub use entries::{Control, Input, Marks, Parameter};
use entries::{File, Formula};
use names::Names;
pub use policy::{BUMPS, FLIPS_PER_LOOK, POLICY_LAYERS, Policy, Steering, paths};
use starts::Starts;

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
    /// How many of the last states serve thresholds, marks and policies, and are shown in no table.
    pub hidden: usize,
    /// Each event's marks, or nothing if it is not to be listed.
    pub marks: Vec<Option<Marks>>,
    /// The state that adds up the logarithms of the chances of what has happened.
    pub surprise: Option<usize>,
    /// Each control with its state.
    pub controls: Vec<(Control, usize)>,
    pub reward: Option<Reward>,
    pub steering: Option<Steering>,
    /// The times that the model was made for.
    pub span: Option<[f64; 2]>,
    /// The time between the rows that it was fitted to.
    pub step: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Reward {
    /// The state that holds what has been earned so far.
    pub state: usize,
    /// From a run's last time and state, and the weights, to its whole reward.
    pub total: Function,
    pub switch_cost: f64,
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

pub fn parse(text: &str, policy: Option<&Policy>) -> Result<Model, String> {
    let mut file = File::parse(text)?;
    let own = file.state.len();
    file.add_controls_and_reward();
    let steering =
        policy.filter(|_| !file.controls.is_empty() && file.reward.is_some()).map(|policy| file.steer(policy));
    file.spell_out_events()?;
    let graph = Graph::new();
    let mut names = Names::declare(&file, &graph)?;
    let starts = Starts::define(&file, &mut names)?;
    let rates = rates(&file, &names)?;
    let invariants = file.invariants.iter().map(|formula| invariant(&names, formula)).collect::<Result<Vec<_>, _>>()?;
    let events = file.events.iter().map(|entry| events::build(&file, entry, &mut names, &invariants));
    let events = events.collect::<Result<_, String>>()?;
    let seen = if file.observe.is_empty() { file.shown() } else { &file.observe };
    let observed = match file.observe.is_empty() {
        true => names.state.columns()[..seen.len().max(1)].to_vec(),
        false => file.observe.iter().map(|formula| names.parse_fixed(formula)).collect::<Result<Vec<_>, _>>()?,
    };
    let at_end =
        file.reward.as_ref().and_then(|reward| reward.at_end.as_ref()).map(|formula| names.parse_fixed(formula));
    let at_end = at_end.transpose()?.unwrap_or(graph.number(0.0));
    let reward = Some(own + file.controls.len()).filter(|&state| state < file.shown().len()).map(|state| Reward {
        state,
        total: names.function(&[names.state.col(state) + at_end]),
        switch_cost: file.reward.as_ref().map_or(0.0, |reward| reward.switch_cost),
    });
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
        rates: file.shown().iter().map(rate).chain(vec![None; file.hidden]).collect(),
        guards: file.events.iter().map(|event| event.when.text.clone()).collect(),
        measured: Column::all(
            &seen
                .iter()
                .map(|formula| &formula.name)
                .chain(file.inputs.iter().map(|input| &input.name))
                .collect::<Vec<_>>(),
        ),
        observe: names.function(&observed),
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
        step: None,
        text: text.to_owned(),
        hidden: file.hidden,
        marks: file.events.iter().map(|event| event.is_listed.then(|| event.marks.clone())).collect(),
        surprise: file.surprise,
        controls: file.controls.iter().cloned().zip(own..).collect(),
        reward,
        steering,
        span: policy
            .map(|policy| policy.until)
            .or(file.reward.as_ref().and_then(|reward| reward.until))
            .map(|until| [0.0, until]),
    };
    let system = System {
        flow: names.function(&rates),
        invariants: (!invariants.is_empty()).then(|| {
            Function::new(&[&[names.state], &names.weights[..]].concat(), &[Var::concat(Axis::Cols, &invariants)])
        }),
        events,
        kicks: Vec::new(),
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
        card: None,
        compiled: Default::default(),
    })
}

fn rates<'g>(file: &File, names: &Names<'_, 'g>) -> Result<Vec<Var<'g>>, String> {
    let zero = names.graph.number(0.0);
    let mut rates = vec![zero; file.state.len()];
    for formula in &file.flow {
        if file.controls.iter().any(|control| control.name == formula.name) {
            return Err(
                formula.fault(format!("the control `{}` is switched, and has no flow; remove this", formula.name))
            );
        }
        rates[file.state_of(formula)?] = names.parse_fixed(formula)?;
    }
    // A chance cannot be negative. As a product, this kink is left to step control, and costs no guard.
    for countdown in file.events.iter().filter_map(|event| event.chance.random_countdown()) {
        rates[countdown] = rates[countdown] * rates[countdown].less(zero);
    }
    rates.extend((0..file.inputs.len()).flat_map(|k| [names.state.col(file.state.len() + 2 * k + 1), zero]));
    Ok(rates)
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

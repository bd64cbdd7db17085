//! A description as graphs.

use saltus_graph::{Axis, Function, Graph, Var};
use saltus_solve::System;

use crate::description::{Control, Description, Formula, Marks};
use crate::names::Names;
use crate::{Policy, Starts, StatedNoise, Steering, events, flow, noise};

/// Its functions take the time, the standardised state and the weights, unless they say otherwise. That state ends with
/// the value and the rate of each input.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The description, with its thresholds, marks, controls and rewards as ordinary states and events.
    pub spelt: Description,
    pub system: System,
    /// The same with every invariant, and not only those that are kept.
    pub gauged: System,
    pub starts: Starts,
    /// Gives what `[observe]` lists, or else the states that are shown.
    pub observe: Function,
    pub observed: Vec<Observed>,
    pub noise: Vec<StatedNoise>,
    /// The columns of the data that formulas of noise use.
    pub noise_columns: Vec<String>,
    pub derived: Option<Function>,
    /// Gives each event's guard, or not a number where its `within` fails.
    pub guards: Option<Function>,
    /// Each event's marks, or nothing if it is not to be listed.
    pub marks: Vec<Option<Marks>>,
    /// Each control with its state.
    pub controls: Vec<(Control, usize)>,
    pub reward: Option<Reward>,
    pub steering: Option<Steering>,
}

/// Something that a column of data may measure.
#[derive(Clone, Debug)]
pub struct Observed {
    pub name: String,
    /// The state that it simply is, if any.
    pub state: Option<usize>,
    /// Whether an event can make it jump.
    pub jumps: bool,
}

#[derive(Clone, Debug)]
pub struct Reward {
    /// The state that holds what has been earned so far.
    pub state: usize,
    /// From a run's last time and state, and the weights, to its whole reward.
    pub total: Function,
    pub switch_cost: f64,
}

impl Description {
    /// With the state standardised as the description says.
    pub fn lower(&self, policy: Option<&Policy>) -> Result<Lowered, String> {
        let mut file = self.clone();
        file.reserve_prefix();
        file.add_controls_and_reward();
        let policy = policy.filter(|_| !file.controls.is_empty() && file.reward.is_some());
        let steering = policy.map(|policy| file.steer(policy)).transpose()?;
        file.spell_out_events();
        let [mean, scale] = file.standards();
        Ok(Lowered { steering, ..file.lower_with(&mean, &scale)? })
    }

    /// The mean and the scale of each state, and of each input's value and rate.
    pub fn standards(&self) -> [Vec<f64>; 2] {
        let inputs = std::iter::repeat_n((0.0, 1.0), 2 * self.inputs.len());
        <(Vec<_>, Vec<_>)>::into(self.state.iter().map(|state| (state.mean, state.scale)).chain(inputs).unzip())
    }

    /// Of a description that needs nothing spelt out, with the state standardised by the given numbers.
    pub fn lower_with(self, mean: &[f64], scale: &[f64]) -> Result<Lowered, String> {
        let (graph, file) = (Graph::new(), &self);
        let mut names = Names::declare(file, &graph, mean, scale)?;
        let starts = Starts::define(file, &mut names)?;
        let rates = flow::rates(file, &names)?;
        names.may_be_unknown = false;
        let invariants =
            file.invariants.iter().map(|own| invariant(&names, &own.formula)).collect::<Result<Vec<_>, _>>()?;
        let events = file.events.iter().map(|entry| events::build(file, entry, &mut names, &invariants));
        let events = events.collect::<Result<_, String>>()?;
        let guards =
            file.events.iter().map(|entry| events::guard_within(entry, &names)).collect::<Result<Vec<_>, _>>()?;
        let observed = match file.observe.is_empty() {
            true => names.measured.columns()[..file.shown().len().max(1)].to_vec(),
            false => file.observe.iter().map(|formula| names.fixed(formula)).collect::<Result<Vec<_>, _>>()?,
        };
        let at_end = file.reward.as_ref().and_then(|reward| reward.at_end.as_ref()).map(|formula| names.fixed(formula));
        let at_end = at_end.transpose()?.unwrap_or(graph.number(0.0));
        let reward = file.reward_state.map(|state| Reward {
            state,
            total: names.function(&[names.state.col(state) + at_end]),
            switch_cost: file.reward.as_ref().map_or(0.0, |reward| reward.switch_cost),
        });
        let mut derived = Vec::new();
        for formula in &file.derived {
            derived.push(names.fixed(formula)?);
            names.values.insert(&formula.name, derived[derived.len() - 1]);
        }
        let (noise, noise_columns) = noise::lower(file, &mut names)?;

        let kept = invariants.iter().zip(&file.invariants).filter(|(_, own)| own.is_kept).map(|(&value, _)| value);
        let [kept, all] = [kept.collect(), invariants].map(|values: Vec<Var<'_>>| {
            let inputs = [&[names.state], &names.weights[..]].concat();
            (!values.is_empty()).then(|| Function::new(&inputs, &[Var::concat(Axis::Cols, &values)]))
        });
        let system = System {
            flow: names.function(&[flow::row(&rates, &names)]),
            invariants: kept,
            events,
            kicks: Vec::new(),
            positions: flow::positions(file, &rates, names.measured),
        };
        let first_control = file.shown().len() - file.controls.len() - usize::from(reward.is_some());
        Ok(Lowered {
            gauged: System { invariants: all, ..system.clone() },
            system,
            starts,
            observe: names.function(&observed),
            observed: seen(file, &observed, &names),
            noise,
            noise_columns,
            derived: (!derived.is_empty()).then(|| names.function(&derived)),
            guards: (!guards.is_empty()).then(|| names.function(&guards)),
            marks: file.events.iter().map(|event| event.is_listed.then(|| event.marks.clone())).collect(),
            controls: file.controls.iter().cloned().zip(first_control..).collect(),
            reward,
            steering: None,
            spelt: self.clone(),
        })
    }
}

fn seen<'g>(file: &Description, values: &[Var<'g>], names: &Names<'_, 'g>) -> Vec<Observed> {
    let (states, shown) = (names.measured.columns(), file.shown().iter().map(|state| &state.start));
    let reset: Vec<Var<'g>> =
        (0..file.state.len()).filter(|&state| file.is_reset(state)).map(|state| states[state]).collect();
    let formulas: Vec<&Formula> = if file.observe.is_empty() { shown.collect() } else { file.observe.iter().collect() };
    let observed = |(index, (formula, &value)): (usize, (&Formula, &Var<'g>))| Observed {
        name: formula.name.clone(),
        state: if file.observe.is_empty() {
            Some(index)
        } else {
            states[..file.state.len()].iter().position(|&state| state == value)
        },
        jumps: !reset.is_empty() && Var::ancestors(&[value]).iter().any(|node| reset.contains(node)),
    };
    formulas.into_iter().zip(values).enumerate().map(observed).collect()
}

fn invariant<'g>(names: &Names<'_, 'g>, formula: &Formula) -> Result<Var<'g>, String> {
    let value = names.fixed(formula)?;
    if Var::ancestors(&[value]).contains(&names.time) {
        return Err(formula.fault("an invariant cannot depend on `t`; add a state whose rate is 1, and use that"));
    }
    Ok(value)
}

//! A policy in the limit of infinitely fast switching, where the flow is a blend of those under the controls' values.
//!
//! Moving a switch cannot add or remove one. The blend's gradient can, and it has no noise, so learning begins here.

use saltus_graph::{Axis, Function, Var};
use saltus_solve::{Kick, System};

use crate::Model;
use saltus_model::{FLIPS_PER_LOOK, Lowered, Reward, Steering, paths};

/// For each control, the share of the time that it spends at each of its values.
fn shares<'g>(steering: &Steering, state: Var<'g>) -> Vec<Vec<Var<'g>>> {
    let of_control = |wishes: &Vec<usize>| {
        let factor = |(switch, is_on): (usize, bool)| {
            if is_on { state.col(wishes[switch]) } else { 1.0 - state.col(wishes[switch]) }
        };
        let share = |path: Vec<_>| {
            path.into_iter().map(factor).fold(state.graph().number(1.0), |product, factor| product * factor)
        };
        paths(wishes.len() + 1).into_iter().map(share).collect()
    };
    steering.wishes.iter().map(of_control).collect()
}

/// The model, and the kicks that are its looks. It pays `firmness` of what the flips of a blend would really cost.
pub fn relax(model: &Model, file: &Lowered, steering: &Steering, reward: &Reward, firmness: f64) -> (Model, Vec<Kick>) {
    let (system, policy) = (&model.system, &steering.policy);
    let (shapes, interval) = (system.flow.input_shapes(), policy.until / policy.looks as f64);
    let flow = Function::build(&shapes, |graph, inputs| {
        let (shares, mut blend) = (shares(steering, inputs[1]), vec![(graph.number(1.0), inputs[1].columns())]);
        for ((control, state), shares) in file.controls.iter().zip(&shares) {
            let mut finer = Vec::new();
            for (weight, columns) in &blend {
                for (&value, &share) in control.values.iter().zip(shares) {
                    finer.push((
                        *weight * share,
                        [&columns[..*state], &[graph.number(value)], &columns[state + 1..]].concat(),
                    ));
                }
            }
            blend = finer;
        }
        let own = |(_, columns): &(_, Vec<_>)| {
            system.flow.call(graph, &[&[inputs[0], Var::concat(Axis::Cols, columns)], &inputs[2..]].concat())[0]
                .columns()
        };
        let flows: Vec<Vec<Var<'_>>> = blend.iter().map(own).collect();
        let is_policy =
            |state: usize| system.events[steering.look..].iter().any(|event| event.chance.countdown == Some(state));
        let rate = |state: usize| match flows.iter().all(|flow| flow[state] == flows[0][state]) {
            _ if is_policy(state) => graph.number(0.0),
            true => flows[0][state],
            false => {
                blend.iter().zip(&flows).fold(graph.number(0.0), |sum, ((weight, _), flow)| sum + *weight * flow[state])
            }
        };
        let mut rates: Vec<Var<'_>> = (0..shapes[1].cols).map(rate).collect();
        let unrest = shares.iter().flatten().fold(graph.number(shares.len() as f64), |sum, &share| sum - share * share);
        rates[reward.state] =
            rates[reward.state] - unrest * (firmness * reward.switch_cost * FLIPS_PER_LOOK / interval);
        vec![Var::concat(Axis::Cols, &rates)]
    });
    let look = Function::build(&shapes, |graph, inputs| {
        let looked =
            system.events[steering.look].update.as_ref().expect("a look sets the wishes").call(graph, inputs)[0];
        let (mut after, [old, new]) = (looked.columns(), [inputs[1], looked].map(|state| shares(steering, state)));
        for ((control, state), shares) in file.controls.iter().zip(&new) {
            after[*state] =
                control.values.iter().zip(shares).fold(graph.number(0.0), |sum, (&value, &share)| sum + value * share);
        }
        let moved = old
            .iter()
            .flatten()
            .zip(new.iter().flatten())
            .map(|(&old, &new)| ((new - old).powf(2.0) + 1e-6).sqrt() - 1e-3);
        after[reward.state] = moved.fold(after[reward.state], |sum, moved| sum - moved * (0.5 * reward.switch_cost));
        vec![Var::concat(Axis::Cols, &after)]
    });
    let system = System { flow, kicks: vec![look], events: system.events[..steering.look].to_vec(), ..system.clone() };
    let looks = (0..policy.looks).map(|look| Kick { time: look as f64 * interval, index: 0 });
    (Model { system, ..model.clone() }, looks.collect())
}

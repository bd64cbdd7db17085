//! A model file's events, as graphs.

use saltus_graph::formula::suggestion;
use saltus_graph::{Axis, Var, jacobian, substitute};
use saltus_solve::Event;

use crate::description::{Description, EventEntry};
use crate::names::Names;

const MARK: &str = "mark";

pub fn build<'f, 'g>(
    file: &'f Description,
    entry: &EventEntry,
    names: &mut Names<'f, 'g>,
    invariants: &[Var<'g>],
) -> Result<Event, String> {
    let (mut update, mut chance, mut spare) = (names.state.columns(), entry.chance.clone(), entry.spare.iter());
    let mark = entry.mark.as_ref().filter(|_| !names.values.contains_key(MARK)).map(|mark| names.values[mark.as_str()]);
    names.values.extend(mark.map(|mark| (MARK, mark)));
    for formula in &entry.set {
        let earlier = names.draws.borrow().len();
        let (value, mut held) = (names.lower(formula)?, Vec::new());
        for ((draw, number), &state) in names.draws.borrow_mut().drain(earlier..).zip(&mut spare) {
            chance.draws.push((state, draw));
            held.push((number, names.state.col(state)));
        }
        let (state, value) = (file.state_of(formula)?, names.without_draws(formula, substitute(&[value], &held)[0])?);
        update[state] = names.standardised(state, value);
    }
    if mark.is_some() {
        names.values.remove(MARK);
    }
    let kept = |name: &String| {
        let index = file.invariants.iter().position(|invariant| invariant.formula.name == *name);
        let advice = || suggestion(name, file.invariants.iter().map(|invariant| &invariant.formula.name));
        index
            .map(|index| invariants[index])
            .ok_or_else(|| entry.when.fault(format!("`{name}` is not in [invariants]; {}", advice())))
    };
    if !entry.keep.is_empty() {
        update = keeping(&entry.keep.iter().map(kept).collect::<Result<Vec<_>, _>>()?, names.state, &update);
    }
    // A threshold is that of the state from which the count begins.
    if let Some(countdown) = chance.countdown {
        update[countdown] = substitute(&[update[countdown]], &[(names.state, Var::concat(Axis::Cols, &update))])[0];
    }
    Ok(Event {
        name: entry.when.name.clone(),
        guard: names.function(&[names.fixed(&entry.when)?]),
        direction: entry.direction,
        update: (!entry.set.is_empty()).then(|| names.function(&update)),
        stop_after: entry.stop_after,
        chance,
    })
}

pub fn guard_within<'g>(entry: &EventEntry, names: &Names<'_, 'g>) -> Result<Var<'g>, String> {
    let [zero, nothing] = [0.0, f64::NAN].map(|value| names.graph.number(value));
    let within = |guard, side| Ok(zero.less(names.fixed(side)?).select(guard, nothing));
    entry.within.iter().try_fold(names.fixed(&entry.when)?, within)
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

//! What a fit says of its events.

use saltus_data::Runs;
use saltus_engine::{Batch, Program};
use saltus_graph::{Function, Shape, formula};
use saltus_learn::{Break, Described, Design, Evidence, Hybrid, Reason};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::hybrid::Keeping;

/// A jump or a sudden turn in the data that the model does not have.
#[derive(Clone, Debug, Serialize)]
pub struct Unexplained {
    /// The run's label.
    pub run: String,
    /// Its likeliest time.
    pub t: f64,
    /// The times of the rows on either side.
    pub between: [f64; 2],
    /// `rare` if there are too few like it to learn from, and `unresolved` if the rows are too far apart to show it.
    pub reason: &'static str,
}

impl Unexplained {
    pub(super) fn new(runs: &Runs, &(Break { before, after, .. }, t, reason): &(Break, f64, Reason)) -> Self {
        let reason = if reason == Reason::Rare { "rare" } else { "unresolved" };
        let run = runs.run(runs.run_of(before)).label.to_owned();
        Unexplained { run, t, between: [runs.times()[before], runs.times()[after]], reason }
    }
}

pub fn jumps(evidence: &Evidence<'_>, hybrid: &Hybrid, keeping: &Keeping) -> Vec<Value> {
    let entry = |(index, Described { when, is_rising, guard_is_formula, set }): (usize, Described)| {
        let value = |(state, value, is_formula): (usize, String, bool)| {
            (evidence.design.symbols[state].clone(), is_formula.then_some(value).into())
        };
        json!({
            "name": format!("event{}", index + 1),
            "when": guard_is_formula.then_some(when),
            "direction": if is_rising { "rising" } else { "falling" },
            "set": set.into_iter().map(value).collect::<Map<String, Value>>(),
            "count": hybrid.kinds[index].breaks.len(),
            "keeps": keeping.survivors[index],
        })
    };
    hybrid.describe(evidence, 0).into_iter().enumerate().map(entry).collect()
}

/// For each row of states and its time, each switch's guard, or not a number where it switches nothing.
pub fn switch_guards(design: &Design, rows: impl Iterator<Item = (f64, impl AsRef<[f64]>)>) -> Vec<f64> {
    let (symbols, switches) = (design.timed_symbols(), &design.equations.switches);
    let function = Function::build(&[Shape::row(symbols.len())], |graph, row| {
        let names: Vec<_> = symbols.iter().cloned().zip(row[0].columns()).collect();
        let parse = |text: &String| formula::parse(text, graph, &names).unwrap_or(graph.number(f64::NAN));
        let within = |guard, side| graph.number(0.0).less(parse(side)).select(guard, graph.number(f64::NAN));
        switches.iter().map(|switch| switch.within.iter().fold(parse(&switch.guard), within)).collect()
    });
    let inputs: Vec<f64> = rows.flat_map(|(time, row)| [row.as_ref(), &[time]].concat()).collect();
    let mut guards = vec![0.0; inputs.len() / symbols.len() * switches.len()];
    Batch::new(&Program::new(function, 1), 256).run(&inputs, &mut guards, &mut []);
    guards
}

pub fn switches(design: &Design, runs: &Runs) -> Vec<Value> {
    let count = design.equations.switches.len();
    if count == 0 {
        return Vec::new();
    }
    let guards = switch_guards(design, runs.times().iter().copied().zip(runs.values().chunks(runs.width())));
    let entry = |(index, switch): (usize, &saltus_learn::Switching)| {
        let side = |row: usize| guards[row * count + index];
        // Noise takes a row across a guard and back, so each side has to last for two.
        let crosses = |&row: &usize| [(0, 2), (1, 2), (0, 3)].iter().all(|(a, b)| side(row + a) * side(row + b) < 0.0);
        let rows = (0..runs.len()).flat_map(|run| runs.rows_of(run).rev().skip(3));
        json!({
            "name": format!("switch{}", index + 1),
            "when": switch.guard,
            "direction": "both",
            "within": switch.within,
            "set": {},
            "count": rows.filter(crosses).count(),
        })
    };
    design.equations.switches.iter().enumerate().map(entry).collect()
}

//! What a fit says of its events.

use saltus_data::Runs;
use saltus_learn::{Break, Described, Design, Evidence, Hybrid, Reason};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::hybrid::Keeping;
use crate::Model;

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

/// `model` is that of the design.
pub fn switches(design: &Design, model: &Model, runs: &Runs) -> Vec<Value> {
    let count = design.equations.switches.len();
    if count == 0 {
        return Vec::new();
    }
    let guards = model.guards(runs.times().iter().copied().zip(runs.values().chunks(runs.width())));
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

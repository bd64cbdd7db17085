//! Invariants that have one value throughout the data, and starts that are moved to that value.
//!
//! A start whose velocities are estimated is noisy, and prediction would hold that noise for ever. If it says that a
//! rod is slowly stretching while its length is held too, the contradiction feeds the motion with energy.

use saltus_data::Runs;
use saltus_solve::Projection;
use serde::{Deserialize, Serialize};

use crate::Model;
use crate::invariants::Evaluator;

/// A constraint varies over all the data by at most this many times what it does over a few rows.
const MOST_SPREAD: f64 = 3.0;
/// A start further off than this many standard deviations is of another system, and keeps its own value.
const REACH: f64 = 20.0;
const NEWTON_STEPS: usize = 4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Constraint {
    pub level: f64,
    pub deviation: f64,
}

impl Model {
    /// For each invariant that is kept, its level if it is a constraint. Noise in `states` is correlated over `window` rows.
    pub(crate) fn find_constraints(&self, states: &Runs, window: usize) -> Vec<Option<Constraint>> {
        let (count, rows) = (self.system.invariant_count(), states.times().len());
        let firsts = (0..rows).step_by(rows / 10_000 + 1);
        let later = |row: usize| (row + window).min(states.rows_of(states.run_of(row)).end - 1);
        let pairs: Vec<f64> = firsts.flat_map(|row| [states.row(row), states.row(later(row))].concat()).collect();
        let mut values = Vec::new();
        if count > 0 {
            Evaluator::values(&self.system, &self.scaling, &self.weights)
                .for_each(&pairs, states.width(), |_, row| values.extend_from_slice(row));
        }
        let constraint = |index: usize| {
            let pairs = values.chunks(2 * count).map(|pair| (pair[index], pair[count + index]));
            let mean = |of: &dyn Fn((f64, f64)) -> f64| pairs.clone().map(of).sum::<f64>() / pairs.len() as f64;
            let level = mean(&|(a, _)| a);
            let (deviation, local) =
                (mean(&|(a, _)| (a - level).powi(2)).sqrt(), mean(&|(a, b)| 0.5 * (a - b).powi(2)).sqrt());
            (deviation <= MOST_SPREAD * local).then_some(Constraint { level, deviation })
        };
        (0..count).map(constraint).collect()
    }

    /// Moves each start, a row of `starts`, to the constraints' levels. The other invariants keep their values.
    pub(crate) fn constrain(&self, starts: &mut [f64]) {
        let Some(starting) =
            self.knowledge.starting.as_ref().filter(|starting| starting.constraints.iter().any(Option::is_some))
        else {
            return;
        };
        let function = self.system.function(&[self.system.state_shape()], Projection::Discrete, |bound, start| {
            let graph = bound.graph;
            let row = |of: fn(&Constraint) -> f64| {
                graph.row(&starting.constraints.iter().map(|c| c.as_ref().map_or(0.0, of)).collect::<Vec<_>>())
            };
            let (own, level) = (bound.invariants(start[0]), row(|constraint| constraint.level));
            let target = (own - level).abs().less(row(|constraint| REACH * constraint.deviation)).select(level, own);
            let newton = |state, _| {
                state
                    + bound.project_step(state, state, graph.zeros(start[0].shape()), bound.invariants(state) - target)
            };
            vec![(0..NEWTON_STEPS).fold(start[0], newton)]
        });
        let (measured, width) = (starts.to_vec(), self.scaling.mean.len());
        Evaluator::new(function, &self.scaling, &self.weights).for_each(&measured, width, |index, moved| {
            if moved.iter().all(|value| value.is_finite()) {
                let start = &mut starts[index * width..][..width];
                start.copy_from_slice(moved);
                self.scaling.restore(start);
            }
        });
    }
}

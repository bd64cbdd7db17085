//! The maximum of a log-likelihood, and its width.

use std::cell::Cell;

use faer::Mat;

use crate::estimate::Spread;
use crate::minimise;

/// Standard errors take two gradients for each unknown, and are not worked out for more than this many.
const MOST_UNKNOWNS: usize = 120;

/// Climbs a log-likelihood of some number of `events`, which comes with its gradient, in unknowns of about size one.
pub fn climb(
    start: Vec<f64>,
    events: usize,
    mut likelihood: impl FnMut(&[f64]) -> (f64, Vec<f64>),
    mut carry_on: impl FnMut() -> bool,
) -> Vec<f64> {
    let (best, mut earlier) = (Cell::new(f64::NEG_INFINITY), [f64::NEG_INFINITY; 3]);
    let objective = |x: &[f64]| {
        let (value, gradient) = likelihood(x);
        best.set(best.get().max(value));
        (-value / events as f64, gradient.iter().map(|slope| -slope / events as f64).collect())
    };
    let is_rising = || {
        earlier.rotate_left(1);
        best.get() - std::mem::replace(&mut earlier[2], best.get()) > 1e-7 && carry_on()
    };
    minimise(start, Some(1.0), objective, is_rising)
}

/// From the curvature at the maximum.
pub fn standard_errors(at: &[f64], mut gradient: impl FnMut(&[f64]) -> Vec<f64>) -> Vec<Option<f64>> {
    const STEP: f64 = 1e-4;
    if at.len() > MOST_UNKNOWNS {
        return vec![None; at.len()];
    }
    let mut beside = |unknown: usize, step: f64| {
        let mut moved = at.to_vec();
        moved[unknown] += step;
        gradient(&moved)
    };
    let sides: Vec<_> = (0..at.len()).map(|unknown| [beside(unknown, -STEP), beside(unknown, STEP)]).collect();
    let bend = |i: usize, j: usize| (sides[i][0][j] - sides[i][1][j]) / (2.0 * STEP);
    let information = Mat::from_fn(at.len(), at.len(), |i, j| 0.5 * (bend(i, j) + bend(j, i)));
    let spread = Spread::new(&information, (0..at.len()).map(|k| bend(k, k).abs()).collect());
    (0..at.len()).map(|unknown| spread.error(unknown)).collect()
}

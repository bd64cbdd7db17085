//! Recognises columns that are the rates of others.

use saltus_data::Runs;

use crate::{Pair, Span};

/// The share of a position's changes that its velocity may leave unexplained, in root mean square.
const TOLERANCE: f64 = 0.2;
const INTERVALS: usize = 2000;
/// Changes are compared over this many rows: one for coarse samples, and more to rise above noise.
const LAGS: [usize; 3] = [1, 8, 32];

/// For each position and each velocity, the share of the squared changes over `lag` rows that is left unexplained:
/// by the velocity as it is, and by its best positive multiple.
fn misses(runs: &Runs, spans: &[Span], lag: usize) -> Vec<[f64; 2]> {
    let (width, times) = (runs.width(), runs.times());
    let firsts = || spans.iter().flat_map(|span| span.rows.start..span.rows.end.saturating_sub(lag));
    let (mut changes, mut areas, mut overlaps) = (vec![0.0; width], vec![0.0; width], vec![0.0; width * width]);
    let count = firsts().count();
    for first in firsts().step_by(count / INTERVALS + 1).filter(|_| lag == 1 || count >= 4 * lag) {
        let trapezoid = |row: usize, column: usize| {
            0.5 * (times[row + 1] - times[row]) * (runs.row(row)[column] + runs.row(row + 1)[column])
        };
        let area: Vec<f64> =
            (0..width).map(|column| (first..first + lag).map(|row| trapezoid(row, column)).sum()).collect();
        for (column, overlaps) in overlaps.chunks_mut(width).enumerate() {
            let change = runs.row(first + lag)[column] - runs.row(first)[column];
            changes[column] += change * change;
            areas[column] += area[column] * area[column];
            overlaps.iter_mut().zip(&area).for_each(|(overlap, area)| *overlap += change * area);
        }
    }
    let miss = |(at, &overlap): (usize, &f64)| {
        let (change, area) = (changes[at / width], areas[at % width]);
        [1.0, (overlap / area).max(0.0)].map(|factor| 1.0 + factor * (factor * area - 2.0 * overlap) / change)
    };
    overlaps.iter().enumerate().map(miss).collect()
}

/// Among the first `states` columns, each position whose changes are those that the trapezoid rule gives from another
/// column. And the same where that column may be a positive multiple of the velocity, as a momentum is.
pub fn find_velocities(runs: &Runs, spans: &[Span], states: usize) -> [Vec<Pair>; 2] {
    let misses = LAGS.map(|lag| misses(runs, spans, lag));
    [0, 1].map(|kind| {
        let at = |pair: &Pair| pair.position * runs.width() + pair.velocity;
        best_pairs(states, |pair| misses.iter().map(|misses| misses[at(pair)][kind]).fold(f64::INFINITY, f64::min))
    })
}

fn best_pairs(width: usize, miss: impl Fn(&Pair) -> f64) -> Vec<Pair> {
    let all = (0..width).flat_map(|position| (0..width).map(move |velocity| Pair { position, velocity }));
    let mut candidates: Vec<Pair> =
        all.filter(|pair| pair.position != pair.velocity && miss(pair) < TOLERANCE.powi(2)).collect();
    // On a circle several pairings fit. The usual one, positions first and then velocities, has the first claim.
    let is_unusual = |pair: &Pair| pair.velocity != pair.position + width / 2;
    candidates.sort_by(|a, b| is_unusual(a).cmp(&is_unusual(b)).then(miss(a).total_cmp(&miss(b))));
    let mut taken = vec![false; width];
    candidates.retain(|pair| {
        let is_free = !taken[pair.position] && !taken[pair.velocity];
        if is_free {
            (taken[pair.position], taken[pair.velocity]) = (true, true);
        }
        is_free
    });
    candidates.sort_by_key(|pair| pair.position);
    candidates
}

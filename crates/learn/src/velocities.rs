//! Recognises columns that are the rates of others.

use saltus_data::Runs;

use crate::{Pair, Span};

/// The share of a position's changes that its velocity may leave unexplained, in root mean square.
const TOLERANCE: f64 = 0.2;
const INTERVALS: usize = 2000;

/// Each position whose changes are those that the trapezoid rule gives from another column. With `any_mass`, that
/// column may be a positive multiple of the velocity, as a momentum is.
pub fn find_velocities(runs: &Runs, spans: &[Span], any_mass: bool) -> Vec<Pair> {
    let width = runs.width();
    let count: usize = spans.iter().map(|span| span.intervals().len()).sum();
    let (mut changes, mut areas, mut overlaps) = (vec![0.0; width], vec![0.0; width], vec![0.0; width * width]);
    for row in spans.iter().flat_map(Span::intervals).step_by(count / INTERVALS + 1) {
        let (from, to, duration) = (runs.row(row), runs.row(row + 1), runs.times()[row + 1] - runs.times()[row]);
        let area: Vec<f64> = from.iter().zip(to).map(|(a, b)| 0.5 * duration * (a + b)).collect();
        for (column, overlaps) in overlaps.chunks_mut(width).enumerate() {
            let change = to[column] - from[column];
            changes[column] += change * change;
            areas[column] += area[column] * area[column];
            overlaps.iter_mut().zip(&area).for_each(|(overlap, area)| *overlap += change * area);
        }
    }
    let miss = |&Pair { position, velocity }: &Pair| {
        let overlap = overlaps[position * width + velocity];
        let factor = if any_mass { (overlap / areas[velocity]).max(0.0) } else { 1.0 };
        1.0 + factor * (factor * areas[velocity] - 2.0 * overlap) / changes[position]
    };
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

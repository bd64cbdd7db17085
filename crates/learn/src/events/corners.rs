//! Breaks that noise hides from one row to the next, and that many rows together show.
//!
//! Around a corner, a parabola on each side leaves only the noise, where one polynomial with as many terms leaves more.

use faer::Mat;
use saltus_data::Runs;

use super::Break;
use crate::statistics::{dot, median};
use crate::{Noise, Span};

/// The rows on each side.
const REACHES: [usize; 5] = [7, 11, 18, 30, 50];
/// In variances of the noise, what the corner has to explain beyond the smooth polynomial and beyond chance.
const LEAST_GAIN: f64 = 18.0;
/// A reach is too long for a column if parabolas usually leave this many times its noise's variance.
const MOST_LEFT: f64 = 2.5;
/// Under less noise than this, in deviations, three rows show any corner that matters.
const LEAST_NOISE: f64 = 1e-4;
/// A column that is this many times noisier than another shows little but the tracker's own faults.
const BYSTANDER: f64 = 30.0;
/// Rows count as evenly spaced within this share of their interval.
const JITTER: f64 = 0.2;

/// Least squares by polynomials, on some number of evenly spaced rows.
struct Polynomials(Mat<f64>);

impl Polynomials {
    fn new(rows: usize, terms: usize) -> Self {
        let power = |row: usize, term: usize| (2.0 * row as f64 / (rows - 1) as f64 - 1.0).powi(term as i32);
        Polynomials(Mat::from_fn(rows, terms, power).qr().compute_thin_Q())
    }

    fn fitted(&self, values: &[f64]) -> Vec<f64> {
        let mut fitted = vec![0.0; values.len()];
        for polynomial in (0..self.0.ncols()).map(|term| self.0.col_as_slice(term)) {
            let along = dot(polynomial, values);
            fitted.iter_mut().zip(polynomial).for_each(|(sum, part)| *sum += along * part);
        }
        fitted
    }

    fn left(&self, values: &[f64]) -> f64 {
        dot(values, values)
            - (0..self.0.ncols()).map(|term| dot(self.0.col_as_slice(term), values).powi(2)).sum::<f64>()
    }
}

struct Scan {
    reach: usize,
    side: Polynomials,
    across: Polynomials,
}

impl Scan {
    /// The variance that a parabola usually leaves of a column.
    fn variance(&self, column: &[f64], spans: &[Span]) -> f64 {
        let windows =
            Span::windows(spans, self.reach, 500, 2).into_iter().filter(|window| window.rows.len() == self.reach);
        median(windows.map(|window| self.side.left(&column[window.rows])).collect()) / (self.reach as f64 - 3.6)
    }

    /// The row near `centre` that a corner comes before, if there is one, and what the parabolas leave there.
    fn corner(
        &self,
        column: &[f64],
        rows: &std::ops::Range<usize>,
        centre: usize,
        variance: f64,
    ) -> Option<(f64, usize)> {
        let (reach, freedom) = (self.reach, (2 * self.reach - 6) as f64);
        let least = LEAST_GAIN + 2.0 * (column.len() as f64).ln();
        let smooth = |row: usize| self.across.left(&column[row - reach..row + reach]) / variance;
        if smooth(centre) < freedom + 0.5 * least {
            return None;
        }
        let sharp = |row: usize| {
            (self.side.left(&column[row - reach..row]) + self.side.left(&column[row..row + reach])) / variance
        };
        let near = (centre - reach / 3).max(rows.start + reach)..=(centre + reach / 3).min(rows.end - reach);
        let fitting =
            near.map(|row| (sharp(row), row)).filter(|&(left, _)| left < freedom + 4.0 * (2.0 * freedom).sqrt());
        fitting.filter(|&(left, row)| smooth(row) - left > least).min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// Nothing, if only the curvature changes.
    fn describe(&self, column: &[f64], times: &[f64], row: usize, variance: f64) -> Option<Break> {
        let (reach, deviation) = (self.reach, variance.sqrt());
        let [before, after] = [row - reach..row, row..row + reach].map(|rows| self.side.fitted(&column[rows]));
        let (arriving, leaving) = (before[reach - 1] - before[reach - 2], after[1] - after[0]);
        let (turn, gap) = (leaving - arriving, after[0] - before[reach - 1] - 0.5 * (arriving + leaving));
        let (rows, margin) = (reach as f64, reach / 10 + 1);
        let is_jump = gap.abs() > turn.abs() * margin as f64 + 20.0 * deviation / rows.sqrt();
        let is_turn =
            !is_jump && turn.abs() > (80.0 * deviation / rows.powf(1.5)).max(0.5 * arriving.abs().max(leaving.abs()));
        let (time, margin) = (0.5 * (times[row - 1] + times[row]), if is_jump { 0 } else { margin });
        (is_jump || is_turn).then_some(Break {
            before: row - 1 - margin,
            after: row + margin,
            is_jump,
            is_turn,
            is_notable: true,
            time,
        })
    }
}

/// Adds to the `breaks`, which are in order, those of the first `states` columns that are clear of them.
pub fn add_corners(runs: &Runs, spans: &[Span], states: usize, scale: &[f64], breaks: &mut Vec<Break>) {
    let (noise, times) = (Noise::measure(runs, spans).raw, runs.times());
    let column = |k: usize| {
        (noise[k], runs.values().iter().skip(k).step_by(runs.width()).map(|value| value - runs.row(0)[k]).collect())
    };
    let clearest = (0..states).map(|k| noise[k] / scale[k]).filter(|&share| share > 0.0).fold(f64::INFINITY, f64::min);
    let columns: Vec<(f64, Vec<f64>)> = (0..states)
        .filter(|&k| (LEAST_NOISE..BYSTANDER * clearest).contains(&(noise[k] / scale[k])))
        .map(column)
        .collect();
    for reach in REACHES {
        let (scan, mut found) =
            (Scan { reach, side: Polynomials::new(reach, 3), across: Polynomials::new(2 * reach, 6) }, Vec::new());
        for (noise, column) in &columns {
            let variance = scan.variance(column, spans);
            for Span { rows, .. } in
                spans.iter().filter(|span| variance < MOST_LEFT * noise * noise && span.rows.len() > 2 * reach)
            {
                let centres = (rows.start + reach..=rows.end - reach).step_by(reach / 2);
                let corners = centres.filter_map(|centre| scan.corner(column, rows, centre, variance));
                found.extend(
                    corners.filter_map(|(left, row)| Some((left, row, scan.describe(column, times, row, variance)?))),
                );
            }
        }
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, row, at) in found {
            let (around, next) =
                (&times[row - reach..row + reach], breaks.partition_point(|other| other.after <= row - reach));
            let step = (around[2 * reach - 1] - around[0]) / (2 * reach - 1) as f64;
            let is_even = around.windows(2).all(|two| (two[1] - two[0] - step).abs() < JITTER * step);
            if is_even && breaks.get(next).is_none_or(|other| other.before + 1 >= row + reach) {
                breaks.insert(next, at);
            }
        }
    }
}

//! Estimates velocities from positions, by fitting a polynomial to the rows around each row.

use saltus_data::Runs;
use serde::{Deserialize, Serialize};

use super::Noise;
use crate::sampling::stretches;
use crate::{Pair, Scaling};

const TERMS: usize = 6;
const WINDOWS: [usize; 9] = [7, 9, 11, 15, 21, 31, 45, 65, 91];
const JUDGED_ROWS: usize = 3000;
/// A column stands still if it varies by less than this many times its noise,
const MOST_STILL_CLARITY: f64 = 6.0;
/// while another is at least this many times clearer, and varies this many times more.
const LEAST_CONTRAST: f64 = 30.0;

/// Smooths some positions and fills in their velocities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Smoother {
    /// The rows that each fit takes.
    pub window: usize,
    pub pairs: Vec<Pair>,
}

/// The weights that give a fit's value and slope at one row. Evenly spaced rows share them.
#[derive(Default)]
struct Stencil {
    offsets: Vec<f64>,
    value: Vec<f64>,
    slope: Vec<f64>,
}

impl Stencil {
    /// Prepares for `row`, and returns the first row of its window.
    fn centre(&mut self, times: &[f64], row: usize, window: usize) -> usize {
        let length = window.min(times.len());
        let first = row.saturating_sub(length / 2).min(times.len() - length);
        let offsets = times[first..first + length].iter().map(|time| time - times[row]);
        let reach = times[first + length - 1] - times[first];
        if self.offsets.len() != length || offsets.clone().zip(&self.offsets).any(|(a, b)| (a - b).abs() > 1e-9 * reach)
        {
            self.offsets = offsets.collect();
            self.fit(reach);
        }
        first
    }

    /// Sums over the polynomials that are orthonormal on the offsets, built by their three-term recurrence.
    fn fit(&mut self, reach: f64) {
        let length = self.offsets.len();
        let x: Vec<f64> = self.offsets.iter().map(|offset| offset / reach).collect();
        (self.value, self.slope) = (vec![0.0; length], vec![0.0; length]);
        let start = (length as f64).sqrt().recip();
        // Each polynomial at the offsets, then its value and its slope at zero.
        let (mut before, mut now) = ((vec![0.0; length], 0.0, 0.0), (vec![start; length], start, 0.0));
        let mut norm = 0.0;
        for _ in 0..TERMS.min(length) {
            for (index, p) in now.0.iter().enumerate() {
                self.value[index] += p * now.1;
                self.slope[index] += p * now.2 / reach;
            }
            let shift: f64 = x.iter().zip(&now.0).map(|(x, p)| x * p * p).sum();
            let next: Vec<f64> =
                (0..length).map(|index| (x[index] - shift) * now.0[index] - norm * before.0[index]).collect();
            let (value, slope) = (-shift * now.1 - norm * before.1, now.1 - shift * now.2 - norm * before.2);
            norm = next.iter().map(|p| p * p).sum::<f64>().sqrt();
            before = std::mem::replace(&mut now, (next.iter().map(|p| p / norm).collect(), value / norm, slope / norm));
        }
    }
}

fn dot(weights: &[f64], values: impl Iterator<Item = f64>) -> f64 {
    weights.iter().zip(values).map(|(weight, value)| weight * value).sum()
}

impl Smoother {
    /// The smoother for those of `positions` that move, whose velocities will be the columns from `first` on, and the
    /// positions that stand still: a fixed point that a tracker follows along with the moving ones shows only noise.
    pub fn choose(runs: &Runs, positions: &[usize], first: usize, may_be_still: bool) -> (Self, Vec<usize>) {
        let errors = WINDOWS.map(|window| leave_one_out(runs, positions, window));
        let deviation = Scaling::moments(runs).1;
        let least = |index: usize| errors.iter().map(|errors| errors[index]).fold(f64::INFINITY, f64::min);

        let clarity: Vec<f64> = positions
            .iter()
            .enumerate()
            .map(
                |(index, &column)| if runs.is_constant(column) { 0.0 } else { deviation[column] / least(index).sqrt() },
            )
            .collect();
        let is_outdone = |a: usize, b: usize| {
            clarity[b] > LEAST_CONTRAST * clarity[a]
                && deviation[positions[b]] > LEAST_CONTRAST * deviation[positions[a]]
        };
        let is_still = |a: usize| clarity[a] < MOST_STILL_CLARITY && (0..positions.len()).any(|b| is_outdone(a, b));
        let (still, moving): (Vec<usize>, Vec<usize>) = (0..positions.len())
            .partition(|&index| may_be_still && is_still(index) || runs.is_constant(positions[index]));
        // In logarithms the columns' units drop out.
        let score =
            |trial: usize| moving.iter().map(|&index| errors[trial][index].max(f64::MIN_POSITIVE).ln()).sum::<f64>();
        let best = (0..WINDOWS.len()).min_by(|&a, &b| score(a).total_cmp(&score(b))).expect("there are windows");
        let pairs = moving.iter().zip(first..).map(|(&index, velocity)| Pair { position: positions[index], velocity });
        // Training averages noise away but not bias, so it is best served by a shorter window than a single row is.
        let window = WINDOWS[best.saturating_sub(1)];
        (Smoother { window, pairs: pairs.collect() }, still.into_iter().map(|index| positions[index]).collect())
    }

    /// Smooths some columns where they are, and estimates nothing.
    pub fn denoise(runs: &mut Runs, columns: &[usize]) {
        let pairs = columns.iter().map(|&position| Pair { position, velocity: position }).collect();
        Smoother { pairs, ..Self::choose(runs, columns, 0, false).0 }.apply(runs);
    }

    /// Smooths the positions, and fills in their velocities' columns.
    pub fn apply(&self, runs: &mut Runs) {
        let width = runs.width();
        for run in 0..runs.len() {
            let (times, values) = runs.run_mut(run);
            for rows in stretches(times).into_iter().filter(|rows| rows.len() > 1) {
                self.smooth(&times[rows.clone()], &mut values[rows.start * width..rows.end * width], width);
            }
        }
    }

    /// The noise of the completed states, from that of the columns and the time between rows.
    pub fn pass_on(&self, noise: &mut Noise, step: f64) {
        let (mut stencil, times) =
            (Stencil::default(), (0..self.window).map(|row| row as f64 * step).collect::<Vec<_>>());
        stencil.centre(&times, self.window / 2, self.window);
        let gain = |weights: &[f64]| dot(weights, weights.iter().copied()).sqrt();
        for pair in &self.pairs {
            noise.deviation.push(noise.deviation[pair.position] * gain(&stencil.slope));
            noise.deviation[pair.position] *= gain(&stencil.value);
        }
        noise.memory = self.window;
    }

    fn smooth(&self, times: &[f64], values: &mut [f64], width: usize) {
        let (mut stencil, count) = (Stencil::default(), self.pairs.len());
        // The raw positions of the last window of rows, which smoothing has overwritten in part.
        let (mut raw, mut loaded) = (vec![0.0; self.window * count], 0);
        for row in 0..times.len() {
            let first = stencil.centre(times, row, self.window);
            for next in loaded..first + stencil.value.len() {
                let slot = &mut raw[next % self.window * count..];
                slot.iter_mut().zip(&self.pairs).for_each(|(raw, pair)| *raw = values[next * width + pair.position]);
            }
            loaded = first + stencil.value.len();
            for (index, pair) in self.pairs.iter().enumerate() {
                let own = raw[row % self.window * count + index];
                let around = || (first..).map(|row| raw[row % self.window * count + index] - own);
                values[row * width + pair.velocity] = dot(&stencil.slope, around());
                values[row * width + pair.position] = own + dot(&stencil.value, around());
            }
        }
    }
}

/// Each column's mean squared error in predicting a row from the others in its window.
fn leave_one_out(runs: &Runs, columns: &[usize], window: usize) -> Vec<f64> {
    let (mut stencil, mut errors, mut judged) = (Stencil::default(), vec![0.0; columns.len()], 0.0);
    for row in (0..runs.times().len()).step_by(runs.times().len() / JUDGED_ROWS + 1) {
        let rows = runs.rows_of(runs.run_of(row));
        if row < rows.start + window / 2 || row + window / 2 >= rows.end {
            continue;
        }
        let first = rows.start + stencil.centre(&runs.times()[rows.clone()], row - rows.start, window);
        let freedom = (1.0 - stencil.value[row - first]).max(1e-6);
        for (error, &column) in errors.iter_mut().zip(columns) {
            let own = runs.row(row)[column];
            *error += (dot(&stencil.value, (first..).map(|row| runs.row(row)[column] - own)) / freedom).powi(2);
        }
        judged += 1.0;
    }
    errors.iter().map(|error| if judged > 0.0 { error / judged } else { f64::INFINITY }).collect()
}

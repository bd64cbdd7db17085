//! A differential equation in a form that needs no derivative: over a window of rows, the weighted change of a state
//! is the weighted integral of its rate. The weight is a smooth bump, which averages noise away.

use faer::Mat;
use saltus_data::Runs;

use super::{Table, Term};
use crate::{Grid, Span};

/// Rates are integrated by the polynomial through this many rows.
const NODES: usize = 8;
/// A short record gets about this many windows, by their overlapping more.
const FEWEST: usize = 60;
/// Gauss's points and weights on the unit interval.
const GAUSS: [(f64, f64); 4] = [
    (0.069_431_844_202_973_71, 0.173_927_422_568_726_93),
    (0.330_009_478_207_571_87, 0.326_072_577_431_273_07),
    (0.669_990_521_792_428_1, 0.326_072_577_431_273_07),
    (0.930_568_155_797_026_3, 0.173_927_422_568_726_93),
];

#[derive(Clone)]
pub struct Windows {
    width: usize,
    length: usize,
    /// Each row has its time after its states.
    rows: Vec<f64>,
    change_weights: Vec<f64>,
    integral_weights: Vec<f64>,
}

impl Windows {
    /// Up to `most` windows of `length` rows, or shorter ones if most spans are.
    pub fn new(runs: &Runs, spans: &[Span], length: usize, most: usize) -> Self {
        let rows: usize = spans.iter().map(|span| span.rows.len()).sum();
        let parts = Span::windows(spans, length, most, (FEWEST * length / rows).max(4));
        let (width, length) = (runs.width() + 1, parts[0].rows.len());
        let mut windows = Windows { width, length, rows: vec![], change_weights: vec![], integral_weights: vec![] };
        for Span { run, rows } in parts {
            let part = runs.part(run, rows);
            windows
                .rows
                .extend(part.values.chunks(width - 1).zip(part.times).flat_map(|(row, time)| row.iter().chain([time])));
            windows.weigh(part.times);
        }
        windows
    }

    fn weigh(&mut self, times: &[f64]) {
        let (length, nodes) = (times.len(), NODES.min(times.len()));
        let (mut changes, mut integrals) = (vec![0.0; length], vec![0.0; length]);
        for row in 0..length - 1 {
            let (from, span) = (times[row] - times[0], times[row + 1] - times[row]);
            let bump = (std::f64::consts::PI * (from + 0.5 * span) / (times[length - 1] - times[0])).sin().powi(2);
            changes[row] -= bump;
            changes[row + 1] += bump;
            let first = (row + 1).saturating_sub(nodes / 2).min(length - nodes);
            for node in first..first + nodes {
                let lagrange = |share: f64| {
                    let others = (first..first + nodes).filter(|&other| other != node);
                    others.map(|k| (times[row] - times[k] + share * span) / (times[node] - times[k])).product::<f64>()
                };
                integrals[node] += bump * span * GAUSS.iter().map(|&(at, weight)| weight * lagrange(at)).sum::<f64>();
            }
        }
        self.change_weights.extend(changes);
        self.integral_weights.extend(integrals);
    }

    pub fn count(&self) -> usize {
        self.change_weights.len() / self.length
    }

    /// The sum of the squared changes that white noise of deviation one gives.
    pub fn noise_gain(&self) -> f64 {
        self.change_weights.iter().map(|weight| weight * weight).sum()
    }

    /// The state amid each window.
    pub fn middles(&self) -> Vec<f64> {
        self.rows
            .chunks(self.width)
            .skip(self.length / 2)
            .step_by(self.length)
            .flat_map(|row| &row[..self.width - 1])
            .copied()
            .collect()
    }

    /// Each row's time and its weight in integrals, and the rows in a window.
    pub fn clock(&self) -> (Vec<f64>, &[f64], usize) {
        (self.rows.chunks(self.width).map(|row| row[self.width - 1]).collect(), &self.integral_weights, self.length)
    }

    pub fn only(&self, windows: &[usize]) -> Windows {
        let part = |all: &[f64], size: usize| {
            windows.iter().flat_map(|window| &all[window * size..][..size]).copied().collect()
        };
        let [change_weights, integral_weights] =
            [&self.change_weights, &self.integral_weights].map(|all| part(all, self.length));
        Windows { rows: part(&self.rows, self.length * self.width), change_weights, integral_weights, ..*self }
    }

    /// Each window as another point of the grid sees it.
    pub fn around(&self, grid: &Grid) -> Windows {
        let shifted = |(index, row): (usize, &[f64])| {
            (0..self.width - 1)
                .map(|state| row[grid.shifted(state, index / self.length)])
                .chain([row[self.width - 1]])
                .collect::<Vec<_>>()
        };
        Windows { rows: self.rows.chunks(self.width).enumerate().flat_map(shifted).collect(), ..self.clone() }
    }

    /// Gives a column that is held between rows the value that it has just before each row if it `is_steady` within
    /// windows, and otherwise its mean around each row.
    pub fn hold(&mut self, column: usize, is_steady: bool) {
        for window in self.rows.chunks_mut(self.length * self.width) {
            for at in (1..self.length).rev().map(|row| row * self.width + column) {
                window[at] = 0.5 * (window[if is_steady { at - self.width } else { at }] + window[at - self.width]);
            }
        }
    }

    pub fn changes(&self, terms: &[Term]) -> Mat<f64> {
        Table::values(terms, self.width).combined(&self.rows, &self.change_weights, self.length)
    }

    pub fn integrals(&self, terms: &[Term]) -> Mat<f64> {
        Table::values(terms, self.width).combined(&self.rows, &self.integral_weights, self.length)
    }
}

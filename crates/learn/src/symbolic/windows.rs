//! A differential equation in a form that needs no derivative: over a window of rows, the weighted change of a state
//! is the weighted integral of its rate. The weight is a smooth bump, which averages noise away.

use faer::Mat;
use saltus_data::Runs;

use super::{Table, Term};
use crate::{Grid, Span, quadrature};

/// Rates are integrated by the polynomial through this many rows.
const NODES: usize = 8;
/// A short record gets about this many windows, by their overlapping more.
const FEWEST: usize = 60;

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
        let length = times.len();
        let (mut changes, mut integrals) = (vec![0.0; length], vec![0.0; length]);
        for row in 0..length - 1 {
            let (from, span) = (times[row] - times[0], times[row + 1] - times[row]);
            let bump = (std::f64::consts::PI * (from + 0.5 * span) / (times[length - 1] - times[0])).sin().powi(2);
            changes[row] -= bump;
            changes[row + 1] += bump;
            let around = quadrature::around(row, NODES, 0..length);
            for node in around.clone() {
                integrals[node] += bump * quadrature::weight(times, around.clone(), node, row);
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

//! Fits a flow and its path together, by Gauss-Newton. Until it ends the path need not solve the flow, so a poor guess
//! does not blow up.

use std::sync::Arc;

use faer::MatRef;

use super::Search;
use super::flow::{Flow, Slopes};
use super::sample::Mesh;
use super::tangent::Tangent;
use crate::estimate::normal::{self, Normal, Step};

const MOST_STEPS: usize = 24;
/// The last steps leave the inner constants alone, so that the path ends as a solution.
const CLOSING_STEPS: usize = 5;
/// In a constant's reach.
const FIRST_TRUST: f64 = 0.7;
/// A step is not worth taking for less than this much deviance.
const SETTLED: f64 = 0.2;

#[derive(Clone)]
pub struct Fit {
    pub flow: Flow,
    pub mesh: Arc<Mesh>,
    /// As the sample's nodes.
    pub path: Vec<f64>,
    /// How many states it can take below zero that the data never shows there.
    pub leaks: usize,
}

impl Search<'_> {
    /// Each window's normal equations, and the sum of the squared residuals.
    fn normals(&self, path: &[f64], answers: &[f64], numbers: usize) -> (Vec<Normal>, f64) {
        let (states, mut squares) = (self.sample.moving.len(), 0.0);
        let (columns, misses) = (1 + states + numbers, self.weights.misses(&self.sample, path));
        let mut rows = Vec::new();
        let normal = |window: &std::ops::Range<usize>| {
            rows.clear();
            for cell in (window.start * states..window.end * states).filter(|&cell| self.weights.sharpness[cell] > 0.0)
            {
                let (own, sharpness) = (&answers[cell * columns..][..columns], self.weights.sharpness[cell]);
                rows.extend(own[1 + states..].iter().chain(&own[1..=states]).map(|slope| slope * sharpness));
                rows.push(misses[cell] + own[0] * sharpness);
            }
            let (rows, last) = (MatRef::from_row_major_slice(&rows, rows.len() / columns, columns), columns - 1);
            let all = rows.transpose() * rows;
            squares += all[(last, last)];
            let (matrix, gradient) =
                (all.submatrix(0, 0, last, last).to_owned(), all.col(last).subrows(0, last).to_owned());
            Normal { matrix, gradient, variance: None, places: (0..numbers).collect(), squares: 0.0, cells: 0 }
        };
        (self.mesh.windows.iter().map(normal).collect(), squares)
    }

    /// Moves the path, and gives the sum of the squared moves in the noise's deviations.
    fn follow(&self, step: &Step, answers: &[f64], path: &mut [f64]) -> f64 {
        let (sample, mut moved) = (&self.sample, 0.0);
        for (window, own) in self.mesh.windows.iter().zip(&step.own) {
            let changes = [&[1.0][..], own, &step.shared].concat();
            for node in window.clone() {
                for (k, &state) in sample.moving.iter().enumerate() {
                    let cell = node * sample.moving.len() + k;
                    let change = crate::statistics::dot(&changes, &answers[cell * changes.len()..]);
                    path[node * sample.width + state] += change;
                    moved += (change * self.weights.sharpness[cell]).powi(2);
                }
            }
        }
        moved
    }

    pub(super) fn refit(&self, mut flow: Flow, mut path: Vec<f64>) -> Option<Fit> {
        let (sample, count, states) = (&self.sample, flow.count(), self.sample.moving.len());
        let mut slopes = Slopes::new(self.skeleton, &flow, (&sample.moving, sample.width), false);
        let (free, linear) = ([f64::NEG_INFINITY, f64::INFINITY], flow.entries.len() + flow.constants.len());
        let (starts, mut trust, mut last) =
            (vec![vec![free; states]; self.mesh.windows.len()], FIRST_TRUST, f64::INFINITY);
        for round in 0..MOST_STEPS {
            let values = slopes.at(&mut flow, &path, sample.len());
            let answers = Tangent::new(&self.mesh, states, &values).answers(sample, &path, &values, &self.scale);
            let (normals, squares) = self.normals(&path, &answers, count);
            if !squares.is_finite() {
                return None;
            }
            let within = |trust: f64| {
                let limits: Vec<_> = (0..count).map(|k| if k < linear { free } else { [-trust, trust] }).collect();
                let step = normal::step(&normals, (&limits, &starts), &vec![0.0; count], 1e-14);
                ((squares - step.promise(&normals)).max(0.0) + self.weights.floor_squares(), step)
            };
            let (left, mut step) = within(0.0);
            trust *= if left > last && round > 1 { 0.3 } else { 1.0 };
            let worth = SETTLED * self.weights.redundancy * left / self.weights.cells;
            let mut is_tuning = count > linear && round + CLOSING_STEPS < MOST_STEPS;
            if is_tuning {
                let (tuned, other) = within(trust);
                is_tuning = left - tuned > worth;
                step = if is_tuning { other } else { step };
            }
            last = left;
            for (k, ((number, reach), change)) in flow.numbers().into_iter().zip(&step.shared).enumerate() {
                *number = match reach {
                    _ if k < linear => *number * (1.0 + change),
                    0.0 => *number * change.exp(),
                    _ => *number + reach * change,
                };
            }
            if self.follow(&step, &answers, &mut path) < worth && !is_tuning {
                let leaks = self.leaks(&mut slopes, &mut flow, &path);
                return Some(Fit { flow, mesh: self.mesh.clone(), path, leaks });
            }
        }
        None
    }

    fn leaks(&self, slopes: &mut Slopes, flow: &mut Flow, path: &[f64]) -> usize {
        let (sample, states) = (&self.sample, self.sample.moving.len());
        let nodes = path.chunks(sample.width).step_by(sample.len().div_ceil(32));
        let leaks = |&&k: &&usize| {
            let mut nodes: Vec<f64> = nodes.clone().flatten().copied().collect();
            nodes.iter_mut().skip(sample.moving[k]).step_by(sample.width).for_each(|value| *value = 0.0);
            let values = slopes.at(flow, &nodes, nodes.len() / sample.width);
            values.iter().skip(k * slopes.size).step_by(states * slopes.size).any(|&rate| rate < 0.0)
        };
        self.amounts.iter().filter(leaks).count()
    }
}

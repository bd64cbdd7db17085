//! Makes an ordinary regression of the choice of terms: one pass gives the path's answer to each, used or not.

use std::ops::Range;

use faer::{Col, Mat, MatMut};
use rayon::prelude::*;

use super::Search;
use super::flow::{Flow, Slopes};
use super::tangent::Tangent;
use crate::symbolic::Basis;

/// The answers are smooth, so neighbouring cells are pooled into about this many.
const POOLS: usize = 320;
const FEWEST_POOLS_PER_WINDOW: usize = 5;
/// So many columns at a time stay in cache.
const COLUMNS_AT_A_TIME: usize = 32;

pub struct Regression {
    /// With the starts and the known part's constants projected out.
    pub columns: Mat<f64>,
    pub target: Col<f64>,
    /// The squares that pooling has left out of the target.
    pub rest: f64,
}

/// Cells of one state, with their share in their pool.
type Pool = Vec<(usize, f64)>;

impl Search<'_> {
    /// The pools, and those of each window.
    fn pools(&self) -> (Vec<Pool>, Vec<Range<usize>>) {
        let (states, sharpness) = (self.sample.moving.len(), &self.weights.sharpness);
        let (mut pools, mut ranges) = (Vec::new(), Vec::new());
        for window in &self.mesh.windows {
            let first = pools.len();
            for k in 0..states {
                let cells: Vec<usize> =
                    window.clone().map(|node| node * states + k).filter(|&cell| sharpness[cell] > 0.0).collect();
                // A pool must be short beside the time in which the states move.
                let longest = (self.sample.stride * cells.len() as f64 / window.len() as f64) as usize;
                let size = (self.weights.cells as usize / POOLS)
                    .min(cells.len() / FEWEST_POOLS_PER_WINDOW)
                    .min(longest)
                    .max(1);
                for own in cells.chunks(size) {
                    let whole = own.iter().map(|&cell| sharpness[cell].powi(2)).sum::<f64>().sqrt();
                    pools.push(own.iter().map(|&cell| (cell, sharpness[cell].powi(2) / whole)).collect());
                }
            }
            ranges.push(first..pools.len());
        }
        (pools, ranges)
    }

    /// Around a flow and a path. Each column is a hole, and a term's value at each node.
    pub(super) fn screen(&self, flow: &Flow, path: &[f64], columns: &[(usize, &[f64])]) -> Option<Regression> {
        let (sample, states, holes) = (&self.sample, self.sample.moving.len(), self.skeleton.holes.len());
        let mut slopes = Slopes::new(self.skeleton, flow, (&sample.moving, sample.width), true);
        let (values, size) = (slopes.at(&mut flow.clone(), path, sample.len()), slopes.size);
        let (tangent, (pools, ranges)) = (Tangent::new(&self.mesh, states, &values), self.pools());
        let pooled = |answers: &[f64], mut all: MatMut<'_, f64>| {
            let mut sums = vec![0.0; all.ncols()];
            for (row, pool) in pools.iter().enumerate() {
                sums.fill(0.0);
                for &(cell, weight) in pool {
                    sums.iter_mut()
                        .zip(&answers[cell * all.ncols()..])
                        .for_each(|(sum, answer)| *sum += weight * answer);
                }
                all.as_mut().row_mut(row).copy_from(faer::RowRef::from_slice(&sums));
            }
        };
        let mut own = Mat::zeros(pools.len(), size);
        pooled(&tangent.answers(sample, path, &values, &self.scale), own.as_mut());
        if !own.squared_norm_l2().is_finite() {
            return None;
        }
        let starts = |rows: &Range<usize>| {
            Basis::of(own.submatrix(rows.start, 1, rows.len(), states), 0..states).into_orthonormal()
        };
        let starts: Vec<Mat<f64>> = ranges.iter().map(starts).collect();
        let without_starts = |mut all: MatMut<'_, f64>| {
            for (rows, basis) in ranges.iter().zip(&starts) {
                let mut part = all.as_mut().subrows_mut(rows.start, rows.len());
                part -= basis * (basis.transpose() * part.as_ref());
            }
        };
        let mut known = own.subcols(1 + states + flow.entries.len(), flow.constants.len()).to_owned();
        without_starts(known.as_mut());
        let known = Basis::of(known.as_ref(), 0..known.ncols()).into_orthonormal();
        let project = |mut all: MatMut<'_, f64>| {
            without_starts(all.as_mut());
            all -= &known * (known.transpose() * all.as_ref());
        };

        let misses = self.weights.misses(sample, path);
        let target = |row: usize| {
            let miss: f64 =
                pools[row].iter().map(|&(cell, weight)| weight * misses[cell] / self.weights.sharpness[cell]).sum();
            own.row(row).subcols(1 + states, flow.entries.len()).sum() - own[(row, 0)] - miss
        };
        let (mut target, mut all) = (Col::from_fn(pools.len(), target), Mat::zeros(pools.len(), columns.len()));
        project(target.as_mat_mut());
        let fill = |(mut part, columns): (MatMut<'_, f64>, &[(usize, &[f64])])| {
            let mut pushes = vec![0.0; sample.len() * states * columns.len()];
            for (cell, (row, slopes)) in pushes.chunks_mut(columns.len()).zip(values.chunks(size)).enumerate() {
                let (node, into) = (cell / states, &slopes[size - holes..]);
                for (push, &(hole, term)) in row.iter_mut().zip(columns) {
                    *push = term[node] * into[hole];
                }
            }
            let mut answers =
                self.mesh.integrate(states * columns.len(), |node| &pushes[node * states * columns.len()..]);
            tangent.answer(&mut answers, columns.len());
            pooled(&answers, part.as_mut());
            project(part);
        };
        let (mut parts, mut left) = (Vec::new(), all.as_mut());
        for columns in columns.chunks(COLUMNS_AT_A_TIME) {
            let (part, rest) = left.split_at_col_mut(columns.len());
            parts.push((part, columns));
            left = rest;
        }
        parts.into_par_iter().for_each(fill);
        let rest = (self.weights.cells - pools.len() as f64) * self.weights.white + self.weights.floor_squares();
        Some(Regression { columns: all, target, rest })
    }
}

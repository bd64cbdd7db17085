//! The coordinates in which networks see the state, and in which projection measures length.

use saltus_data::Runs;
use serde::{Deserialize, Serialize};

use crate::Span;

/// The standardised state is `(state − mean) / scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    pub mean: Vec<f64>,
    pub scale: Vec<f64>,
    /// How fast each standardised state typically changes.
    pub rate: Vec<f64>,
}

impl Scaling {
    pub fn identity(states: usize) -> Self {
        Scaling { mean: vec![0.0; states], scale: vec![1.0; states], rate: vec![1.0; states] }
    }

    /// The mean and standard deviation of each column's measured cells. A constant column counts as varying by its own size, or by one.
    pub fn moments(runs: &Runs) -> (Vec<f64>, Vec<f64>) {
        let (mut first, mut counts) = (vec![f64::NAN; runs.width()], vec![0.0; runs.width()]);
        let (mut sums, mut squares) = (vec![0.0; runs.width()], vec![0.0; runs.width()]);
        for (column, &x) in
            runs.values().chunks(runs.width()).flat_map(|row| row.iter().enumerate()).filter(|cell| !cell.1.is_nan())
        {
            first[column] = if counts[column] == 0.0 { x } else { first[column] };
            counts[column] += 1.0;
            sums[column] += x - first[column];
            squares[column] += (x - first[column]).powi(2);
        }
        let moments = |column: usize| {
            let rows = counts[column];
            let (shift, size) = (sums[column] / rows, first[column].abs());
            let deviation = (squares[column] / rows - shift * shift).max(0.0).sqrt();
            let varies = deviation > 16.0 * f64::EPSILON * size;
            (
                first[column] + shift,
                if varies {
                    deviation
                } else if size > 0.0 {
                    size
                } else {
                    1.0
                },
            )
        };
        (0..runs.width()).map(moments).unzip()
    }

    /// Takes the rates from changes over `lag` rows. Columns that are `still` have none.
    pub fn measure_rates(&mut self, runs: &Runs, spans: &[Span], still: &[usize], lag: usize) {
        let (mut changes, mut durations) = (vec![0.0; runs.width()], 0.0);
        for rows in Span::windows(spans, lag + 1, 100_000, lag + 1).into_iter().map(|window| window.rows) {
            let (first, last) = (rows.start, rows.end - 1);
            durations += (runs.times()[last] - runs.times()[first]).powi(2);
            for (sum, (now, before)) in changes.iter_mut().zip(runs.row(last).iter().zip(runs.row(first))) {
                *sum += (now - before).powi(2);
            }
        }
        still.iter().for_each(|&column| changes[column] = 0.0);
        self.rate =
            changes.iter().zip(&self.scale).map(|(change, scale)| (change / durations).sqrt() / scale).collect();
    }

    /// Standardises any number of rows.
    pub fn standardise<'a>(&'a self, rows: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        let row =
            |row: &'a [f64]| row.iter().zip(&self.mean).zip(&self.scale).map(|((x, mean), scale)| (x - mean) / scale);
        rows.chunks(self.mean.len()).flat_map(row)
    }

    pub fn restore(&self, rows: &mut [f64]) {
        for row in rows.chunks_mut(self.mean.len()) {
            row.iter_mut().zip(&self.mean).zip(&self.scale).for_each(|((x, mean), scale)| *x = mean + scale * *x);
        }
    }
}

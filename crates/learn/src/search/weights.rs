//! The noise, as the search weighs cells by it.
//!
//! It is taken from the fit that leaves least, as in Mallows's criterion: what a poorer one leaves is not all noise.

use rayon::prelude::*;

use super::sample::{Mesh, Sample};
use crate::estimate::{Cell, NoiseModel, Residuals};
use crate::statistics::{dot, redundancy};

/// A cell that is missed by more deviations counts as missed by this many (Huber).
pub const OUTLYING: f64 = 4.0;
/// No cell, and no column for its size, is trusted more than this many times another, or the normal equations would
/// lose the other's digits.
const MOST_CONTRAST: f64 = 100.0;

#[derive(Default)]
pub struct Weights {
    /// For each node and moving state, one over the deviation, or zero.
    pub sharpness: Vec<f64>,
    /// For each moving state that is measured, in its own units.
    pub noise: Vec<Option<NoiseModel>>,
    pub cells: f64,
    pub redundancy: f64,
    /// For each moving state, its cells, and their mean square where nothing but the floor is left.
    columns: Vec<(f64, f64)>,
    /// The mean square of the part of the misses that no smooth path could follow.
    pub white: f64,
    /// A typical cell's deviation, in those of the states.
    level: f64,
}

impl Weights {
    /// No miss is told from a solver's below the `floor`, which is a share of a state's `scale`.
    pub fn new(sample: &Sample, mesh: &Mesh, path: &[f64], unknowns: usize, scale: &[f64], floor: f64) -> Self {
        let (states, means) = (sample.moving.len(), sample.states(path).collect::<Vec<_>>());
        let noise = |k: usize| {
            let cell = |row: usize| Cell {
                row,
                time: row as f64,
                measured: sample.measured[row * states + k],
                mean: means[row * states + k],
                deviation: 0.0,
            };
            let own = |window: &std::ops::Range<usize>| {
                window.clone().map(cell).filter(|cell| !cell.measured.is_nan()).collect()
            };
            let series: Vec<Vec<Cell>> = mesh.windows.iter().map(own).collect();
            series
                .iter()
                .any(|own| !own.is_empty())
                .then(|| Residuals { series, floor: floor * scale[k] }.noise(None, (unknowns / states) as f64))
        };
        let noise: Vec<Option<NoiseModel>> = (0..states).into_par_iter().map(noise).collect();
        let typical = |k: usize| {
            let squares = means
                .iter()
                .skip(k)
                .step_by(states)
                .map(|&mean| noise[k].map_or(0.0, |own| own.deviation(mean).powi(2)));
            (squares.sum::<f64>() / sample.len() as f64).sqrt() / scale[k]
        };
        let least = (0..states).map(typical).fold(0.0, f64::max) / MOST_CONTRAST;
        let floored = |(own, scale): (Option<NoiseModel>, &f64)| {
            own.map(|own| NoiseModel { constant: own.constant.hypot(least * scale), ..own })
        };
        let noise: Vec<_> = noise.into_iter().zip(scale).map(floored).collect();
        let sharpness = |(cell, (&mean, &measured)): (usize, (&f64, &f64))| match noise[cell % states] {
            Some(own) if !measured.is_nan() => own.deviation(mean).max((mean - measured).abs() / OUTLYING).recip(),
            _ => 0.0,
        };
        let sharpness: Vec<f64> = means.iter().zip(&sample.measured).enumerate().map(sharpness).collect();
        let column = |k: usize| {
            let own: Vec<f64> = sharpness.iter().skip(k).step_by(states).copied().filter(|&own| own > 0.0).collect();
            (own.len() as f64, dot(&own, &own) / own.len().max(1) as f64 * (floor * scale[k]).powi(2))
        };
        let columns: Vec<(f64, f64)> = (0..states).map(column).collect();
        let mut weights = Weights {
            cells: columns.iter().map(|own| own.0).sum(),
            sharpness,
            noise,
            columns,
            redundancy: 1.0,
            white: 0.0,
            level: 0.0,
        };
        let levels =
            weights.columns.iter().filter(|own| own.0 > 0.0).map(|(cells, least)| cells * (floor / least.sqrt()).ln());
        weights.level = (levels.sum::<f64>() / weights.cells).exp();
        let misses = weights.misses(sample, path);
        let own = |(window, k): (&std::ops::Range<usize>, usize)| {
            window
                .clone()
                .map(|node| node * states + k)
                .filter(|&cell| weights.sharpness[cell] > 0.0)
                .map(|cell| misses[cell])
                .collect()
        };
        let series: Vec<Vec<f64>> =
            mesh.windows.iter().flat_map(|window| (0..states).map(move |k| (window, k))).map(own).collect();
        let bends: Vec<f64> =
            series.iter().flat_map(|own| own.windows(3)).map(|three| three[0] - 2.0 * three[1] + three[2]).collect();
        weights.white = dot(&bends, &bends) / 6.0 / bends.len().max(1) as f64;
        // What is left below the floor is no misfit.
        let share = dot(&misses, &misses) / (dot(&misses, &misses) + weights.floor_squares());
        weights.redundancy = 1.0 + share * (redundancy(&series) - 1.0);
        weights
    }

    /// For each node and moving state, in deviations.
    pub fn misses(&self, sample: &Sample, path: &[f64]) -> Vec<f64> {
        let cells = sample.states(path).zip(&sample.measured).zip(&self.sharpness);
        cells
            .map(|((mean, measured), &sharpness)| if sharpness > 0.0 { (mean - measured) * sharpness } else { 0.0 })
            .collect()
    }

    pub fn floor_squares(&self) -> f64 {
        self.columns.iter().map(|(cells, floor)| cells * floor).sum()
    }

    /// What a fit of some deviance leaves, in deviations of the states.
    pub fn noise_at(&self, deviance: f64) -> f64 {
        self.level * (0.5 * deviance * self.redundancy / self.cells).exp()
    }

    /// With the best size for each column's noise, less a constant.
    pub fn deviance(&self, sample: &Sample, path: &[f64]) -> f64 {
        let misses = self.misses(sample, path);
        let column = |(k, &(cells, floor)): (usize, &(f64, f64))| {
            let squares: f64 = misses.iter().skip(k).step_by(self.columns.len()).map(|miss| miss * miss).sum();
            if cells > 0.0 { cells * (squares / cells + floor).ln() } else { 0.0 }
        };
        self.columns.iter().enumerate().map(column).sum::<f64>() / self.redundancy
    }
}

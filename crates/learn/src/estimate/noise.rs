//! A column's noise, and its residuals as least squares need them.

use std::f64::consts::{PI, TAU};

use libm::lgamma;
use serde::{Deserialize, Serialize};

use super::Correlation;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// The deviation at a mean of x is √(constant² + proportional² x²).
    Additive,
    /// The logarithm has the constant deviation.
    Log,
    /// Negative binomial, of variance x + proportional² x². That is Poisson's if the second term is zero.
    Counts,
    /// The model gives each cell's deviation.
    Stated,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoiseModel {
    pub family: Family,
    pub constant: f64,
    pub proportional: f64,
    pub correlation: Option<Correlation>,
    /// The degrees of freedom of Student's distribution, if its tails are heavier than normal.
    pub tails: Option<f64>,
}

/// A measurement, with the model's mean and its stated deviation there.
#[derive(Clone, Copy)]
pub struct Cell {
    pub row: usize,
    pub time: f64,
    pub measured: f64,
    pub mean: f64,
    pub deviation: f64,
}

/// A cell's part in least squares.
#[derive(Clone, Copy)]
pub struct Weighed {
    pub row: usize,
    /// The miss in its deviations, and that weighed for least squares.
    pub standardised: f64,
    pub residual: f64,
    /// The slopes of the residual, and of the deviation's logarithm: in the mean and in the stated deviation.
    pub by: [f64; 2],
    pub deviation_by: [f64; 2],
}

#[derive(Default)]
pub struct Weighing {
    pub cells: Vec<Weighed>,
    /// The deviance is their sum. Only the noise changes the second.
    pub cost: f64,
    pub normaliser: f64,
}

impl NoiseModel {
    pub fn white(deviation: f64) -> Self {
        NoiseModel { family: Family::Additive, constant: deviation, proportional: 0.0, correlation: None, tails: None }
    }

    /// The scale of the noise where the model has some mean. For [`Family::Log`] it is that of the logarithm.
    pub fn deviation(&self, mean: f64) -> f64 {
        match self.family {
            Family::Counts => (mean + (self.proportional * mean).powi(2)).sqrt(),
            _ if self.proportional == 0.0 => self.constant,
            _ => (self.constant.powi(2) + (self.proportional * mean).powi(2)).sqrt(),
        }
    }

    /// Whether it weighs cells as the other does, to within a share.
    pub fn is_near(&self, other: &Self, share: f64) -> bool {
        let numbers = |own: &Self| [own.constant, own.proportional, own.tails.unwrap_or(0.0)];
        numbers(self).into_iter().zip(numbers(other)).all(|(a, b)| (a - b).abs() <= share * a)
    }

    /// Whether the deviation's logarithm is a part of the cost that a guess can change.
    pub fn varies(&self) -> bool {
        self.family == Family::Stated || self.family == Family::Additive && self.proportional > 0.0
    }

    /// The cell's miss, which is of logarithms under [`Family::Log`].
    pub fn miss(&self, cell: &Cell) -> f64 {
        if self.family == Family::Log { (cell.mean / cell.measured).ln() } else { cell.mean - cell.measured }
    }

    /// The cost of a count, and its normaliser.
    fn count_deviance(&self, Cell { measured: count, mean, .. }: Cell) -> [f64; 2] {
        let (size, logarithm) = (self.proportional.powi(-2), if count > 0.0 { count * mean.ln() } else { 0.0 });
        match self.proportional {
            0.0 => [2.0 * (mean - logarithm), 2.0 * lgamma(count + 1.0)],
            _ => [
                2.0 * ((size + count) * (mean / size).ln_1p() - logarithm),
                2.0 * (lgamma(count + 1.0) + lgamma(size) - lgamma(count + size) + count * size.ln()),
            ],
        }
    }

    /// Weighs the cells of one record. One that the model misses by more than `worst`, or has no likelihood for, costs
    /// as much as that miss would, and shows no way to do better.
    pub fn weigh(&self, cells: impl Iterator<Item = Cell>, worst: f64) -> Weighing {
        let (mut all, varies) = (Weighing::default(), self.varies());
        all.cells.reserve(cells.size_hint().1.unwrap_or(0));
        for mut cell in cells {
            cell.mean = if self.family == Family::Counts && cell.mean <= 0.0 { f64::EPSILON } else { cell.mean };
            let deviation = if self.family == Family::Stated { cell.deviation } else { self.deviation(cell.mean) };
            let (miss, sharpness) = (self.miss(&cell), deviation.recip());
            if !(miss.abs() < worst && deviation > 0.0 && deviation.is_finite()) {
                all.cost += (worst / self.constant).powi(2);
                continue;
            }
            let (standardised, square) = (miss * sharpness, (miss * sharpness).powi(2));
            // Under Student's law the gradient is that of weighted squares, and the curvature is the expected one.
            let (cost, pull, bend) = self.tails.map_or((square, 1.0, 1.0), |freedom| {
                let weight = (freedom + 1.0) / (freedom + square);
                let bend = (weight * (freedom + 1.0) / (freedom + 3.0)).sqrt();
                ((freedom + 1.0) * (square / freedom).ln_1p(), weight / bend, bend)
            });
            let [cost, normaliser] = match self.family {
                Family::Counts => self.count_deviance(cell),
                Family::Log => [cost, 2.0 * cell.measured.ln()],
                _ => [if varies { cost + 2.0 * deviation.ln() } else { cost }, 0.0],
            };
            (all.cost, all.normaliser) = (all.cost + cost, all.normaliser + normaliser);
            let deviation_by = match self.family {
                Family::Additive => [(self.proportional * sharpness).powi(2) * cell.mean, 0.0],
                Family::Stated => [0.0, sharpness],
                _ => [0.0; 2],
            };
            let slope = if self.family == Family::Log { sharpness / cell.mean } else { sharpness };
            let by = [bend * (slope - standardised * deviation_by[0]), -bend * standardised * deviation_by[1]];
            all.cells.push(Weighed { row: cell.row, standardised, residual: standardised * pull, by, deviation_by });
        }
        if self.family != Family::Counts && !all.cells.is_empty() {
            let of_tails =
                |freedom: f64| (freedom * PI).ln() + 2.0 * (lgamma(0.5 * freedom) - lgamma(0.5 * freedom + 0.5));
            let of_scale = if varies { 0.0 } else { 2.0 * self.constant.ln() };
            all.normaliser += all.cells.len() as f64 * (self.tails.map_or(TAU.ln(), of_tails) + of_scale);
        }
        all
    }
}

impl Weighing {
    /// The residuals of least squares. Where the deviation `varies`, each cell has a second one, of one, whose slope is
    /// that of the deviation's logarithm: that gives the deviance's gradient, and Fisher's information on average.
    pub fn residuals(&self, varies: bool) -> impl Iterator<Item = f64> {
        self.cells
            .iter()
            .map(|cell| cell.residual)
            .chain(std::iter::repeat_n(1.0, usize::from(varies) * self.cells.len()))
    }

    /// Adds their slopes, from those of each row's mean and stated deviation.
    pub fn add_slopes(&self, varies: bool, changes: impl Fn(usize) -> [f64; 2], slopes: &mut Vec<f64>) {
        let along = |by: [f64; 2], row: usize| {
            let [mean, deviation] = changes(row);
            Some(by[0] * mean + by[1] * deviation).filter(|change| change.is_finite()).unwrap_or(0.0)
        };
        slopes.extend(self.cells.iter().map(|cell| along(cell.by, cell.row)));
        if varies {
            slopes.extend(self.cells.iter().map(|cell| along(cell.deviation_by, cell.row)));
        }
    }
}

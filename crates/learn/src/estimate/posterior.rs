//! What the data leaves open of the unknowns, by Laplace's approximation, with the sandwich of Huber and White where cells are correlated.

use faer::{Col, Mat, Side};

use super::noise::Family;
use super::normal::{Normal, curvatures, information};
use super::{Estimate, Problem, Result, Shot};

/// An eigenvalue of the unknowns' scaled curvature below this is a combination that the data does not see.
const UNSEEN: f64 = 1e-9;
/// An unknown with at least this share in such a combination is part of it.
const INVOLVED: f64 = 0.05;

/// The uncertainty of some unknowns.
#[derive(Clone, Debug)]
pub struct Spread {
    /// Within the combinations that the data sees.
    pub covariance: Mat<f64>,
    /// What it would be if the cells were independent. It is zero for what other data has settled.
    inverse: Mat<f64>,
    /// The projector on the others, in `units`.
    unseen: Mat<f64>,
    /// Each unknown's standard error with all the others held.
    units: Vec<f64>,
}

impl Spread {
    /// From the information, and each unknown's curvature with all else held.
    pub fn new(information: &Mat<f64>, curvatures: Vec<f64>) -> Self {
        let unit = |curvature: f64| if curvature > f64::MIN_POSITIVE.sqrt() { curvature.sqrt().recip() } else { 1.0 };
        let (size, units): (_, Vec<f64>) = (curvatures.len(), curvatures.into_iter().map(unit).collect());
        let scaled = Mat::from_fn(size, size, |i, j| information[(i, j)] * units[i] * units[j]);
        let (values, vectors) = match (size > 0).then(|| scaled.self_adjoint_eigen(Side::Lower).ok()).flatten() {
            Some(eigen) => ((0..size).map(|k| eigen.S()[k]).collect(), eigen.U().to_owned()),
            None => (vec![0.0; size], Mat::identity(size, size)),
        };
        let sum = |weight: fn(f64) -> f64| {
            let root = Mat::from_fn(size, size, |i, k| units[i] * vectors[(i, k)] * weight(values[k]).sqrt());
            &root * root.transpose()
        };
        let covariance = sum(|value| if value < UNSEEN { 0.0 } else { value.recip() });
        Spread { inverse: covariance.clone(), covariance, unseen: sum(|value| f64::from(value < UNSEEN)), units }
    }

    /// With a covariance that is known, row by row.
    pub fn known(covariance: &[f64]) -> Self {
        let size = covariance.len().isqrt();
        let covariance = Mat::from_fn(size, size, |i, j| covariance[i * size + j]);
        Spread { covariance, inverse: Mat::zeros(size, size), unseen: Mat::zeros(size, size), units: vec![1.0; size] }
    }

    /// The standard error of a sum of multiples of the first unknowns, or nothing if the data leaves it open.
    pub fn error_of(&self, factors: &[f64]) -> Option<f64> {
        let factors = Col::from_fn(self.units.len(), |k| factors.get(k).copied().unwrap_or(0.0));
        let [variance, unseen] = [&self.covariance, &self.unseen].map(|matrix| factors.transpose() * matrix * &factors);
        let whole: f64 = factors.iter().zip(&self.units).map(|(factor, unit)| (factor * unit).powi(2)).sum();
        (unseen <= INVOLVED.powi(2) * whole).then(|| variance.max(0.0).sqrt())
    }

    fn are_linked(&self, i: usize, j: usize) -> bool {
        self.unseen[(i, j)].abs() > INVOLVED.powi(2) * self.units[i] * self.units[j]
    }

    pub fn error(&self, unknown: usize) -> Option<f64> {
        (!self.are_linked(unknown, unknown)).then(|| self.covariance[(unknown, unknown)].max(0.0).sqrt())
    }

    /// The unknowns that the data sees this one only in combination with, itself among them. The projector links them,
    /// whichever basis the combinations came in.
    pub fn group_of(&self, unknown: usize) -> Vec<usize> {
        (0..self.units.len())
            .filter(|&other| self.error(unknown).is_none() && self.are_linked(unknown, other))
            .collect()
    }

    /// Of some of the unknowns.
    pub fn part(&self, places: &[usize]) -> Self {
        let of = |matrix: &Mat<f64>| Mat::from_fn(places.len(), places.len(), |i, j| matrix[(places[i], places[j])]);
        Spread {
            covariance: of(&self.covariance),
            inverse: of(&self.inverse),
            unseen: of(&self.unseen),
            units: places.iter().map(|&k| self.units[k]).collect(),
        }
    }

    /// How many times an unknown's variance is what independent cells would give it.
    pub(super) fn widening(&self, unknown: usize) -> f64 {
        self.covariance[(unknown, unknown)] / self.inverse[(unknown, unknown)]
    }

    /// Of a record's own unknowns while the shared ones stay, with zeros for those; and how all move with those.
    fn of_own(normal: &Normal) -> (Self, Mat<f64>) {
        let (shared, size) = (normal.places.len(), normal.matrix.nrows());
        let block =
            Mat::from_fn(size, size, |i, j| if i.min(j) < shared { f64::from(i == j) } else { normal.matrix[(i, j)] });
        let mut own = Spread::new(&block, (0..size).map(|k| block[(k, k)]).collect());
        own.inverse.subrows_mut(0, shared).fill(0.0);
        own.inverse.subcols_mut(0, shared).fill(0.0);
        own.covariance =
            normal.variance.as_ref().map_or(own.inverse.clone(), |variance| &own.inverse * variance * &own.inverse);
        let carried = Mat::<f64>::identity(size, shared) - &own.inverse * normal.matrix.subcols(0, shared);
        (own, carried)
    }

    /// Of these shared unknowns and then a record's own, which follow them.
    pub fn with_own(&self, normal: &Normal) -> Self {
        let (own, carried) = Self::of_own(normal);
        let [mut covariance, inverse, unseen] =
            [&self.covariance, &self.inverse, &self.unseen].map(|shared| &carried * shared * carried.transpose());
        if let Some(variance) = &normal.variance {
            let across = &inverse * variance * &own.inverse;
            covariance += &across + across.transpose();
        }
        let units = [&self.units[..], &own.units[self.units.len()..]].concat();
        Spread {
            covariance: covariance + own.covariance,
            inverse: inverse + own.inverse,
            unseen: unseen + own.unseen,
            units,
        }
    }

    /// Of the unknowns that records share, with the degrees of freedom that all the unknowns take from the residuals.
    fn of_shared(normals: &[Normal], count: usize) -> (Self, f64) {
        let mut spread = Spread::new(&information(normals, count), curvatures(normals, count));
        let trace = |a: &Mat<f64>, b: &Mat<f64>| (a * b).diagonal().column_vector().sum();
        let (mut variance, mut taken) = (Mat::zeros(count, count), 0.0);
        for normal in normals {
            let ((own, carried), whole) = (Self::of_own(normal), normal.variance.as_ref().unwrap_or(&normal.matrix));
            let (part, places) = (carried.transpose() * whole * &carried, || normal.places.iter().enumerate());
            places().for_each(|(i, &row)| places().for_each(|(j, &column)| variance[(row, column)] += part[(i, j)]));
            taken += trace(&own.inverse, whole);
        }
        if normals.iter().any(|normal| normal.variance.is_some()) {
            spread.covariance = &spread.inverse * &variance * &spread.inverse;
        }
        taken += trace(&spread.inverse, &variance);
        (spread, taken)
    }

    fn stretched(self, factors: &[f64]) -> Self {
        let of = |matrix: &Mat<f64>| {
            Mat::from_fn(factors.len(), factors.len(), |i, j| matrix[(i, j)] * factors[i] * factors[j])
        };
        let units = self.units.iter().zip(factors).map(|(unit, factor)| unit * factor.abs()).collect();
        Spread { covariance: of(&self.covariance), inverse: of(&self.inverse), unseen: of(&self.unseen), units }
    }

    /// A matrix whose product with standard normal numbers has the covariance.
    pub fn root(&self) -> Mat<f64> {
        let (size, scale) = (self.units.len(), |k: usize| self.covariance[(k, k)].sqrt().max(f64::MIN_POSITIVE.sqrt()));
        let scaled = Mat::from_fn(size, size, |i, j| self.covariance[(i, j)] / scale(i) / scale(j));
        match (size > 0).then(|| scaled.self_adjoint_eigen(Side::Lower).ok()).flatten() {
            Some(eigen) => Mat::from_fn(size, size, |i, k| scale(i) * eigen.U()[(i, k)] * eigen.S()[k].max(0.0).sqrt()),
            None => Mat::zeros(size, size),
        }
    }
}

pub struct Posterior {
    /// For each shot, of all the unknowns' values.
    pub shots: Vec<Spread>,
    /// The independent cells, less the numbers that were fitted. It is infinite if the noise's size was not estimated.
    pub freedom: f64,
    /// By this the variances were raised, as a fit's residuals are smaller than its noise.
    pub inflation: f64,
}

impl Problem<'_> {
    /// The problem must have the estimate's noise.
    pub fn posterior(&mut self, Estimate { guess, noise, cells, redundancy, .. }: &Estimate) -> Result<Posterior> {
        let normals = self.linearise_fully(guess, usize::MAX)?;
        let (shared, taken) = Spread::of_shared(&normals, self.offsets()[self.shared()]);
        let is_sized = noise.iter().any(|own| matches!(own.family, Family::Additive | Family::Log));
        let left = (*cells as f64 - taken).max(1.0);
        let (freedom, inflation) =
            if is_sized { ((left / redundancy).max(1.0), *cells as f64 / left) } else { (f64::INFINITY, 1.0) };
        let of_shot = |(shot, normal): (&Shot, &Normal)| {
            let stretch =
                |own: &super::Unknown| Some(own.stretch(shot.values[own.slot])).filter(|x| !x.is_nan()).unwrap_or(1.0);
            let factors: Vec<f64> = self.unknowns.iter().map(|own| stretch(own) * inflation.sqrt()).collect();
            shared.part(&normal.places).with_own(normal).stretched(&factors)
        };
        Ok(Posterior { shots: guess.shots.iter().zip(&normals).map(of_shot).collect(), freedom, inflation })
    }
}

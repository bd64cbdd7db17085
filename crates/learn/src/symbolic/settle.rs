//! Coefficients that are fitted through the solver. Each is multiplied by a parameter that starts at one, so that the
//! solver meets no scale.

use faer::{Col, Mat, Side};

use super::{Basis, Term};
use crate::estimate::normal::{Normal, information};
use crate::{Design, Evidence};

/// A miss below this, in deviations, is a solver's.
const EXACT: f64 = 1e-7;

pub type Coefficients<'a> = Vec<(&'a mut f64, &'a mut Term)>;

pub fn parametrise(coefficients: Coefficients<'_>) {
    for (index, (_, term)) in coefficients.into_iter().enumerate() {
        *term = Term::new(Design::parameter(index)).times(term);
    }
}

/// How a fit through the solver ended.
pub struct Ending<'a> {
    pub factors: &'a [f64],
    pub normals: &'a [Normal],
    /// The sum of the squared misses, in deviations, and their degrees of freedom.
    pub cost: f64,
    pub freedom: f64,
    /// Whether they look like independent noise. That counts where the rows are too few to measure its size well.
    pub is_white: bool,
}

impl Ending<'_> {
    /// Gives the coefficients their factors, drops those that turn out to be nothing, and rounds the rest. Says whether
    /// the rows are explained as far as noise allows.
    pub fn settle(&self, evidence: &Evidence<'_>, mut own: Coefficients<'_>) -> bool {
        let (&Ending { cost, freedom, .. }, count) = (self, own.len());
        let miss = (cost / freedom).sqrt();
        let is_noise = evidence.is_noisy() && miss < if self.is_white { 2.0 } else { 1.1 } * evidence.noise_level();
        if count > 0 {
            let information = information(self.normals, count);
            let values = Col::from_fn(count, |k| *own[k].0 * self.factors[k]);
            // A coefficient that the rows say nothing of stays as it is.
            let sizes: Vec<f64> =
                (0..count).map(|k| if information[(k, k)] > 0.0 { information[(k, k)].sqrt() } else { 1e30 }).collect();
            let scaled =
                Mat::from_fn(count, count, |i, j| if i == j { 1.0 } else { information[(i, j)] / sizes[i] / sizes[j] });
            let root = scaled.self_adjoint_eigen(Side::Lower).map(|eigen| {
                Mat::from_fn(count, count, |i, j| {
                    eigen.S()[i].max(1e-13).sqrt() * eigen.U()[(j, i)] * sizes[j] / *own[j].0
                })
            });
            own.iter_mut().zip(values.iter()).for_each(|((coefficient, _), value)| **coefficient = *value);
            if let Ok(root) = root {
                let mut fit = Basis::of(root.as_ref(), 0..count).regress(Col::zeros(count).as_ref());
                fit.coefficients = fit.terms.iter().map(|&k| values[k]).collect();
                let chance = 9.0 * evidence.noise.memory as f64 * cost / freedom;
                let allowance = match miss {
                    _ if is_noise => chance,
                    miss if miss < EXACT => cost.max(1e-27 * freedom),
                    _ => chance.min(0.02 * cost).max(0.002 * cost),
                };
                fit.prune(|_, cost| cost < 2.0 * allowance);
                own.iter_mut().for_each(|(coefficient, _)| **coefficient = 0.0);
                fit.rounded(allowance).into_iter().for_each(|(index, value)| *own[index].0 = value);
            }
        }
        is_noise || miss < EXACT
    }
}

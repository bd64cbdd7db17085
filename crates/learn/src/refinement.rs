//! Step control in training. The whole batch shares one scheme, which is refined until its error no longer matters.
//! Otherwise that error would be a floor under the loss, and the network would learn to imitate it.

use saltus_engine::Real;
use saltus_engine::cuda::{Card, Result};
use saltus_solve::{Method, Scheme};

use crate::Objective;
use crate::summing::Summing;

/// The paper's tolerance.
const ABSOLUTE_TOLERANCE: f64 = 1e-9;
/// Otherwise the integrator's error may be this share of the model's.
const SHARE_OF_MODEL_ERROR: f64 = 0.1;
const MOST_SUBSTEPS: usize = 32;

pub struct Refinement<T> {
    pub scheme: Scheme,
    is_paper: bool,
    probe: Vec<T>,
    probe_size: usize,
    accuracy: Option<Summing<T>>,
}

fn finer(Scheme { method, substeps }: Scheme) -> Scheme {
    match method {
        Method::Rk4 => Scheme::new(Method::Dopri5, 1),
        _ => Scheme::new(method, substeps + substeps.div_ceil(3)),
    }
}

impl<T: Real> Refinement<T> {
    pub fn new(is_paper: bool, (probe, probe_size): (Vec<T>, usize)) -> Self {
        let scheme = Scheme::new(if is_paper { Method::Dopri5 } else { Method::Rk4 }, 1);
        Refinement { scheme, is_paper, probe, probe_size, accuracy: None }
    }

    /// Refines the scheme as far as these weights need, and says whether it changed.
    pub fn refine(&mut self, objective: &Objective<'_>, weights: &[T], card: Option<&Card>) -> Result<bool> {
        let before = self.scheme;
        while finer(self.scheme).substeps <= MOST_SUBSTEPS && self.is_too_coarse(objective, weights, card)? {
            (self.scheme, self.accuracy) = (finer(self.scheme), None);
        }
        Ok(self.scheme != before)
    }

    fn is_too_coarse(&mut self, objective: &Objective<'_>, weights: &[T], card: Option<&Card>) -> Result<bool> {
        let doubled = Scheme { substeps: 2 * self.scheme.substeps, ..self.scheme };
        let compile = || Summing::new(card, &objective.accuracy(self.scheme, doubled), self.probe_size);
        let (accuracy, mut sums) = (self.accuracy.take().map_or_else(compile, Ok)?, [T::default(); 3]);
        self.accuracy.insert(accuracy).run(weights, &self.probe, &mut sums)?;
        let [model, integrator, increment] = sums.map(|sum| sum.wide() / self.probe_size as f64);
        let tolerance = if self.is_paper { ABSOLUTE_TOLERANCE } else { SHARE_OF_MODEL_ERROR * model };
        // More steps do not help against rounding, nor against a model that is still far off.
        Ok(integrator > tolerance.max(20.0 * T::EPSILON * increment).max(1e-5 * model))
    }
}

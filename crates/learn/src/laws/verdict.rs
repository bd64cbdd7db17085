//! Whether the data bears a law out.

use serde::Serialize;

use super::MOST_NOISE;
use super::inspection::{Conduct, Inspection, Inspector};
use crate::rows_per_deviation;
use crate::symbolic::{Sum, Term};

/// A drift below this share of the states' own motion is the error of a solver, or of a file's digits.
pub const EXACT: f64 = 1e-6;
/// Beside noise, a law may stray by this share of it.
const EXCESS_SHARE: f64 = 0.15;
/// A trend below this share of the motion may be a careless solver's.
const SLIGHT_TREND: f64 = 1e-4;
/// An inexact law must differ between runs by this many times its excess.
const CONTRAST: f64 = 30.0;

/// In deviations.
const SHORTEST_RUN: f64 = 2.5;
const SHORTEST_PATH: f64 = 10.0;
pub const MANY_RUNS: usize = 9;

/// How a law's value compares between runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It is the same in every run.
    Constraint,
    /// Each run has its own.
    Varying,
    /// There is only one run.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Holds,
    Decays,
    /// A curve this short would fit some such formula anyway. It takes this many times the rows.
    TooShort(f64),
    /// It holds, roughly, on one closed curve, as it would on a limit cycle.
    OneCurve,
    Fails,
}

/// What is claimed of a quantity.
#[derive(Clone, Copy)]
pub struct Claim {
    /// The excess that it may have, as a share of the motion.
    pub tolerance: f64,
    /// How many numbers were fitted to make it.
    pub terms: usize,
    /// Whether it may be a constraint without being exact. Richer forms can fit any attractor.
    pub is_plain: bool,
}

impl Conduct {
    /// Whether the drift is what noise alone gives.
    pub fn is_noise(&self) -> bool {
        self.drift <= 2.0 * self.noise && self.excess <= self.resolution.max(EXCESS_SHARE * self.drift)
    }
}

impl Inspector<'_> {
    /// The least novelty that noise does not explain.
    pub fn least_novelty(&self) -> f64 {
        (5.0 * self.evidence.noise_level()).clamp(1e-4, 0.2)
    }

    /// How many times longer the runs must be to tell a law of so many terms from a curve that merely fits. Any flow
    /// has invariants over short runs, so one that is `rough` needs each run to be long too.
    pub fn shortfall(&self, terms: usize, is_rough: bool) -> f64 {
        let each = if is_rough { SHORTEST_RUN * self.evidence.split.training.len() as f64 } else { 0.0 };
        each.max(SHORTEST_PATH + 6.0 * terms as f64) / self.evidence.path()
    }

    pub fn kind(&self, Conduct { drift, excess, spread, .. }: Conduct) -> Kind {
        let training = &self.evidence.split.training;
        let chance = drift * (self.training.groups.len() as f64 / self.training.rows.len() as f64).sqrt();
        if training.iter().all(|span| span.run == training[0].run) {
            Kind::Unknown
        } else if spread > 3.0 * excess.max(chance).max(1e-12) {
            Kind::Varying
        } else {
            Kind::Constraint
        }
    }

    /// Lively columns make the runs seem long, but a formula of one that has passed only once merely fits a curve.
    pub fn formula_verdict(&self, sum: &Sum, inspection: &Inspection, claim: Claim) -> Verdict {
        let (verdict, evidence) = (self.verdict(inspection, claim), self.evidence);
        let is_exact = inspection.training.drift <= EXACT * self.motion;
        if verdict != Verdict::Holds || is_exact || sum.terms.iter().all(Term::is_linear) {
            return verdict;
        }
        let (spans, scale) = (&evidence.split.training, &evidence.design.scaling.scale);
        let stride = |state: usize| rows_per_deviation(evidence.runs, spans, &[state], scale, &evidence.noise);
        let mut paths = sum.states().map(|state| evidence.split.intervals() as f64 / stride(state));
        // A column that goes nowhere is a run's parameter.
        match paths.find(|path| spans.len() < MANY_RUNS && (1.0..SHORTEST_PATH).contains(path)) {
            Some(path) => Verdict::TooShort(SHORTEST_PATH / path),
            None => verdict,
        }
    }

    pub fn verdict(&self, inspection: &Inspection, claim: Claim) -> Verdict {
        let (own, other) = (inspection.training, inspection.held_out);
        let is_within = |tolerance: f64| {
            let allowed = tolerance * self.motion / inspection.novel(1.0);
            let holds = |c: Conduct, room: f64| c.drift <= room * allowed + 2.0 * c.noise && c.excess <= room * allowed;
            (holds(own, 1.0) || own.is_noise()) && (holds(other, 3.0) || other.is_noise())
        };
        let is_exact = own.drift.max(other.drift / 3.0) <= EXACT * self.motion;
        let varies = self.kind(own) == Kind::Varying;
        let freedom =
            self.evidence.design.moving().len() - self.points[0].1.len().min(self.evidence.design.moving().len());
        let least_trend = (5.0 * (self.evidence.noise.memory as f64 / self.training.freedom()).sqrt()).max(0.05);
        let is_trend = own.trend > (least_trend * own.drift).max(0.5 * own.excess).max(SLIGHT_TREND * self.motion);
        let shortfall = self.shortfall(claim.terms, !claim.is_plain);
        // Each run is a fresh test, however short it is.
        let has_many_runs = self.training.groups.len() >= 3 * claim.terms.max(3);
        let is_sure = is_exact && claim.terms <= 4 || own.drift.max(other.drift) < 1e-14 || has_many_runs && is_exact;
        // A product of columns that are mostly noise strays no more than that noise, and means nothing.
        let is_drowned = own.drift.max(other.drift).max(own.noise) > MOST_NOISE * self.motion;
        if inspection.novelty < self.least_novelty() || is_drowned || !is_within(claim.tolerance) {
            Verdict::Fails
        } else if shortfall > 1.0 && !is_sure {
            Verdict::TooShort(shortfall)
        } else if is_exact {
            Verdict::Holds
        } else if is_trend {
            Verdict::Decays
        } else if varies {
            if own.is_noise() || own.spread > CONTRAST * own.excess { Verdict::Holds } else { Verdict::Fails }
        } else if freedom <= 2 && claim.terms <= 6 {
            Verdict::OneCurve
        } else if claim.is_plain && freedom > 2 {
            Verdict::Holds
        } else {
            Verdict::Fails
        }
    }
}

//! What the data shows of itself before anything is learned: its noise, its pace, and what its columns are.

mod angles;
mod noise;
mod recognition;
mod smoothing;
mod velocities;

use std::sync::Arc;

use saltus_data::Runs;

pub use angles::Angle;
pub use noise::{MEDIAN_SIZE, Noise, rows_per_deviation};
pub use recognition::Survey;
pub use smoothing::Smoother;
pub use velocities::find_velocities;

use crate::symbolic::{Term, Windows};
use crate::{Design, Pair, Span, Split};

/// Whole states to learn from, with what is known of them.
#[derive(Clone)]
pub struct Evidence<'a> {
    pub runs: &'a Runs,
    /// The same before positions were smoothed, if they were.
    pub unsmoothed: Option<Arc<Runs>>,
    pub split: &'a Split,
    /// It has no flow and no laws yet.
    pub design: Design,
    pub noise: Noise,
    /// Each position with a column that its rate is, or nearly is, a multiple of.
    pub couplings: Vec<Pair>,
    /// The pairs in which that rate is simply the velocity.
    pub pairs: Vec<Pair>,
    /// The states that were estimated.
    pub estimated: Vec<usize>,
    /// The inputs that are held between rows.
    pub held: Vec<usize>,
    /// The least and the greatest value of each state.
    pub ranges: Vec<[f64; 2]>,
    /// The rows in which the states typically move by a standard deviation.
    pub stride: f64,
    /// Whether the runs are the smooth pieces of longer ones, cut at more than a few stray breaks.
    pub is_cut: bool,
}

impl Evidence<'_> {
    /// With the rows as they were measured, whose noise is independent. A solution is best compared with those.
    pub fn as_measured(&self) -> Evidence<'_> {
        let Some(runs) = self.unsmoothed.as_deref() else { return self.clone() };
        let (mut noise, scale) = (Noise { memory: 1, ..self.noise.clone() }, &self.design.scaling.scale);
        for Pair { position, velocity } in self.pairs.iter().filter(|pair| self.estimated.contains(&pair.velocity)) {
            noise.deviation[*position] = noise.raw[*position];
            noise.deviation[*velocity] = noise.raw[*position] / scale[*position] * scale[*velocity];
        }
        Evidence { runs, unsmoothed: None, noise, ..self.clone() }
    }

    /// How far the training runs go in all, in deviations.
    pub fn path(&self) -> f64 {
        self.split.intervals() as f64 / self.stride
    }

    /// The noise of each standardised state.
    pub fn noise_shares(&self) -> Vec<f64> {
        self.noise.deviation.iter().zip(&self.design.scaling.scale).map(|(noise, scale)| noise / scale).collect()
    }

    /// Their root mean square over the moving states.
    pub fn noise_level(&self) -> f64 {
        let (shares, moving) = (self.noise_shares(), self.design.moving());
        (moving.iter().map(|&state| shares[state].powi(2)).sum::<f64>() / moving.len() as f64).sqrt()
    }

    /// Whether the noise is more than rounding, or the error of a careful solver.
    pub fn is_noisy(&self) -> bool {
        self.noise_level() > 1e-6
    }

    /// A miss below this, in deviations, is a solver's, or comes of the rounding of large times.
    pub fn resolution(&self) -> f64 {
        let latest =
            self.split.training.iter().map(|span| self.runs.times()[span.rows.start].abs()).fold(0.0, f64::max);
        (2.0 * f64::EPSILON * latest / (self.split.step * self.stride)).max(1e-7)
    }

    /// Whether a state is never below zero by more than its noise.
    pub fn is_amount(&self, state: usize) -> bool {
        let [low, high] = self.ranges[state];
        low >= -(4.0 * self.noise.deviation[state]).min(0.1 * high)
    }

    /// The moving states that no smoother has passed over.
    pub fn raw_states(&self) -> Vec<usize> {
        let smoothed = self.pairs.iter().filter(|pair| self.estimated.contains(&pair.velocity));
        let is_raw = |state: &usize| smoothed.clone().all(|pair| ![pair.position, pair.velocity].contains(state));
        self.design.moving().into_iter().filter(is_raw).collect()
    }

    /// Whether a term is the square of a velocity.
    pub fn is_kinetic(&self, term: &Term) -> bool {
        self.couplings.iter().any(|pair| Term::state(pair.velocity).times(&Term::state(pair.velocity)) == *term)
    }

    /// The spans less their ends, where estimated velocities are poor.
    pub fn inner(&self, spans: &[Span]) -> Vec<Span> {
        let trim = |span: &Span| {
            let margin = (self.noise.memory / 2).min(span.rows.len() / 4);
            Span { run: span.run, rows: span.rows.start + margin..span.rows.end - margin }
        };
        spans.iter().map(trim).collect()
    }

    /// Windows of the training data, in which the states move by about `reach` deviations.
    pub fn windows(&self, reach: f64, most: usize) -> Windows {
        let length = ((reach * self.stride) as usize).clamp(12, 400).min((self.split.intervals() / 8).max(7));
        let most = most.min(MOST_WINDOW_NUMBERS / length / self.runs.width());
        let spans = self.inner(&self.split.training);
        let steady = Span::steady(&spans, self.runs, &self.held);
        let is_steady = self.held.is_empty() || self.split.intervals() >= 5 * steady.len();
        let mut windows = Windows::new(self.runs, if is_steady { &steady } else { &spans }, length, most);
        self.held.iter().for_each(|&input| windows.hold(input, is_steady));
        windows
    }
}

const MOST_WINDOW_NUMBERS: usize = 10_000_000;

pub fn ranges(runs: &Runs) -> Vec<[f64; 2]> {
    let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; runs.width()];
    for row in runs.values().chunks(runs.width()) {
        ranges.iter_mut().zip(row).for_each(|([low, high], &x)| (*low, *high) = (low.min(x), high.max(x)));
    }
    ranges
}

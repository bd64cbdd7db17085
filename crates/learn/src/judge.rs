//! Compares models by their error over many steps of held-out data.

use saltus_solve::{Method, Projection, Scheme, Settings, Stepping};
use serde::{Deserialize, Serialize};

use crate::{Design, Evidence, Shooting, Span, Window};

const WINDOWS: usize = 32;
/// A window is as long as the states take to move by this many deviations.
const REACH: f64 = 40.0;
/// Errors below this are all as good.
const EXACT: f64 = 1e-9;
/// Estimating a start costs a solution for each state, which is too much beyond this many.
const MOST_FREE_STATES: usize = 24;

/// How a learned system is solved.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Solving {
    pub projection: Projection,
    /// The training data's typical time between rows.
    pub step: f64,
    /// How a network's training integrated across it. Formulas have no such tie.
    pub scheme: Option<Scheme>,
}

impl Solving {
    pub fn stepping(&self) -> Stepping {
        let (method, first_step) = (Method::Dop853, Some(self.step));
        let adaptive = |rtol| Stepping::Adaptive { method, rtol, atol: Some(rtol), first_step };
        match self.scheme {
            // Formulas can be as exact as the data, and the solver should not be what limits them.
            None => adaptive(1e-13),
            // Only the solver's accuracy keeps these invariants.
            Some(_) if self.projection == Projection::Continuous => adaptive(1e-9),
            // The network has learned to be right under this scheme and step, and under dFINDE at no other.
            Some(scheme) => Stepping::Fixed { scheme, step: self.step },
        }
    }
}

#[derive(Clone)]
pub struct Candidate {
    pub design: Design,
    pub weights: Vec<f64>,
    pub solving: Solving,
}

pub struct Judge<'a> {
    pub evidence: &'a Evidence<'a>,
    windows: Vec<Window>,
    /// The states of each start that are estimated from its first rows.
    free: Vec<usize>,
}

impl Evidence<'_> {
    /// Up to `most` windows of some spans, as long as the states take to move by `reach` deviations.
    pub fn shots(&self, spans: &[Span], reach: f64, rows: [usize; 2], most: usize) -> Vec<Window> {
        let length = ((reach * self.stride) as usize).clamp(rows[0], rows[1]);
        self.shots_of(Span::windows(&self.inner(spans), length, most, 2))
    }

    pub fn shots_of(&self, spans: Vec<Span>) -> Vec<Window> {
        let window = |Span { run, rows }| {
            let part = self.runs.part(run, rows);
            Window::new(part.times, self.design.scaling.standardise(part.values).collect(), self.design.inputs)
        };
        spans.into_iter().map(window).collect()
    }

    /// What a miss in each standardised state counts for: less where it is noisy, and nothing where it is not measured.
    pub fn emphasis(&self) -> Vec<f64> {
        let (shares, level) = (self.noise_shares(), self.noise_level());
        let mut emphasis = vec![0.0; shares.len()];
        for state in self.design.moving().into_iter().filter(|state| !self.estimated.contains(state)) {
            emphasis[state] = if self.is_noisy() { level / shares[state].max(0.3 * level) } else { 1.0 };
        }
        emphasis
    }

    /// The states of a start that a single row gives too poorly.
    pub fn uncertain(&self) -> Vec<usize> {
        if self.is_noisy() { self.design.moving() } else { self.estimated.clone() }
    }
}

impl Candidate {
    pub fn shooting(&self, evidence: &Evidence<'_>, parameters: usize, windows: Vec<Window>) -> Shooting {
        let system = self.design.system_with(parameters).expect("the formulas have been checked");
        let settings =
            Settings { stepping: self.solving.stepping(), projection: self.solving.projection, max_steps: 0 };
        let weights = [vec![1.0; parameters], self.weights.clone()].concat();
        Shooting::new(&system, weights, settings, windows, &evidence.emphasis())
    }
}

impl<'a> Judge<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let is_needed = |free: &Vec<usize>| free.len() <= MOST_FREE_STATES && evidence.estimated.is_empty();
        let free = Some(evidence.uncertain()).filter(is_needed).unwrap_or_default();
        Judge { evidence, windows: evidence.shots(evidence.split.judged(), REACH, [50, 1000], WINDOWS), free }
    }

    /// The judge of how far a model departs from this one.
    pub fn following(&self, candidate: &Candidate) -> Self {
        let mut windows = self.windows.clone();
        for (window, rows) in
            windows.iter_mut().zip(candidate.shooting(self.evidence, 0, self.windows.clone()).solutions())
        {
            window.record.rows.to_mut()[..rows.len()].copy_from_slice(&rows);
        }
        Judge { evidence: self.evidence, windows, free: Vec::new() }
    }

    /// The geometric mean over all rows of the error in deviations. It does not let a chaotic run outweigh the rest.
    pub fn error(&self, candidate: &Candidate) -> f64 {
        let evidence = self.evidence;
        let (mut shooting, free) = (candidate.shooting(evidence, 0, self.windows.clone()), &self.free);
        let mut given = 1;
        if !free.is_empty() {
            given = ((2.0 * evidence.stride) as usize).clamp(4, 60).min(self.windows[0].rows() / 3).max(1);
            shooting.descend(0, free, given, 2);
        }
        let measured = evidence.emphasis().iter().filter(|&&emphasis| emphasis > 0.0).count() as f64;
        let size = |row: &[f64]| (row.iter().map(|miss| miss * miss).sum::<f64>() / measured).sqrt().clamp(EXACT, 1.0);
        let misses = shooting.misses(usize::MAX);
        let rows = misses.iter().flat_map(|misses| misses.chunks(evidence.runs.width()).skip(given));
        let logarithms: Vec<f64> = rows.map(|row| size(row).ln()).collect();
        (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
    }
}

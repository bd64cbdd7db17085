//! Intervals from the profile of the likelihood, where a standard error would mislead (Bates and Watts, 1988, ch. 6).

use super::posterior::Posterior;
use super::{Effort, Guess, Problem, Result, Scope, student_quantile};

pub const CONFIDENCE: f64 = 0.95;
/// A standard error misleads if the profile is off by this share at the ends of the interval that it gives.
const MISLEADING: f64 = 0.25;
/// An end is found to this share.
const ACCURACY: f64 = 0.02;
const MOST_PROBES: usize = 14;
/// A parameter that is known to this share of itself is not profiled, nor is any in a fit of more cells than this.
const PRECISE: f64 = 0.05;
const MOST_CELLS: usize = 50_000;
const REFIT: Effort = Effort { iterations: 20, gain: 0.03, ..Effort::FULL };

pub struct Interval {
    pub unknown: usize,
    /// Its shot, if it is one's own.
    pub shot: Option<usize>,
    /// An end that the data does not set is a bound, or infinite.
    pub ends: [f64; 2],
}

/// The search for one end.
struct Probe {
    unknown: usize,
    shot: Option<usize>,
    bound: f64,
    /// The estimate, and the cost there.
    centre: f64,
    least: f64,
    /// The furthest value that is inside and the nearest that is not, each with the root of its rise as a share of the end's.
    inside: (f64, f64),
    outside: Option<(f64, f64)>,
    guess: Guess,
    value: f64,
    is_done: bool,
    is_misleading: bool,
}

impl Probe {
    fn take(&mut self, guess: Guess, root: f64, is_first: bool) {
        self.is_misleading |= is_first && ((root - 1.0).abs() > MISLEADING || self.value == self.bound);
        self.is_done = (root - 1.0).abs() < ACCURACY || root < 1.0 && self.value == self.bound;
        if root < 1.0 {
            (self.inside, self.guess) = ((self.value, root), guess);
        } else {
            self.outside = Some((self.value, root));
        }
    }

    fn next_value(&self) -> f64 {
        let (near, root) = self.inside;
        match self.outside {
            Some((far, beyond)) => near + (far - near) * ((1.0 - root) / (beyond - root)).clamp(0.1, 0.9),
            None => self.centre + (near - self.centre) * (1.05 / root).clamp(1.2, 8.0),
        }
    }
}

impl Problem<'_> {
    /// For the parameters that all runs share, and for each run's own if they share none.
    pub fn profile(&mut self, best: &Guess, posterior: &Posterior) -> Result<Vec<Interval>> {
        let mut best = best.clone();
        if self.count(&best, usize::MAX) > MOST_CELLS {
            return Ok(Vec::new());
        }
        self.price(&mut [&mut best], usize::MAX)?;
        let (reach, mut probes) = (student_quantile(CONFIDENCE, posterior.freedom), Vec::new());
        for (k, unknown) in self.unknowns.iter().enumerate().filter(|(_, own)| own.slot < self.curves.parameters) {
            let shots = match unknown.scope {
                Scope::Shared => vec![None],
                _ => (0..best.shots.len()).filter(|_| self.shared() == 0).map(Some).collect(),
            };
            for shot in shots {
                let (centre, error) =
                    (best.shots[shot.unwrap_or(0)].values[unknown.slot], posterior.shots[shot.unwrap_or(0)].error(k));
                let is_clear = |error: f64| unknown.bounds.iter().all(|bound| (bound - centre).abs() > reach * error);
                let Some(error) = error.filter(|&error| error > PRECISE * centre.abs() || !is_clear(error)) else {
                    continue;
                };
                let guess =
                    Guess { held: vec![k], ..shot.map_or(best.clone(), |shot| Guess::new([best.shots[shot].clone()])) };
                probes.extend([0, 1].map(|side| {
                    let (bound, value, least) =
                        (unknown.bounds[side], centre + [-reach, reach][side] * error, guess.cost());
                    let (inside, guess) = ((centre, 0.0), guess.clone());
                    Probe {
                        unknown: k,
                        shot,
                        bound,
                        centre,
                        least,
                        inside,
                        outside: None,
                        guess,
                        value,
                        is_done: false,
                        is_misleading: false,
                    }
                }));
            }
        }
        for round in 0..MOST_PROBES {
            let mut open: Vec<&mut Probe> = probes.iter_mut().filter(|probe| !probe.is_done).collect();
            let moved = |probe: &mut &mut Probe| {
                let (unknown, wanted) =
                    (&self.unknowns[probe.unknown], if round == 0 { probe.value } else { probe.next_value() });
                let (from, [least, most]) = (probe.inside.0, unknown.limits(probe.inside.0));
                probe.value = wanted.clamp(unknown.moved(from, least), unknown.moved(from, most));
                probe.is_misleading |= round == 0 && probe.value != wanted;
                let mut guess = probe.guess.clone();
                guess.shots.iter_mut().for_each(|shot| shot.values[unknown.slot] = probe.value);
                guess
            };
            let mut guesses: Vec<Guess> = open.iter_mut().map(moved).collect();
            self.descend(&mut guesses.iter_mut().collect::<Vec<_>>(), REFIT)?;
            for (probe, guess) in open.into_iter().zip(guesses) {
                // Correlated cells make the profile too steep by the same factor (Chandler and Bate, 2007).
                let widening = posterior.inflation * posterior.shots[probe.shot.unwrap_or(0)].widening(probe.unknown);
                let root = ((guess.cost() - probe.least).max(0.0) / widening).sqrt() / reach;
                probe.take(guess, root, round == 0);
            }
            for pair in probes.chunks_mut(2).filter(|pair| !pair[0].is_misleading && !pair[1].is_misleading) {
                pair.iter_mut().for_each(|probe| probe.is_done = true);
            }
        }
        let end = |probe: &Probe| match probe.outside {
            _ if probe.is_done => probe.value,
            Some(_) => probe.next_value(),
            None if probe.bound.abs() < f64::MAX => probe.bound,
            None => probe.bound * f64::INFINITY,
        };
        let misleading = probes.chunks(2).filter(|pair| pair.iter().any(|probe| probe.is_misleading));
        Ok(misleading
            .map(|pair| Interval { unknown: pair[0].unknown, shot: pair[0].shot, ends: [end(&pair[0]), end(&pair[1])] })
            .collect())
    }
}

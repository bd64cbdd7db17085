//! Levenberg-Marquardt, for many guesses side by side.

use super::normal::{self, Normal};
use super::{Guess, Problem, Result};

const LEAST_DAMPING: f64 = 1e-14;
const MOST_DAMPING: f64 = 1e6;
/// A step that would move the unknowns by under a hundredth of a standard error gains this share of a cell's cost.
const SETTLED: f64 = 1e-4;

/// How far a descent goes.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The leading rows of each record that count.
    pub rows: usize,
    pub iterations: usize,
    /// A step is the last if it, or the next one at the present rate, is worth less than this many times a cell's mean
    /// cost: both in the shared unknowns, and in each record's own on average.
    pub gain: f64,
    /// The first damping. The better the guess is, the less it needs.
    pub damping: f64,
    /// Moving a shared unknown by its own size is resisted as a residual of this size would be, so that a short window
    /// leaves alone what it cannot tell.
    pub caution: f64,
}

impl Effort {
    /// To the optimum, on all rows.
    pub const FULL: Effort = Effort { rows: usize::MAX, iterations: 200, gain: SETTLED, damping: 1e-4, caution: 0.0 };
}

/// Where one guess's descent has got to.
struct Descent {
    damping: f64,
    normals: Vec<Normal>,
    /// What the step in hand and the one before are worth, in a cell's mean cost.
    worth: f64,
    last_worth: f64,
}

impl Descent {
    fn cost_of_cell(&self) -> f64 {
        let (squares, cells) =
            self.normals.iter().fold((0.0, 0), |sums, own| (sums.0 + own.squares, sums.1 + own.cells));
        // With few cells, one's share would be much of all there is to gain.
        squares / cells.max(50) as f64
    }

    fn stiffen(&mut self) {
        self.damping *= if self.damping < 1e-5 { 100.0 } else { 10.0 };
    }
}

impl Problem<'_> {
    /// Whether the guess's shots have nothing to share.
    pub(super) fn is_separable(&self, guess: &Guess) -> bool {
        (0..self.shared()).all(|unknown| guess.held.contains(&unknown))
    }

    /// The next guess to try and the gain that it promises, unless no step is worth trying.
    fn trial(&self, guess: &Guess, descent: &mut Descent, caution: f64) -> Option<(Guess, f64)> {
        let (shared, count) = (self.shared(), self.offsets()[self.shared()]);
        let (mut limits, mut stiffness, mut own) = (vec![[0.0; 2]; count], vec![0.0; count], Vec::new());
        for (shot, normal) in guess.shots.iter().zip(&descent.normals) {
            let of = |k: usize| {
                if self.is_free(guess, shot, k) {
                    self.unknowns[k].limits(shot.values[self.unknowns[k].slot])
                } else {
                    [0.0; 2]
                }
            };
            for (k, (&place, unknown)) in normal.places.iter().zip(&self.unknowns).enumerate() {
                (limits[place], stiffness[place]) =
                    (of(k), (caution * unknown.stretch(unknown.size) / unknown.size).powi(2));
            }
            own.push((shared..self.unknowns.len()).map(of).collect());
        }
        while descent.damping < MOST_DAMPING {
            let step = normal::step(&descent.normals, (&limits, &own), &stiffness, descent.damping);
            let promise = step.promise(&descent.normals);
            descent.worth =
                step.shared_promise.abs().max(promise.abs() / guess.shots.len() as f64) / descent.cost_of_cell();
            if !(descent.worth > SETTLED || promise.is_nan()) {
                break;
            }
            if promise > 0.0 && promise.is_finite() {
                let mut trial = guess.clone();
                for (record, (shot, normal)) in trial.shots.iter_mut().zip(&descent.normals).enumerate() {
                    for (unknown, step) in
                        self.unknowns.iter().zip(step.of(record, normal)).filter(|(_, step)| *step != 0.0)
                    {
                        shot.values[unknown.slot] = unknown.moved(shot.values[unknown.slot], step);
                    }
                }
                return Some((trial, promise));
            }
            descent.stiffen();
        }
        None
    }

    /// Lowers each guess's cost, and never raises it.
    pub fn descend(&mut self, guesses: &mut [&mut Guess], effort: Effort) -> Result<()> {
        if guesses.iter().all(|guess| guess.shots.len() == 1 || !self.is_separable(guess)) {
            return self.descend_whole(guesses, effort);
        }
        // Shots that share nothing keep or drop their steps one by one.
        let apart = |guess: &Guess| match self.is_separable(guess) {
            true => guess
                .shots
                .iter()
                .map(|shot| Guess { held: guess.held.clone(), ..Guess::new([shot.clone()]) })
                .collect(),
            false => vec![guess.clone()],
        };
        let mut parts: Vec<Vec<Guess>> = guesses.iter().map(|guess| apart(guess)).collect();
        self.descend_whole(&mut parts.iter_mut().flatten().collect::<Vec<_>>(), effort)?;
        for (guess, parts) in guesses.iter_mut().zip(parts) {
            guess.has_converged = parts.iter().all(|part| part.has_converged);
            guess.shots = parts.into_iter().flat_map(|part| part.shots).collect();
        }
        Ok(())
    }

    fn descend_whole(&mut self, guesses: &mut [&mut Guess], effort: Effort) -> Result<()> {
        self.price_anew(guesses, effort.rows)?;
        let is_free = |guess: &Guess| {
            guess.shots.iter().any(|shot| (0..self.unknowns.len()).any(|k| self.is_free(guess, shot, k)))
        };
        let mut moving: Vec<usize> = (0..guesses.len()).filter(|&k| is_free(guesses[k])).collect();
        let mut descents: Vec<_> = guesses
            .iter()
            .map(|_| Descent { damping: effort.damping, normals: Vec::new(), worth: 0.0, last_worth: 0.0 })
            .collect();
        for _ in 0..effort.iterations {
            let normals = self.linearise(&moving.iter().map(|&k| &*guesses[k]).collect::<Vec<_>>(), effort.rows)?;
            moving.iter().zip(normals).for_each(|(&k, normals)| descents[k].normals = normals);
            let mut trying = std::mem::take(&mut moving);
            while !trying.is_empty() {
                let trial = |k: usize| Some((k, self.trial(guesses[k], &mut descents[k], effort.caution)?));
                let mut trials: Vec<_> = trying.drain(..).filter_map(trial).collect();
                self.price(&mut trials.iter_mut().map(|(_, (trial, _))| trial).collect::<Vec<_>>(), effort.rows)?;
                for (k, (trial, promise)) in trials {
                    let (descent, gain) = (&mut descents[k], guesses[k].cost() - trial.cost());
                    if gain >= 0.0 {
                        let easing = match gain / promise {
                            0.9.. => 100.0,
                            0.25.. => 5.0,
                            _ => 0.5,
                        };
                        let rate = if gain > 0.9 * promise {
                            (descent.worth / descent.last_worth).min(1.0)
                        } else {
                            gain / promise
                        };
                        descent.last_worth = descent.worth;
                        moving.extend((descent.worth * rate > effort.gain).then_some(k));
                        (*guesses[k], descent.damping) = (trial, (descent.damping / easing).max(LEAST_DAMPING));
                    } else if descent.worth > effort.gain {
                        descent.stiffen();
                        trying.push(k);
                    }
                }
            }
            if moving.is_empty() {
                break;
            }
        }
        guesses.iter_mut().for_each(|guess| guess.has_converged = true);
        moving.into_iter().for_each(|k| guesses[k].has_converged = false);
        Ok(())
    }
}

//! Improves guesses on one window.

use saltus_learn::least_squares::{self, Normal};
use saltus_learn::minimise;

use super::comparison::{Comparison, Guess, Window};
use crate::Result;

const LEAST_DAMPING: f64 = 1e-10;
const MOST_DAMPING: f64 = 1e6;
/// An iteration that lowers the cost by less than this share, or promises to, is the last.
const SETTLED: f64 = 1e-7;
/// The same with caution, where a longer window follows.
const NEARLY_SETTLED: f64 = 1e-4;

/// Where one guess's descent has got to.
struct Descent {
    cost: f64,
    damping: f64,
    normals: Vec<Normal>,
}

fn settled(caution: f64) -> f64 {
    if caution > 0.0 { NEARLY_SETTLED } else { SETTLED }
}

pub fn picked<'g>(guesses: &'g [&mut Guess], indices: &[usize]) -> Vec<&'g Guess> {
    indices.iter().map(|&index| &*guesses[index]).collect()
}

impl Comparison<'_> {
    /// The size of a parameter, for want of which it is one.
    pub fn size_of(&self, parameter: usize) -> f64 {
        Some(self.file.parameters[parameter].value.abs()).filter(|&size| size > 0.0).unwrap_or(1.0)
    }

    pub fn bounded(&self, parameter: usize, value: f64) -> f64 {
        let [low, high] = self.file.parameters[parameter].bounds;
        value.clamp(low, high)
    }

    /// How much each parameter resists being moved.
    fn stiffness(&self, guess: &Guess, normals: &[Normal], caution: f64) -> Vec<f64> {
        let stiffness = |(k, &parameter): (usize, &usize)| {
            let (value, slope) = (guess.weights[parameter], normals.iter().map(|run| run.slope(k)).sum::<f64>());
            let [low, high] = self.file.parameters[parameter].bounds;
            // One that is pressed against its bound stays there, and the others move without it.
            let is_pinned = value <= low && slope > 0.0 || value >= high && slope < 0.0;
            if is_pinned {
                1e12 * least_squares::curvature(normals, k)
            } else {
                (caution / self.size_of(parameter)).powi(2)
            }
        };
        self.parameters.iter().enumerate().map(stiffness).collect()
    }

    /// The next guess to try and the gain that it promises, unless no step is worth trying.
    fn trial(&self, guess: &Guess, descent: &mut Descent, caution: f64) -> Option<(Guess, f64)> {
        let stiffness = self.stiffness(guess, &descent.normals, caution);
        while descent.damping < MOST_DAMPING {
            let ((shared, own), mut trial) =
                (least_squares::step(&descent.normals, &stiffness, descent.damping), guess.clone());
            let promise = least_squares::promise(&descent.normals, &shared, &own);
            if promise <= settled(caution) * descent.cost {
                break;
            }
            self.parameters
                .iter()
                .zip(shared)
                .for_each(|(&p, change)| trial.weights[p] = self.bounded(p, trial.weights[p] + change));
            for (start, own) in trial.starts.iter_mut().zip(own) {
                self.states.iter().zip(own).for_each(|(&state, change)| start[state] += change);
            }
            if trial.starts.iter().flatten().chain(&trial.weights).all(|x| x.is_finite()) {
                return Some((trial, promise));
            }
            descent.damping *= 10.0;
        }
        None
    }

    /// Levenberg-Marquardt on the parameters and the starts, for all the guesses side by side. Moving a parameter by its
    /// own size is resisted as a residual of `caution` would be, so that a short window leaves alone what it cannot
    /// tell. Returns the costs.
    pub fn descend(
        &mut self,
        guesses: &mut [&mut Guess],
        window: Window,
        iterations: usize,
        caution: f64,
    ) -> Result<Vec<f64>> {
        self.mask_jumps(guesses, window)?;
        let mut moving: Vec<usize> = (0..guesses.len()).collect();
        let costs = self.costs(&picked(guesses, &moving), window)?;
        let mut descents: Vec<_> =
            costs.into_iter().map(|cost| Descent { cost, damping: 1e-4, normals: Vec::new() }).collect();
        for _ in 0..iterations * usize::from(self.parameters.len() + self.states.len() > 0) {
            let normals = self.linearise(&picked(guesses, &moving), window)?;
            moving.iter().zip(normals).for_each(|(&k, normals)| descents[k].normals = normals);
            let mut trying = std::mem::take(&mut moving);
            while !trying.is_empty() {
                let trials: Vec<_> = trying
                    .drain(..)
                    .filter_map(|k| Some((k, self.trial(guesses[k], &mut descents[k], caution)?)))
                    .collect();
                let costs = self.costs(&trials.iter().map(|(_, (trial, _))| trial).collect::<Vec<_>>(), window)?;
                for ((k, (trial, promise)), lower) in trials.into_iter().zip(costs) {
                    let Descent { cost, damping, .. } = &mut descents[k];
                    if lower <= *cost {
                        let easing = if *cost - lower > 0.9 * promise { 100.0 } else { 10.0 };
                        moving.extend((*cost - lower > settled(caution) * *cost).then_some(k));
                        (*guesses[k], *cost, *damping) = (trial, lower, (*damping / easing).max(LEAST_DAMPING));
                    } else {
                        *damping *= 10.0;
                        trying.push(k);
                    }
                }
            }
            if moving.is_empty() {
                break;
            }
        }
        Ok(descents.into_iter().map(|descent| descent.cost).collect())
    }

    /// L-BFGS on the networks, the parameters and the starts together.
    pub fn train(&mut self, guess: &mut Guess, window: Window, carry_on: impl FnMut() -> bool) -> Result<()> {
        self.mask_jumps(&mut [guess], window)?;
        let (normals, scalars) = (self.linearise(&[guess], window)?.remove(0), self.file.parameters.len());
        let rows = (window.runs * window.rows.min(self.data.times().len() / self.data.len())) as f64;
        // Each unknown is measured by how much it moves the residuals, so that it is no stiffer than a network's weight.
        let unit = |curvature: f64| if curvature > 0.0 { (rows / curvature).sqrt() } else { 0.0 };
        let mut units = Guess {
            weights: vec![1.0; guess.weights.len()],
            starts: guess.starts.iter().map(|start| vec![0.0; start.len()]).collect(),
            masked: Default::default(),
        };
        units.weights[..scalars].fill(0.0);
        self.parameters
            .iter()
            .enumerate()
            .for_each(|(k, &p)| units.weights[p] = unit(least_squares::curvature(&normals, k)));
        for (start, normal) in units.starts.iter_mut().zip(&normals) {
            self.states
                .iter()
                .zip(self.parameters.len()..)
                .for_each(|(&state, k)| start[state] = unit(normal.curvature(k)));
        }
        let flat =
            |guess: &Guess| guess.weights.iter().chain(guess.starts.iter().flatten()).copied().collect::<Vec<f64>>();
        let (units, bounds) = (flat(&units), self.file.parameters.iter().map(|p| p.bounds).collect::<Vec<_>>());
        let moved = |x: &[f64]| {
            let mut moved = guess.clone();
            let all = moved.weights.iter_mut().chain(moved.starts.iter_mut().flatten());
            all.zip(x).zip(&units).for_each(|((value, x), unit)| *value += x * unit);
            moved.weights.iter_mut().zip(&bounds).for_each(|(value, &[low, high])| *value = value.clamp(low, high));
            moved
        };
        let mut fault = None;
        let objective = |x: &[f64]| match self.gradient(&moved(x), window) {
            Ok((cost, gradient)) => (cost, gradient.iter().zip(&units).map(|(slope, unit)| slope * unit).collect()),
            Err(error) => {
                fault = Some(error);
                (f64::INFINITY, vec![0.0; x.len()])
            }
        };
        *guess = moved(&minimise(vec![0.0; units.len()], None, objective, carry_on));
        fault.map_or(Ok(()), Err)
    }
}

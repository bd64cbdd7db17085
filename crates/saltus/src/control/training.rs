//! Raises a policy's expected reward.

use rand::{RngExt, SeedableRng};
use saltus_graph::Shape;
use saltus_learn::{Optimizer, Pace, Random};

use crate::{Expectation, Result};
use saltus_model::BUMPS;

/// After this many steps with no gain, training goes back to its best weights and takes shorter steps.
const PATIENCE: usize = 25;
const LEAST_CAUTION: f64 = 0.02;

/// The policy's timetable and then its network, which are the last of the weights.
pub struct Layers {
    pub shapes: Vec<Shape>,
}

impl Layers {
    fn last<'w>(weights: &'w mut [f64], shapes: &[Shape]) -> &'w mut [f64] {
        let first = weights.len() - shapes.iter().map(|shape| shape.size()).sum::<usize>();
        &mut weights[first..]
    }

    pub fn of<'w>(&self, weights: &'w mut [f64]) -> &'w mut [f64] {
        Self::last(weights, &self.shapes)
    }

    /// The same policy, more decided or less.
    pub fn sharpened(&self, weights: &[f64], gain: f64) -> Vec<f64> {
        let mut weights = weights.to_vec();
        self.of(&mut weights)[..self.shapes[0].size() + self.shapes[1].size()]
            .iter_mut()
            .for_each(|weight| *weight *= gain);
        Self::last(&mut weights, &self.shapes[self.shapes.len() - 2..]).iter_mut().for_each(|weight| *weight *= gain);
        weights
    }

    /// The policy with a push of random size, place and length added to one switch's timetable.
    pub fn pushed(&self, weights: &[f64], random: &mut Random) -> Vec<f64> {
        let (mut weights, switches) = (weights.to_vec(), self.shapes[0].cols);
        let (first, length) = (random.random_range(0..BUMPS), [1, 1, 2, 2, 4, 8][random.random_range(0..6)]);
        let (switch, size) = (random.random_range(0..switches), [-8.0, -2.0, 2.0, 8.0][random.random_range(0..4)]);
        (first..BUMPS.min(first + length)).for_each(|bump| self.of(&mut weights)[bump * switches + switch] += size);
        weights
    }

    /// A policy that sees nothing, and has these leanings.
    pub fn blind(&self, weights: &[f64], leanings: &[f64]) -> Vec<f64> {
        let mut weights = self.sharpened(weights, 0.0);
        Self::last(&mut weights, &self.shapes[self.shapes.len() - 1..]).copy_from_slice(leanings);
        weights
    }
}

pub struct Ascent<'a> {
    pub layers: &'a Layers,
    pub steps: usize,
    pub rate: f64,
    pub seed: u64,
    /// Whether runs differ, so that one step's reward says little.
    pub is_noisy: bool,
}

impl Ascent<'_> {
    /// Gives the best weights, and each step's reward. Gradients count by their direction alone, as a reward can grow
    /// by orders of magnitude, and a run near a threshold of the system's own has an enormous one.
    pub fn run(
        &self,
        expectation: &mut Expectation,
        mut weights: Vec<f64>,
        carry_on: impl Fn(f64) -> Option<f64>,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let (mut optimizer, mut random) =
            (Optimizer::Soap.start::<f64>(&self.layers.shapes), Random::seed_from_u64(self.seed));
        let (mut best, mut rewards, mut caution, mut idle) = ((f64::NEG_INFINITY, weights.clone()), Vec::new(), 1.0, 0);
        for step in 0..self.steps {
            let Some(done) = carry_on(step as f64 / self.steps as f64) else { break };
            let mut sample = expectation.sample(&weights, random.random(), true)?;
            rewards.push(sample.mean());
            let gradient = self.layers.of(&mut sample.gradient);
            let length = gradient.iter().map(|slope| slope * slope).sum::<f64>().sqrt();
            if rewards[step] > best.0 || self.is_noisy && rewards[step].is_finite() {
                (best, idle) = ((rewards[step], weights.clone()), 0);
            }
            idle += 1;
            if length == 0.0 || caution < LEAST_CAUTION {
                break;
            } else if (length + rewards[step]).is_finite() && idle <= PATIENCE {
                gradient.iter_mut().for_each(|slope| *slope /= -length);
                optimizer.update(self.layers.of(&mut weights), gradient, caution * self.rate * (1.0 - done));
            } else if !self.is_noisy {
                (weights, caution, idle) = (best.1.clone(), 0.4 * caution, 0);
            }
        }
        Ok((best.1, rewards))
    }
}

/// How far a stage has come by its steps or by its share of a budget, unless it is over.
pub fn paced(pace: Pace<'_>) -> impl Fn(f64) -> Option<f64> {
    let whole = pace.left();
    move |done| {
        let timed = pace.left().zip(whole).map_or(0.0, |(left, whole)| 1.0 - left.div_duration_f64(whole));
        pace.carry_on(done).then_some(done.max(timed))
    }
}

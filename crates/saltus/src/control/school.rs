//! The stages in which a policy is learned.

use rand::SeedableRng;
use rayon::prelude::*;
use saltus_learn::{Network, Pace, Random};

use super::training::{Ascent, Layers, paced};
use super::{ControlOptions, relaxed};
use crate::{Estimator, Method, Model, Result, SimulateOptions};
use saltus_model::{Lowered, paths};

/// In each round, so many of the best blends are pushed and then trained, for these shares of the steps.
const ROUNDS: [(usize, f64, f64); 4] = [(16, 0.0, 0.03), (4, 0.4, 0.06), (2, 0.5, 0.08), (2, 0.5, 0.08)];
const GAINS: [f64; 5] = [64.0, 16.0, 4.0, 2.0, 1.0];
/// Runs in a step of training and in a comparison, where they differ.
pub const RUNS: [usize; 2] = [16, 64];
const TRAINING_RTOL: f64 = 1e-5;

pub struct School<'a> {
    /// With the policy.
    pub model: &'a Model,
    pub file: &'a Lowered,
    pub layers: Layers,
    pub options: &'a ControlOptions,
    pub until: f64,
    /// Whether runs differ even under one schedule.
    pub is_varied: bool,
}

pub fn simulation(until: f64, runs: usize, is_exact: bool) -> SimulateOptions {
    let rough = SimulateOptions {
        method: Some(Method::Tsit5),
        rtol: Some(TRAINING_RTOL),
        max_steps: Some(200_000),
        ..SimulateOptions::until(until)
    };
    SimulateOptions { runs, ..if is_exact { SimulateOptions::until(until) } else { rough } }
}

impl School<'_> {
    fn ascent(&self, share: f64, rate: f64, is_noisy: bool) -> Ascent<'_> {
        let steps = (share * self.options.steps as f64).ceil() as usize;
        Ascent { layers: &self.layers, steps, rate, seed: self.options.seed, is_noisy }
    }

    fn guess(&self, number: usize) -> Vec<f64> {
        let (mut weights, shapes) = (self.model.weights.clone(), &self.layers.shapes);
        let network = Network::new(shapes[2].rows, &saltus_model::POLICY_LAYERS, shapes[shapes.len() - 1].cols);
        let mut random = Random::seed_from_u64(crate::simulate::seed_of_run(self.options.seed, number));
        let timetable = vec![0.0; shapes[0].size() + shapes[1].size()];
        self.layers.of(&mut weights).copy_from_slice(&[timetable, network.initial_weights(&mut random)].concat());
        // Guesses lean to either side and waver more or less, as a system may answer only to a strong or a sudden push.
        let mut weights = self.layers.sharpened(&weights, [0.1, 4.0, 2.0, 8.0][number % 4]);
        let leanings = weights.len() - shapes[shapes.len() - 1].cols..;
        weights[leanings].fill([0.0, 0.8, -0.8, 0.0][number / 4 % 4]);
        weights
    }

    fn blend(&self, firmness: f64) -> Result<crate::Expectation> {
        let (steering, reward) =
            self.file.steering.as_ref().zip(self.file.reward.as_ref()).expect("the model has a policy");
        let (model, looks) = relaxed::relax(self.model, self.file, steering, reward, firmness);
        let mut expectation = model.expectation(
            &simulation(self.until, if self.is_varied { RUNS[0] } else { 1 }, false),
            Estimator::Pathwise,
        )?;
        expectation.kicks = looks;
        Ok(expectation)
    }

    /// Tries sudden changes, and keeps those that pay. A gradient sees no gain that lies beyond a threshold of the
    /// system's own, such as a neuron's.
    fn push(
        &self,
        blend: &mut crate::Expectation,
        weights: Vec<f64>,
        (share, stream): (f64, usize),
        pace: Pace<'_>,
    ) -> Result<Vec<f64>> {
        let mut random = Random::seed_from_u64(crate::simulate::seed_of_run(!self.options.seed, stream));
        let mut best = (blend.sample(&weights, 0, false)?.mean().max(f64::NEG_INFINITY), weights);
        for _ in (0..(share * self.options.steps as f64) as usize).take_while(|_| pace.carry_on(0.0)) {
            let trial = self.layers.pushed(&best.1, &mut random);
            let reward = blend.sample(&trial, 0, false)?.mean();
            // A push that only deepens a decision gains a trifle, and would leave it deaf to the gradient.
            if reward - 1e-3 * reward.abs() > best.0 {
                best = (reward, trial);
            }
        }
        Ok(best.1)
    }

    /// The best blend, and the curve of its training.
    fn relaxed(&self, pace: Pace<'_>) -> Result<(Vec<f64>, Vec<f64>)> {
        let mut field: Vec<_> = (0..ROUNDS[0].0).map(|number| (0.0, self.guess(number), Vec::new())).collect();
        for (round, (count, pushes, share)) in ROUNDS.into_iter().enumerate() {
            let (pace, ascent) =
                (pace.part(0.2 * round as f64, 0.2 * (round + 1) as f64), self.ascent(share, 0.01, self.is_varied));
            field.truncate(count);
            let train = |(number, (reward, weights, curve)): (usize, &mut (f64, Vec<f64>, Vec<f64>))| {
                let (mut blend, carry_on) =
                    (self.blend(0.0)?, |done| pace.carry_on((number as f64 + done) / count as f64).then_some(done));
                let pushed = self.push(&mut blend, weights.clone(), (pushes, 100 * round + number), pace)?;
                let (better, rewards) = ascent.run(&mut blend, pushed, carry_on)?;
                (*reward, *weights) = (blend.sample(&better, 0, false)?.mean().max(f64::NEG_INFINITY), better);
                curve.extend(rewards);
                Ok::<_, crate::Error>(())
            };
            field.par_iter_mut().enumerate().with_max_len(1).try_for_each(train)?;
            field.sort_by(|a, b| b.0.total_cmp(&a.0));
        }
        let (_, mut weights, mut curve) = field.swap_remove(0);
        let is_costly = self.file.reward.as_ref().is_some_and(|reward| reward.switch_cost > 0.0);
        let stages: &[f64] = if is_costly { &[0.003, 0.02, 0.15, 1.0] } else { &[0.0] };
        for (stage, &firmness) in stages.iter().enumerate() {
            let (share, ascent) =
                (1.0 / stages.len() as f64, self.ascent(0.4 / stages.len() as f64, 0.01, self.is_varied));
            let pace = pace.part(0.8, 1.0).part(stage as f64 * share, (stage + 1) as f64 * share);
            let (better, rewards) = ascent.run(&mut self.blend(firmness)?, weights, paced(pace))?;
            weights = better;
            curve.extend(rewards);
        }
        Ok((weights, curve))
    }

    /// The best of some policies on the same runs. One that comes earlier is preferred if it is all but as good.
    fn best(&self, policies: Vec<Vec<f64>>, spread: f64) -> Result<Vec<f64>> {
        let runs = if self.is_noisy() { RUNS[1] } else { 1 };
        let mut expectation = self.model.expectation(
            &SimulateOptions { rtol: Some(1e-7), ..simulation(self.until, runs, false) },
            Estimator::Pathwise,
        )?;
        let rewards = policies
            .iter()
            .map(|weights| Ok(expectation.sample(weights, 0, false)?.mean()))
            .collect::<Result<Vec<f64>>>()?;
        let most = rewards.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let trifle = spread * if self.is_noisy() { 1e-4 } else { 1e-9 };
        let chosen = rewards.iter().position(|&reward| reward >= most - trifle).unwrap_or(0);
        Ok(policies.into_iter().nth(chosen).expect("there are policies"))
    }

    pub fn is_noisy(&self) -> bool {
        self.is_varied || !self.options.deterministic
    }

    /// The policy that holds the controls at some values.
    fn constant(&self, combination: &[usize]) -> Vec<f64> {
        let of_control = |((control, _), &value): (&(saltus_model::Control, usize), &usize)| {
            let mut leanings = vec![-30.0; control.values.len() - 1];
            paths(control.values.len())[value]
                .iter()
                .filter(|(_, is_on)| *is_on)
                .for_each(|&(switch, _)| leanings[switch] = 30.0);
            leanings
        };
        self.layers.blind(
            &self.model.weights,
            &self.file.controls.iter().zip(combination).flat_map(of_control).collect::<Vec<_>>(),
        )
    }

    pub fn learn(&self, constant: &[usize], spread: f64, pace: Pace<'_>) -> Result<(Vec<f64>, Vec<f64>)> {
        let runs = if self.is_noisy() { RUNS[0] } else { 1 };
        let switching = || self.model.expectation(&simulation(self.until, runs, false), self.options.estimator);
        if self.options.estimator == Estimator::Reinforce {
            return self.ascent(1.0, 0.003, true).run(&mut switching()?, self.guess(0), paced(pace));
        }
        let (blend, mut curve) = self.relaxed(pace.part(0.0, 0.6))?;
        let rough = self.best(GAINS.iter().map(|&gain| self.layers.sharpened(&blend, gain)).collect(), spread)?;
        let ascent = self.ascent(if self.is_noisy() { 0.04 } else { 0.2 }, 1e-3, self.is_noisy());
        let tune = |weights: &Vec<f64>| ascent.run(&mut switching()?, weights.clone(), paced(pace.part(0.6, 1.0)));
        // A decided policy is better at once, but its switches stick to the looks. The blend's can still slide.
        let (decided, sliding) = rayon::join(|| tune(&rough), || (rough != blend).then(|| tune(&blend)).transpose());
        let (decided, rewards) = decided?;
        curve.extend(rewards);
        let policies = [self.constant(constant), decided, rough].into_iter().chain(sliding?.map(|tuned| tuned.0));
        Ok((self.best(policies.collect(), spread)?, curve))
    }
}

//! The expected reward of a model file whose events are random, and two estimators of its gradient.

use std::ops::Range;

use saltus_graph::{Function, Graph, Shape, Var, reverse};
use saltus_learn::statistics::mean_and_error;
use saltus_solve::{Kick, Request, Solution, Solver, Variation};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::process::Likelihood;
use crate::{Error, Model, Result, SimulateOptions};
use saltus_model::Reward;

/// How the gradient of an expectation is estimated from samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Estimator {
    /// Through the times of the events, with their thresholds held: the reparameterisation gradient.
    #[default]
    Pathwise,
    /// Through the likelihood of the events, with their times held, and the other runs' mean reward as the baseline.
    Reinforce,
}

/// Some runs of a model, and what they say of its expected reward.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Each run's reward. It is not a number if the run failed.
    pub rewards: Vec<f64>,
    /// The gradient of the expected reward in [`Model::weights`], or nothing if it was not asked for.
    pub gradient: Vec<f64>,
    /// The runs.
    pub solutions: Vec<Solution>,
}

impl Sample {
    /// The mean reward.
    pub fn mean(&self) -> f64 {
        mean_and_error(&self.rewards).0
    }
}

/// The result of [`Model::expected_reward`].
#[derive(Clone, Debug, Serialize)]
pub struct ExpectedReward {
    /// The mean over the runs.
    pub reward: f64,
    /// Its standard error.
    pub stderr: f64,
    /// For each parameter, the derivative's `value` and `stderr`.
    pub gradient: Map<String, Value>,
}

/// A model file, compiled to be sampled again and again under changing weights.
pub struct Expectation {
    model: Model,
    options: SimulateOptions,
    given: Vec<Option<f64>>,
    solver: Solver<f64>,
    pub(crate) kicks: Vec<Kick>,
    /// For REINFORCE, what follows the sampled runs again.
    replay: Option<Likelihood>,
    /// The state with the logarithm of the marks' chances, if any mark is picked.
    surprise: Option<usize>,
    ending: Ending,
}

/// From whether a run reached its last time, its end and the weights that matter, to its reward and its slopes.
struct Ending {
    function: Function,
    weights: Vec<Range<usize>>,
}

impl Ending {
    /// An event that is about to happen at the last time would move across it with the weights, and change the reward
    /// by a jump that no path's derivative shows. It does so as often as its countdown there falls, which adds a term
    /// that is zero itself, and whose slope is that jump.
    fn new(model: &Model, reward: &Reward, counts_jumps: bool) -> Self {
        let (graph, mut end) = (Graph::new(), 0);
        let (is_open, inputs) = (graph.input(Shape::SCALAR), graph.inputs(&reward.total.input_shapes()));
        let total = reward.total.call(&graph, &inputs)[0];
        let crossing = |event: &saltus_solve::Event| {
            let (left, after) =
                (inputs[1].col(event.chance.random_countdown()?), event.update.as_ref()?.call(&graph, &inputs)[0]);
            let jump = reward.total.call(&graph, &[&[inputs[0], after], &inputs[2..]].concat())[0] - total;
            Some((is_open * jump).frozen() * (left.frozen() - left))
        };
        let smoothed = model
            .system
            .events
            .iter()
            .filter(|_| counts_jumps)
            .filter_map(crossing)
            .fold(total, |sum, term| sum + term);
        let needed = Var::ancestors(&[smoothed]);
        let places = inputs[2..].iter().map(|&weight| {
            end += weight.shape().size();
            (weight, end - weight.shape().size()..end)
        });
        let (used, weights): (Vec<Var<'_>>, Vec<Range<usize>>) =
            places.filter(|(weight, _)| needed.contains(weight)).unzip();
        let moving = [&inputs[..2], &used].concat();
        let outputs = [vec![total], reverse(&[(smoothed, graph.number(1.0))], &moving)].concat();
        Ending { function: Function::new(&[&[is_open], &moving[..]].concat(), &outputs), weights }
    }

    /// The reward, its slopes in the run's end, and those in the weights that matter.
    fn of(&self, solution: &Solution, until: f64, weights: &[f64]) -> (f64, Variation, Vec<f64>) {
        let mut inputs = [&[f64::from(solution.time >= until), solution.time], &solution.state[..]].concat();
        inputs.extend(self.weights.iter().flat_map(|range| &weights[range.clone()]));
        let mut outputs = saltus_engine::reference::evaluate(&self.function, &inputs);
        let direct = outputs.split_off(2 + solution.state.len());
        let reward = if solution.status.is_complete() { outputs[0] } else { f64::NAN };
        (reward, Variation { time: outputs[1], state: outputs.split_off(2), ..Default::default() }, direct)
    }
}

impl Model {
    /// The expected reward and its gradient in the parameters, from `options.runs` runs. Their standard errors come from
    /// taking those in 20 batches.
    pub fn expected_reward(&self, options: &SimulateOptions, estimator: Estimator) -> Result<ExpectedReward> {
        const BATCHES: usize = 20;
        crate::require(options.runs >= 2 * BATCHES, "an expectation takes at least 40 runs; raise --runs")?;
        let mut expectation =
            self.expectation(&SimulateOptions { runs: options.runs.div_ceil(BATCHES), ..options.clone() }, estimator)?;
        let (weights, mut rewards, mut gradients) = (expectation.weights().to_vec(), Vec::new(), Vec::new());
        for batch in 0..BATCHES {
            let sample = expectation.sample(&weights, crate::simulate::seed_of_run(options.seed, batch), true)?;
            rewards.extend(sample.rewards);
            gradients.push(sample.gradient);
        }
        let slope = |(index, parameter): (usize, &saltus_model::Parameter)| {
            let (value, stderr) = mean_and_error(&gradients.iter().map(|gradient| gradient[index]).collect::<Vec<_>>());
            (parameter.name.clone(), json!({ "value": value, "stderr": stderr }))
        };
        let (reward, stderr) = mean_and_error(&rewards);
        Ok(ExpectedReward {
            reward,
            stderr,
            gradient: self.description.parameters.iter().enumerate().map(slope).collect(),
        })
    }

    /// Prepares to sample the reward of a model file that has one, in `options.runs` runs at a time.
    pub fn expectation(&self, options: &SimulateOptions, estimator: Estimator) -> Result<Expectation> {
        self.require_known()?;
        self.require_cpu("an expected reward")?;
        let plan = self.plan(options, false)?;
        let advice = "the model has no reward; give it a [reward] table, or an event a `reward`";
        let (file, reward) = (&self.file, self.file.reward.as_ref().ok_or_else(|| Error(advice.to_owned()))?);
        let is_process = self.system.events.iter().any(|event| event.chance.random_countdown().is_some());
        let replays = estimator == Estimator::Reinforce && is_process;
        Ok(Expectation {
            solver: Solver::new(
                &self.system,
                &self.weights,
                Self::sufficient([&plan.times[..]].into_iter(), plan.settings)?,
            ),
            given: self.with_values(&options.set)?.1,
            kicks: Vec::new(),
            replay: replays.then(|| Likelihood::new(self, plan.settings)).transpose()?,
            surprise: file.spelt.surprise.filter(|_| file.marks.iter().flatten().any(|marks| marks.pick.is_some())),
            ending: Ending::new(self, reward, !replays),
            model: plan.model.into_owned(),
            options: options.clone(),
        })
    }
}

impl Expectation {
    /// The weights that the options gave the model.
    pub fn weights(&self) -> &[f64] {
        &self.model.weights
    }

    /// Samples runs under some weights. One seed gives the same random numbers under any.
    pub fn sample(&mut self, weights: &[f64], seed: u64, gradient: bool) -> Result<Sample> {
        self.model.weights.copy_from_slice(weights);
        self.solver.set_weights(weights);
        self.replay.iter_mut().for_each(|replay| replay.solver.set_weights(weights));
        let (options, times) = (&self.options, [self.options.t0, self.options.until]);
        let starts = self.model.written_starts(vec![options.t0; options.runs], &self.given, seed, gradient)?;
        let request = |(run, rows): (usize, _)| {
            let rows: &Vec<Vec<f64>> = rows;
            Request {
                kicks: &self.kicks,
                seed: crate::simulate::seed_of_run(seed, run),
                ..Request::new(&rows[0], &times)
            }
        };
        let requests: Vec<_> = starts.iter().enumerate().map(request).collect();
        let end = |solution: &Solution| self.ending.of(solution, options.until, weights);
        let sample = |solutions: Vec<Solution>, gradient| Sample {
            rewards: solutions.iter().map(|solution| end(solution).0).collect(),
            gradient,
            solutions,
        };
        // A score function needs the rewards before it can be weighed.
        let looks_first = !gradient || self.replay.is_some() || self.surprise.is_some();
        let first = sample(if looks_first { self.solver.solve(&requests, &|_| true) } else { Vec::new() }, Vec::new());
        if !gradient {
            return Ok(first);
        }
        let (mean, runs) = (first.mean(), options.runs as f64);
        let advantage = |run: usize| if runs > 1.0 { (first.rewards[run] - mean) * runs / (runs - 1.0) } else { mean };
        let (solutions, mut sum) = match &self.replay {
            None => self.solver.gradient(&requests, |run, solution| {
                let mut slopes = end(solution).1;
                self.surprise.iter().for_each(|&state| slopes.state[state] += advantage(run));
                slopes
            }),
            Some(replay) => {
                let own = |run: &Solution| {
                    (
                        run.events.iter().filter_map(|event| replay.kick(event)).collect::<Vec<_>>(),
                        [options.t0, run.time],
                    )
                };
                let tracks: Vec<_> = first.solutions.iter().map(own).collect();
                let again: Vec<_> = requests
                    .iter()
                    .zip(&tracks)
                    .map(|(&request, (kicks, times))| Request { kicks, times, ..request })
                    .collect();
                let (_, sum) = replay.solver.gradient(&again, |run, solution| {
                    let mut slopes = end(solution).1;
                    slopes
                        .state
                        .iter_mut()
                        .zip(replay.slopes(advantage(run)).state)
                        .for_each(|(slope, score)| *slope += score);
                    slopes
                });
                (first.solutions.clone(), sum)
            }
        };
        crate::gradient::add_through_starts(&starts, &mut sum);
        for solution in solutions.iter().filter(|_| !self.ending.weights.is_empty()) {
            self.ending
                .weights
                .iter()
                .cloned()
                .flatten()
                .zip(end(solution).2)
                .for_each(|(weight, slope)| sum.weights[weight] += slope);
        }
        Ok(sample(solutions, sum.weights.iter().map(|slope| slope / runs).collect()))
    }
}

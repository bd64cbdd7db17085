//! Learns when to switch a model file's controls.

mod relaxed;
mod school;
mod training;

use std::time::Instant;

use rayon::prelude::*;
use saltus_learn::Watch;
use saltus_learn::statistics::mean_and_error;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::knowledge::Knowledge;
use crate::{Error, Estimator, Model, Progress, Result, SimulateOptions, quiet, require, require_positive};
use saltus_model::{Description, Lowered, Policy};
use school::{RUNS, School, simulation};
use training::Layers;

/// Seeds the runs of the summary, which nothing was chosen on.
pub const FRESH_SEED: u64 = 1;

/// The options of [`control`].
#[derive(Clone, Debug)]
pub struct ControlOptions {
    /// The last time. By default, the `until` of the file's reward.
    pub until: Option<f64>,
    /// Whether switches have a fixed threshold, so that one start gives one schedule.
    pub deterministic: bool,
    /// REINFORCE is there for comparison. It trains a stochastic policy from nothing.
    pub estimator: Estimator,
    /// How often the policy looks at the state, over the whole time.
    pub looks: usize,
    /// Steps of the optimiser.
    pub steps: usize,
    /// The most seconds to train for.
    pub budget: Option<f64>,
    /// Seeds the weights and the runs.
    pub seed: u64,
}

impl Default for ControlOptions {
    fn default() -> Self {
        ControlOptions {
            until: None,
            deterministic: false,
            estimator: Estimator::Pathwise,
            looks: 250,
            steps: 1000,
            budget: None,
            seed: 0,
        }
    }
}

/// A control's taking a value.
#[derive(Clone, Debug, Serialize)]
pub struct Switch {
    /// When.
    pub t: f64,
    /// Its name.
    pub control: String,
    /// What it has from then on.
    pub value: f64,
}

/// What [`control`] found.
#[derive(Clone, Debug, Serialize)]
pub struct ControlSummary {
    /// The policy's mean reward on new runs, less the costs of switching.
    pub reward: f64,
    /// That mean's standard error.
    pub stderr: f64,
    /// The number of those runs.
    pub runs: usize,
    /// The mean number of switches in them.
    pub switches: f64,
    /// Whether it switches about as fast as it can, as it does where the best control is a blend of values.
    pub chatters: bool,
    /// The first run's values at the start, and then its switches.
    pub schedule: Vec<Switch>,
    /// The first run's last state.
    pub state: Map<String, Value>,
    /// Each way of never switching, with its `controls` and its `reward`.
    pub constants: Vec<Value>,
    /// The reward at each step of training.
    pub curve: Vec<f64>,
    /// Whether the policy's thresholds are fixed.
    pub deterministic: bool,
    /// Whether training was stopped early.
    pub interrupted: bool,
    /// How long it took.
    pub seconds: f64,
}

/// The result of [`control`].
#[derive(Clone, Debug)]
pub struct ControlFit {
    /// The model file with its policy, for [`Model::simulate`].
    pub model: Model,
    /// What was found.
    pub summary: ControlSummary,
}

/// Every combination of the controls' values, by their numbers.
fn combinations(file: &Lowered) -> Vec<Vec<usize>> {
    file.controls.iter().fold(vec![Vec::new()], |all, (control, _)| {
        all.iter()
            .flat_map(|earlier| (0..control.values.len()).map(move |value| [&earlier[..], &[value]].concat()))
            .collect()
    })
}

fn settings(file: &Lowered, combination: &[usize]) -> Vec<(String, f64)> {
    file.controls
        .iter()
        .zip(combination)
        .map(|((control, _), &value)| (control.name.clone(), control.values[value]))
        .collect()
}

/// Each state as the network is to see it: of size one under the constant controls, and in logarithms if it has decades.
fn sights(model: &Model, file: &Lowered, options: &SimulateOptions) -> Result<Vec<String>> {
    let own = file.controls[0].1;
    let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; own];
    for combination in combinations(file) {
        let pilot = SimulateOptions {
            every: Some(options.until / 100.0),
            set: settings(file, &combination),
            ..options.clone()
        };
        let runs = model.simulate(&pilot, &quiet)?.runs;
        for row in runs.values().chunks(runs.width()) {
            ranges.iter_mut().zip(row).for_each(|([low, high], &x)| (*low, *high) = (low.min(x), high.max(x)));
        }
    }
    let sight = |(column, [low, high]): (&crate::Column, [f64; 2])| {
        let (name, floor) = (&column.symbol, low.max(1e-6 * high));
        if low > -1e-9 * high && high > 300.0 * floor && low != 0.0 {
            format!("log((abs({name}) + {floor:?}) / {:?}) / {:?}", (floor * high).sqrt(), 0.25 * (high / floor).ln())
        } else {
            format!(
                "({name} - {:?}) / {:?}",
                0.5 * (low + high),
                if high > low { 0.25 * (high - low) } else { high.abs().max(1.0) }
            )
        }
    };
    Ok(model.columns.iter().zip(ranges).map(sight).collect())
}

/// Learns a policy for a model file with controls and a reward.
pub fn control(model: &Model, options: &ControlOptions, progress: Progress<'_>) -> Result<ControlFit> {
    model.require_known()?;
    let began = Instant::now();
    let advice = "the model has nothing to control; give its file [controls], as in `u = [0, 1]`, and a [reward]";
    require(!model.file.controls.is_empty() && model.file.reward.is_some(), advice)?;
    let until = options
        .until
        .or(model.span().map(|span| span[1]))
        .ok_or_else(|| Error("give --until, or an `until` in [reward]".to_owned()))?;
    [("--until", Some(until)), ("--budget", options.budget)]
        .into_iter()
        .try_for_each(|(name, value)| require_positive(name, value))?;
    require(
        options.steps > 0 && (1..=100_000).contains(&options.looks),
        "--steps must be at least 1, and --looks from 1 to 100000",
    )?;
    require(
        !options.deterministic || options.estimator == Estimator::Pathwise,
        "REINFORCE needs a stochastic policy; drop --deterministic",
    )?;
    let with = |policy: Option<Policy>| -> Result<Model> {
        let knowledge = Knowledge { policy, ..Default::default() };
        Ok(Model { text: model.text.clone(), ..Model::new(Description::clone(&model.description), None, knowledge)? })
    };
    let mut plain = with(None)?;
    let own = plain.weights.len();
    plain.weights.copy_from_slice(&model.weights[..own]);
    let file = &plain.file;
    let is_varied = file.starts.is_random() || plain.is_random();
    let trial = simulation(until, if is_varied { RUNS[1] } else { 1 }, true);
    let constant = |combination: Vec<usize>| {
        let mut expectation = plain.expectation(
            &SimulateOptions { set: settings(file, &combination), ..trial.clone() },
            Estimator::Pathwise,
        )?;
        Ok((expectation.sample(&plain.weights, 0, false)?.mean(), combination))
    };
    let constants: Vec<(f64, Vec<usize>)> = combinations(file).into_par_iter().map(constant).collect::<Result<_>>()?;
    let finite = || constants.iter().filter(|constant| constant.0.is_finite());
    let best = finite().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or(&constants[0]);
    let spread = finite().map(|constant| best.0 - constant.0).fold(0.0, f64::max);

    let policy = Policy {
        until,
        looks: options.looks,
        is_deterministic: options.deterministic,
        sees: sights(&plain, file, &trial)?,
    };
    let mut steered = with(Some(policy))?;
    steered.weights[..own].copy_from_slice(&plain.weights);
    let shapes = steered.system.weight_shapes().split_off(plain.system.weight_shapes().len());
    let school = School { model: &steered, file: &steered.file, layers: Layers { shapes }, options, until, is_varied };
    let watch = Watch::new(progress, crate::seconds(options.budget));
    let (runs, (weights, curve)) =
        (if school.is_noisy() { RUNS[1] } else { 1 }, school.learn(&best.1, spread, watch.pace())?);
    let model = Model { weights, ..steered };

    let described = |(reward, combination): &(f64, Vec<usize>)| {
        let controls: Map<String, Value> =
            settings(file, combination).into_iter().map(|(name, value)| (name, value.into())).collect();
        serde_json::json!({ "controls": controls, "reward": reward })
    };
    let summary = ControlSummary {
        constants: constants.iter().map(described).collect(),
        curve,
        interrupted: watch.is_interrupted(),
        ..summarise(&model, &simulation(until, runs, true))?
    };
    Ok(ControlFit { model, summary: ControlSummary { seconds: began.elapsed().as_secs_f64(), ..summary } })
}

/// What a policy does on runs that it was not chosen on.
fn summarise(model: &Model, options: &SimulateOptions) -> Result<ControlSummary> {
    let file = &model.file;
    let steering = file.steering.as_ref().expect("the model has a policy");
    let sample = model.expectation(options, Estimator::Pathwise)?.sample(&model.weights, FRESH_SEED, false)?;
    let switch = |event: &crate::Occurrence| {
        let name = model.event_names()[event.event];
        let (control, _) =
            file.controls.iter().find(|(control, _)| event.event > steering.look && control.name == name)?;
        Some(Switch { t: event.time, control: control.name.clone(), value: *control.values.get(event.mark)? })
    };
    let ((reward, stderr), first) = (mean_and_error(&sample.rewards), &sample.solutions[0]);
    let switches =
        sample.solutions.iter().flat_map(|run| &run.events).filter_map(switch).count() as f64 / options.runs as f64;
    let starts = file.controls.iter().map(|(control, state)| Switch {
        t: 0.0,
        control: control.name.clone(),
        value: first.samples[*state],
    });
    Ok(ControlSummary {
        reward,
        stderr,
        runs: options.runs,
        switches,
        chatters: switches > 0.2 * steering.policy.looks as f64,
        schedule: starts.chain(first.events.iter().filter_map(switch)).collect(),
        state: model
            .columns()
            .iter()
            .zip(&first.state)
            .map(|(column, &value)| (column.name.clone(), value.into()))
            .collect(),
        constants: Vec::new(),
        curve: Vec::new(),
        deterministic: steering.policy.is_deterministic,
        interrupted: false,
        seconds: 0.0,
    })
}

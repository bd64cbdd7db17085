//! What a fit found, as `summary.json` has it.

use std::time::Duration;

use saltus_data::Runs;
use saltus_learn::{Base, Split, Trained};
use saltus_solve::Projection;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::model::Learned;
use crate::{Drift, Dtype, FitOptions, Model, Score};

/// What a fit found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The known invariants, and then the learned ones.
    pub invariants: Vec<Drift>,
    /// A model file's events, each with its `name`, its guard `when` and its `count` in the fit.
    pub events: Vec<Value>,
    /// Each state's rate as a formula, or null where a network gives it.
    pub flow: Map<String, Value>,
    /// A model file's learned parameters, each with its `value` and `stderr`.
    pub parameters: Map<String, Value>,
    /// Groups of parameters that the data sees only in combination or, for a group of one, not at all.
    pub unidentifiable: Vec<Vec<String>>,
    /// For a model file, the standard deviation of each observed column about the fit.
    pub residuals: Map<String, Value>,
    /// For a model file, how many times the data's noise those residuals are.
    pub misfit: Option<f64>,
    /// For a model file, each run's fitted `start`, its `events` and its `status`.
    pub runs: Vec<Value>,
    /// How well the model predicts.
    pub validation: Validation,
    /// How the networks were trained, unless they are a model file's.
    pub training: Option<TrainingSummary>,
    /// Whether the fit was stopped early.
    pub interrupted: bool,
    /// Whether the gradients ceased to be finite, or a model file cannot be solved over some run.
    pub broke_down: bool,
    /// How long the fit took.
    pub seconds: f64,
}

/// The figures of a [`Score`] on the held-out data.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Validation {
    /// The mean squared error of one step, in the data's units.
    pub one_step: f64,
    /// The valid prediction time.
    pub vpt: f64,
    /// False if nothing was held out, so that the figures are of training data.
    pub held_out: bool,
}

/// How a model was trained.
#[derive(Clone, Debug, Serialize)]
pub struct TrainingSummary {
    /// Rows of data.
    pub rows: usize,
    /// Runs of data.
    pub runs: usize,
    /// Intervals that were too long to train on.
    pub gaps: usize,
    /// The flow before projection.
    pub base: Base,
    /// Each position with its velocity or momentum.
    pub pairs: Vec<[String; 2]>,
    /// The states that were estimated from the data's columns.
    pub estimated: Vec<String>,
    /// The columns that stand still.
    pub still: Vec<String>,
    /// The leading rows that a prediction starts from.
    pub given: usize,
    /// How the invariants are kept.
    pub projection: Projection,
    /// The width of each hidden layer.
    pub hidden: Vec<usize>,
    /// The precision of training.
    pub dtype: Dtype,
    /// The seed.
    pub seed: u64,
    /// Steps of the optimiser that were taken.
    pub steps: usize,
}

impl TrainingSummary {
    pub(super) fn new(learned: &Learned, data: &Runs, split: &Split, options: &FitOptions, trained: &Trained) -> Self {
        let design = &learned.design;
        let symbol = |state: usize| design.symbols[state].clone();
        TrainingSummary {
            rows: data.times().len(),
            runs: data.len(),
            gaps: split.gaps,
            base: design.base,
            pairs: design.pairs.iter().map(|pair| [pair.position, pair.velocity].map(symbol)).collect(),
            estimated: design.symbols[learned.deviation.len()..].to_vec(),
            still: design.still.iter().copied().map(symbol).collect(),
            given: learned.smoother.as_ref().map_or(1, |smoother| smoother.window),
            projection: learned.projection,
            hidden: design.hidden.clone(),
            dtype: options.dtype(),
            seed: options.seed,
            steps: trained.steps,
        }
    }
}

impl Summary {
    pub(super) fn new(model: &Model, score: Score, held_out: bool, training: TrainingSummary, took: Duration) -> Self {
        let rate = |symbol: &String| {
            let pair = training.pairs.iter().find(|[position, _]| position == symbol && training.base == Base::Node);
            let formula =
                pair.map(|[_, velocity]| velocity.as_str()).or(training.still.contains(symbol).then_some("0"));
            (symbol.clone(), formula.into())
        };
        Summary {
            invariants: score.invariants,

            flow: model.columns.iter().map(|column| rate(&column.symbol)).collect(),

            validation: Validation { one_step: score.one_step, vpt: score.vpt, held_out },
            training: Some(training),
            seconds: took.as_secs_f64(),
            ..Default::default()
        }
    }
}

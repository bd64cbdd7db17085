//! What a fit adds to a model's description and its weights. A saved model has it as JSON.

use saltus_data::{Column, Origin};
use saltus_learn::Smoother;
use saltus_learn::estimate::NoiseModel;
use saltus_model::Policy;
use serde::{Deserialize, Serialize};

use crate::Model;
use crate::constraints::Constraint;
use crate::forecast_errors::ForecastErrors;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Knowledge {
    /// The columns that data must have: those observed, and then the inputs.
    pub measured: Vec<Column>,
    /// How the data was read.
    pub origin: Option<Origin>,
    /// The times that the model was made for.
    pub span: Option<[f64; 2]>,
    /// The time between the rows that it was fitted to.
    pub step: Option<f64>,
    pub policy: Option<Policy>,
    pub starting: Option<Starting>,
    pub uncertainty: Option<Uncertainty>,
    pub errors: Option<ForecastErrors>,
    /// The rates of other flows that fit the data about as well. Bands cover them too.
    pub rivals: Vec<Vec<Option<String>>>,
}

/// How whole states are read off data, for a model that was found in such states.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Starting {
    /// It estimates the velocities that are not measured.
    pub smoother: Option<Smoother>,
    /// The standard deviation of each measured state in training.
    pub deviation: Vec<f64>,
    /// What a miss in each standardised state counts for when a start is estimated.
    pub emphasis: Vec<f64>,
    /// States that never move.
    pub still: Vec<usize>,
    /// For each invariant that is kept, the level that an estimated start is moved to. Empty if starts are measured.
    pub constraints: Vec<Option<Constraint>>,
}

/// What the fit of a model file left open. Parameters are those that are learned, in their order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uncertainty {
    /// Of each observed column.
    pub noise: Vec<NoiseModel>,
    /// The degrees of freedom of its size, unless that was stated.
    pub freedom: Option<f64>,
    /// The states whose written starts the data refuted.
    pub refuted: Vec<usize>,
    /// Of the parameters that all runs share, row by row.
    pub covariance: Vec<f64>,
    /// How much each of the others differs between runs, as a standard deviation.
    pub scatter: Vec<f64>,
    /// The fitted runs, if there are such parameters.
    pub runs: Vec<KnownRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownRun {
    /// For each parameter that is not shared, the group that the run is in, or else its label and its first row.
    pub keys: Vec<String>,
    /// Of all the parameters, with those that are shared first.
    pub values: Vec<f64>,
    pub covariance: Vec<f64>,
}

impl Model {
    /// Whether the knowledge fits the description, as that of a file need not.
    pub(crate) fn is_consistent(&self) -> bool {
        let (Knowledge { origin, step, starting, uncertainty, errors, .. }, states) =
            (&self.knowledge, self.columns.len());
        let (observed, shared, own) = (self.seen.len(), self.learned(true).len(), self.learned(false).len());
        let starts = |Starting { smoother, deviation, emphasis, still, constraints }: &Starting| {
            let smooths = |own: &Smoother| {
                let pairs_fit = own.pairs.iter().all(|pair| pair.position < observed && pair.velocity < states);
                pairs_fit && (2..10_000).contains(&own.window)
            };
            deviation.len() == observed
                && self.seen.iter().copied().eq(0..observed)
                && observed + smoother.as_ref().map_or(0, |own| own.pairs.len()) == states
                && smoother.as_ref().is_none_or(smooths)
                && emphasis.len() == self.scaling.mean.len()
                && still.iter().all(|&state| state < observed)
                && [0, self.system.invariant_count()].contains(&constraints.len())
        };
        let is_whole =
            |run: &KnownRun| run.values.len() == shared + own && run.covariance.len() == (shared + own).pow(2);
        let doubts = |known: &Uncertainty| {
            [known.noise.len(), known.covariance.len(), known.scatter.len()] == [observed, shared * shared, own]
                && known.runs.iter().all(is_whole)
        };
        [*step, origin.as_ref().and_then(|origin| origin.dt)].into_iter().flatten().all(|step| step > 0.0)
            && starting.as_ref().is_none_or(starts)
            && uncertainty.as_ref().is_none_or(doubts)
            && errors.as_ref().is_none_or(|errors| errors.fits(observed))
    }
}

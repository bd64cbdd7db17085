//! Learns a dynamical system from its trajectories: how it flows, and what it conserves.
//!
//! ```
//! use saltus::{FitOptions, Model, PredictOptions, SimulateOptions};
//!
//! // Measurements come from `saltus::read`, from `Runs::push` or, as here, from a model file.
//! let spring = Model::parse("[state]\nq = 'uniform(1, 2)'\nv = 0\n[flow]\nq = 'v'\nv = '-q'")?;
//! let options = SimulateOptions { every: Some(0.1), runs: 20, ..SimulateOptions::until(10.0) };
//! let data = spring.simulate(&options, &saltus::quiet)?.runs;
//!
//! let saltus::Fit { model, summary, .. } = saltus::fit(data.clone(), &FitOptions::default(), &saltus::quiet)?;
//! assert_eq!(summary.invariants[0].measured.formula.as_deref(), Some("0.5 * v^2 + 0.5 * q^2"));
//! assert!(model.score(&data, 0, &saltus::quiet)?.vpt > 0.9);
//!
//! let future = model.predict(&data, &PredictOptions { until: Some(50.0), ..Default::default() }, &saltus::quiet)?;
//! assert_eq!(future.runs.run(0).times.len(), 501);
//! # Ok::<(), saltus::Error>(())
//! ```

#![warn(missing_docs)]

mod bands;
#[doc(hidden)]
#[allow(missing_docs, reason = "it is no public interface")]
pub mod command;
mod completion;
mod constraints;
mod control;
mod expectation;
mod export;
mod findings;
mod fit;
mod forecast_errors;
mod found;
mod gradient;
mod grey_box;
mod grid;
mod inputs;
mod invariants;
mod knowledge;
mod model;
mod predict;
mod prediction;
mod process;
mod report;
mod saved;
mod score;
mod simulate;
mod solving;
mod starts;
mod study;

pub use control::{ControlFit, ControlOptions, ControlSummary, Switch, control};
pub use expectation::{Estimator, Expectation, ExpectedReward, Sample};
pub use fit::{
    Coefficient, Decaying, Dtype, Fit, FitOptions, Invariant, Order, Summary, TrainingSummary, Unexplained, Validation,
    fit,
};
pub use gradient::{Derivatives, WeightGradient};
pub use grey_box::fit_model;
pub use invariants::Drift;
pub use model::Model;
pub use predict::PredictOptions;
pub use prediction::{Outcome, Prediction, explain};
pub use process::{Contender, ProcessFit, ProcessKind, ProcessOptions, ProcessScore, ProcessSummary, fit_process};
#[doc(hidden)]
pub use process::{Likelihood, Track};
pub use saltus_data::{Column, DateOrder, Decimal, Events, ReadOptions, Run, Runs, Sequence, TimeUnit, write_csv};
pub use saltus_engine::cuda::Card;
pub use saltus_learn::process::Rescaling;
pub use saltus_learn::{Base, Kind};
pub use saltus_solve::{Method, Occurrence, Projection, Solution, Status, Variation};
pub use score::{RunScore, Score};
pub use simulate::SimulateOptions;
pub use study::Study;

use saltus_data::Source;

/// Bad input: what is wrong, where, and what to try. A numerical failure is no error, but a [`Status`] in the result.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<saltus_data::Error> for Error {
    fn from(error: saltus_data::Error) -> Self {
        Error(error.to_string())
    }
}

impl From<saltus_engine::cuda::Fault> for Error {
    fn from(fault: saltus_engine::cuda::Fault) -> Self {
        Error(fault.to_string())
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Error(message)
    }
}

/// The result of anything that can be given bad input.
pub type Result<T> = std::result::Result<T, Error>;

/// Is told the share of the work that is done, from any thread. Work stops when it returns false: a fit keeps its best
/// model so far, and runs end as [`Status::Interrupted`].
pub type Progress<'a> = &'a (dyn Fn(f64) -> bool + Sync);

/// The [`Progress`] that shows nothing and never stops.
pub fn quiet(_done: f64) -> bool {
    true
}

/// The first CUDA card, for [`FitOptions::card`] and [`Model::on`].
pub fn cuda() -> Result<Card> {
    Ok(Card::open(0)?)
}

/// Reads tables from files, each of which holds one run or several.
pub fn read<P: AsRef<std::path::Path>>(paths: &[P], options: &ReadOptions) -> Result<Runs> {
    Ok(saltus_data::read(Source::files(paths), options)?)
}

/// Reads tables of event times. `mark` is the column that tells kinds of event apart.
pub fn read_events<P: AsRef<std::path::Path>>(
    paths: &[P],
    options: &ReadOptions,
    mark: Option<&str>,
    window: Option<[f64; 2]>,
) -> Result<Events> {
    Ok(saltus_data::read_events(Source::files(paths), options, mark, window)?)
}

/// A number to three digits.
fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if value == 0.0 || (1e-3..1e6).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

fn seconds(budget: Option<f64>) -> Option<std::time::Duration> {
    budget.and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok())
}

fn require(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error(fault.to_owned())) }
}

fn require_positive(option: &str, value: Option<f64>) -> Result<()> {
    require(value.is_none_or(|x| x > 0.0 && x.is_finite()), &format!("{option} must be a positive number"))
}

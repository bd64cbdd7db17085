//! Models against data, through the estimator: fitting a model file, and predicting from what data shows of a start.

mod checks;
mod estimates;
mod fit;
mod posing;
mod predict;

pub(crate) use fit::NOTHING_TO_LEARN;
pub use fit::fit_model;
pub(crate) use predict::Solved;

//! Model files against data: fitting their parameters and networks, and predicting from partly observed starts.

mod comparison;
mod descent;
mod fit;
mod observed;
mod search;

pub(crate) use comparison::{Comparison, Guess, Window};
pub(crate) use fit::NOTHING_TO_LEARN;
pub use fit::fit_model;

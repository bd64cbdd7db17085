//! Point processes whose likelihoods have closed forms, and what any likelihood is climbed and tested with.

mod hawkes;
mod likelihood;
mod poisson;
mod rescaling;
mod rhythm;

pub use hawkes::Hawkes;
pub use likelihood::{climb, standard_errors};
pub use poisson::{Change, Rates};
pub use rescaling::Rescaling;
pub use rhythm::Rhythm;

/// A number that was fitted, with its standard error if the data settles it.
pub type Estimate = (f64, Option<f64>);

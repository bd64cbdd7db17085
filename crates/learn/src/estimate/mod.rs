//! The one estimator: of a model file's parameters, of a found flow's coefficients, of events, and of starts.
//!
//! It minimises the deviance, which is −2 times the log-likelihood of the measured cells given the model's curves:
//!
//! ```text
//! Σ over the cells   ρ(miss / deviation) + 2 log(deviation) + a constant
//! ```
//!
//! where ρ is the square or Student's. Cells count as independent there, and their correlation widens the errors. A
//! [`NoiseModel`] says which. Each [`Record`] is solved from its own start. A run that no one solution can follow is cut
//! into several, which is multiple shooting.
//!
//! | Part | Does |
//! | --- | --- |
//! | `curves` | Solves many guesses side by side, with their derivatives |
//! | `noise`, `noise_choice`, `correlation` | Weighs a column's cells; finds its noise, and that noise's memory |
//! | `problem`, `normal` | The cost of a guess, and its normal equations |
//! | `descent`, `networks` | Levenberg-Marquardt within bounds; L-BFGS for networks |
//! | `search`, `pieces` | Growing windows, many starts, and cutting runs |
//! | `inference` | Puts those in order, and weighs written starts |
//! | `posterior`, `profile`, `bands` | What the estimates leave open |
//! | `validation` | Predicts what a fit has not seen |

mod bands;
mod compass;
mod correlation;
mod curves;
mod descent;
mod guess;
mod inference;
mod mapping;
mod networks;
mod noise;
mod noise_choice;
pub mod normal;
mod pieces;
mod posterior;
mod problem;
mod profile;
mod quantiles;
mod record;
mod search;
#[cfg(test)]
mod tests;
mod validation;

pub use correlation::Correlation;
pub use curves::{Curve, Curves, Source, Subject};
pub use descent::Effort;
pub use guess::{Guess, Scope, Shot, Unknown};
pub use inference::{Estimate, Plan, Survey};
pub use noise::{Cell, Family, NoiseModel};
pub use noise_choice::{DECISIVE, Residuals, STRONG};
pub use posterior::{Posterior, Spread};
pub use problem::{Column, Problem};
pub use profile::{CONFIDENCE, Interval};
pub use quantiles::student_quantile;
pub use record::{Knots, Record};
pub use saltus_engine::cuda::Result;

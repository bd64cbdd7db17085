//! Learns a flow and its invariants from runs.

mod design;
pub mod least_squares;
mod network;
mod objective;
mod optimizer;
mod quadratic;
mod recipe;
mod refinement;
mod sampling;
mod scaling;
mod smoothing;
mod train;
mod trainer;
mod velocities;

pub use design::{Base, Design, Pair};
pub use network::Network;
pub use objective::{Loss, Objective};
pub use optimizer::{Optimizer, Precision, minimise};
pub use quadratic::Quadratic;
pub use recipe::Recipe;
pub use sampling::{Span, Split};
pub use scaling::Scaling;
pub use smoothing::Smoother;
pub use train::{Trained, Training, train};
pub use trainer::Trainer;
pub use velocities::find_velocities;

/// The one generator of random numbers. Its stream is the same on every machine.
pub type Random = rand::rngs::Xoshiro256PlusPlus;

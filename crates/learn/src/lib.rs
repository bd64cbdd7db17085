//! Learns a flow, its invariants and its events from runs.

mod bookmark;
mod design;
mod equations;
mod events;
mod flows;
mod grid;
mod judge;
mod laws;
pub mod least_squares;
mod network;
mod objective;
mod optimizer;
mod pace;
pub mod process;
mod recipe;
mod refinement;
mod sampling;
mod scaling;
mod shooting;
mod split;
pub mod statistics;
mod summing;
mod survey;
pub mod symbolic;
mod system;
mod train;
mod trainer;

pub use design::{Base, Design, FlowNetwork, Form, Law, Layers, Pair};
pub use equations::{Equations, Mechanics, Switching};
pub use events::{Break, Described, EventKind, Events, Hybrid, Reason, cut, find_breaks, find_events};
pub use flows::{Draft, Outcome, Wishes, find_flow, follow_paper, keep_laws};
pub use grid::Grid;
pub use judge::{Candidate, Judge, Solving};
pub use laws::{Decay, Doubt, Finding, Formula, Kind, Laws, Quadratic, Quest, find_laws};
pub use network::Network;
pub use objective::{Loss, Objective};
pub use optimizer::{Optimizer, Precision, Update, minimise};
pub use pace::{Pace, Watch};
pub use recipe::Recipe;
pub use sampling::Span;
pub use scaling::Scaling;
pub use shooting::{Shooting, Window, usual};
pub use split::Split;
pub use survey::{Angle, Evidence, Noise, Smoother, Survey, find_velocities, ranges, rows_per_deviation};
pub use train::{Trained, Training, train};
pub use trainer::Trainer;

/// The one generator of random numbers. Its stream is the same on every machine.
pub type Random = rand::rngs::Xoshiro256PlusPlus;

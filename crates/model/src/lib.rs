//! The one description of a model, whether a user wrote it or a fit found it.
//!
//! A [`Description`] is formulas, as trees, with parameters and networks. A model file is its text, and
//! [`Description::lower`] makes its graphs.

mod description;
mod events;
mod flow;
mod grid;
mod hidden;
mod lowered;
mod mechanics;
mod names;
mod network;
mod noise;
mod policy;
mod print;
mod shelf;
mod starts;
mod syntax;
mod tables;
mod unknown;

pub use description::{
    Between, Control, Description, EventEntry, Formula, Input, Invariant, Marks, Mechanics, NamedNetwork, NoiseKind,
    Parameter, State, Trigger,
};
pub use lowered::{Lowered, Observed, Reward};
pub use mechanics::accelerations;
pub use network::Network;
pub use noise::StatedNoise;
pub use policy::{BUMPS, FLIPS_PER_LOOK, POLICY_LAYERS, Policy, Steering, paths};
pub use shelf::Shelf;
pub use starts::{Start, Starts};
pub use syntax::{DEFAULT_RTOL, LEAST_RTOL};

/// The one generator of random numbers. Its stream is the same on every machine.
pub type Random = rand::rngs::Xoshiro256PlusPlus;

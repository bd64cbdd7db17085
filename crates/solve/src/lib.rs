//! Solves differential equations with events for many trajectories at once, and differentiates the solutions.
//!
//! All the mathematics is in [`programs`], as graphs. A [`lane`] is one trajectory's bookkeeping: it keeps the clock
//! and the guards' sides, and says which program it needs next. [`services`] runs those programs for many lanes
//! together, compiling each when it is first asked for.

pub mod card;
mod chance;
mod dense;
mod device;
mod hybrid;
mod lane;
mod method;
mod portable;
mod programs;
mod recording;
mod replay;
mod rodas;
mod roots;
mod sensitivity;
mod services;
mod settings;
mod solution;
mod solver;
mod step;
mod switches;
mod system;
mod tape;

pub use chance::{Chance, Draw};
pub use device::DeviceSolver;
pub use method::{Method, Tableau};
pub use portable::{source, status_source};
pub use recording::Recording;
pub use sensitivity::{Gradient, Variation};
pub use settings::{Projection, Scheme, Settings, Stepping};
pub use solution::{Drive, Kick, Occurrence, Request, Solution, Status};
pub use solver::{MOST_STIFF_STATES, Solver};
pub use system::{Bound, Direction, Event, System};

//! Solves differential equations for many trajectories at once, each with its own clock, step and status.
//!
//! The mathematics of a step, of its control and of projection is written as graphs. The host keeps the clocks, in
//! f64, and hands out samples.

mod control;
mod dense;
mod method;
mod projector;
mod settings;
mod solver;
mod step;
mod system;
mod worker;

pub use method::Method;
pub use settings::{Projection, Scheme, Settings, Stepping};
pub use solver::{Request, Solution, Solver, Status};
pub use system::{Bound, System};

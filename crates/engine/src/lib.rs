//! Runs a graph over many trajectories, one to a lane.
//!
//! [`reference`] defines what each operation means. The CPU back end computes the same, fast: a [`Tile`] holds a few
//! lanes on one thread, and a [`Batch`] spreads tiles over threads. [`source`] writes programs as C, and
//! [`cuda`] runs them on a card.

mod cpu;
pub mod cuda;
mod dataflow;
mod program;
mod real;
pub mod reference;
mod rewrite;
pub mod source;

pub use cpu::{Batch, InstructionSet, Kernel, Sums, TILE_LANES, Tile, Weights, multiply_add_loop};
pub use program::Program;
pub use real::Real;

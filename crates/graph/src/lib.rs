//! The mathematics of one trajectory, as a graph of small matrices.
//!
//! Build expressions from [`Var`]s in a [`Graph`], differentiate them with [`forward`], [`reverse`], [`jacobian`] or
//! [`discrete_jacobian`], and freeze the result as a [`Function`]. Derivatives are ordinary nodes, so they nest.

mod build;
mod derive;
pub mod formula;
mod function;
mod graph;
mod op;
mod simplify;

pub use derive::{discrete_jacobian, forward, jacobian, reverse, rounding, sensitivities};
pub use function::{Function, substitute};
pub use graph::{Graph, Var};
pub use op::{Axis, Binary, Node, Number, Op, Shape, Unary};

//! Derivatives, as transforms that add ordinary nodes to the graph.

mod cotangent;
mod forward;
mod jacobian;
mod reverse;
mod rounding;
mod secant;
mod slope;

pub use forward::{forward, sensitivities};
pub use jacobian::{discrete_jacobian, jacobian};
pub use reverse::reverse;
pub use rounding::rounding;

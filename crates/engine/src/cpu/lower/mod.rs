//! Turns a program into instructions: rewrite, fuse, choose layouts, emit, and plan memory.

mod emit;
mod fuse;
mod layout;
mod memory;
mod nest;
mod sums;
mod unroll;
mod values;

use saltus_graph::{Function, Shape};

pub use fuse::Plan;
pub use layout::{Form, Geometry, View};
pub use unroll::unroll;

use super::instruction::Instruction;

/// A program for one tile.
pub struct Code {
    pub instructions: Vec<Instruction>,
    /// The numbers in each [`Space`](super::instruction::Space).
    pub sizes: [usize; 3],
    pub inputs: Vec<View>,
    pub outputs: Vec<View>,
    /// Computes, from the shared inputs, the shared values that are more than a view of an input or a constant.
    pub prelude: Option<Function>,
    pub placements: Vec<Placement>,
    pub totals: Vec<Total>,
}

/// A shared matrix that instructions expect among the weights.
pub struct Placement {
    pub source: Source,
    /// Whether the source holds the transpose.
    pub transposed: bool,
    pub form: Form,
    pub view: View,
}

pub enum Source {
    /// From this index of the shared inputs.
    Input(usize),
    /// From this index of the prelude's outputs.
    Prelude(usize),
    Constant(Vec<f64>),
}

/// A summed output: the sum of its parts, which are views of the sums.
pub struct Total {
    pub shape: Shape,
    pub parts: Vec<View>,
}

pub fn lower(plan: &Plan, geometry: Geometry) -> Code {
    let mut values = values::Values::new(plan, geometry);
    let inputs = (0..plan.lane_inputs).map(|input| values.define_input(input)).collect();
    for (node, step) in &plan.steps {
        emit::emit(&mut values, *node, step);
    }
    let outputs = plan.lane_outputs().iter().map(|&output| values.output(output)).collect();
    let totals = plan.totals.iter().map(|(shape, terms)| sums::accumulate(&mut values, *shape, terms)).collect();
    values.finish(inputs, outputs, totals)
}

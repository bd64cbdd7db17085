//! A function, with a statement of what differs between lanes.

use saltus_graph::{Function, Shape};

/// A function to run over lanes. Its last inputs are the same for all lanes, and its last outputs are summed over them.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) function: Function,
    pub(crate) lane_inputs: usize,
    pub(crate) lane_outputs: usize,
}

impl Program {
    /// Each lane has its own first `lane_inputs` inputs, and its own outputs.
    pub fn new(function: Function, lane_inputs: usize) -> Self {
        assert!(lane_inputs <= function.input_shapes().len());
        Program { lane_outputs: function.outputs().len(), function, lane_inputs }
    }

    /// Sums the outputs from number `first` on over all lanes.
    pub fn summing_from(self, first: usize) -> Self {
        assert!(first <= self.function.outputs().len());
        Program { lane_outputs: first, ..self }
    }

    /// How many numbers a lane takes.
    pub fn lane_input_size(&self) -> usize {
        size(&self.function.input_shapes()[..self.lane_inputs])
    }

    pub fn shared_size(&self) -> usize {
        size(&self.function.input_shapes()[self.lane_inputs..])
    }

    /// How many numbers a lane gives.
    pub fn lane_output_size(&self) -> usize {
        size(&self.function.output_shapes()[..self.lane_outputs])
    }

    pub fn sum_size(&self) -> usize {
        size(&self.function.output_shapes()[self.lane_outputs..])
    }
}

fn size(shapes: &[Shape]) -> usize {
    shapes.iter().map(|shape| shape.size()).sum()
}

//! Where a matrix's elements are in an array. Slices, transposes and broadcasts change only this, and copy nothing.

use saltus_graph::{Axis, Shape};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Strides {
    pub first: usize,
    /// Between rows and between columns. Along an axis of length one it is zero, so that the axis repeats.
    pub steps: [usize; 2],
}

impl Strides {
    /// Row after row, each `row` numbers from the last.
    pub fn new(first: usize, shape: Shape, row: usize) -> Self {
        Strides { first, steps: [row, 1] }.along(Axis::Rows, 0, shape)
    }

    pub fn along(self, axis: Axis, start: usize, shape: Shape) -> Self {
        let [row, col] = self.steps;
        Strides {
            first: self.first + start * if axis == Axis::Rows { row } else { col },
            steps: [row * usize::from(shape.rows > 1), col * usize::from(shape.cols > 1)],
        }
    }

    pub fn transposed(self) -> Self {
        Strides { steps: [self.steps[1], self.steps[0]], ..self }
    }

    /// The index of the element at two loop variables. An empty one stands for zero.
    pub fn index(self, variables: [&str; 2]) -> String {
        let terms = variables.iter().zip(self.steps).filter(|(variable, step)| !variable.is_empty() && *step > 0);
        terms.fold(self.first.to_string(), |sum, (variable, step)| format!("{sum} + {step} * {variable}"))
    }
}

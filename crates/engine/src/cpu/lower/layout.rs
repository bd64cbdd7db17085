//! How a matrix for each lane lies in memory.

use saltus_graph::{Axis, Shape};

use crate::cpu::instruction::{Access, Count, Place};

/// What lies side by side in a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// One element of several lanes: right for formulas and small states.
    Lanes,
    /// Several columns of one lane: right for a layer, however few the lanes.
    Wide,
    /// One element, repeated.
    Splat,
    /// As `Wide`, in the panels that a product reads from first to last. For shared matrices only.
    Packed,
}

/// Element (row, col) of a lane is at `place` plus each index times its step. A shared matrix has no step for lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    pub place: Place,
    pub shape: Shape,
    pub lane: usize,
    pub row: usize,
    pub col: usize,
}

impl View {
    pub fn t(self) -> Self {
        View { shape: self.shape.transposed(), row: self.col, col: self.row, ..self }
    }

    pub fn slice(self, axis: Axis, start: usize, shape: Shape) -> Self {
        let step = if axis == Axis::Rows { self.row } else { self.col };
        View { place: self.place.plus(start * step), shape, ..self }
    }

    /// Steps by lane, row and column. An axis of length one has no step, and so repeats.
    pub fn by_element(self) -> Access {
        let step = |length, step| if length == 1 { 0 } else { step };
        Access {
            place: self.place,
            steps: [self.lane, step(self.shape.rows, self.row), step(self.shape.cols, self.col)],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Geometry {
    /// The most lanes in a tile.
    pub lanes: usize,
    /// Numbers in a vector.
    pub width: usize,
    pub number_bytes: usize,
}

impl Geometry {
    pub fn vectors(self, numbers: usize) -> usize {
        numbers.div_ceil(self.width)
    }

    /// A view of a new matrix, and the numbers it takes up.
    pub fn lay_out(self, place: Place, shape: Shape, form: Form, varies: bool) -> (View, usize) {
        let (row, col) = match form {
            Form::Lanes => {
                let col = self.vectors(self.lanes) * self.width;
                return (View { place, shape, lane: 1, row: shape.cols * col, col }, shape.size() * col);
            }
            Form::Splat => (shape.cols * self.width, self.width),
            Form::Packed => (self.vectors(shape.cols) * self.width, 1),
            Form::Wide => {
                // Rows a large power of two apart would all compete for the same few cache sets.
                let row = self.vectors(shape.cols) * self.width;
                (if (row * self.number_bytes).is_multiple_of(512) { row + self.width } else { row }, 1)
            }
        };
        let size = shape.rows * row;
        (
            View { place, shape, lane: if varies { size } else { 0 }, row, col },
            if varies { size * self.lanes } else { size },
        )
    }

    /// The loops that visit each vector of a matrix.
    pub fn vector_counts(self, shape: Shape, form: Form) -> [Count; 3] {
        match form {
            Form::Lanes => [shape.rows, shape.cols, self.vectors(self.lanes)].map(Count::fixed),
            _ => [Count::per_lane(1), Count::fixed(shape.rows), Count::fixed(self.vectors(shape.cols))],
        }
    }

    /// The steps of an operand in the loops of [`vector_counts`](Self::vector_counts).
    pub fn by_vector(self, view: View, form: Form) -> Access {
        let [lane, row, col] = view.by_element().steps;
        let steps = match form {
            Form::Lanes => [row, col, lane * self.width],
            _ => [lane, row, col * self.width],
        };
        Access { place: view.place, steps }
    }
}

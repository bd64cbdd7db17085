//! What all lanes read: the shared inputs, then constants, and layers' matrices in the order of the tensor cores.

use std::collections::HashMap;
use std::sync::Arc;

use saltus_graph::{Number, Shape};

use super::{FRAGMENT, WARP};
use crate::source::Strides;

/// The numbers that a thread loads at once begin at multiples of this.
const ALIGNMENT: usize = 32;

pub struct SharedLayout {
    /// For each number, its index among the shared inputs followed by the `constants`.
    pub origins: Vec<u32>,
    /// The first is zero.
    pub constants: Vec<f64>,
    inputs: usize,
    /// The numbers in one load of a thread.
    at_once: usize,
    known: HashMap<Arc<[Number]>, usize>,
    /// Where each packed matrix begins and ends.
    packed: HashMap<(Strides, Shape), [usize; 2]>,
}

impl SharedLayout {
    pub fn new<T>(inputs: usize) -> Self {
        let origins = (0..inputs as u32).collect();
        SharedLayout {
            origins,
            constants: vec![0.0],
            inputs,
            at_once: 16 / size_of::<T>(),
            known: HashMap::new(),
            packed: HashMap::new(),
        }
    }

    pub(super) fn constant(&mut self, values: &Arc<[Number]>) -> usize {
        *self.known.entry(values.clone()).or_insert_with(|| {
            self.origins.extend((self.inputs + self.constants.len()..).take(values.len()).map(|index| index as u32));
            self.constants.extend(values.iter().map(|value| value.0));
            self.origins.len() - values.len()
        })
    }

    /// Lays a matrix out as `dense` reads it, filled up with zeros, and gives its place.
    pub(super) fn pack(&mut self, matrix: Strides, shape: Shape) -> usize {
        let (origins, zero, at_once) = (&mut self.origins, self.inputs as u32, self.at_once);
        let lay_out = || {
            let first = origins.len().next_multiple_of(ALIGNMENT);
            origins.resize(first, zero);
            for cols in (0..shape.cols.next_multiple_of(4 * FRAGMENT)).step_by(2 * FRAGMENT) {
                for rows in (0..shape.rows).step_by(FRAGMENT) {
                    for place in 0..4 * WARP {
                        let (thread, held) =
                            (place / at_once % WARP, place / at_once / WARP * at_once + place % at_once);
                        let (row, col) =
                            (rows + 2 * (thread % 4) + held / 2, cols + thread / 4 + FRAGMENT * (held % 2));
                        let index = matrix.first + row * matrix.steps[0] + col * matrix.steps[1];
                        origins.push(if row < shape.rows && col < shape.cols { origins[index] } else { zero });
                    }
                }
            }
            [first, origins.len()]
        };
        self.packed.entry((matrix, shape)).or_insert_with(lay_out)[0]
    }

    /// The places of the packed matrices that fit a cache of `room` numbers together, the smallest first. The others
    /// are read past the cache, which they would only empty.
    pub(super) fn cached_below(&self, room: usize) -> Vec<usize> {
        let mut all: Vec<(usize, usize)> = self.packed.values().map(|&[first, end]| (end - first, first)).collect();
        all.sort_unstable();
        all.into_iter()
            .scan(room, |left, (size, first)| left.checked_sub(size).map(|rest| (*left = rest, first).1))
            .collect()
    }
}

//! Shared inputs, laid out as the instructions read them.

use rayon::prelude::*;

use super::aligned::Aligned;
use super::instruction::{Space, panels};
use super::lower::{Form, Geometry, Placement, Source};
use super::{Kernel, WORTH_SHARING};
use crate::{Real, reference};

pub struct Weights<T> {
    pub(super) kernel: Kernel<T>,
    pub(super) memory: Aligned<T>,
}

impl<T: Real> Weights<T> {
    pub(super) fn new(kernel: Kernel<T>) -> Self {
        let mut memory = Aligned::zeros(kernel.code().sizes[Space::Weights as usize]);
        for placement in &kernel.code().placements {
            if let Source::Constant(values) = &placement.source {
                let values = narrowed(values);
                let mut rest = &mut memory[placement.view.place.offset..];
                Piece::all(placement, &values, &mut rest, kernel.geometry()).for_each(Piece::fill);
            }
        }
        Weights { kernel, memory }
    }

    /// Takes new values of the shared inputs, row-major and one after another.
    pub fn update(&mut self, shared: &[T]) {
        let code = self.kernel.code();
        let computed = code.prelude.as_ref().map_or(Vec::new(), |prelude| {
            narrowed(&reference::evaluate(prelude, &shared.iter().map(|x| x.wide()).collect::<Vec<_>>()))
        });
        let (mut pieces, mut rest, size) = (Vec::new(), &mut self.memory[..], code.sizes[Space::Weights as usize]);
        for placement in &code.placements {
            let source = match placement.source {
                Source::Input(start) => &shared[start..],
                Source::Prelude(start) => &computed[start..],
                Source::Constant(_) => continue,
            };
            let skipped = placement.view.place.offset + rest.len() - size;
            rest = &mut rest[skipped..];
            pieces.extend(Piece::all(placement, source, &mut rest, self.kernel.geometry()));
        }
        if size < WORTH_SHARING {
            pieces.into_iter().for_each(Piece::fill)
        } else {
            pieces.into_par_iter().for_each(Piece::fill)
        }
    }
}

fn narrowed<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

/// Some columns of a placement, with the memory that they go to.
struct Piece<'a, T> {
    placement: &'a Placement,
    source: &'a [T],
    first_col: usize,
    /// The distance between rows.
    pitch: usize,
    memory: &'a mut [T],
}

impl<'a, T: Real> Piece<'a, T> {
    /// Takes the placement's memory from the front of `rest`.
    fn all(
        placement: &'a Placement,
        source: &'a [T],
        rest: &mut &'a mut [T],
        geometry: Geometry,
    ) -> impl Iterator<Item = Self> {
        let (view, width) = (placement.view, geometry.width);
        let columns: Vec<(usize, usize)> = match placement.form {
            Form::Packed => panels(view.row / width, width * size_of::<T>())
                .map(|(first, count)| (first * width, count * width))
                .collect(),
            _ => vec![(0, view.row)],
        };
        columns.into_iter().map(move |(first_col, pitch)| {
            let memory = rest.split_off_mut(..pitch * view.shape.rows).expect("placements follow each other");
            Piece { placement, source: &source[..view.shape.size()], first_col, pitch, memory }
        })
    }

    fn fill(self) {
        let Piece { placement, source, first_col, pitch, memory } = self;
        let (rows, cols) = (placement.view.shape.rows, placement.view.shape.cols);
        let count = pitch.min(cols - first_col);
        if placement.form == Form::Splat {
            memory.chunks_exact_mut(placement.view.col).zip(source).for_each(|(to, &x)| to.fill(x));
        } else if placement.transposed {
            transpose(&source[first_col * rows..][..count * rows], rows, memory, pitch);
        } else {
            let targets = memory.chunks_exact_mut(pitch).zip(source.chunks_exact(cols));
            targets.for_each(|(to, row)| to[..count].copy_from_slice(&row[first_col..][..count]));
        }
    }
}

/// Writes rows of the given length as columns. Four at a time make each store a whole vector.
fn transpose<T: Real>(source: &[T], length: usize, target: &mut [T], pitch: usize) {
    let fours = source.chunks_exact(4 * length);
    let (done, rest) = (4 * fours.len(), fours.remainder());
    for (index, four) in fours.enumerate() {
        let [a, b, c, d] = [0, 1, 2, 3].map(|row| &four[row * length..][..length]);
        for ((((to, a), b), c), d) in target.chunks_exact_mut(pitch).zip(a).zip(b).zip(c).zip(d) {
            to[4 * index..][..4].copy_from_slice(&[*a, *b, *c, *d]);
        }
    }
    for (index, row) in rest.chunks_exact(length).enumerate() {
        target.chunks_exact_mut(pitch).zip(row).for_each(|(to, &x)| to[done + index] = x);
    }
}

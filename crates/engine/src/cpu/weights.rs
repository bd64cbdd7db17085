//! Shared inputs, laid out as the instructions read them.

use super::Kernel;
use super::aligned::Aligned;
use super::instruction::{Space, panels};
use super::lower::{Form, Geometry, Placement, Source};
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
                place(placement, &narrowed(values), &mut memory, kernel.geometry());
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
        for placement in &code.placements {
            let source = match placement.source {
                Source::Input(start) => &shared[start..],
                Source::Prelude(start) => &computed[start..],
                Source::Constant(_) => continue,
            };
            place(placement, source, &mut self.memory, self.kernel.geometry());
        }
    }
}

fn narrowed<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

fn place<T: Real>(placement: &Placement, source: &[T], memory: &mut [T], geometry: Geometry) {
    let Placement { view, transposed, form, .. } = *placement;
    let (rows, cols, width) = (view.shape.rows, view.shape.cols, geometry.width);
    let (source, memory) = (&source[..rows * cols], &mut memory[view.place.offset..]);
    let copy_columns = |to: &mut [T], pitch: usize, first: usize, count: usize| {
        let targets = to.chunks_mut(pitch).take(rows).enumerate();
        if transposed {
            let columns = &source[first * rows..(first + count) * rows];
            for (row, to) in targets {
                to.iter_mut().zip(columns.chunks_exact(rows)).for_each(|(to, column)| *to = column[row]);
            }
        } else {
            targets.for_each(|(row, to)| to[..count].copy_from_slice(&source[row * cols + first..][..count]));
        }
    };
    match form {
        Form::Wide => copy_columns(memory, view.row, 0, cols),
        Form::Packed => {
            for (first, vectors) in panels(geometry.vectors(cols), width * size_of::<T>()) {
                let (first, pitch) = (first * width, vectors * width);
                copy_columns(&mut memory[first * rows..], pitch, first, pitch.min(cols - first));
            }
        }
        Form::Splat | Form::Lanes => memory.chunks_exact_mut(width).zip(source).for_each(|(to, &x)| to.fill(x)),
    }
}

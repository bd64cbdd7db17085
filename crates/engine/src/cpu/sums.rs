//! The running sums of a program's summed outputs.

use rayon::prelude::*;

use super::aligned::Aligned;
use super::instruction::Space;
use super::lower::Total;
use super::{Kernel, WORTH_SHARING};
use crate::Real;

/// Numbers that one thread adds at a time.
const BLOCK: usize = 4096;

pub struct Sums<T> {
    pub(super) memory: Aligned<T>,
    /// Whether the next run starts from zero, whatever the memory holds.
    pub(super) is_empty: bool,
}

impl<T: Real> Kernel<T> {
    pub fn sums(&self) -> Sums<T> {
        Sums { memory: Aligned::zeros(self.code().sizes[Space::Sums as usize]), is_empty: true }
    }

    /// Writes the summed outputs over all `shards`, which are added in order and left empty.
    pub fn drain(&self, shards: &mut [Sums<T>], mut totals: &mut [T]) {
        let filled: Vec<&[T]> = shards.iter().filter(|shard| !shard.is_empty).map(|shard| &shard.memory[..]).collect();
        let (mut blocks, work, set) = (Vec::new(), totals.len() * filled.len(), self.instruction_set());
        for total in &self.code().totals {
            let target = totals.split_off_mut(..total.shape.size()).expect("there is room for every sum");
            let rows = BLOCK.div_ceil(total.shape.cols);
            blocks.extend(
                target
                    .chunks_mut(rows * total.shape.cols)
                    .zip((0..).step_by(rows))
                    .map(|(block, row)| (total, row, block)),
            );
        }
        let add = |(total, first_row, block)| {
            set.vectorize(
                #[inline(always)]
                || add_rows(total, &filled, first_row, block),
            )
        };
        if work < WORTH_SHARING {
            blocks.into_iter().for_each(add)
        } else {
            blocks.into_par_iter().for_each(add)
        }
        shards.iter_mut().for_each(|shard| shard.is_empty = true);
    }
}

#[inline(always)]
fn add_rows<T: Real>(total: &Total, shards: &[&[T]], first_row: usize, block: &mut [T]) {
    let cols = total.shape.cols;
    block.fill(T::default());
    for (part, shard) in total.parts.iter().flat_map(|part| shards.iter().map(move |shard| (part, shard))) {
        let source = &shard[part.place.offset + first_row * part.row..];
        if part.col == 1 {
            for (target, row) in block.chunks_exact_mut(cols).zip(source.chunks(part.row)) {
                target.iter_mut().zip(row).for_each(|(sum, &x)| *sum += x);
            }
        } else {
            for (col, column) in source.chunks(part.col).take(cols).enumerate() {
                block.chunks_exact_mut(cols).zip(column).for_each(|(target, &x)| target[col] += x);
            }
        }
    }
}

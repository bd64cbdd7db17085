//! The matrix product behind dense layers and weight gradients.
//!
//! Each number of the result is one chain of multiply-adds in a fixed order, whatever block it falls in. So a lane's
//! result does not depend on its neighbours.

use fearless_simd::{Simd, prelude::*};

use super::{Frame, Vector, elementary, load, splat, store};
use crate::Real;
use crate::cpu::instruction::{Gemm, Space, panels, widest_panel};

/// Rows `first_row..` of a panel, in `count` blocks.
#[derive(Clone, Copy)]
struct Blocks {
    first_vector: usize,
    first_row: usize,
    count: usize,
}

/// The most rows whose sums fit in registers. Above nine, their addresses would not.
const fn tallest_block(vectors: usize, vector_bytes: usize) -> usize {
    let rows = 6 * widest_panel(vector_bytes) / vectors;
    if rows < 9 { rows } else { 9 }
}

#[inline(always)]
pub unsafe fn gemm<T: Real, S: Simd>(simd: S, gemm: &Gemm, frame: &Frame<T>) {
    let vector_bytes = Vector::<T, S>::LEN * size_of::<T>();
    let rows = gemm.rows.at(frame.lanes);
    for (first_vector, vectors) in panels(gemm.vectors, vector_bytes) {
        // Blocks of nearly equal height leave no thin, slow remainder.
        let count = rows.div_ceil(tallest_block(vectors, vector_bytes));
        let (height, taller) = (rows / count, rows % count);
        for (height, first_row, count) in [(height + 1, 0, taller), (height, taller * (height + 1), count - taller)] {
            let blocks = Blocks { first_vector, first_row, count };
            macro_rules! dispatch {
                ($($vectors:literal: $($height:literal)*;)*) => {
                    match (vectors, height) {
                        _ if count == 0 => {}
                        // SAFETY: the blocks lie within the product, whose bounds the caller has checked.
                        $($(($vectors, $height) => unsafe { sized::<T, S, $height, $vectors>(simd, gemm, frame, blocks) },)*)*
                        _ => unreachable!("every size of block has a kernel"),
                    }
                };
            }
            dispatch!(1: 1 2 3 4 5 6 7 8 9; 2: 1 2 3 4 5 6 7 8 9; 3: 1 2 3 4 5 6 7 8; 4: 1 2 3 4 5 6;);
        }
    }
}

#[inline(never)]
unsafe fn sized<T: Real, S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    gemm: &Gemm,
    frame: &Frame<T>,
    blocks: Blocks,
) {
    let bytes = Vector::<T, S>::LEN * size_of::<T>();
    assert!(VECTORS <= widest_panel(bytes) && ROWS <= tallest_block(VECTORS, bytes));
    simd.vectorize(
        #[inline(always)]
        || {
            for index in 0..blocks.count {
                let row = blocks.first_row + index * ROWS;
                // SAFETY: the caller has checked the bounds.
                unsafe { block::<T, S, ROWS, VECTORS>(simd, gemm, frame, row, blocks.first_vector) }
            }
        },
    )
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "indexed loops of constant length keep the sums in registers")]
unsafe fn block<T: Real, S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    gemm: &Gemm,
    frame: &Frame<T>,
    first_row: usize,
    first_vector: usize,
) {
    let width = Vector::<T, S>::LEN;
    let (first_col, depth, out_row) = (first_vector * width, gemm.depth.at(frame.lanes), gemm.out_row);
    let zero = splat::<T, S>(simd, 0.0);
    let mut sums = [[zero; VECTORS]; ROWS];
    // SAFETY: the caller has checked the bounds.
    unsafe {
        let out = frame.at(gemm.out).add(first_row * out_row + first_col);
        let start = match gemm.bias {
            Some(bias) => Some((frame.at(bias).add(first_col), 0)),
            None => (gemm.out.space == Space::Sums && !frame.first).then_some((out, out_row)),
        };
        if let Some((start, start_row)) = start {
            for i in 0..ROWS {
                for j in 0..VECTORS {
                    sums[i][j] = load(simd, start.add(i * start_row + j * width));
                }
            }
        }
        for term in &gemm.terms {
            let (b_start, b_step) = term.b_step.map_or((first_col * depth, VECTORS * width), |step| (first_col, step));
            let (mut a, mut b) = (frame.at(term.a).add(first_row * term.a_row), frame.at(term.b).add(b_start));
            for _ in 0..depth {
                let mut panel = [zero; VECTORS];
                for j in 0..VECTORS {
                    panel[j] = load(simd, b.add(j * width));
                }
                for i in 0..ROWS {
                    let factor = Vector::<T, S>::splat(simd, *a.add(i * term.a_row));
                    for j in 0..VECTORS {
                        sums[i][j] = factor.mul_add(panel[j], sums[i][j]);
                    }
                }
                (a, b) = (a.wrapping_add(term.a_step), b.wrapping_add(b_step));
            }
        }
        for i in 0..ROWS {
            for j in 0..VECTORS {
                store::<T, S>(out.add(i * out_row + j * width), sums[i][j]);
            }
        }
        if gemm.tanh {
            for i in 0..ROWS {
                for j in 0..VECTORS {
                    let at = out.add(i * out_row + j * width);
                    store::<T, S>(at, elementary::tanh::<T, S>(simd, load(simd, at)));
                }
            }
        }
    }
}

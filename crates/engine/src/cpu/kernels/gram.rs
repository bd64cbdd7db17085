//! The Gram solve of the reference interpreter, for a vector of lanes at a time.

use fearless_simd::{Simd, prelude::*};

use super::{Frame, Vector, load, splat, store};
use crate::Real;
use crate::cpu::instruction::{Access, Linear};

/// One vector of lanes of a matrix.
struct Matrix<T, S> {
    simd: S,
    start: *mut T,
    row: usize,
    col: usize,
}

impl<T: Real, S: Simd> Matrix<T, S> {
    #[inline(always)]
    fn all(simd: S, gram: &Linear, frame: &Frame<T>, vector: usize) -> [Self; 3] {
        let one = |&Access { place, steps: [row, col, step] }: &Access| Matrix {
            simd,
            start: frame.at(place).wrapping_add(vector * step),
            row,
            col,
        };
        [one(&gram.operands[0]), one(&gram.operands[1]), one(&gram.operands[2])]
    }

    #[inline(always)]
    unsafe fn get(&self, row: usize, col: usize) -> Vector<T, S> {
        // SAFETY: the caller stays within the matrix.
        unsafe { load(self.simd, self.start.add(row * self.row + col * self.col)) }
    }

    #[inline(always)]
    unsafe fn set(&self, row: usize, col: usize, value: Vector<T, S>) {
        // SAFETY: the caller stays within the matrix.
        unsafe { store::<T, S>(self.start.add(row * self.row + col * self.col), value) }
    }

    #[inline(always)]
    unsafe fn overlap(&self, a: usize, b: usize, cols: usize) -> Vector<T, S> {
        let mut sum = splat::<T, S>(self.simd, 0.0);
        for col in 0..cols {
            // SAFETY: the caller stays within the matrix.
            sum = unsafe { self.get(a, col).mul_add(self.get(b, col), sum) };
        }
        sum
    }
}

#[inline(always)]
pub unsafe fn factor<T: Real, S: Simd>(simd: S, gram: &Linear, frame: &Frame<T>) {
    let saltus_graph::Shape { rows, cols } = gram.shapes[2];
    for vector in 0..gram.vectors {
        let [basis, triangle, m] = Matrix::all(simd, gram, frame, vector);
        // SAFETY: the caller has checked the three matrices' bounds.
        unsafe {
            for i in 0..rows {
                for col in 0..cols {
                    basis.set(i, col, m.get(i, col));
                }
            }
            for i in 0..rows {
                let left = basis.overlap(i, i, cols);
                let independent = left.simd_gt(m.overlap(i, i, cols) * T::of(T::EPSILON));
                let inverse = independent.select(left.sqrt().recip(), splat::<T, S>(simd, 0.0));
                triangle.set(i, i, inverse);
                for j in i + 1..rows {
                    let overlap = basis.overlap(i, j, cols) * inverse;
                    triangle.set(j, i, overlap);
                    for col in 0..cols {
                        basis.set(j, col, (-overlap * inverse).mul_add(basis.get(i, col), basis.get(j, col)));
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub unsafe fn solve<T: Real, S: Simd>(simd: S, gram: &Linear, frame: &Frame<T>) {
    for vector in 0..gram.vectors {
        let [x, triangle, y] = Matrix::all(simd, gram, frame, vector);
        // SAFETY: the caller has checked the three matrices' bounds.
        unsafe {
            for i in 0..gram.shapes[2].cols {
                let mut rest = y.get(0, i);
                for j in 0..i {
                    rest = (-triangle.get(i, j)).mul_add(x.get(0, j), rest);
                }
                x.set(0, i, rest * triangle.get(i, i));
            }
            for i in (0..gram.shapes[2].cols).rev() {
                let mut rest = x.get(0, i);
                for j in i + 1..gram.shapes[2].cols {
                    rest = (-triangle.get(j, i)).mul_add(x.get(0, j), rest);
                }
                x.set(0, i, rest * triangle.get(i, i));
            }
        }
    }
}

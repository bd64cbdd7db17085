//! Square systems by LU factors. Each lane has its own pivots, so this goes one lane at a time.

use super::Frame;
use crate::Real;
use crate::cpu::instruction::{Access, Linear};

/// For each operand, the address of a lane's element by row and column.
#[inline(always)]
fn elements<T>(system: &Linear, frame: &Frame<T>, lane: usize, width: usize) -> [impl Fn(usize, usize) -> *mut T; 3] {
    system.operands.map(|Access { place, steps }| {
        let start = frame.at(place).wrapping_add(lane * (steps[2] / width));
        move |row: usize, col: usize| start.wrapping_add(row * steps[0] + col * steps[1])
    })
}

pub unsafe fn factor<T: Real>(system: &Linear, frame: &Frame<T>, width: usize) {
    let size = system.shapes[2].cols;
    for lane in 0..frame.lanes {
        let [lu, _, a] = elements(system, frame, lane, width);
        // SAFETY: the caller has checked the matrices' bounds, and the factors have a row more than `size`.
        unsafe {
            (0..size).for_each(|i| (0..size).for_each(|j| *lu(i, j) = *a(j, i)));
            for k in 0..size {
                let magnitude = |i: usize| (*lu(i, k)).wide().abs();
                let pivot = (k + 1..size).fold(k, |best, i| if magnitude(i) > magnitude(best) { i } else { best });
                *lu(size, k) = T::of(pivot as f64);
                (0..size).for_each(|j| std::ptr::swap(lu(k, j), lu(pivot, j)));
                for i in k + 1..size {
                    let factor = *lu(i, k) / *lu(k, k);
                    *lu(i, k) = factor;
                    if factor != T::default() {
                        (k + 1..size).for_each(|j| *lu(i, j) -= factor * *lu(k, j));
                    }
                }
            }
        }
    }
}

pub unsafe fn solve<T: Real>(system: &Linear, frame: &Frame<T>, width: usize) {
    let size = system.shapes[2].cols;
    for lane in 0..frame.lanes {
        let [x, lu, y] = elements(system, frame, lane, width);
        // SAFETY: the caller has checked the matrices' bounds, and a pivot is held within them here.
        unsafe {
            (0..size).for_each(|i| *x(0, i) = *y(0, i));
            for i in 0..size {
                std::ptr::swap(x(0, i), x(0, ((*lu(size, i)).wide() as usize).min(size - 1)));
                *x(0, i) = (0..i).fold(*x(0, i), |rest, j| rest - *lu(i, j) * *x(0, j));
            }
            for i in (0..size).rev() {
                *x(0, i) = (i + 1..size).fold(*x(0, i), |rest, j| rest - *lu(i, j) * *x(0, j)) / *lu(i, i);
            }
        }
    }
}

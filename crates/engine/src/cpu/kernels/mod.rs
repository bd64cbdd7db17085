//! Runs instructions. Everything here is inlined into one function per instruction set and type.
//!
//! Kernels index by raw pointer. They are sound because a [`Kernel`] checks, when it is made, that every instruction
//! stays within its memory for a full tile, and [`execute`] checks the memory's size and the number of lanes.

mod elementary;
mod gemm;
mod gram;
mod line;
mod loops;
mod lu;
mod native;

use std::hint::black_box;

use fearless_simd::{Simd, prelude::*};

use super::instruction::{Instruction, LinearOp, Place};
use super::instruction_set::with_token;
use super::{InstructionSet, Kernel};
use crate::Real;

pub use native::Native;

type Vector<T, S> = <T as fearless_simd::SimdFloatElement>::Native<S>;

/// One run of a kernel over a tile.
pub struct Execute<'a, T> {
    pub(super) kernel: &'a Kernel<T>,
    pub(super) weights: &'a [T],
    pub(super) scratch: &'a mut [T],
    pub(super) sums: &'a mut [T],
    pub(super) lanes: usize,
    /// Whether the sums start from zero instead of from what they hold.
    pub(super) first: bool,
}

struct Frame<T> {
    bases: [*mut T; 3],
    lanes: usize,
    first: bool,
    set: InstructionSet,
}

impl<T> Frame<T> {
    #[inline(always)]
    fn at(&self, place: Place) -> *mut T {
        self.bases[place.space as usize].wrapping_add(place.offset)
    }
}

pub fn execute<T: Real>(job: Execute<'_, T>) {
    let code = job.kernel.code();
    assert!((1..=job.kernel.lanes()).contains(&job.lanes));
    assert_eq!([job.weights.len(), job.scratch.len(), job.sums.len()], code.sizes);
    let bases = [job.weights.as_ptr().cast_mut(), job.scratch.as_mut_ptr(), job.sums.as_mut_ptr()];
    let frame = Frame { bases, lanes: job.lanes, first: job.first, set: job.kernel.instruction_set() };
    // SAFETY: see the module's documentation. No instruction writes to the weights, which the same check covers.
    unsafe {
        match job.kernel.native(job.lanes) {
            Some(native) => native.run(&frame),
            None => interpret(job.kernel.unrolled(), &frame),
        }
    }
}

#[inline(never)]
unsafe fn interpret<T: Real>(instructions: &[Instruction], frame: &Frame<T>) {
    with_token!(frame.set, simd => simd.vectorize(
        #[inline(always)]
        // SAFETY: the caller has checked the instructions' bounds.
        || unsafe { run(simd, instructions, frame) },
    ))
}

#[inline(always)]
unsafe fn run<T: Real, S: Simd>(simd: S, instructions: &[Instruction], frame: &Frame<T>) {
    for instruction in instructions {
        // SAFETY: the caller has checked the instruction's bounds.
        unsafe {
            match instruction {
                Instruction::Vectors(op, nest) => loops::vectors(simd, op, nest, frame),
                Instruction::Scalars(op, nest) => loops::scalars(simd, *op, nest, frame),
                Instruction::Line(line) => line::line(simd, line, frame),
                Instruction::Gemm(product) => gemm::gemm(simd, product, frame),
                Instruction::Linear(LinearOp::GramFactor, system) => gram::factor(simd, system, frame),
                Instruction::Linear(LinearOp::GramSolve, system) => gram::solve(simd, system, frame),
                Instruction::Linear(LinearOp::LuFactor, system) => lu::factor(system, frame, Vector::<T, S>::LEN),
                Instruction::Linear(LinearOp::LuSolve, system) => lu::solve(system, frame, Vector::<T, S>::LEN),
            }
        }
    }
}

#[inline(always)]
fn splat<T: Real, S: Simd>(simd: S, value: f64) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, T::of(value))
}

#[inline(always)]
unsafe fn load<T: Real, S: Simd>(simd: S, from: *const T) -> Vector<T, S> {
    // SAFETY: the caller has a whole vector there.
    Vector::<T, S>::from_slice(simd, unsafe { std::slice::from_raw_parts(from, Vector::<T, S>::LEN) })
}

#[inline(always)]
unsafe fn store<T: Real, S: Simd>(to: *mut T, value: Vector<T, S>) {
    // SAFETY: the caller has a whole vector there.
    value.store_slice(unsafe { std::slice::from_raw_parts_mut(to, Vector::<T, S>::LEN) });
}

/// Keeps one core's multiply-add units full for a while, and returns the operations done. Timed, it gives the peak.
pub fn multiply_add_loop<T: Real>(set: InstructionSet, rounds: usize) -> usize {
    const CHAINS: usize = 12;
    #[inline(always)]
    fn spin<T: Real, S: Simd>(simd: S, rounds: usize) {
        let (factor, mut chains) = black_box((splat::<T, S>(simd, 0.5), [splat::<T, S>(simd, 1.0); CHAINS]));
        for _ in 0..rounds {
            for chain in &mut chains {
                *chain = chain.mul_add(factor, factor);
            }
        }
        black_box(chains);
    }
    with_token!(set, simd => simd.vectorize(#[inline(always)] || spin::<T, _>(simd, rounds)));
    2 * rounds * CHAINS * set.width::<T>()
}

//! Elementwise kernels and small products, as three nested loops.

use fearless_simd::{Simd, prelude::*};

use super::{Frame, Vector, load, store};
use crate::Real;
use crate::cpu::instruction::{Loops, ScalarOp, VectorOp};

/// Runs `$body` with `$at` bound to the four operands' addresses, at every point of the loops.
macro_rules! for_each {
    ($loops:expr, $frame:expr, |$at:pat_param| $body:expr) => {{
        let [w, x, y, z] = &$loops.operands;
        let advanced = |[a, b, c, d]: [*mut T; 4], level: usize| {
            let (a, b) = (a.wrapping_add(w.steps[level]), b.wrapping_add(x.steps[level]));
            [a, b, c.wrapping_add(y.steps[level]), d.wrapping_add(z.steps[level])]
        };
        let mut outer = [$frame.at(w.place), $frame.at(x.place), $frame.at(y.place), $frame.at(z.place)];
        let inner_count = $loops.counts[2].at($frame.lanes);
        for _ in 0..$loops.counts[0].at($frame.lanes) {
            let mut middle = outer;
            for _ in 0..$loops.counts[1].at($frame.lanes) {
                let mut inner = middle;
                for _ in 0..inner_count {
                    let $at = inner;
                    $body;
                    inner = advanced(inner, 2);
                }
                middle = advanced(middle, 1);
            }
            outer = advanced(outer, 0);
        }
    }};
}

/// Hands the macro `$apply` a function of whole vectors, written as a closure.
macro_rules! with_function {
    ($function:expr, $simd:ident, $apply:ident) => {{
        use fearless_simd::prelude::*;
        use $crate::cpu::instruction::Map;
        use $crate::cpu::kernels::{elementary, splat};
        let (zero, one) = (splat::<T, S>($simd, 0.0), splat::<T, S>($simd, 1.0));
        match $function {
            Map::Copy => $apply!(|a| a),
            Map::Neg => $apply!(|a| -a),
            Map::Abs => $apply!(|a| a.abs()),
            Map::Sign => $apply!(|a| a.simd_gt(zero).select(one, a.simd_lt(zero).select(-one, a))),
            Map::Sqrt => $apply!(|a| a.sqrt()),
            Map::Exp => $apply!(|a| elementary::exp::<T, S>($simd, a)),
            Map::Tanh => $apply!(|a| elementary::tanh::<T, S>($simd, a)),
            Map::OneMinusSquare => $apply!(|a| (-a).mul_add(a, one)),
            Map::Add => $apply!(|a, b| a + b),
            Map::Sub => $apply!(|a, b| a - b),
            Map::Mul => $apply!(|a, b| a * b),
            Map::Div => $apply!(|a, b| a / b),
            Map::Less => $apply!(|a, b| a.simd_lt(b).select(one, zero)),
            Map::Select => $apply!(|a, b, c| a.simd_eq(zero).select(c, b)),
            Map::MulAdd => $apply!(|a, b, c| a.mul_add(b, c)),
            Map::MulSubFrom => $apply!(|a, b, c| (-a).mul_add(b, c)),
            Map::Damp => $apply!(|a, b| a * (-b).mul_add(b, one)),
        }
    }};
}
pub(super) use with_function;

#[inline(always)]
pub unsafe fn vectors<T: Real, S: Simd>(simd: S, op: &VectorOp, loops: &Loops, frame: &Frame<T>) {
    macro_rules! map {
        (|$($arg:ident),*| $value:expr) => {
            // SAFETY: the caller has checked that the loops stay in bounds.
            for_each!(loops, frame, |[out, $($arg,)* ..]| unsafe {
                $(let $arg = load(simd, $arg);)*
                store::<T, S>(out, $value)
            })
        };
    }
    match *op {
        VectorOp::Map(function) => with_function!(function, simd, map),
        // SAFETY: the caller has checked the bounds, the depth included.
        VectorOp::Contract { depth, steps } => for_each!(loops, frame, |[out, a, b, _]| unsafe {
            let mut sum = load(simd, a) * load(simd, b);
            for k in 1..depth {
                sum = load(simd, a.add(k * steps[0])).mul_add(load(simd, b.add(k * steps[1])), sum);
            }
            store::<T, S>(out, sum)
        }),
    }
}

#[inline(always)]
pub unsafe fn scalars<T: Real, S: Simd>(simd: S, op: ScalarOp, loops: &Loops, frame: &Frame<T>) {
    // SAFETY: the caller has checked that the loops stay in bounds.
    unsafe {
        match op {
            ScalarOp::Copy => for_each!(loops, frame, |[out, a, ..]| *out = *a),
            ScalarOp::Splat => {
                for_each!(loops, frame, |[out, a, ..]| store::<T, S>(out, Vector::<T, S>::splat(simd, *a)))
            }
            ScalarOp::Unary(op) => for_each!(loops, frame, |[out, a, ..]| *out = T::of(op.apply((*a).wide()))),
            ScalarOp::Pow => for_each!(loops, frame, |[out, a, b, _]| *out = T::of((*a).wide().powf((*b).wide()))),
        }
    }
}

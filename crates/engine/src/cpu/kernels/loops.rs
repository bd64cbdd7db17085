//! Elementwise kernels and small products, as three nested loops.

use fearless_simd::{Simd, prelude::*};
use saltus_graph::{Binary, Unary};

use super::{Frame, Vector, elementary, load, splat, store};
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

#[inline(always)]
pub unsafe fn vectors<T: Real, S: Simd>(simd: S, op: &VectorOp, loops: &Loops, frame: &Frame<T>) {
    let (zero, one) = (splat::<T, S>(simd, 0.0), splat::<T, S>(simd, 1.0));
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
        VectorOp::Copy => map!(|a| a),
        VectorOp::Unary(Unary::Neg) => map!(|a| -a),
        VectorOp::Unary(Unary::Abs) => map!(|a| a.abs()),
        VectorOp::Unary(Unary::Sign) => map!(|a| a.simd_gt(zero).select(one, a.simd_lt(zero).select(-one, a))),
        VectorOp::Unary(Unary::Sqrt) => map!(|a| a.sqrt()),
        VectorOp::Unary(Unary::Exp) => map!(|a| elementary::exp::<T, S>(simd, a)),
        VectorOp::Unary(Unary::Tanh) => map!(|a| elementary::tanh::<T, S>(simd, a)),
        VectorOp::Unary(Unary::OneMinusSquare) => map!(|a| (-a).mul_add(a, one)),
        VectorOp::Binary(Binary::Add) => map!(|a, b| a + b),
        VectorOp::Binary(Binary::Sub) => map!(|a, b| a - b),
        VectorOp::Binary(Binary::Mul) => map!(|a, b| a * b),
        VectorOp::Binary(Binary::Div) => map!(|a, b| a / b),
        VectorOp::Binary(Binary::Less) => map!(|a, b| a.simd_lt(b).select(one, zero)),
        VectorOp::Select => map!(|a, b, c| a.simd_eq(zero).select(c, b)),
        VectorOp::MulAdd => map!(|a, b, c| a.mul_add(b, c)),
        VectorOp::MulSubFrom => map!(|a, b, c| (-a).mul_add(b, c)),
        VectorOp::Damp => map!(|a, b| a * (-b).mul_add(b, one)),
        // SAFETY: the caller has checked the bounds, the depth included.
        VectorOp::Contract { depth, steps } => for_each!(loops, frame, |[out, a, b, _]| unsafe {
            let mut sum = load(simd, a) * load(simd, b);
            for k in 1..depth {
                sum = load(simd, a.add(k * steps[0])).mul_add(load(simd, b.add(k * steps[1])), sum);
            }
            store::<T, S>(out, sum)
        }),
        VectorOp::Unary(_) | VectorOp::Binary(_) => unreachable!("the rest are lowered to scalar operations"),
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

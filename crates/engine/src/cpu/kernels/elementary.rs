//! exp and tanh of whole vectors.
//!
//! Both write the argument as n ln 2 + r, and take exp(r) as (even + odd) / (even − odd), its Padé form of degree 3 in
//! f32 and 6 in f64. For |r| ≤ ln 2 / 2 that is exact to rounding.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::{Simd, prelude::*};

use super::{Vector, splat};
use crate::Real;

/// Adding this rounds to a whole number, and leaves that number's biased exponent in the lowest bits.
#[inline(always)]
fn rounder<T: Real>() -> f64 {
    1.5 * (1_u64 << T::FRACTION_BITS) as f64 + f64::from(T::EXPONENT_BIAS)
}

#[inline(always)]
fn two_to_the<T: Real, S: Simd>(rounded: Vector<T, S>) -> Vector<T, S> {
    Vector::<T, S>::from_bits(rounded.to_bits() << T::FRACTION_BITS)
}

/// The even and odd parts of the numerator of exp(`stretch` r).
#[inline(always)]
fn pade<T: Real, S: Simd>(simd: S, r: Vector<T, S>, stretch: f64) -> (Vector<T, S>, Vector<T, S>) {
    let term = |power: i32, divisor: f64| T::of((0..power).fold(1.0 / divisor, |term, _| term * stretch));
    let (square, one) = (r * r, splat::<T, S>(simd, 1.0));
    if size_of::<T>() == 4 {
        (square.mul_add(term(2, 10.0), one), square.mul_add(term(3, 120.0), term(1, 2.0)) * r)
    } else {
        let even = square.mul_add(term(6, 665_280.0), term(4, 792.0)).mul_add(square, term(2, 8.8));
        let odd = square.mul_add(term(5, 15_840.0), term(3, 66.0)).mul_add(square, term(1, 2.0));
        (even.mul_add(square, one), odd * r)
    }
}

/// Limits the size of `x`. Comparisons, unlike `min` and `max`, pass NaN on with every instruction set.
#[inline(always)]
fn within<T: Real, S: Simd>(simd: S, x: Vector<T, S>, limit: f64) -> Vector<T, S> {
    let (low, high) = (splat::<T, S>(simd, -limit), splat::<T, S>(simd, limit));
    let x = high.simd_lt(x).select(high, x);
    x.simd_lt(low).select(low, x)
}

#[inline(always)]
pub fn tanh<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let x = within::<T, S>(simd, x, 20.0);
    let rounded = x.mul_add(T::of(2.0 * LOG2_E), T::of(rounder::<T>()));
    let r = (rounded - T::of(rounder::<T>())).mul_add(T::of(-0.5 * LN_2), x);
    let (even, odd) = pade::<T, S>(simd, r, 2.0);
    // (exp 2x − 1) / (exp 2x + 1) over one denominator. Near zero it is odd / even, so nothing cancels.
    let power = two_to_the::<T, S>(rounded);
    let (below, above) = (power - T::of(1.0), power + T::of(1.0));
    below.mul_add(even, above * odd) / above.mul_add(even, below * odd)
}

#[inline(always)]
pub fn exp<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    // ln 2 in two parts, the first so short that its product with n is exact.
    const LN_2_HIGH: f64 = 355.0 / 512.0;
    const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;
    let rounder = T::of(rounder::<T>());
    let x = within::<T, S>(simd, x, f64::from(T::EXPONENT_BIAS));
    let n = x.mul_add(T::of(LOG2_E), rounder) - rounder;
    let r = n.mul_add(T::of(-LN_2_LOW), n.mul_add(T::of(-LN_2_HIGH), x));
    let (even, odd) = pade::<T, S>(simd, r, 1.0);
    // The power of two goes on in halves, so that overflow and underflow happen in a multiplication.
    let half = n.mul_add(T::of(0.5), rounder);
    let rest = n - (half - rounder) + rounder;
    ((odd + odd) / (even - odd) + T::of(1.0)) * two_to_the::<T, S>(half) * two_to_the::<T, S>(rest)
}

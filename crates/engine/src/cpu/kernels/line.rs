//! Straight-line code: the short loops of small states, unrolled into one list so that none has to be set up.

use fearless_simd::{Simd, SimdFloat};

use super::loops::with_function;
use super::{Frame, load, store};
use crate::Real;
use crate::cpu::instruction::Unrolled;

#[inline(always)]
pub unsafe fn line<T: Real, S: Simd>(simd: S, line: &[Unrolled], frame: &Frame<T>) {
    let address = |unrolled: &Unrolled, k: usize| {
        frame.bases[unrolled.spaces[k] as usize].wrapping_add(unrolled.offsets[k] as usize)
    };
    let mut rest = line;
    while let [first, following @ ..] = rest {
        let at = |operand: usize| address(first, operand);
        rest = following;
        if first.more > 0 {
            let terms;
            (terms, rest) = following.split_at(first.more.into());
            // SAFETY: these are addresses of loops whose bounds have been checked.
            unsafe {
                let mut sum = load(simd, at(1)).mul_add(load(simd, at(2)), load(simd, at(3)));
                for term in terms {
                    sum = load(simd, address(term, 1)).mul_add(load(simd, address(term, 2)), sum);
                }
                store::<T, S>(at(0), sum);
            }
            continue;
        }
        macro_rules! once {
            (|$($arg:ident),*| $value:expr) => {{
                let [out, $($arg,)* ..] = [0, 1, 2, 3];
                // SAFETY: these are addresses of loops whose bounds have been checked.
                unsafe {
                    $(let $arg = load(simd, at($arg));)*
                    store::<T, S>(at(out), $value)
                }
            }};
        }
        with_function!(first.function, simd, once)
    }
}

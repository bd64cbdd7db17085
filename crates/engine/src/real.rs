//! The two floating-point types.

use fearless_simd::SimdFloatElement;

use crate::cpu::{Execute, execute};

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + bytemuck::Pod + Send + Sync + 'static {
    const EPSILON: f64;
    /// Stored bits of the significand.
    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: u32;
    const IS_SINGLE: bool = size_of::<Self>() == 4;

    fn of(value: f64) -> Self;

    fn wide(self) -> f64;

    fn root(self) -> Self;

    /// Not generic, so that the kernels are compiled once, in this crate.
    #[doc(hidden)]
    fn execute(job: Execute<'_, Self>);
}

macro_rules! real {
    ($float:ty) => {
        impl Real for $float {
            const EPSILON: f64 = <$float>::EPSILON as f64;
            const FRACTION_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = <$float>::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn root(self) -> Self {
                self.sqrt()
            }

            #[inline(never)]
            fn execute(job: Execute<'_, Self>) {
                execute(job)
            }
        }
    };
}

real!(f32);
real!(f64);

//! The vector instructions that this processor has.

use fearless_simd::Level;

/// Proof that the processor has a set of vector instructions.
#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable(fearless_simd::Fallback),
}

/// Evaluates `$body` with `$simd` bound to the set's token.
macro_rules! with_token {
    ($set:expr, $simd:ident => $body:expr) => {
        match $set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon($simd) => $body,
            InstructionSet::Portable($simd) => $body,
        }
    };
}
pub(super) use with_token;

impl InstructionSet {
    /// Every set that runs here, fastest first.
    pub fn available() -> Vec<Self> {
        [
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx512().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            Level::new().as_neon().map(Self::Neon),
            Some(Self::Portable(fearless_simd::Fallback::new())),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub fn best() -> Self {
        static BEST: std::sync::LazyLock<InstructionSet> = std::sync::LazyLock::new(|| InstructionSet::available()[0]);
        *BEST
    }

    /// Lets the compiler use these instructions for plain loops in `work`, which must be inlined.
    #[inline(always)]
    pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        with_token!(self, simd => fearless_simd::Simd::vectorize(simd, work))
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "NEON",
            Self::Portable(_) => "portable",
        }
    }

    /// Numbers in a vector.
    pub(super) fn width<T: crate::Real>(self) -> usize {
        fn of<T: crate::Real, S: fearless_simd::Simd>(_: S) -> usize {
            <T::Native<S> as fearless_simd::SimdBase<S>>::LEN
        }
        with_token!(self, simd => of::<T, _>(simd))
    }
}

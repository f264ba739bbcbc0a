//! The instruction set that kernels run on, chosen at run time.
//!
//! A kernel is written once, as a [`pulp::WithSimd`] whose methods are all `#[inline(always)]`,
//! and run with [`Level::dispatch`]. Tests run it at each of `Level::tested`.

mod integers;
mod vnni;

use std::fmt;
use std::sync::OnceLock;

use pulp::{Simd, WithSimd};

pub use self::integers::{Integers, SUMS, WithIntegers};
pub use self::vnni::Vnni;

/// The environment variable that caps the instruction set: `portable`, `avx2` or `avx512`.
pub const CAP_VARIABLE: &str = "GEMSBOK_SIMD";

/// An instruction set, narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Plain Rust on 128-bit groups, which the compiler vectorises for any processor.
    Portable,
    /// AVX2 with fused multiply-add.
    Avx2,
    /// AVX-512 (F, BW, CD, DQ and VL).
    Avx512,
    /// Plain Rust at the width of AVX-512, so that any processor can test the kernels at it.
    #[cfg(test)]
    PortableWide,
}

impl Level {
    const ALL: [Level; 3] = [Level::Portable, Level::Avx2, Level::Avx512];

    /// The widest level that this processor has and that [`CAP_VARIABLE`] allows.
    pub fn current() -> Level {
        static CURRENT: OnceLock<Level> = OnceLock::new();
        *CURRENT.get_or_init(|| Level::widest_up_to(std::env::var(CAP_VARIABLE).ok().as_deref()))
    }

    /// Every level that this processor has, narrowest first.
    fn supported() -> impl Iterator<Item = Level> {
        Level::ALL.into_iter().filter(|level| level.is_supported())
    }

    /// Every level that tests can run here.
    #[cfg(test)]
    pub fn tested() -> impl Iterator<Item = Level> {
        Level::supported().chain([Level::PortableWide])
    }

    /// Runs `kernel` compiled for this level, or portably if the processor lacks it.
    pub fn dispatch<K: WithSimd>(self, kernel: K) -> K::Output {
        #[cfg(target_arch = "x86_64")]
        match (self, pulp::x86::V4::try_new(), pulp::x86::V3::try_new()) {
            (Level::Avx512, Some(simd), _) => return Simd::vectorize(simd, kernel),
            (Level::Avx2, _, Some(simd)) => return Simd::vectorize(simd, kernel),
            _ => {}
        }
        #[cfg(test)]
        if self == Level::PortableWide {
            return Simd::vectorize(pulp::Scalar512b, kernel);
        }
        Simd::vectorize(pulp::Scalar128b, kernel)
    }

    /// As [`Level::dispatch`], for plain loops in an `#[inline(always)]` closure. `dispatch` would
    /// call the closure through a shim, which is compiled without the level's instructions.
    pub fn vectorise<R>(self, loops: impl FnMut() -> R) -> R {
        struct Loops<F>(F);

        impl<R, F: FnMut() -> R> WithSimd for Loops<F> {
            type Output = R;

            #[inline(always)]
            fn with_simd<S: Simd>(mut self, _simd: S) -> R {
                (self.0)()
            }
        }

        self.dispatch(Loops(loops))
    }

    /// As [`Level::dispatch`], for a kernel that multiplies small integers.
    pub fn dispatch_integers(self, kernel: impl WithIntegers) {
        #[cfg(target_arch = "x86_64")]
        match (self, pulp::x86::V4::try_new(), pulp::x86::V3::try_new()) {
            (Level::Avx512, Some(simd), _) => return simd.vectorize(Call(simd, kernel)),
            (Level::Avx2, _, Some(simd)) => return simd.vectorize(Call(simd, kernel)),
            _ => {}
        }
        #[cfg(test)]
        if self == Level::PortableWide {
            return kernel.run(pulp::Scalar512b);
        }
        kernel.run(pulp::Scalar128b);
    }

    /// The level's spelling in [`CAP_VARIABLE`] and in logs.
    pub fn name(self) -> &'static str {
        match self {
            Level::Portable => "portable",
            Level::Avx2 => "avx2",
            Level::Avx512 => "avx512",
            #[cfg(test)]
            Level::PortableWide => "portable at 512 bits",
        }
    }

    fn is_supported(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => pulp::x86::V3::is_available(),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => pulp::x86::V4::is_available(),
            other => other == Level::Portable,
        }
    }

    fn widest_up_to(cap: Option<&str>) -> Level {
        let named = |cap: &str| {
            let level = Level::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(cap));
            if level.is_none() {
                tracing::warn!("{CAP_VARIABLE}={cap} is ignored; use portable, avx2 or avx512");
            }
            level
        };
        let cap = cap.and_then(named).unwrap_or(Level::Avx512);
        Level::supported().filter(|&level| level <= cap).max().unwrap_or(Level::Portable)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Unlike a closure, this is sure to be inlined where the instruction set is enabled.
#[cfg(target_arch = "x86_64")]
struct Call<S, K>(S, K);

#[cfg(target_arch = "x86_64")]
impl<S: Integers, K: WithIntegers> pulp::NullaryFnOnce for Call<S, K> {
    type Output = ();

    #[inline(always)]
    fn call(self) {
        self.1.run(self.0);
    }
}

/// `a * b + c`, fused where that is one instruction.
///
/// pulp's portable types always fuse, which on plain x86-64 is a library call for each number.
#[allow(clippy::disallowed_methods)]
pub(crate) trait MultiplyAdd: Simd {
    const FUSES: bool = !cfg!(target_arch = "x86_64") || Self::F32_LANES > 4;

    #[inline(always)]
    fn multiply_add(self, a: Self::f32s, b: Self::f32s, c: Self::f32s) -> Self::f32s {
        if Self::FUSES {
            self.mul_add_e_f32s(a, b, c)
        } else {
            self.add_f32s(self.mul_f32s(a, b), c)
        }
    }

    #[inline(always)]
    fn multiply_add_f64s(self, a: Self::f64s, b: Self::f64s, c: Self::f64s) -> Self::f64s {
        if Self::FUSES {
            self.mul_add_e_f64s(a, b, c)
        } else {
            self.add_f64s(self.mul_f64s(a, b), c)
        }
    }
}

impl<S: Simd> MultiplyAdd for S {}

/// Asks for `values` ahead of their use, where the processor cannot guess what comes next.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    const CACHE_LINE: usize = 64;
    for offset in (0..size_of_val(values)).step_by(CACHE_LINE) {
        prefetch_at(values.as_ptr().wrapping_byte_add(offset));
    }
}

/// Asks for one cache line. Any address will do.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn prefetch_at<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, and SSE is part of every x86-64 processor.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Lanes;

    impl WithSimd for Lanes {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }

    #[test]
    fn each_level_runs_at_its_own_width() {
        for (level, lanes) in Level::supported().zip([4, 8, 16]) {
            assert_eq!(level.dispatch(Lanes), lanes, "{level}");
        }
        assert_eq!(Level::PortableWide.dispatch(Lanes), 16);
    }

    #[test]
    fn a_cap_narrows_the_level_and_an_unknown_one_does_not() {
        let widest = Level::supported().max();
        assert_eq!(Level::widest_up_to(Some("Portable")), Level::Portable);
        assert!(Level::widest_up_to(Some("avx2")) <= Level::Avx2);
        assert_eq!(Some(Level::widest_up_to(Some("mmx"))), widest);
        assert_eq!(Some(Level::widest_up_to(None)), widest);
    }
}

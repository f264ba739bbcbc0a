//! AVX-512's instructions that multiply small integers and add at once, which `pulp` lacks.
//!
//! They are in assembly, since their intrinsics would not be inlined into a kernel that is compiled
//! for [`Level::Avx512`](super::Level::Avx512).
#![allow(unsafe_code)]

/// Proof that this processor has them.
#[derive(Clone, Copy)]
pub struct Vnni(());

impl Vnni {
    pub fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        let is_present =
            is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni");
        #[cfg(not(target_arch = "x86_64"))]
        let is_present = false;
        is_present.then_some(Self(()))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::__m512i;

    macro_rules! method {
        ($(#[$doc:meta])* $name:ident, $instruction:literal) => {
            $(#[$doc])*
            #[inline(always)]
            pub fn $name(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
                #[inline]
                #[target_feature(enable = "avx512f")]
                unsafe fn run(mut sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
                    // SAFETY: the caller knows that the instruction exists. It touches no memory.
                    unsafe {
                        std::arch::asm!(
                            concat!($instruction, " {}, {}, {}"),
                            inout(zmm_reg) sums,
                            in(zmm_reg) a,
                            in(zmm_reg) b,
                            options(pure, nomem, nostack, preserves_flags),
                        );
                    }
                    sums
                }
                // SAFETY: `self` proves that the processor has AVX-512F and the instruction.
                unsafe { run(sums, a, b) }
            }
        };
    }

    impl super::Vnni {
        method! {
            /// Adds to each 32-bit lane the dot product of its two `i16`s in `a` and in `b`.
            add_dot_pairs, "vpdpwssd"
        }

        method! {
            /// Adds to each 32-bit lane the dot product of its four `u8`s in `a` and `i8`s in `b`.
            add_dot_quads, "vpdpbusd"
        }
    }
}

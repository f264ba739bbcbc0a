//! A user's state: fading means of the items' vectors.

use crate::kernels::{Vector, WIDTH};

/// What is left of each mean after one more event.
pub(super) const FADES: [f32; 3] = [0.0, 0.6, 0.92];
pub(super) const STATE: usize = FADES.len() * WIDTH;

#[derive(Clone, Copy)]
pub(super) struct State {
    sums: [Vector; FADES.len()],
    squares: [f32; FADES.len()],
}

impl State {
    pub const EMPTY: Self = Self { sums: [[0.0; WIDTH]; FADES.len()], squares: [0.0; FADES.len()] };

    #[inline(always)]
    pub fn push(&mut self, vector: &Vector) {
        for ((sum, squares), fade) in self.sums.iter_mut().zip(&mut self.squares).zip(FADES) {
            sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum = *sum * fade + value);
            *squares = *squares * fade * fade + 1.0;
        }
    }

    /// What each sum is multiplied by, so that unrelated items give it the length 1.
    #[inline(always)]
    pub fn scales(&self) -> [f32; FADES.len()] {
        self.squares.map(|squares| 1.0 / squares.max(1.0).sqrt())
    }

    #[inline(always)]
    pub fn write(&self, out: &mut [f32]) {
        for ((out, sum), scale) in out.chunks_exact_mut(WIDTH).zip(&self.sums).zip(self.scales()) {
            out.iter_mut().zip(sum).for_each(|(out, sum)| *out = sum * scale);
        }
    }
}

//! Sends all of a worker's rows down a grown tree.
//!
//! Each split looks at every row of a block, and moves those that stand at its node. That reads
//! columns from front to back and has no branches, so it is faster than following each row.

use std::hint::select_unpredictable;

use super::matrix::Column;
use crate::simd::Level;

/// So many rows' places stay in the fastest cache.
const BLOCK: usize = 4096;

/// A split. Rows that fail keep their place, which is a leaf's number in the end.
pub(super) struct Step<'a> {
    pub column: &'a Column,
    /// For each code.
    pub passes: &'a [bool],
    pub from: u16,
    pub to: u16,
}

/// How a step's codes are tested fastest.
#[derive(Clone, Copy)]
enum Test {
    /// The codes that fail follow one another: the first, and how many more.
    Outside(u8, u8),
    /// A bit for each of up to 64 codes.
    Bits([u32; 2]),
    Table,
}

impl Test {
    fn of(passes: &[bool]) -> Self {
        let first = passes.iter().position(|it| !it).unwrap_or(0);
        let last = passes.iter().rposition(|it| !it).unwrap_or(0);
        let bits = |skip| {
            passes.iter().skip(skip).take(32).rev().fold(0, |bits, &it| bits << 1 | u32::from(it))
        };
        match passes.len() {
            ..=256 if !passes[first..=last].contains(&true) => {
                Self::Outside(first as u8, (last - first) as u8)
            }
            ..=64 => Self::Bits([0, 32].map(bits)),
            _ => Self::Table,
        }
    }
}

/// Takes the `steps` in order, from place 0, and adds the value of each row's last place to its
/// margin. Returns the number of rows at each place.
pub(super) fn add_leaves(steps: &[Step], values: &[f32], margins: &mut [f32]) -> Vec<usize> {
    let tests = Vec::from_iter(steps.iter().map(|step| Test::of(step.passes)));
    let mut counts = vec![0; values.len()];
    for (start, margins) in (0..).step_by(BLOCK).zip(margins.chunks_mut(BLOCK)) {
        let places = &mut [0; BLOCK];
        Level::current().vectorise(
            #[inline(always)]
            || {
                for (step, &test) in steps.iter().zip(&tests) {
                    match (step.column, test) {
                        (Column::Narrow(codes), Test::Outside(first, more)) => {
                            step.take(places, &codes[start..], |it| it.wrapping_sub(first) > more)
                        }
                        (Column::Narrow(codes), Test::Bits([low, high])) => {
                            step.take(places, &codes[start..], |it| {
                                (if it < 32 { low } else { high }) >> (it % 32) & 1 == 1
                            })
                        }
                        (Column::Narrow(codes), _) => step.look_up(places, &codes[start..]),
                        (Column::Wide(codes), _) => step.look_up(places, &codes[start..]),
                    }
                }
            },
        );
        for (margin, &place) in margins.iter_mut().zip(&*places) {
            *margin += values[usize::from(place)];
            counts[usize::from(place)] += 1;
        }
    }
    counts
}

impl Step<'_> {
    #[inline(always)]
    fn take(&self, places: &mut [u16], codes: &[u8], passes: impl Fn(u8) -> bool) {
        let (from, to) = (self.from, self.to);
        for (place, &code) in places.iter_mut().zip(codes) {
            *place = if (*place == from) & passes(code) { to } else { *place };
        }
    }

    /// Looking a code up takes long, so only the rows at the node are visited.
    #[inline(always)]
    fn look_up<C: Copy + Into<usize>>(&self, places: &mut [u16; BLOCK], codes: &[C]) {
        let (from, to) = (self.from, self.to);
        for (places, codes) in places.as_chunks_mut::<32>().0.iter_mut().zip(codes.chunks(32)) {
            let mut waiting = u32::MAX >> (32 - codes.len());
            waiting &= (0..32).fold(0, |bits, row| bits | u32::from(places[row] == from) << row);
            while waiting != 0 {
                let row = waiting.trailing_zeros() as usize;
                places[row] = select_unpredictable(self.passes[codes[row].into()], to, from);
                waiting &= waiting - 1;
            }
        }
    }
}

//! A first try at the nearest centre, with points and centres rounded to 16-bit integers.
//!
//! Integers take a quarter of the memory and half of the instructions, and their arithmetic is
//! exact. Rounding moves each vector by a known distance at most, so where one centre wins by more
//! than that, it is the nearest. The other points are left to the [search](super::search).

use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::search::Nearest;
use super::{DenseRows, Space};
use crate::simd::{Integers, Level, Vnni, WithIntegers, prefetch};

/// Centres and point vectors in a tile of sums, which stays in registers.
const TILE: (usize, usize) = (5, 2);
/// The words in the widest vector.
const MAX_LANES: usize = 16;
/// The grid is a ball of this many steps around the mean, so that scores fit an `i32`.
const RADIUS: f64 = 32_000.0;
/// The ball's radius, in root mean square distances of the points from their mean.
const DEVIATIONS: f64 = 4.0;
/// More than `f32` loses of a distance on the grid, in steps.
const ROOT_ERROR: f64 = 0.02;
/// Stands for the squared norm of a point outside the ball.
const OUTSIDE: u32 = u32::MAX;

/// One worker's points on the grid.
pub(super) struct Grid {
    /// The length of a step, in the points' units.
    unit: f64,
    /// What a column's offset from its mean is multiplied by.
    factors: Vec<f64>,
    /// Coordinates, two to a word, and room to load a whole vector from the last of them.
    points: Vec<u32>,
    squared_norms: Vec<u32>,
}

/// Centres on the grid. A score is half of the squared distance less the point's squared norm.
pub(super) struct Centres {
    /// For each tile, for each word, the centres' negated coordinates.
    tiles: Vec<[u32; TILE.0]>,
    half_norms: Vec<[u32; TILE.0]>,
    /// A centre outside the ball is drawn in to its edge, which is nearer to all points inside.
    is_inside: Vec<bool>,
}

impl Grid {
    /// `total` counts the points of all workers.
    pub fn new(space: &Space, points: &DenseRows, total: u64) -> Self {
        let unit = (DEVIATIONS * space.reach() / (total as f64).sqrt()).max(1e-120) / RADIUS;
        let factors = space.metric().weights().iter().map(|weight| weight.sqrt() / unit).collect();
        let grid = Self { unit, factors, points: Vec::new(), squared_norms: Vec::new() };
        let mut words = vec![0; grid.words() * points.len() + MAX_LANES];
        let mut squared_norms = vec![OUTSIDE; points.len()];
        Level::current().vectorise(
            #[inline(always)]
            || {
                let places = words.chunks_exact_mut(grid.words()).zip(&mut squared_norms);
                for (point, (words, norm)) in points.iter().zip(places) {
                    if space.metric().squared(point, space.means()) <= (RADIUS * unit).powi(2) {
                        *norm = grid.round(space, point, 1.0, words);
                    }
                }
            },
        );
        Self { points: words, squared_norms, ..grid }
    }

    pub fn place(&self, space: &Space, centres: &DenseRows) -> Centres {
        let (count, mut words) = (centres.len().div_ceil(TILE.0), vec![0; self.words()]);
        let mut tiles = vec![[0; TILE.0]; count * words.len()];
        let (mut half_norms, mut is_inside) = (vec![[i32::MAX as u32; TILE.0]; count], Vec::new());
        for (index, centre) in centres.iter().enumerate() {
            let (tile, slot) = (index / TILE.0, index % TILE.0);
            let room = RADIUS * self.unit / space.metric().squared(centre, space.means()).sqrt();
            is_inside.push(room >= 1.0);
            half_norms[tile][slot] = self.round(space, centre, -room.min(1.0), &mut words) / 2;
            let rows = tiles[tile * words.len()..].iter_mut();
            rows.zip(&words).for_each(|(row, &word)| row[slot] = word);
        }
        Centres { tiles, half_norms, is_inside }
    }

    /// Tells `found` the nearest centre of each of the `chosen` points, if the grid can tell.
    pub fn screen(
        &self,
        level: Level,
        vnni: Option<Vnni>,
        centres: &Centres,
        chosen: &[usize],
        found: impl FnMut(usize, Option<Nearest>),
    ) {
        level.dispatch_integers(Screen { grid: self, centres, chosen, vnni, found });
    }

    fn words(&self) -> usize {
        self.factors.len().div_ceil(2)
    }

    #[inline(always)]
    fn point(&self, row: usize) -> &[u32] {
        &self.points[row * self.words()..][..self.words()]
    }

    /// Puts the points of `rows` in the lanes of one `vector` of each of `columns`.
    #[inline(always)]
    fn transpose<S: Integers>(
        &self,
        simd: S,
        rows: &[usize],
        columns: &mut [[S::u32s; TILE.1]],
        vector: usize,
    ) {
        let lanes = S::U32_LANES;
        for (start, columns) in (0..).step_by(lanes).zip(columns.chunks_exact_mut(lanes)) {
            let mut square = [simd.splat_u32s(0); MAX_LANES];
            for (lane, words) in square[..lanes].iter_mut().enumerate() {
                let from = rows.get(lane).map_or(0, |row| row * self.words()) + start;
                *words = pod_read_unaligned(cast_slice(&self.points[from..][..lanes]));
            }
            // Each round moves one bit of the row's number into the lane's.
            for _ in 0..lanes.ilog2() {
                let before = square;
                for at in 0..lanes / 2 {
                    [square[2 * at], square[2 * at + 1]] =
                        simd.interleave(before[at], before[at + lanes / 2]);
                }
            }
            columns.iter_mut().zip(square).for_each(|(column, words)| column[vector] = words);
        }
    }

    /// Rounds `scale` times a vector into `words`, and returns their squared norm.
    #[inline(always)]
    fn round(&self, space: &Space, vector: &[f64], scale: f64, words: &mut [u32]) -> u32 {
        // A sum with this has the nearest integer in its low bits.
        const ROUNDER: f64 = (3_u64 << 51) as f64;
        let coordinates: &mut [i16] = cast_slice_mut(words);
        let inputs = vector.iter().zip(space.means()).zip(&self.factors);
        for (coordinate, ((value, mean), factor)) in coordinates.iter_mut().zip(inputs) {
            *coordinate = ((value - mean) * scale * factor + ROUNDER).to_bits() as i16;
        }
        coordinates.iter().map(|&it| i32::from(it).pow(2)).sum::<i32>() as u32
    }
}

struct Screen<'a, F> {
    grid: &'a Grid,
    centres: &'a Centres,
    chosen: &'a [usize],
    vnni: Option<Vnni>,
    found: F,
}

impl<F: FnMut(usize, Option<Nearest>)> WithIntegers for Screen<'_, F> {
    #[inline(always)]
    fn run<S: Integers>(mut self, simd: S) {
        let Screen { grid, centres, chosen, vnni, .. } = self;
        let lanes = TILE.1 * S::U32_LANES;
        // A centre's number takes the place of its score's lowest bits.
        let mask = (centres.half_norms.len() * TILE.0).next_power_of_two() as u32 - 1;
        // Point and centre each move by at most half a step in every column.
        let error = (grid.factors.len() as f64).sqrt() + 0.01;
        let padded = grid.words().next_multiple_of(S::U32_LANES);
        let mut columns = vec![[simd.splat_u32s(0); TILE.1]; padded];
        for (number, group) in chosen.chunks(lanes).enumerate() {
            let mut norms = [0; TILE.1 * MAX_LANES];
            norms.iter_mut().zip(group).for_each(|(norm, &row)| *norm = grid.squared_norms[row]);
            for (vector, rows) in group.chunks(S::U32_LANES).enumerate() {
                grid.transpose(simd, rows, &mut columns, vector);
            }
            let upcoming = chosen.get((number + 1) * lanes..).unwrap_or_default();
            let upcoming = upcoming.iter().take(lanes).map(|&row| grid.point(row));
            let columns = &columns[..grid.words()];
            // Each arm is compiled for its own case.
            let keys = match vnni {
                Some(vnni) => lowest_two(simd, Some(vnni), centres, columns, mask, upcoming),
                None => lowest_two(simd, None, centres, columns, mask, upcoming),
            };
            let [first, second] = [&keys[0], &keys[1]].map(|keys| cast_slice::<_, i32>(keys));
            let [mut uppers, mut lowers] = [[0.0; TILE.1 * MAX_LANES]; 2];
            for lane in 0..lanes {
                let norm = f64::from(norms[lane]);
                let squared = |score: f64| (norm + 2.0 * score) as f32;
                let upper = root(squared(f64::from(first[lane]) + f64::from(mask + 1)));
                let lower = root(squared(f64::from(second[lane]) - f64::from(mask)));
                (uppers[lane], lowers[lane]) = (
                    (upper + error + ROOT_ERROR) * grid.unit,
                    (lower - error - ROOT_ERROR) * grid.unit,
                );
            }
            for (lane, &row) in group.iter().enumerate() {
                let (centre, upper, lower) =
                    (first[lane] as u32 & mask, uppers[lane], lowers[lane]);
                let is_sure =
                    upper < lower && norms[lane] != OUTSIDE && centres.is_inside[centre as usize];
                (self.found)(row, is_sure.then_some(Nearest { centre, upper, lower }));
            }
        }
    }
}

#[inline(always)]
fn root(squared: f32) -> f64 {
    f64::from(squared.max(0.0).sqrt())
}

/// The lowest and the second lowest score of the point in each lane of `columns`. The `upcoming`
/// points are fetched from memory meanwhile.
#[inline(always)]
fn lowest_two<'a, S: Integers>(
    simd: S,
    vnni: Option<Vnni>,
    centres: &Centres,
    columns: &[[S::u32s; TILE.1]],
    mask: u32,
    mut upcoming: impl Iterator<Item = &'a [u32]>,
) -> [[S::i32s; TILE.1]; 2] {
    let [mut first, mut second] = [[simd.splat_i32s(i32::MAX); TILE.1]; 2];
    let fetches_per_tile = (TILE.1 * S::U32_LANES).div_ceil(centres.half_norms.len());
    let mut centre = 0;
    for (tile, half_norms) in centres.tiles.chunks_exact(columns.len()).zip(&centres.half_norms) {
        upcoming.by_ref().take(fetches_per_tile).for_each(prefetch);
        let mut scores = [[simd.splat_u32s(0); TILE.1]; TILE.0];
        for slot in 0..TILE.0 {
            scores[slot] = [simd.splat_u32s(half_norms[slot]); TILE.1];
        }
        for (column, words) in columns.iter().zip(tile) {
            for (scores, &word) in scores.iter_mut().zip(words) {
                let word = simd.splat_u32s(word);
                for (score, &values) in scores.iter_mut().zip(column) {
                    *score = simd.add_dot_pairs(vnni, *score, values, word);
                }
            }
        }
        for scores in scores {
            for (at, score) in scores.into_iter().enumerate() {
                let high = simd.and_u32s(score, simd.splat_u32s(!mask));
                let key: S::i32s = cast(simd.or_u32s(high, simd.splat_u32s(centre)));
                second[at] = simd.min_i32s(second[at], simd.max_i32s(first[at], key));
                first[at] = simd.min_i32s(first[at], key);
            }
            centre += 1;
        }
    }
    [first, second]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kmeans::space::Moments;
    use crate::random::Random;

    #[test]
    fn what_the_grid_decides_is_true_and_it_decides_most() {
        for (seed, level) in (0..12).flat_map(|seed| Level::tested().map(move |it| (seed, it))) {
            let mut random = Random::new(seed);
            let (width, k) = (1 + random.below(40), 1 + random.below(30));
            let mut rows = |count: usize, outlier: f64| {
                let scale = |at: usize| if at < width { outlier } else { 1.0 };
                DenseRows::new(
                    width,
                    (0..width * count).map(|at| 1e6 + scale(at) * random.normal()).collect(),
                )
            };
            let (points, centres) = (rows(300, 8.0), rows(k + 1, 9.0));
            let space = Space::new(&Moments::of(&points), seed % 2 == 0);
            let (grid, mut decided) = (Grid::new(&space, &points, 300), 0);
            let (placed, all) = (grid.place(&space, &centres), Vec::from_iter(0..300));
            let vnni = Vnni::detect().filter(|_| seed % 3 > 0);
            grid.screen(level, vnni, &placed, &all, |row, nearest| {
                let Some(Nearest { centre, upper, lower }) = nearest else { return };
                let (plain, first, second) = space.metric().nearest_two(points.row(row), &centres);
                assert_eq!(centre as usize, plain, "seed {seed}, {level}");
                assert!(first.sqrt() <= upper && lower <= second.sqrt(), "seed {seed}, {level}");
                decided += 1;
            });
            assert!(decided > 250, "seed {seed}, {level}: {decided}");
        }
    }
}

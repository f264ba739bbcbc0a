//! Finds the nearest centres of many points: screened in `f32`, decided exactly.
//!
//! The screen is a matrix product over centred, scaled copies, with one point in each lane. Its
//! rounding error has a known bound. Where the best centre does not win by more than that bound,
//! [`Metric`](super::Metric) decides, so the answer is always that of a plain `f64` scan.

use pulp::{Simd, WithSimd};

use super::{DenseRows, Space};
use crate::simd::{Level, MultiplyAdd, prefetch};

/// Centres and point vectors in a tile. Its ten sums fill both multiply-add pipes and leave AVX2
/// enough registers for the operands.
const TILE_CENTRES: usize = 5;
const TILE_VECTORS: usize = 2;
/// How far from the origin scaled points may lie: squares stay well inside the range of `f32`.
const SCALED_REACH: f64 = (1u64 << 40) as f64;
/// Covers whatever underflows in the screen.
const UNDERFLOW: f64 = 1e-25;

/// The centre nearest to a point, with bounds on distances (not squared).
#[derive(Clone, Copy, Debug)]
pub(super) struct Nearest {
    pub centre: u32,
    /// The nearest centre is at most this far.
    pub upper: f64,
    /// Every other centre is at least this far.
    pub lower: f64,
}

/// Centres laid out for searching.
pub(super) struct Search<'a> {
    space: &'a Space,
    centres: &'a DenseRows,
    level: Level,
    /// What a column's offset from its mean is multiplied by.
    factors: Vec<f64>,
    /// The length, in the points' units, of one scaled unit.
    unit: f64,
    /// A screened squared distance errs by less than this share of the two squared norms.
    tolerance: f64,
    /// For each tile, for each column, -2 times the centres' coordinates.
    tiles: Vec<[f32; TILE_CENTRES]>,
    /// For each tile, the centres' squared norms less their share of the error.
    norms: Vec<[f32; TILE_CENTRES]>,
}

impl<'a> Search<'a> {
    pub(super) fn new(space: &'a Space, centres: &'a DenseRows) -> Self {
        let (width, metric) = (centres.width(), space.metric());
        let reaches = centres.iter().map(|centre| metric.squared(centre, space.means()).sqrt());
        let unit = reaches.fold(space.reach(), f64::max).max(1e-120) / SCALED_REACH;
        let factors: Vec<f64> =
            metric.weights().iter().map(|weight| weight.sqrt() / unit).collect();
        let tolerance = 2.0 * (width + 8) as f64 * f64::from(f32::EPSILON);

        let tile_count = centres.len().div_ceil(TILE_CENTRES);
        let mut tiles = vec![[0.0; TILE_CENTRES]; tile_count * width];
        let mut norms = vec![[f32::INFINITY; TILE_CENTRES]; tile_count];
        for (index, centre) in centres.iter().enumerate() {
            let (tile, slot) = (index / TILE_CENTRES, index % TILE_CENTRES);
            let mut norm = 0.0;
            for column in 0..width {
                let scaled = (centre[column] - space.means()[column]) * factors[column];
                tiles[tile * width + column][slot] = -2.0 * scaled as f32;
                norm += scaled * scaled;
            }
            norms[tile][slot] = (norm * (1.0 - tolerance)) as f32;
        }
        Search { space, centres, level: Level::current(), factors, unit, tolerance, tiles, norms }
    }

    /// Tells `found` the nearest centre of every one of `points`, in order.
    pub(super) fn all(&self, points: &DenseRows, mut found: impl FnMut(usize, Nearest)) {
        const BLOCK: usize = 4096;
        let mut chosen = Vec::with_capacity(BLOCK);
        for start in (0..points.len()).step_by(BLOCK) {
            chosen.clear();
            chosen.extend(start..points.len().min(start + BLOCK));
            self.some(points, &chosen, &mut found);
        }
    }

    /// Tells `found` the nearest centre of each of the `chosen` points, in order.
    pub(super) fn some(
        &self,
        points: &DenseRows,
        chosen: &[usize],
        found: impl FnMut(usize, Nearest),
    ) {
        self.level.dispatch(Kernel { search: self, points, chosen, found });
    }

    /// Turns what the screen saw of a point into its exact nearest centre.
    #[inline(always)]
    fn decide(&self, point: &[f64], norm: f32, centre: u32, first: f32, second: f32) -> Nearest {
        let index = centre as usize;
        let norm = f64::from(norm);
        let centre_norm =
            f64::from(self.norms.as_flattened()[index]) * (1.0 + 2.0 * self.tolerance);
        let at_least = |score: f32| f64::from(score) + norm * (1.0 - self.tolerance) - UNDERFLOW;
        let upper = at_least(first) + 2.0 * (self.tolerance * (norm + centre_norm) + UNDERFLOW);
        let lower = at_least(second);
        if upper < lower {
            return Nearest {
                centre,
                upper: upper.sqrt() * self.unit,
                lower: lower.sqrt() * self.unit,
            };
        }
        let (centre, first, second) = self.space.metric().nearest_two(point, self.centres);
        Nearest { centre: centre as u32, upper: first.sqrt(), lower: second.sqrt() }
    }
}

struct Kernel<'a, F> {
    search: &'a Search<'a>,
    points: &'a DenseRows,
    chosen: &'a [usize],
    found: F,
}

impl<F: FnMut(usize, Nearest)> WithSimd for Kernel<'_, F> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let Kernel { search, points, chosen, .. } = self;
        let lanes = TILE_VECTORS * S::F32_LANES;
        let mut scaled = vec![0.0f32; points.width()];
        let mut columns = vec![[simd.splat_f32s(0.0); TILE_VECTORS]; points.width()];
        for (number, group) in chosen.chunks(lanes).enumerate() {
            for (lane, &row) in group.iter().enumerate() {
                let inputs = points.row(row).iter().zip(search.space.means()).zip(&search.factors);
                for (scaled, ((value, mean), factor)) in scaled.iter_mut().zip(inputs) {
                    *scaled = ((value - mean) * factor) as f32;
                }
                for (column, &scaled) in columns.iter_mut().zip(&scaled) {
                    bytemuck::cast_slice_mut(column)[lane] = scaled;
                }
            }
            let upcoming = chosen.iter().skip((number + 1) * lanes).take(lanes);
            let best = screen(simd, search, &columns, upcoming.map(|&row| points.row(row)));
            let [norms, first, second] = [&best.norms, &best.first, &best.second]
                .map(|vectors| bytemuck::cast_slice(vectors));
            let centres: &[u32] = bytemuck::cast_slice(&best.centres);
            for (lane, &row) in group.iter().enumerate() {
                let point = points.row(row);
                let nearest =
                    search.decide(point, norms[lane], centres[lane], first[lane], second[lane]);
                (self.found)(row, nearest);
            }
        }
    }
}

/// For each lane: its point's squared norm, its two lowest scores, and who had the lowest.
struct Best<S: Simd> {
    norms: [S::f32s; TILE_VECTORS],
    first: [S::f32s; TILE_VECTORS],
    second: [S::f32s; TILE_VECTORS],
    centres: [S::u32s; TILE_VECTORS],
}

/// Scores every centre against the points in `columns`. A score is the squared distance less the
/// point's squared norm. The `upcoming` points are fetched from memory meanwhile.
#[inline(always)]
fn screen<'a, S: Simd>(
    simd: S,
    search: &Search,
    columns: &[[S::f32s; TILE_VECTORS]],
    mut upcoming: impl Iterator<Item = &'a [f64]>,
) -> Best<S> {
    let mut best = Best::<S> {
        norms: [simd.splat_f32s(0.0); TILE_VECTORS],
        first: [simd.splat_f32s(f32::INFINITY); TILE_VECTORS],
        second: [simd.splat_f32s(f32::INFINITY); TILE_VECTORS],
        centres: [simd.splat_u32s(0); TILE_VECTORS],
    };
    for column in columns {
        for (norm, &values) in best.norms.iter_mut().zip(column) {
            *norm = simd.multiply_add(values, values, *norm);
        }
    }
    let fetches_per_tile = (TILE_VECTORS * S::F32_LANES).div_ceil(search.norms.len());
    let mut centre = simd.splat_u32s(0);
    for (tile, norms) in search.tiles.chunks_exact(columns.len()).zip(&search.norms) {
        upcoming.by_ref().take(fetches_per_tile).for_each(prefetch);
        let mut scores = [[simd.splat_f32s(0.0); TILE_VECTORS]; TILE_CENTRES];
        for slot in 0..TILE_CENTRES {
            scores[slot] = [simd.splat_f32s(norms[slot]); TILE_VECTORS];
        }
        for (column, coordinates) in columns.iter().zip(tile) {
            for (scores, &coordinate) in scores.iter_mut().zip(coordinates) {
                let coordinate = simd.splat_f32s(coordinate);
                for (score, &values) in scores.iter_mut().zip(column) {
                    *score = simd.multiply_add(values, coordinate, *score);
                }
            }
        }
        for scores in scores {
            for (vector, score) in scores.into_iter().enumerate() {
                let first = best.first[vector];
                let wins = simd.less_than_f32s(score, first);
                best.centres[vector] = simd.select_u32s(wins, centre, best.centres[vector]);
                best.second[vector] =
                    simd.min_f32s(best.second[vector], simd.max_f32s(first, score));
                best.first[vector] = simd.min_f32s(first, score);
            }
            centre = simd.add_u32s(centre, simd.splat_u32s(1));
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kmeans::space::Moments;
    use crate::random::Random;

    /// Few distinct values in each column, so that ties abound, at wild offsets and scales.
    fn awkward_rows(random: &mut Random, width: usize, len: usize) -> DenseRows {
        let mut power = |range: usize| 10f64.powi(random.below(2 * range) as i32 - range as i32);
        let shapes: Vec<_> = (0..width).map(|_| (power(13), power(8))).collect();
        let mut rows = DenseRows::zeros(width, len);
        for row in rows.iter_mut() {
            let stretch = if random.below(40) == 0 { 1e30 } else { 1.0 };
            for (value, (offset, scale)) in row.iter_mut().zip(&shapes) {
                *value = offset + scale * stretch * random.below(7) as f64;
            }
        }
        rows
    }

    #[test]
    fn every_level_finds_what_a_plain_scan_finds_and_bounds_hold() {
        for seed in 0..60 {
            let mut random = Random::new(seed);
            let (width, k) = (1 + random.below(20), 1 + random.below(13));
            let points = awkward_rows(&mut random, width, 70);
            let centres = DenseRows::collect(width, points.iter().take(k));
            let space = Space::new(&Moments::of(&points), seed % 3 == 0);
            for level in Level::tested() {
                Search { level, ..Search::new(&space, &centres) }.all(&points, |row, nearest| {
                    let (centre, first, second) =
                        space.metric().nearest_two(points.row(row), &centres);
                    assert_eq!(nearest.centre as usize, centre, "seed {seed}, {level}");
                    assert!(nearest.upper >= first.sqrt() && nearest.lower <= second.sqrt());
                });
            }
        }
    }
}

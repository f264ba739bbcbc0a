//! A worker's part in choosing the first centres: drawing candidates, and weighing them.

use super::pool::Pool;
use super::search::Search;
use super::{DenseRows, Points};
use crate::random::Random;
use crate::simd::Level;

/// Points whose draws are made together.
const BLOCK: usize = 1024;
/// A sample of at least this many points for each candidate tells their weights well enough.
const SAMPLE_PER_CANDIDATE: u64 = 100;

/// Draws points in proportion to their squared distance from a growing set of candidates.
#[derive(Default)]
pub(super) struct Sampler {
    /// Each point's squared distance from the candidates when it was last measured. It can only
    /// have fallen since.
    bounds: Vec<f64>,
}

impl Sampler {
    /// Weighted sampling without replacement: the lowest exponential draws over weights win
    /// (Efraimidis and Spirakis), which needs no total weight and so no second pass. Only a point
    /// that would win with its bound is measured again. Without candidates all points weigh 1.
    pub fn draw(
        &mut self,
        points: &Points,
        candidates: &DenseRows,
        count: usize,
        random: Random,
    ) -> Pool {
        let (Points { rows, space, .. }, mut pool) = (points, Pool::new(count));
        if self.bounds.is_empty() && !candidates.is_empty() {
            self.bounds = vec![0.0; rows.len()];
            Level::current().vectorise(
                #[inline(always)]
                || {
                    for (bound, point) in self.bounds.iter_mut().zip(rows.iter()) {
                        *bound = space.metric().squared(point, candidates.row(0));
                    }
                },
            );
        }
        let search = (!candidates.is_empty()).then(|| Search::new(space, candidates));
        let (mut units, mut chosen) = ([0.0; BLOCK], Vec::new());
        for (start, ids) in (0..).step_by(BLOCK).zip(points.ids.chunks(BLOCK)) {
            draw_units(random, ids, &mut units);
            let weight = |bounds: &[f64], row: usize| bounds.get(row).copied().unwrap_or(1.0);
            // The exponential draw is at least its unit, which spares nearly every logarithm.
            let (threshold, block) = (pool.threshold(), start..start + ids.len());
            chosen.clear();
            chosen.extend(
                block.filter(|&row| units[row - start] / weight(&self.bounds, row) < threshold),
            );
            if let Some(search) = &search {
                search.some(rows, &chosen, |row, nearest| {
                    let candidate = candidates.row(nearest.centre as usize);
                    self.bounds[row] = space.metric().squared(rows.row(row), candidate);
                });
            }
            for &row in &chosen {
                let (unit, weight) = (units[row - start], weight(&self.bounds, row));
                if unit / weight < pool.threshold() {
                    pool.offer(-(-unit).ln_1p() / weight, rows.row(row));
                }
            }
        }
        pool
    }
}

/// How many of this worker's points are nearest to each candidate. Many points are counted by a sample.
pub(super) fn weigh(points: &Points, candidates: &DenseRows, random: Random) -> Vec<u64> {
    let one_in = (points.total() / (SAMPLE_PER_CANDIDATE * candidates.len() as u64)).max(1);
    let (search, mut sizes) = (Search::new(&points.space, candidates), vec![0; candidates.len()]);
    let (mut units, mut chosen) = ([0.0; BLOCK], Vec::new());
    for (start, ids) in (0..).step_by(BLOCK).zip(points.ids.chunks(BLOCK)) {
        draw_units(random, ids, &mut units);
        let is_drawn = |row: &usize| units[row - start] * (one_in as f64) < 1.0;
        chosen.extend((start..start + ids.len()).filter(is_drawn));
    }
    search.some(&points.rows, &chosen, |_, nearest| sizes[nearest.centre as usize] += one_in);
    sizes
}

/// A uniform draw for each of `ids`.
fn draw_units(random: Random, ids: &[u64], units: &mut [f64]) {
    Level::current().vectorise(
        #[inline(always)]
        || {
            for (unit, &id) in units.iter_mut().zip(ids) {
                *unit = random.at(id).unit();
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kmeans::Space;
    use crate::kmeans::space::Moments;

    fn points(count: usize) -> Points {
        let mut random = Random::new(1);
        let rows = DenseRows::new(3, (0..3 * count).map(|_| random.normal().powi(3)).collect());
        let space = Space::new(&Moments::of(&rows), false);
        Points { rows, ids: (0..count as u64).collect(), space, total: count as u64 }
    }

    #[test]
    fn stale_bounds_draw_what_measuring_every_point_draws() {
        let (points, mut sampler) = (points(5000), Sampler::default());
        let mut candidates = DenseRows::collect(3, points.rows.iter().take(1));
        for round in 0..4 {
            let (random, mut plain) = (Random::new(round), Pool::new(20));
            for (id, point) in (0..).zip(points.rows.iter()) {
                let (_, squared) = points.space.metric().nearest(point, candidates.iter());
                plain.offer(-(-random.at(id).unit()).ln_1p() / squared, point);
            }
            let drawn = sampler.draw(&points, &candidates, 20, random).rows(3);
            assert_eq!(drawn, plain.rows(3), "round {round}");
            candidates.append(&drawn);
        }
    }

    #[test]
    fn weights_are_exact_for_few_points_and_close_for_many() {
        for (count, tolerance) in [(700, 0.0), (20_000, 0.07)] {
            let points = points(count);
            let (candidates, mut plain) =
                (DenseRows::collect(3, points.rows.iter().take(4)), [0; 4]);
            for point in points.rows.iter() {
                plain[points.space.metric().nearest(point, candidates.iter()).0] += 1;
            }
            for (size, plain) in weigh(&points, &candidates, Random::new(2)).into_iter().zip(plain)
            {
                assert!(size.abs_diff(plain) as f64 <= tolerance * count as f64, "{size}, {plain}");
            }
        }
    }
}

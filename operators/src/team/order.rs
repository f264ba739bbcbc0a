//! Order among the values of all workers, found without bringing them together.

use super::Team;
use crate::wire::Wire;

/// About so many keys are counted in a round of a selection.
const PROBES: usize = 256;
/// Each worker offers so many of its keys as borders between the workers.
const SAMPLE: usize = 256;

impl Team {
    /// Finds the key at each of `ranks`, from 0, among the keys of all workers. `count_up_to` says
    /// how many of this worker's are at most a given one. A rank past the last gives `greatest`.
    ///
    /// ```
    /// use operators::team::{self, TeamConfig};
    ///
    /// let medians = team::execute(TeamConfig::threads(2), |team| {
    ///     let keys: &[u128] = [&[10, 50][..], &[20, 30, 40]][team.index()];
    ///     team.select(&[2], 100, |key| keys.partition_point(|&it| it <= key) as u64)[0]
    /// })?;
    /// assert_eq!(medians, [30, 30]);
    /// # Ok::<(), team::ClusterError>(())
    /// ```
    pub fn select(
        &mut self,
        ranks: &[u64],
        greatest: u128,
        count_up_to: impl Fn(u128) -> u64,
    ) -> Vec<u128> {
        let (mut bounds, each) =
            (vec![(0, greatest); ranks.len()], PROBES.div_ceil(ranks.len().max(1)));
        let probes = |(low, high): (u128, u128)| {
            let step = (high - low) / (each as u128 + 1);
            (1..=each as u128).map(move |nth| low + (nth * step).max(nth - 1).min(high - low))
        };
        while bounds.iter().any(|(low, high)| low < high) {
            let counts = bounds.iter().flat_map(|&it| probes(it)).map(&count_up_to);
            let counts = self.all_sum(counts.collect());
            for ((bound, rank), counts) in bounds.iter_mut().zip(ranks).zip(counts.chunks(each)) {
                for (key, count) in probes(*bound).zip(counts) {
                    match count > rank {
                        true => bound.1 = bound.1.min(key),
                        false => bound.0 = key.saturating_add(1).min(bound.1),
                    }
                }
            }
        }
        bounds.into_iter().map(|(key, _)| key).collect()
    }

    /// Sorts the `values` of all workers by `key`, and gives each worker about as many, worker 0 the
    /// least. Values with one key end on one worker.
    pub fn sort_by_key<T: Wire, K: Wire + Ord>(
        &mut self,
        mut values: Vec<T>,
        key: impl Fn(&T) -> K,
    ) -> Vec<T> {
        values.sort_by_key(&key);
        let borders = self.borders(values.iter().map(|value| (value, 1)), &key);
        let mut pieces =
            Vec::from_iter(borders.iter().rev().map(|border| {
                values.split_off(values.partition_point(|value| key(value) < *border))
            }));
        values.shrink_to_fit();
        pieces.push(values);
        pieces.reverse();
        pieces.resize(self.peers(), Vec::new());
        let mut values = Vec::from_iter(self.exchange(pieces).into_iter().flatten());
        // The stable sort merges runs that are in order.
        values.sort_by_key(key);
        values
    }

    /// The first key of each worker after worker 0, so that all get about the same weight. `sorted`
    /// are this worker's values with their weights. With few keys, the last workers get no border.
    pub fn borders<T, K: Wire + Ord>(
        &mut self,
        sorted: impl Iterator<Item = (T, u64)> + Clone,
        key: impl Fn(T) -> K,
    ) -> Vec<K> {
        let step = sorted.clone().map(|it| it.1).sum::<u64>().div_ceil(SAMPLE as u64).max(1);
        let mut sample: Vec<(K, u64)> = Vec::new();
        for (value, weight) in sorted {
            match sample.last_mut().filter(|last| last.1 < step) {
                Some(last) => last.1 += weight,
                None => sample.push((key(value), weight)),
            }
        }
        let peers = self.peers() as u64;
        let borders = self.gather(sample).map(|samples| {
            let mut all = Vec::from_iter(samples.into_iter().flatten());
            all.sort();
            let (total, mut before) = (all.iter().map(|it| it.1).sum::<u64>(), 0);
            let mut borders = Vec::new();
            for (key, weight) in all {
                let next = borders.len() as u64 + 1;
                if next < peers && before > 0 && (2 * before + weight) * peers >= 2 * total * next {
                    borders.push(key);
                }
                before += weight;
            }
            borders
        });
        self.broadcast(borders).to_vec()
    }
}

#[cfg(test)]
mod tests {
    use crate::random::Random;
    use crate::team::{TeamConfig, execute};

    #[test]
    fn selecting_and_sorting_agree_with_one_sorted_list() {
        for (count, spread) in [(0, 1), (2, 1), (3000, 7), (3000, 1 << 60)] {
            let own = |worker: usize| {
                let mut random = Random::new(worker as u64);
                // The first worker has none, and the others have unequal shares.
                let keys = (0..count * worker).map(|_| u128::MAX - random.below(spread) as u128);
                let mut keys = Vec::from_iter(keys);
                keys.sort_unstable();
                keys
            };
            let mut all = Vec::from_iter((0..3).flat_map(own));
            all.sort_unstable();
            for step in [17, 4000] {
                let ranks = Vec::from_iter((0..all.len() as u64).step_by(step));
                let results = execute(TeamConfig::threads(3), |team| {
                    let keys = own(team.index());
                    let count = |key| keys.partition_point(|&it| it <= key) as u64;
                    (team.select(&ranks, u128::MAX, count), team.sort_by_key(keys, |&key| key))
                });
                let (selected, sorted): (Vec<_>, Vec<_>) = results.unwrap().into_iter().unzip();
                assert_eq!(selected[2], Vec::from_iter(all.iter().copied().step_by(step)));
                assert_eq!(sorted.concat(), all);
                assert!(
                    sorted.windows(2).all(|it| it[1].is_empty() || it[0].last() < it[1].first())
                );
                assert!(spread < 8 || sorted.iter().all(|it| it.len().abs_diff(count) < 100));
            }
        }
    }
}

//! Recognising the clusters of one model in the next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{DenseRows, Metric};

/// For each of the `new` centres, the `old` centre that it continues, if one is left for it.
///
/// The closest pairs are matched first. Unlike the assignment of least total cost, this never
/// takes an identity away from a cluster that stayed where it was.
pub fn match_centres(metric: &Metric, old: &DenseRows, new: &DenseRows) -> Vec<Option<usize>> {
    let mut taken = vec![false; old.len()];
    let nearest_free = |taken: &[bool], centre: usize| {
        let free = (0..old.len()).filter(|&index| !taken[index]);
        // Distances are not negative, so their bits sort as they do.
        let pair =
            |index| (metric.squared(new.row(centre), old.row(index)).to_bits(), centre, index);
        free.map(pair).min().map(Reverse)
    };
    let mut pairs: BinaryHeap<_> =
        (0..new.len()).filter_map(|centre| nearest_free(&taken, centre)).collect();
    let mut matches = vec![None; new.len()];
    while let Some(Reverse((_, centre, index))) = pairs.pop() {
        if std::mem::replace(&mut taken[index], true) {
            pairs.extend(nearest_free(&taken, centre));
        } else {
            matches[centre] = Some(index);
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(old: &[f64], new: &[f64]) -> Vec<Option<usize>> {
        match_centres(
            &Metric::euclidean(1),
            &DenseRows::new(1, old.to_vec()),
            &DenseRows::new(1, new.to_vec()),
        )
    }

    #[test]
    fn clusters_that_stayed_keep_their_identity_when_one_jumps_past_them() {
        assert_eq!(matches(&[0.0, 1.0, 2.0], &[1.0, 2.0, 3.0]), [Some(1), Some(2), Some(0)]);
    }

    #[test]
    fn surplus_centres_on_either_side_stay_unmatched() {
        assert_eq!(matches(&[5.0], &[4.0, 5.1]), [None, Some(0)]);
        assert_eq!(matches(&[0.0, 5.0], &[4.0]), [Some(1)]);
    }
}

//! Gives some places of a list to items with no events, so that they get their first.

use operators::random::Random;
use operators::topn::{Mask, Slot};

/// The most places in one list.
const MAX_PLACES: usize = 100;
/// The most items that are drawn and then found unfit.
const MAX_REFUSALS: usize = 200;

/// Evenly spaced places among the first `length`, counted from 0. The top place is only among them
/// if all are, and a share that is not a whole number of places is met on average.
pub(super) fn places(share: f64, length: usize, random: &mut Random) -> Vec<usize> {
    let phase = random.unit();
    let place = |nth: usize| ((nth as f64 + phase) / share) as usize;
    let mut places =
        Vec::from_iter((0..MAX_PLACES).map(place).take_while(|&it| share > 0.0 && it < length));
    if length > 1 && places.first() == Some(&0) && places.get(1) != Some(&1) {
        places[0] = 1;
    }
    places
}

/// Up to `count` of the `items` that `admit` takes, each as likely as any other.
pub(super) fn draw<T>(
    mut items: Mask,
    count: usize,
    random: &mut Random,
    mut admit: impl FnMut(Slot) -> Option<T>,
) -> Vec<T> {
    let draws = (1..=items.count()).rev().take(count + MAX_REFUSALS).filter_map(|left| {
        let slot = items.nth(random.below(left))?;
        items.remove(slot);
        admit(slot)
    });
    draws.take(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_is_met_on_average_and_spares_the_top_place() {
        for (share, expected) in [(0.0, 0.0), (0.05, 0.5), (0.2, 2.0), (0.25, 2.5), (1.0, 10.0)] {
            let lists =
                Vec::from_iter((0..2000).map(|seed| places(share, 10, &mut Random::new(seed))));
            let mean = lists.iter().map(Vec::len).sum::<usize>() as f64 / 2000.0;
            assert!((mean - expected).abs() < 0.05, "{share}: {mean}");
            assert!(
                lists
                    .iter()
                    .all(|it| it.is_sorted_by(|a, b| a < b) && (share == 1.0 || !it.contains(&0)))
            );
        }
    }
}

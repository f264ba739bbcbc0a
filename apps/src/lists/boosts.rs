//! Raises or lowers the items of some tags.

use operators::topn::{Slot, SlotSet};

use crate::catalogue::ItemIndex;

/// What a list's scores are, which says how to multiply their odds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Scale {
    /// They are taken for odds. A negative one is divided, so that a boost always raises.
    #[default]
    Odds,
    /// From 0 to 1.
    Chance,
}

#[derive(Default)]
pub(crate) struct Boosts<'a> {
    /// Each tag with its items and its factor.
    tags: Vec<(&'a str, &'a SlotSet, f64)>,
    pub scale: Scale,
}

impl<'a> Boosts<'a> {
    pub(super) fn new(index: &'a ItemIndex, given: &[(&'a str, f64)]) -> Self {
        let known =
            given.iter().filter_map(|&(tag, factor)| Some((tag, index.tagged(tag)?, factor)));
        Self { tags: known.collect(), scale: Scale::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// The tags that are raised, each with its items.
    pub fn raised(&self) -> impl Iterator<Item = (&'a str, &'a SlotSet)> + Clone {
        self.tags.iter().filter(|it| it.2 > 1.0).map(|&(tag, items, _)| (tag, items))
    }

    /// The most that any item's odds are multiplied by.
    pub fn greatest(&self) -> f64 {
        self.tags.iter().map(|it| it.2.max(1.0)).product()
    }

    pub fn apply(&self, slot: Slot, score: f64) -> f64 {
        let own = self.tags.iter().filter(|(_, items, _)| items.contains(slot));
        self.multiply(score, own.map(|it| it.2).product())
    }

    pub fn multiply(&self, score: f64, factor: f64) -> f64 {
        let product = match self.scale {
            _ if factor == 1.0 => return score,
            Scale::Chance if (0.0..=1.0).contains(&score) => {
                factor * score / (1.0 - score + factor * score)
            }
            _ if score < 0.0 => score / factor,
            _ => score * factor,
        };
        // JSON has no infinity.
        product.clamp(f64::MIN, f64::MAX)
    }
}

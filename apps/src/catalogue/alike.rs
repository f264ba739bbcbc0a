//! Finds items by the tags and title words that they share with others, which needs no events.

use operators::topn::{Mask, Slot, SlotSet};

use super::index::ItemIndex;
use super::items::{Catalogue, Meta};

/// The rarest so many terms are compared.
const MAX_TERMS: usize = 24;
/// About so many items are scored, and so many of each term's are looked at to find them.
const CANDIDATES: usize = 300;
const LOOKED_AT: usize = 5_000;

/// A tag with its items' slots, or a word with their numbers.
struct Term<'a> {
    items: &'a SlotSet,
    is_word: bool,
    rarity: f64,
}

/// Some `allowed` items, in no order, each with the share of the terms of `metas` that it has. A
/// rare term counts for more.
pub(crate) fn alike(
    (catalogue, index): (&Catalogue, &ItemIndex),
    metas: &[&Meta],
    allowed: &Mask,
) -> Vec<(Slot, f64)> {
    let count = allowed.count();
    if count == 0 {
        return Vec::new();
    }
    let metas = metas.iter().rev().take(MAX_TERMS);
    let tags = metas.clone().flat_map(|meta| meta.tags.iter()).filter_map(|tag| index.tagged(tag));
    let words =
        metas.filter_map(|it| it.title.as_deref()).flat_map(|it| catalogue.words().of_title(it));
    let terms = tags.map(|items| (items, false)).chain(words.map(|items| (items, true)));
    // A term that one item has to itself says nothing of any other.
    let mut terms = Vec::from_iter(terms.filter_map(|(items, is_word)| {
        let count = Some(items.count()).filter(|&count| count > 1)?;
        Some(Term { items, is_word, rarity: (1.0 + catalogue.len() as f64 / count as f64).ln() })
    }));
    terms.sort_by(|a, b| b.rarity.total_cmp(&a.rarity));
    terms.truncate(MAX_TERMS);

    let members = |term: &'_ Term<'_>| {
        let slots = term.items.slots().take(LOOKED_AT);
        let slots = slots.filter_map(|it| if term.is_word { index.slot_of(it) } else { Some(it) });
        Vec::from_iter(slots.filter(|&slot| allowed.contains(slot)).take(CANDIDATES / 3))
    };
    let mut candidates = match count <= CANDIDATES {
        true => Vec::from_iter(allowed.slots()),
        false => terms.iter().flat_map(members).take(CANDIDATES).collect(),
    };
    candidates.sort_unstable();
    candidates.dedup();
    let all: f64 = terms.iter().map(|term| term.rarity).sum();
    let scored = |slot| {
        let number = index.number_of(slot)?;
        let shared =
            terms.iter().filter(|it| it.items.contains(if it.is_word { number } else { slot }));
        Some((slot, shared.map(|term| term.rarity).sum::<f64>() / all)).filter(|it| it.1 > 0.0)
    };
    candidates.into_iter().filter_map(scored).collect()
}

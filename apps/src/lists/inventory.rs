//! What lists need to know of any model's items.

use engine::{ApiError, Request};
use operators::topn::{Mask, Slot};

use super::ranking::Ranking;
use super::rules::Filters;
use crate::catalogue::ItemIndex;
use crate::ids::Ids;

/// Fewer candidates than this are sorted, rather than looked for along a ranking.
const FEW: usize = 4096;

/// An item's id with its score.
pub(crate) type Scored<'a> = (&'a str, f64);

/// Every item of the catalogue has a row, whether or not it has events.
pub(crate) trait Inventory {
    fn item_ids(&self) -> &Ids;

    fn index(&self) -> &ItemIndex;

    /// Every row, by its number of users.
    fn items_by_users(&self) -> &Ranking;

    fn slot(&self, row: u32) -> Slot;

    fn row(&self, slot: Slot) -> u32;

    /// Whether the item may be recommended at all.
    fn is_listed(&self, row: u32) -> bool;

    /// The items on which any of these users has an event with one of these names.
    fn items_with_events(
        &self,
        request: &Request,
        users: &[&str],
        names: &[&str],
    ) -> Result<Vec<u32>, ApiError>;

    fn name(&self, slot: Slot) -> &str {
        self.item_ids().name(self.row(slot))
    }

    fn every_row(&self) -> Mask {
        Mask::first(self.item_ids().all().len())
    }

    /// Takes out of `items` those that are hidden, or fail any filter but the ranges.
    fn allowed_but_for_ranges(&self, mut items: Mask, filters: &Filters) -> Mask {
        filters.among.iter().for_each(|found| items.keep_all(found));
        self.index().narrow(&mut items, &filters.tags);
        let excluded = filters.excluded.iter().filter_map(|id| self.item_ids().find(id));
        excluded.for_each(|row| items.remove(self.slot(row)));
        items
    }

    /// Takes out of `items` those that are hidden or fail the filters.
    fn allowed(&self, items: Mask, filters: &Filters) -> Mask {
        let mut items = self.allowed_but_for_ranges(items, filters);
        self.index().narrow_to(&mut items, &filters.ranges);
        items
    }

    /// The `allowed` rows with their values, in the order of `ranking`.
    fn ranked<'a>(
        &'a self,
        ranking: &'a Ranking,
        allowed: Mask,
    ) -> Box<dyn Iterator<Item = (u32, f64)> + 'a> {
        match allowed.count() {
            ..FEW => Box::new(
                ranking.descending_among(allowed.slots().map(|slot| self.row(slot))).into_iter(),
            ),
            _ => Box::new(ranking.descending_where(move |row| allowed.contains(self.slot(row)))),
        }
    }
}

//! The items' numbers, such as price and stock, in a column for each.

use foldhash::HashMap;
use operators::topn::{Mask, Slot};

use super::items::Tag;

/// As many slots as a block of a mask has.
const BLOCK: usize = 32;

/// The values that an attribute may have, both ends included. An item that lacks it fails.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range<'a> {
    pub name: &'a str,
    pub least: f64,
    pub greatest: f64,
}

/// Holds only the blocks that have had a value, so that a rare attribute takes little room.
#[derive(Clone, Default)]
struct Column {
    /// For each block of slots, its place in `blocks`, counted from 1.
    places: Vec<u32>,
    /// NaN where an item has no value.
    blocks: Vec<[f64; BLOCK]>,
}

impl Column {
    fn place(&self, block: usize) -> Option<usize> {
        (*self.places.get(block)? as usize).checked_sub(1)
    }
}

#[derive(Clone, Default)]
pub(super) struct Attributes(HashMap<Tag, Column>);

fn block_and_lane(slot: Slot) -> (usize, usize) {
    let slot = u32::from(slot) as usize;
    (slot / BLOCK, slot % BLOCK)
}

impl Attributes {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn clear(&mut self, slot: Slot) {
        let (block, lane) = block_and_lane(slot);
        for column in self.0.values_mut() {
            column.place(block).into_iter().for_each(|place| column.blocks[place][lane] = f64::NAN);
        }
    }

    pub fn set(&mut self, slot: Slot, name: &Tag, value: f64) {
        let ((block, lane), column) =
            (block_and_lane(slot), self.0.entry(name.clone()).or_default());
        let place = column.place(block).unwrap_or_else(|| {
            column.blocks.push([f64::NAN; BLOCK]);
            column.places.resize(column.places.len().max(block + 1), 0);
            column.places[block] = column.blocks.len() as u32;
            column.blocks.len() - 1
        });
        column.blocks[place][lane] = value;
    }

    /// Whether an item is within `range`.
    pub fn test(&self, range: Range) -> impl Fn(Slot) -> bool + use<'_> {
        let (column, values) = (self.0.get(range.name), range.least..=range.greatest);
        move |slot| {
            let (block, lane) = block_and_lane(slot);
            column
                .and_then(|it| Some(it.blocks[it.place(block)?][lane]))
                .is_some_and(|it| values.contains(&it))
        }
    }

    /// Takes out of `allowed` the items that are not within `range`.
    pub fn narrow(&self, allowed: &mut Mask, Range { name, least, greatest }: Range) {
        let Some(column) = self.0.get(name) else { return *allowed = Mask::default() };
        let within = |values: &[f64; BLOCK]| {
            let bit = |lane: usize| {
                u32::from((values[lane] >= least) & (values[lane] <= greatest)) << lane
            };
            (0..BLOCK).fold(0, |bits, lane| bits | bit(lane))
        };
        operators::SimdLevel::current().vectorise(
            #[inline(always)]
            || {
                allowed.keep_by_block(|block| {
                    column.place(block).map_or(0, |it| within(&column.blocks[it]))
                })
            },
        );
    }
}

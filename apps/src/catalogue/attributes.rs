//! The items' numbers, such as price and stock, in a column for each.

use std::collections::BTreeSet;

use foldhash::HashMap;
use operators::topn::{Mask, Slot};

use super::items::Tag;

/// As many slots as a block of a mask has.
const BLOCK: usize = 32;
/// So many evenly spaced slots tell how narrow a range is.
const SAMPLE: usize = 256;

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
    /// The same by value, for narrow ranges.
    sorted: BTreeSet<(u32, Slot)>,
}

/// Never falls as the value rises. Close values share one, which halves the memory.
fn sort_key(value: f64) -> u32 {
    // Adding zero turns -0.0 into 0.0.
    let bits = (value as f32 + 0.0).to_bits();
    if bits >> 31 == 1 { !bits } else { bits | 1 << 31 }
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
        self.0.get(name).is_some_and(|column| !column.sorted.is_empty())
    }

    pub fn clear(&mut self, slot: Slot) {
        let (block, lane) = block_and_lane(slot);
        for column in self.0.values_mut() {
            let Some(place) = column.place(block) else { continue };
            let before = std::mem::replace(&mut column.blocks[place][lane], f64::NAN);
            column.sorted.remove(&(sort_key(before), slot));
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
        column.sorted.insert((sort_key(value), slot));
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

    /// Whether less than about one item in so many is within `range`.
    pub fn is_narrow(&self, range: Range, one_in: usize) -> bool {
        let slots = self.0.get(range.name).map_or(0, |column| column.places.len() * BLOCK);
        let (test, sample) =
            (self.test(range), (0..SAMPLE).map(|nth| (nth * slots / SAMPLE) as u32));
        sample.filter(|&slot| test(slot.into())).nth(SAMPLE / one_in).is_none()
    }

    /// The items within `range`, in a time that grows with their number.
    pub fn find(&self, range: Range) -> Mask {
        let (mut found, test) = (Mask::default(), self.test(range));
        let ends @ [least, greatest] = [range.least, range.greatest].map(sort_key);
        let sorted =
            self.0.get(range.name).into_iter().flat_map(|it| it.sorted.range((least, 0.into())..));
        for &(key, slot) in sorted.take_while(|&&(key, _)| key <= greatest) {
            if !ends.contains(&key) || test(slot) {
                found.insert(slot);
            }
        }
        found
    }

    /// Takes out of `allowed` the items that are not within `range`.
    pub fn scan(&self, allowed: &mut Mask, Range { name, least, greatest }: Range) {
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

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn finding_and_scanning_equal_comparing_each_value() {
        let numbers = [f64::MIN, -2.5, -0.0, 0.0, 1e-300, 19.99, 1.7e12, 1.7e12 + 1.0, f64::MAX];
        let (mut random, mut attributes, mut values) =
            (Random::new(1), Attributes::default(), [f64::NAN; 200]);
        for _ in 0..500 {
            let (slot, [value, least, greatest]) =
                (random.below(200), [0; 3].map(|_| numbers[random.below(9)]));
            attributes.clear((slot as u32).into());
            values[slot] = if random.below(4) == 0 { f64::NAN } else { value };
            if !values[slot].is_nan() {
                attributes.set((slot as u32).into(), &"a".into(), value);
            }
            let (range, mut scanned) = (Range { name: "a", least, greatest }, Mask::first(200));
            attributes.scan(&mut scanned, range);
            let expected = Vec::from_iter(
                (0..200).filter(|&at| (least..=greatest).contains(&values[at as usize])),
            );
            for mask in [scanned, attributes.find(range)] {
                assert_eq!(Vec::from_iter(mask.slots().map(u32::from)), expected);
            }
        }
    }
}

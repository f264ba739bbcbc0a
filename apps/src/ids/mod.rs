//! Numbers for names: words, users, items and categories.
//!
//! A build numbers names in sorted order, so a number depends neither on arrival nor on workers.
//! Each worker gives provisional numbers with an [`Interner`], and then all agree on final ones:
//!
//! ```
//! use apps::ids::Interner;
//! use operators::team::{self, TeamConfig};
//!
//! let numbered = team::execute(TeamConfig::threads(2), |team| {
//!     let names = [["pear", "apple"], ["fig", "pear"]][team.index()];
//!     let mut interner = Interner::default();
//!     let provisional = names.map(|name| interner.intern(name));
//!     let numbering = interner.number(team);
//!     if team.is_leader() {
//!         assert!(numbering.names.iter().eq(["apple", "fig", "pear"]));
//!     }
//!     provisional.map(|own| numbering.numbers[own as usize])
//! })?;
//! assert_eq!(numbered, [[2, 0], [1, 2]]);
//! # Ok::<(), team::ClusterError>(())
//! ```
//!
//! Worker 0 stores the names with [`Names::write`], and the other layers map them as [`Ids`].

mod names;
mod numbering;

use std::num::NonZero;
use std::sync::Arc;

use engine::{AppError, Array, Generation};
use hashbrown::HashMap;
use operators::team::Team;

pub use self::names::Names;
use self::names::span;
pub(crate) use self::numbering::NameRange;
pub use self::numbering::Numbering;

/// Gives provisional numbers to one worker's names, in the order in which they come.
#[derive(Default)]
pub struct Interner {
    names: Names,
    /// Most names fit in a word with their length, which spares a second cache miss.
    short: HashMap<u64, u32>,
    long: HashMap<String, u32>,
    /// A copy of some of `short`, by the name's value. Names that count from 0 or 1 fill it
    /// densely, and it stays in the cache where the map would not.
    by_value: Vec<Option<NonZero<u32>>>,
}

/// A name, prepared for [`Interner::resolve`].
#[derive(Clone, Copy)]
pub(crate) enum Key {
    /// A 1, and then the name's bytes; and its value if it is a plain number, or else `u32::MAX`.
    Short(u64, u32),
    Numbered(u32),
}

impl Interner {
    /// The provisional number of `name`, counting from 0.
    #[inline]
    pub fn intern(&mut self, name: &str) -> u32 {
        let key = self.key(name);
        self.resolve(key)
    }

    /// The first half of [`Self::intern`]. Resolving many keys in a row overlaps their cache misses.
    #[inline]
    pub(crate) fn key(&mut self, name: &str) -> Key {
        match name.len() {
            ..8 => {
                let (mut key, mut value) = (1, 0);
                let mut is_number = !matches!(name.as_bytes(), [] | [b'0', _, ..]);
                for byte in name.bytes() {
                    (key, value) = (key << 8 | u64::from(byte), value * 10 + u32::from(byte & 0xf));
                    is_number &= byte.is_ascii_digit();
                }
                Key::Short(key, if is_number { value } else { u32::MAX })
            }
            _ => Key::Numbered(*self.long.entry_ref(name).or_insert_with(|| self.names.push(name))),
        }
    }

    #[inline]
    pub(crate) fn resolve(&mut self, key: Key) -> u32 {
        match key {
            Key::Numbered(number) => number,
            Key::Short(_, value) if let Some(&Some(above)) = self.by_value.get(value as usize) => {
                above.get() - 1
            }
            Key::Short(key, value) => {
                let number = self.short.get(&key).copied().unwrap_or_else(|| self.add_short(key));
                if value != u32::MAX && value as usize <= 16 * self.names.len() {
                    self.by_value.resize(self.by_value.len().max(value as usize + 1), None);
                    self.by_value[value as usize] = NonZero::new(number + 1);
                }
                number
            }
        }
    }

    #[cold]
    fn add_short(&mut self, key: u64) -> u32 {
        let bytes = &key.to_be_bytes()[key.leading_zeros() as usize / 8 + 1..];
        let number = self.names.push(&String::from_utf8_lossy(bytes));
        self.short.insert(key, number);
        number
    }

    pub(crate) fn into_names(self) -> Names {
        self.names
    }

    /// Numbers the names of all workers in sorted order. Every worker must call it.
    pub fn number(self, team: &mut Team) -> Numbering {
        Numbering::of(team, self.into_names())
    }

    /// As [`Self::number`], but each worker keeps a range of the names, with about as many `uses`.
    /// It also returns the uses of those on all workers.
    pub(crate) fn number_in_ranges(
        self,
        team: &mut Team,
        uses: &[u64],
    ) -> (Vec<u32>, NameRange, Vec<u64>) {
        numbering::number_in_ranges(team, self.into_names(), |own| uses[own as usize])
    }

    pub(crate) fn len(&self) -> usize {
        self.names.len()
    }
}

/// A generation's sorted names, and after them those that came later. Clones share the former.
#[derive(Clone)]
pub struct Ids {
    text: Array<u8>,
    ends: Array<u64>,
    later: Vec<Arc<str>>,
    later_numbers: HashMap<Arc<str>, u32>,
}

impl Ids {
    /// Maps the names that [`Names::write`] stored under `prefix`.
    pub fn open(generation: &Generation, prefix: &str) -> Result<Self, AppError> {
        let (text, ends) = (
            generation.array(&format!("{prefix}_ids"))?,
            generation.array(&format!("{prefix}_id_ends"))?,
        );
        Ok(Self { text, ends, later: Vec::new(), later_numbers: HashMap::new() })
    }

    /// How many the generation has.
    pub fn stored(&self) -> u32 {
        self.ends.len() as u32
    }

    /// Every number in use.
    pub fn all(&self) -> std::ops::Range<u32> {
        0..self.stored() + self.later.len() as u32
    }

    /// The number of `name`, if it has one.
    pub fn find(&self, name: &str) -> Option<u32> {
        let (text, ends) = (&*self.text, &*self.ends);
        let (mut low, mut high) = (0, ends.len());
        while low < high {
            let middle = low.midpoint(high);
            match text[span(ends, middle)].cmp(name.as_bytes()) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle as u32),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        self.later_numbers.get(name).copied()
    }

    /// The number of `name`. A new name gets the next one, which is valid only in this copy.
    pub fn find_or_add(&mut self, name: &str) -> u32 {
        self.find(name).unwrap_or_else(|| {
            let number = self.all().end;
            self.later_numbers.insert(self.later.push_mut(name.into()).clone(), number);
            number
        })
    }

    /// The name with this number. Panics if there is none.
    pub fn name(&self, number: u32) -> &str {
        match number.checked_sub(self.stored()) {
            Some(later) => &self.later[later as usize],
            None => {
                str::from_utf8(&self.text[span(&self.ends, number as usize)]).unwrap_or_default()
            }
        }
    }
}

/// A hash that is the same in every process: it picks a name's worker, and breaks ties.
pub(crate) fn stable_hash(name: &str) -> u64 {
    operators::random::Random::new(0).named(name).bits()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_look_like_one_number_stay_apart() {
        let names =
            ["7", "07", "007", "0", "00", "", "G", "7 ", "1", "17", "9999999", "10000000", "é"];
        let mut interner = Interner::default();
        for _ in 0..3 {
            assert!(names.iter().map(|name| interner.intern(name)).eq(0..names.len() as u32));
        }
        assert!(interner.into_names().iter().eq(names));
    }
}

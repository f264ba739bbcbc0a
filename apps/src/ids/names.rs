//! Many names in little memory.

use engine::{AppError, Artifacts, Shards};
use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::sharding::write_ends;

/// A list of names, held in one string.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Names {
    text: String,
    ends: Vec<u64>,
}

#[inline]
pub(super) fn span(ends: &[u64], number: usize) -> std::ops::Range<usize> {
    number.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[number] as usize
}

impl Names {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The name with this number. Panics if there is none.
    #[inline]
    pub fn get(&self, number: u32) -> &str {
        &self.text[span(&self.ends, number as usize)]
    }

    /// The names in the order of their numbers.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len() as u32).map(|number| self.get(number))
    }

    #[inline]
    pub(crate) fn push(&mut self, name: &str) -> u32 {
        self.push_with(|text| text.push_str(name));
        self.len() as u32 - 1
    }

    /// Adds the name that `write` appends to the text.
    #[inline]
    pub(crate) fn push_with<T>(&mut self, write: impl FnOnce(&mut String) -> T) -> T {
        let outcome = write(&mut self.text);
        self.ends.push(self.text.len() as u64);
        outcome
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    /// Stores sorted names, for [`Ids::open`](super::Ids::open).
    pub fn write(&self, out: &mut Artifacts, prefix: &str) -> Result<(), AppError> {
        out.array(&format!("{prefix}_ids"), self.text.as_bytes())?;
        out.array(&format!("{prefix}_id_ends"), &self.ends)
    }

    /// As [`Self::write`], of every worker's consecutive names. A collective.
    pub(crate) fn write_shards(
        self,
        team: &mut Team,
        shards: &mut Shards,
        prefix: &str,
    ) -> Result<(), AppError> {
        write_ends(team, shards, &format!("{prefix}_id_ends"), self.iter().map(str::len))?;
        shards.array(team, &format!("{prefix}_ids"), self.text.into_bytes())
    }
}

impl<'a> FromIterator<&'a str> for Names {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let mut names = Self::default();
        all.into_iter().for_each(|name| _ = names.push(name));
        names
    }
}

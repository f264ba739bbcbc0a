//! Reads a generation: ids, vectors, the search index, and the pairs for the speed layer.

use std::ops::Range;
use std::sync::Arc;

use engine::{AppError, Array, Generation, Placement};
use operators::als::Row;
use operators::topn::Items;

use super::settings::Recipe;
use crate::events::pair_key;
use crate::ids::{Ids, stable_hash};
use crate::sharding::values_of;

/// One side's pairs, in compressed rows. It has the pairs of only this process's rows.
pub(super) struct Matrix {
    ends: Array<u64>,
    /// The places of those among all pairs.
    held: Range<usize>,
    columns: Array<u32>,
    strengths: Array<f32>,
}

impl Matrix {
    /// Where a row's pairs lie among all. A row past the last is empty.
    pub fn span(&self, row: u32) -> Range<usize> {
        let ends = &*self.ends;
        ends.get(row as usize).map_or(0..0, |&end| {
            row.checked_sub(1).map_or(0, |before| ends[before as usize] as usize)..end as usize
        })
    }

    pub fn row(&self, row: u32) -> Row<'_> {
        let places = self.held_span(row);
        Row { columns: &self.columns[places.clone()], strengths: &self.strengths[places] }
    }

    fn held_span(&self, row: u32) -> Range<usize> {
        let Range { start, end } = self.span(row);
        start.saturating_sub(self.held.start)..end.saturating_sub(self.held.start)
    }
}

/// A generation, mapped. Clones share it.
#[derive(Clone)]
pub(super) struct Checkpoint {
    pub recipe: Recipe,
    pub users: Side,
    pub items: Side,
    /// Of the pairs by user.
    times: Array<i64>,
    pub popularity: Array<f64>,
    index: Array<u64>,
    deleted: Option<(Array<u64>, Array<i64>)>,
}

#[derive(Clone)]
pub(super) struct Side {
    /// Ids that appear after the build are added here.
    pub ids: Ids,
    pub gram: Array<f64>,
    pub pairs: Arc<Matrix>,
    pub placement: Placement,
    features: usize,
    vectors: Array<f32>,
    has_vector: Array<u8>,
}

impl Side {
    fn open(generation: &Generation, side: &str, features: usize) -> Result<Self, AppError> {
        let name = |part| format!("{side}_{part}");
        let placement = generation.placement(&name("pair_ends"))?;
        let held = values_of(generation, &name("pair_ends"), placement.own())?;
        let pairs = Matrix {
            ends: generation.array(&name("pair_ends"))?,
            columns: generation.slice(&name("pairs"), held.clone())?,
            strengths: generation.slice(&name("strengths"), held.clone())?,
            held,
        };
        Ok(Self {
            ids: Ids::open(generation, side)?,
            gram: generation.array(&name("gram"))?,
            pairs: pairs.into(),
            placement,
            features,
            vectors: generation.array(&name("vectors"))?,
            has_vector: generation.array(&name("has_vector"))?,
        })
    }

    /// The generation's own vector.
    #[inline]
    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        self.vector_lookup()(row)
    }

    /// As [`Self::vector`], and faster for many rows.
    #[inline]
    pub fn vector_lookup<'a>(&'a self) -> impl Fn(u32) -> Option<&'a [f32]> {
        let (vectors, has_vector, features) = (&*self.vectors, &*self.has_vector, self.features);
        move |row| {
            (has_vector.get(row as usize) == Some(&1))
                .then(|| &vectors[row as usize * features..][..features])
        }
    }
}

impl Checkpoint {
    pub fn open(generation: &Generation) -> Result<Self, AppError> {
        let recipe: Recipe = generation.json("recipe.json")?;
        let deleted =
            || Ok((generation.array("deleted_pairs")?, generation.array("deleted_times")?));
        let deleted: Option<Result<_, AppError>> = generation.has("deleted_pairs").then(deleted);
        let users = Side::open(generation, "user", recipe.features)?;
        Ok(Self {
            deleted: deleted.transpose()?,
            items: Side::open(generation, "item", recipe.features)?,
            times: generation.slice("user_pair_times", users.pairs.held.clone())?,
            popularity: generation.array("item_popularity")?,
            index: generation.array("item_index")?,
            recipe,
            users,
        })
    }

    /// The time of the last event of each of a user's pairs.
    pub fn times(&self, user: u32) -> &[i64] {
        &self.times[self.users.pairs.held_span(user)]
    }

    /// The items whose pairs with `user` were deleted, each with the time of the last delete.
    pub fn deleted_items(&self, user: u32, from_item: u32) -> impl Iterator<Item = (u32, i64)> {
        self.deleted.iter().flat_map(move |(pairs, times)| {
            let first = pairs.partition_point(|&key| key < pair_key(user, from_item));
            let own =
                pairs[first..].iter().take_while(move |&&key| key <= pair_key(user, u32::MAX));
            own.map(|&key| key as u32).zip(times[first..].iter().copied())
        })
    }

    /// When a pair was last deleted, if it ever was.
    pub fn deleted_ms(&self, user: u32, item: u32) -> Option<i64> {
        self.deleted_items(user, item).next().filter(|found| found.0 == item).map(|found| found.1)
    }

    /// The items' vectors, ready for searching and for changes.
    pub fn search(&self) -> Result<Items, AppError> {
        let mut search =
            Items::new(self.recipe.features, self.items.vectors.clone(), self.index.clone())
                .map_err(AppError::new)?;
        (0..)
            .zip(&*self.items.has_vector)
            .filter(|(_, has)| **has == 0)
            .for_each(|(item, _)| search.unset(item));
        Ok(search)
    }

    /// The row of an item, which is added to the ids and to `search` if it is new.
    pub fn item_row(&mut self, search: &mut Items, id: &str) -> u32 {
        let row = self.items.ids.find_or_add(id);
        if row as usize == search.rows() {
            search.add_row(stable_hash(id) as u32);
        }
        row
    }
}

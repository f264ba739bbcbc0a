//! The files of a generation: ids, vectors, the search index, and the pairs for the speed layer.

use std::ops::Range;
use std::sync::Arc;

use engine::{AppError, Array, Artifacts, Generation};
use operators::als::{Feedback, Row, SparseRows, gram};
use operators::topn::{Items, build_index};

use super::settings::Recipe;
use crate::events::pair_key;
use crate::ids::{Ids, Names, stable_hash};
use crate::pmml::Writer;

/// One side's pairs, in compressed rows.
pub(super) struct Matrix {
    ends: Array<u64>,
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
        Row { columns: &self.columns[self.span(row)], strengths: &self.strengths[self.span(row)] }
    }
}

/// A generation in memory.
pub(super) struct Draft {
    pub recipe: Recipe,
    pub users: SideDraft,
    pub items: SideDraft,
    /// Of the pairs by user, in pieces.
    pub times: Vec<Vec<i64>>,
    /// In order, the key of each pair that was deleted, with the time of its last delete.
    pub deleted: Vec<(u64, i64)>,
    pub popularity: Vec<f64>,
}

#[derive(Default)]
pub(super) struct SideDraft {
    pub ids: Names,
    /// Zeros where `has_vector` is 0.
    pub vectors: Vec<f32>,
    pub has_vector: Vec<u8>,
    /// All rows, in pieces.
    pub pairs: Vec<Arc<SparseRows>>,
}

impl SideDraft {
    pub fn push(&mut self, id: &str, vector: Option<&[f32]>, features: usize) {
        self.ids.push(id);
        self.vectors.extend(vector.unwrap_or_default());
        self.vectors.resize(self.ids.len() * features, 0.0);
        self.has_vector.push(vector.is_some().into());
    }

    pub fn with_vectors(&self) -> impl Iterator<Item = &str> {
        self.ids.iter().zip(&self.has_vector).filter(|(_, has)| **has == 1).map(|(id, _)| id)
    }

    fn write(&self, out: &mut Artifacts, side: &str, features: usize) -> Result<(), AppError> {
        if !self.vectors.iter().all(|value| value.is_finite()) {
            return Err(AppError::new(
                "the vectors are not finite; raise oryx.als.hyperparams.lambda, or set logStrength",
            ));
        }
        let pieces = || self.pairs.iter().map(|rows| rows.flattened());
        out.joined_array(&format!("{side}_pairs"), pieces().map(|all| all.columns))?;
        out.joined_array(&format!("{side}_strengths"), pieces().map(|all| all.strengths))?;
        let ends = self.pairs.iter().flat_map(|rows| rows.iter()).scan(0, |end, row| {
            *end += row.columns.len() as u64;
            Some(*end)
        });
        out.array(&format!("{side}_pair_ends"), &Vec::from_iter(ends))?;
        self.ids.write(out, side)?;
        out.array(&format!("{side}_vectors"), &self.vectors)?;
        out.array(&format!("{side}_has_vector"), &self.has_vector)?;
        out.array(&format!("{side}_gram"), &gram(features, self.vectors.chunks_exact(features)))
    }
}

impl Draft {
    /// Gives both sides their pairs, from a row for each user.
    pub fn with_pairs(mut self, mut by_user: SparseRows) -> Self {
        by_user.extend_to(self.users.ids.len() as u32);
        self.items.pairs = vec![by_user.transposed(self.items.ids.len()).into()];
        self.users.pairs = vec![by_user.into()];
        self
    }

    /// The large files go first, so that the disk works while the others are computed.
    pub fn write(mut self, out: &mut Artifacts, for_oryx: bool) -> Result<(), AppError> {
        let features = self.recipe.features;
        out.joined_array(
            "user_pair_times",
            std::mem::take(&mut self.times).iter().map(Vec::as_slice),
        )?;
        self.items.write(out, "item", features)?;
        self.users.write(out, "user", features)?;
        out.array("item_index", &build_index(&self.items.vectors, features))?;
        out.array("item_popularity", &self.popularity)?;
        if !self.deleted.is_empty() {
            let (pairs, times): (Vec<u64>, Vec<i64>) = self.deleted.iter().copied().unzip();
            out.array("deleted_pairs", &pairs)?;
            out.array("deleted_times", &times)?;
        }
        out.file("model.pmml", to_pmml(&self, for_oryx).as_bytes())?;
        out.json("recipe.json", &self.recipe)
    }
}

/// Oryx's document: the hyperparameters and the ids, without the vectors.
fn to_pmml(Draft { recipe, users, items, .. }: &Draft, for_oryx: bool) -> String {
    let mut writer = Writer::start(for_oryx);
    // The schema demands a dictionary with a field.
    writer.element("DataDictionary", &[("numberOfFields", &2)], |writer| {
        for name in ["user", "item"] {
            writer.empty(
                "DataField",
                &[("name", &name), ("optype", &"categorical"), ("dataType", &"string")],
            );
        }
    });
    writer.extension("X", "X/");
    writer.extension("Y", "Y/");
    writer.extension("features", recipe.features);
    writer.extension("lambda", engine::java_number(recipe.objective.lambda));
    writer.extension("implicit", recipe.objective.is_implicit());
    if let Feedback::Implicit { alpha } = recipe.objective.feedback {
        writer.extension("alpha", engine::java_number(alpha));
    }
    writer.extension("logStrength", recipe.epsilon.is_some());
    recipe
        .epsilon
        .into_iter()
        .for_each(|epsilon| writer.extension("epsilon", engine::java_number(epsilon)));
    for (name, side) in [("XIDs", users), ("YIDs", items)] {
        writer.element("Extension", &[("name", &name)], |writer| writer.list(side.with_vectors()));
    }
    writer.finish()
}

/// A generation, mapped. Clones share it.
#[derive(Clone)]
pub(super) struct Checkpoint {
    pub recipe: Recipe,
    pub users: Side,
    pub items: Side,
    /// Of the pairs by user.
    pub times: Array<i64>,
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
    features: usize,
    vectors: Array<f32>,
    has_vector: Array<u8>,
}

impl Side {
    fn open(generation: &Generation, side: &str, features: usize) -> Result<Self, AppError> {
        let name = |part| format!("{side}_{part}");
        let pairs = Matrix {
            ends: generation.array(&name("pair_ends"))?,
            columns: generation.array(&name("pairs"))?,
            strengths: generation.array(&name("strengths"))?,
        };
        Ok(Self {
            ids: Ids::open(generation, side)?,
            gram: generation.array(&name("gram"))?,
            pairs: pairs.into(),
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
        Ok(Self {
            deleted: deleted.transpose()?,
            users: Side::open(generation, "user", recipe.features)?,
            items: Side::open(generation, "item", recipe.features)?,
            times: generation.array("user_pair_times")?,
            popularity: generation.array("item_popularity")?,
            index: generation.array("item_index")?,
            recipe,
        })
    }

    /// The items whose pairs with `user` were deleted, each with the time of the last delete.
    fn deleted_items(&self, user: u32, from_item: u32) -> impl Iterator<Item = (u32, i64)> {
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

    /// A copy that lacks these users and their pairs.
    pub fn without(&self, erased: &[String]) -> Draft {
        let erased: foldhash::HashSet<u32> =
            erased.iter().filter_map(|id| self.users.ids.find(id)).collect();
        let (mut users, mut items, mut pairs, mut times) =
            (SideDraft::default(), SideDraft::default(), SparseRows::starting_at(0, 0), Vec::new());
        let mut deleted = Vec::new();
        for user in self.users.ids.all().filter(|user| !erased.contains(user)) {
            let row = users.ids.len() as u32;
            users.push(self.users.ids.name(user), self.users.vector(user), self.recipe.features);
            self.users.pairs.row(user).pairs().for_each(|(item, it)| pairs.push(row, item, it));
            times.extend(&self.times[self.users.pairs.span(user)]);
            deleted.extend(self.deleted_items(user, 0).map(|(item, it)| (pair_key(row, item), it)));
        }
        for item in self.items.ids.all() {
            let is_left = !self.recipe.has_strengths
                || self.items.pairs.row(item).columns.iter().any(|user| !erased.contains(user));
            items.push(
                self.items.ids.name(item),
                self.items.vector(item).filter(|_| is_left),
                self.recipe.features,
            );
        }
        let (times, popularity) = (vec![times], self.popularity.to_vec());
        Draft { recipe: self.recipe, users, items, times, deleted, popularity }.with_pairs(pairs)
    }
}

//! Writes a generation, of which each worker has a range of the users and a range of the items.

use std::sync::{Arc, Mutex};

use engine::{AppError, Artifacts, Shards};
use foldhash::HashSet;
use operators::als::{Factors, Row, ShardedMatrix, SparseRows, gram};
use operators::team::{self, Team, TeamConfig};
use operators::topn::build_index;

use super::checkpoint::Checkpoint;
use super::pmml_out::to_pmml;
use super::settings::Recipe;
use crate::events::pair_key;
use crate::ids::Names;
use crate::sharding::{own_rows, write_ends, write_shared};

/// One worker's part of a generation.
pub(super) struct Draft {
    pub recipe: Recipe,
    pub users: SideDraft,
    pub items: SideDraft,
    pub by_user: SparseRows,
    pub by_item: SparseRows,
    /// Of the pairs by user.
    pub times: Vec<i64>,
    /// In order, the key of each pair that was deleted, with the time of its last delete.
    pub deleted: Vec<(u64, i64)>,
    /// Of the items.
    pub popularity: Vec<f64>,
}

#[derive(Default)]
pub(super) struct SideDraft {
    ids: Names,
    /// Zeros where `has_vector` is 0.
    vectors: Vec<f32>,
    has_vector: Vec<u8>,
}

impl SideDraft {
    /// The `rows` with these `ids`, of which those with a strength have a vector.
    pub fn fitted(ids: Names, factors: &Factors, rows: &SparseRows) -> Self {
        let has_strength = |row: Row| row.strengths.iter().any(|strength| !strength.is_nan());
        let vectors = Vec::from_iter(rows.numbers().map(|row| factors.vector(row))).concat();
        Self { ids, vectors, has_vector: rows.iter().map(has_strength).map(u8::from).collect() }
    }

    pub fn push(&mut self, id: &str, vector: Option<&[f32]>, features: usize) {
        self.ids.push(id);
        self.vectors.extend(vector.unwrap_or_default());
        self.vectors.resize(self.ids.len() * features, 0.0);
        self.has_vector.push(vector.is_some().into());
    }

    /// Gives worker 0 all ids that have a vector. A collective.
    fn gather_ids(&self, team: &mut Team) -> Names {
        let own = self.ids.iter().zip(&self.has_vector).filter(|it| *it.1 == 1).map(|it| it.0);
        team.gather(Names::from_iter(own)).iter().flatten().flat_map(Names::iter).collect()
    }

    /// A collective.
    fn write(
        self,
        team: &mut Team,
        shards: &mut Shards,
        (side, features): (&str, usize),
        pairs: SparseRows,
    ) -> Result<(), AppError> {
        let name = |part| format!("{side}_{part}");
        write_ends(team, shards, &name("pair_ends"), pairs.iter().map(|row| row.columns.len()))?;
        let (columns, strengths) = pairs.into_flattened();
        shards.array(team, &name("pairs"), columns)?;
        shards.array(team, &name("strengths"), strengths)?;
        self.ids.write_shards(team, shards, side)?;
        let gram = team.all_sum(gram(features, self.vectors.chunks_exact(features)));
        shards.array(team, &name("gram"), if team.is_leader() { gram } else { Vec::new() })?;
        shards.array(team, &name("vectors"), self.vectors)?;
        shards.array(team, &name("has_vector"), self.has_vector)
    }
}

impl Draft {
    /// A copy of `model` that lacks these users and their pairs. A collective.
    pub fn without(team: &mut Team, model: &Checkpoint, erased: &[String]) -> Self {
        let Checkpoint { recipe, users: old, .. } = model;
        let erased = HashSet::from_iter(erased.iter().filter_map(|id| old.ids.find(id)));
        let kept = own_rows(team, &old.placement).filter(|user| !erased.contains(user));
        let rows = team.ranges(kept.clone().count()).swap_remove(team.index());
        let pairs = kept.clone().map(|user| old.pairs.span(user).len()).sum();
        let (mut users, mut times, mut deleted) =
            (SideDraft::default(), Vec::with_capacity(pairs), Vec::new());
        let mut by_user = SparseRows::starting_at(rows.start as u32, pairs);
        for (row, user) in (rows.start as u32..).zip(kept) {
            users.push(old.ids.name(user), old.vector(user), recipe.features);
            old.pairs.row(user).pairs().for_each(|(item, it)| by_user.push(row, item, it));
            times.extend(model.times(user));
            deleted
                .extend(model.deleted_items(user, 0).map(|(item, it)| (pair_key(row, item), it)));
        }
        by_user.extend_to(rows.end as u32);
        let (by_user, count) = (Arc::new(by_user), model.items.ids.stored() as usize);
        let by_item = ShardedMatrix::new(team, by_user.clone(), count).into_transposed(team);
        let mut items = SideDraft::default();
        for (item, pairs) in by_item.numbers().zip(by_item.iter()) {
            let is_left = !recipe.has_strengths || !pairs.columns.is_empty();
            let vector = model.items.vector(item).filter(|_| is_left);
            items.push(model.items.ids.name(item), vector, recipe.features);
        }
        let popularity = by_item.numbers().map(|item| model.popularity[item as usize]).collect();
        let by_user = Arc::unwrap_or_clone(by_user);
        Self { recipe: *recipe, users, items, by_user, by_item, times, deleted, popularity }
    }

    /// Writes a draft that has all users and items.
    pub fn write_alone(self, out: &mut Artifacts, for_oryx: bool) -> Result<(), AppError> {
        let once = Mutex::new(Some((self, out)));
        let written = team::execute(TeamConfig::threads(1), |team| {
            let (draft, out) = once.lock().ok().and_then(|mut it| it.take()).expect("it runs once");
            draft.write(team, &mut Some(out).into(), for_oryx)
        });
        written.map_err(AppError::new)?.swap_remove(0)
    }

    /// The large files go first, so that the disk works while the others are computed. A collective.
    pub fn write(
        self,
        team: &mut Team,
        shards: &mut Shards,
        for_oryx: bool,
    ) -> Result<(), AppError> {
        let Self { recipe, users, items, by_user, by_item, times, deleted, popularity } = self;
        let is_finite = users.vectors.iter().chain(&items.vectors).all(|value| value.is_finite());
        if !team.all_reduce(is_finite, |all, own| *all &= own) {
            return Err(AppError::new(
                "the vectors are not finite; raise oryx.als.hyperparams.lambda, or set logStrength",
            ));
        }
        shards.array(team, "user_pair_times", times)?;
        // Only Oryx's readers need the users in the document.
        let user_ids = (for_oryx || !shards.is_split()).then(|| users.gather_ids(team));
        let (item_ids, vectors) = (items.gather_ids(team), team.gather(items.vectors.clone()));
        items.write(team, shards, ("item", recipe.features), by_item)?;
        users.write(team, shards, ("user", recipe.features), by_user)?;
        let index = team.broadcast(vectors.map(|it| build_index(&it.concat(), recipe.features)));
        write_shared(team, shards, "item_index", &index)?;
        shards.array(team, "item_popularity", popularity)?;
        if team.all_reduce(!deleted.is_empty(), |any, own| *any |= own) {
            let (pairs, times): (Vec<u64>, Vec<i64>) = deleted.into_iter().unzip();
            shards.array(team, "deleted_pairs", pairs)?;
            shards.array(team, "deleted_times", times)?;
        }
        let Some(out) = shards.artifacts(team) else { return Ok(()) };
        out.file(
            "model.pmml",
            to_pmml(&recipe, user_ids.as_ref(), &item_ids, for_oryx).as_bytes(),
        )?;
        out.json("recipe.json", &recipe)
    }
}

//! What a server recommends from: a generation, and the speed layer's changes to it.

mod catalogue;
mod catalogue_file;
mod lists;
mod overview;
mod queries;
mod ranking;
mod rescorer;
mod routes;
mod shelves;

use std::sync::Arc;

use engine::{AppError, BadRecord, Generation, Lines, Model, Route, Summary, WriteRow};
use foldhash::HashMap;
use operators::als::FoldIn;
use operators::topn::Items;

use self::catalogue::Catalogue;
pub(super) use self::catalogue_file::read as read_catalogue;
use self::ranking::Ranking;
pub use self::rescorer::{Provided, Rescorer, RescorerProvider, Rescorers};
use self::shelves::Shelves;
use super::Als;
use super::checkpoint::{self, Checkpoint};
use super::oryx::{Side, Update};
use super::speed::{GONE, KNOWN, POPULAR};
use crate::ids::stable_hash;

#[derive(Clone)]
pub(crate) struct Recommender {
    checkpoint: Checkpoint,
    search: Items,
    has_known_items: bool,
    /// Against the generation's items, so that it does not change between builds.
    fold_in: Arc<FoldIn>,
    /// The users whose vector was replaced or taken away.
    user_vectors: HashMap<u32, Option<Box<[f32]>>>,
    /// By user, the items that became known or unknown.
    known_changes: HashMap<u32, HashMap<u32, bool>>,
    items_by_users: Ranking,
    users_by_items: Ranking,
    popularity: Ranking,
    shelves: Shelves,
    /// The items before this row are on the shelves.
    shelved: u32,
}

impl Recommender {
    fn user(&self, id: &str) -> Option<(u32, &[f32])> {
        let row = self.checkpoint.users.ids.find(id)?;
        Some((row, self.user_vector(row)?))
    }

    fn user_vector(&self, row: u32) -> Option<&[f32]> {
        self.user_vectors
            .get(&row)
            .map_or_else(|| self.checkpoint.users.vector(row), Option::as_deref)
    }

    fn item(&self, id: &str) -> Option<(u32, &[f32])> {
        let row = self.checkpoint.items.ids.find(id)?;
        Some((row, self.search.vector(row)?))
    }

    fn item_id(&self, row: u32) -> &str {
        self.checkpoint.items.ids.name(row)
    }

    fn known(&self, user: u32) -> impl Iterator<Item = u32> {
        let changes = self.known_changes.get(&user);
        let stored =
            self.checkpoint.users.pairs.row(user).columns.iter().filter(|_| self.has_known_items);
        let kept =
            stored.filter(move |item| changes.is_none_or(|changes| !changes.contains_key(item)));
        kept.chain(
            changes.into_iter().flatten().filter(|(_, is_known)| **is_known).map(|(item, _)| item),
        )
        .copied()
    }

    fn set_known(&mut self, id: &str, items: &[String], is_known: bool) {
        let user = self.checkpoint.users.ids.find_or_add(id);
        for item_id in items.iter().filter(|_| self.has_known_items) {
            let item = self.checkpoint.item_row(&mut self.search, item_id);
            let was_known = self.known_changes.entry(user).or_default().insert(item, is_known);
            if was_known
                .unwrap_or_else(|| self.checkpoint.users.pairs.row(user).strength(item).is_some())
                != is_known
            {
                for (ranking, row, id) in [
                    (&mut self.items_by_users, item, item_id.as_str()),
                    (&mut self.users_by_items, user, id),
                ] {
                    ranking.set(
                        row,
                        ranking.get(row).unwrap_or(0.0) + if is_known { 1.0 } else { -1.0 },
                        stable_hash(id) as u32,
                    );
                }
            }
        }
    }

    fn set_vector(&mut self, side: Side, id: &str, vector: Option<Vec<f32>>) {
        if side == Side::X {
            self.user_vectors
                .insert(self.checkpoint.users.ids.find_or_add(id), vector.map(Into::into));
            return;
        }
        let item = self.checkpoint.item_row(&mut self.search, id);
        match vector {
            Some(vector) => self.search.set(item, &vector),
            None => self.search.unset(item),
        }
    }
}

impl Model<Als> for Recommender {
    type Notes = Catalogue;

    fn load(app: &Als, generation: &Generation) -> Result<Self, AppError> {
        let (checkpoint, has_known_items) =
            (Checkpoint::open(generation)?, app.settings.has_known_items);
        let (recipe, popularity) = (checkpoint.recipe, checkpoint.popularity.clone());
        let counts = |side: &checkpoint::Side| {
            let pairs = side.pairs.clone();
            Ranking::new(side.ids.stored() as usize, move |row| {
                if has_known_items { pairs.span(row).len() as f64 } else { 0.0 }
            })
        };
        Ok(Self {
            search: checkpoint.search()?.sampling(app.settings.sample_rate),
            fold_in: FoldIn::new(
                recipe.objective.is_implicit(),
                recipe.features,
                &checkpoint.items.gram,
            )
            .into(),
            user_vectors: HashMap::default(),
            known_changes: HashMap::default(),
            items_by_users: counts(&checkpoint.items),
            users_by_items: counts(&checkpoint.users),
            popularity: Ranking::new(popularity.len(), move |row| popularity[row as usize]),
            shelves: Shelves::default(),
            shelved: 0,
            checkpoint,
            has_known_items,
        })
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        match key {
            KNOWN => {
                let (user, items, is_known): (String, Vec<String>, bool) =
                    serde_json::from_str(payload).map_err(BadRecord::new)?;
                self.set_known(&user, &items, is_known);
            }
            GONE => {
                let (side, id): (Side, String) =
                    serde_json::from_str(payload).map_err(BadRecord::new)?;
                self.set_vector(side, &id, None);
            }
            POPULAR => {
                let (id, popularity): (String, f64) =
                    serde_json::from_str(payload).map_err(BadRecord::new)?;
                let item = self.checkpoint.item_row(&mut self.search, &id);
                self.popularity.set(item, popularity, stable_hash(&id) as u32);
            }
            _ => {
                let Update(side, id, vector, known) =
                    Update::parse(payload, self.checkpoint.recipe.features)?;
                self.set_vector(side, &id, Some(vector));
                if side == Side::X {
                    self.set_known(&id, &known, true);
                }
            }
        }
        Ok(())
    }

    /// Metadata may have come before an item's first event.
    fn settle(&mut self, catalogue: &Catalogue) {
        for item in std::mem::replace(&mut self.shelved, self.search.rows() as u32)..self.shelved {
            self.shelves
                .place(self.search.slot(item), catalogue.get(self.checkpoint.items.ids.name(item)));
        }
    }

    fn apply_notes(&mut self, catalogue: &Catalogue, changed: Option<&[String]>) {
        let slot = |id| Some(self.search.slot(self.checkpoint.items.ids.find(id)?));
        let mut placed: Vec<_> = match changed {
            Some(ids) => ids.iter().filter_map(|id| Some((slot(id)?, catalogue.get(id)))).collect(),
            None => {
                catalogue.iter().filter_map(|(id, meta)| Some((slot(id)?, Some(meta)))).collect()
            }
        };
        placed.sort_unstable_by_key(|&(slot, _)| slot);
        placed.into_iter().for_each(|(slot, meta)| self.shelves.place(slot, meta));
        self.shelved = self.search.rows() as u32;
    }

    fn routes() -> Vec<Route<Als>> {
        routes::all()
    }

    fn summary(&self, _app: &Als, catalogue: &Catalogue) -> Summary {
        self.summarise(catalogue)
    }

    fn predict(
        &self,
        app: &Als,
        catalogue: &Catalogue,
        users: Option<&mut Lines>,
        top: usize,
        write: WriteRow,
    ) -> Result<(), AppError> {
        self.write_lists(app, catalogue, users, top, write)
    }
}

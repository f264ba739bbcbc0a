//! The serving layer's part of ALS: loads a generation, and applies updates to it.

mod overview;
mod queries;
mod ranking;
mod recommender;

use std::num::NonZeroU32;

use engine::{
    AppError, BadRecord, Generation, Lines, Model, PredictOptions, Route, Summary, WriteRow,
};
use foldhash::HashMap;
use operators::als::FoldIn;
use operators::topn::SlotSet;

pub(super) use self::queries::check_rules;
pub(crate) use self::recommender::Recommender;
use super::Als;
use super::checkpoint::{self, Checkpoint};
use super::messages::{GONE, KNOWN, POPULAR, Side, VECTOR, VectorUpdate};
use crate::catalogue::{Catalogue, ItemIndex};
use crate::ids::stable_hash;
use crate::lists::Ranking;

impl Recommender {
    fn set_vector(&mut self, side: Side, id: &str, vector: Option<Vec<f32>>) {
        if side == Side::X {
            self.user_vectors
                .insert(self.checkpoint.users.ids.find_or_add(id), vector.map(Into::into));
            return;
        }
        let item = self.item_row(id);
        self.index.set_learnt(self.search.slot(item), vector.is_some());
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
        let (search, least) = (checkpoint.search()?, app.settings.min_item_users);
        let has_low_support =
            |&item: &u32| least > 1 && checkpoint.items.pairs.span(item).len() < least;
        let mut slots = Vec::from_iter(
            checkpoint.items.ids.all().filter(has_low_support).map(|it| search.slot(it)),
        );
        slots.sort_unstable();
        let mut low_support = SlotSet::default();
        slots
            .into_iter()
            .filter(|_| recipe.has_strengths)
            .for_each(|slot| low_support.insert(slot));
        Ok(Self {
            search: search.sampling(app.settings.sample_rate),
            low_support,
            min_item_users: least,
            fold_in: FoldIn::new(
                recipe.objective.is_implicit(),
                recipe.features,
                &checkpoint.items.gram,
            )
            .into(),
            user_vectors: HashMap::default(),
            known_changes: HashMap::default(),
            last_change: NonZeroU32::MIN,
            items_by_users: counts(&checkpoint.items),
            users_by_items: counts(&checkpoint.users),
            popularity: Ranking::new(popularity.len(), move |row| popularity[row as usize]),
            index: ItemIndex::default(),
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
                let item = self.item_row(&id);
                self.popularity.set(item, popularity, stable_hash(&id) as u32);
            }
            _ => {
                let features = self.checkpoint.recipe.features;
                let VectorUpdate(side, id, vector, known) = match key {
                    VECTOR => VectorUpdate::decode(payload)?.checked(features)?,
                    _ => VectorUpdate::parse(payload, features)?,
                };
                self.set_vector(side, &id, Some(vector));
                if side == Side::X {
                    self.set_known(&id, &known, true);
                }
            }
        }
        Ok(())
    }

    fn apply_notes(&mut self, catalogue: &Catalogue, changed: Option<&[String]>) {
        let entry = |(id, meta)| {
            let item = self.item_row(id);
            (self.search.slot(item), meta, self.search.vector(item).is_some())
        };
        let items = catalogue.changed_items(changed).map(entry).collect();
        self.index.update(catalogue, items);
    }

    fn routes() -> Vec<Route<Als>> {
        queries::routes()
    }

    fn summary(&self, app: &Als, catalogue: &Catalogue) -> Summary {
        self.summarise(app, catalogue)
    }

    fn predict_with(
        &self,
        app: &Als,
        catalogue: &Catalogue,
        file: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        options.refuse_all_but("als", &["similar", "rules"])?;
        self.write_lists(app, catalogue, file, options, write)
    }
}

//! The serving layer's part of `recommend`.

mod filter;
mod lists;
mod queries;
mod recommender;

use engine::{AppError, BadRecord, Generation, Lines, Model, Route, Summary, WriteRow};

pub(crate) use self::recommender::Recommender;
use super::Recommend;
use super::checkpoint::Checkpoint;
use super::messages::{COUNTS, HISTORY};
use crate::catalogue::Catalogue;
use crate::lists::{Chain, Overview, write_lists};

impl Model<Recommend> for Recommender {
    type Notes = Catalogue;

    fn load(_app: &Recommend, generation: &Generation) -> Result<Self, AppError> {
        Checkpoint::open(generation).map(Self::new)
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        match key {
            HISTORY => {
                let (user, changes): (String, _) =
                    serde_json::from_str(payload).map_err(BadRecord::new)?;
                self.change_history(&user, changes);
            }
            COUNTS => self.set_counts(serde_json::from_str(payload).map_err(BadRecord::new)?),
            _ => return Err(BadRecord::new(format_args!("recommend has no update called {key}"))),
        }
        Ok(())
    }

    fn settle(&mut self, _catalogue: &Catalogue) {
        self.apply_counts();
    }

    fn apply_notes(&mut self, catalogue: &Catalogue, changed: Option<&[String]>) {
        match changed {
            Some(ids) => ids.iter().for_each(|id| self.describe(id, catalogue.get(id))),
            None => catalogue.iter().for_each(|(id, meta)| self.describe(id, Some(meta))),
        }
    }

    fn routes() -> Vec<Route<Recommend>> {
        let mut routes = lists::routes();
        routes.extend(queries::routes());
        routes
    }

    fn summary(&self, _app: &Recommend, catalogue: &Catalogue) -> Summary {
        let trees = self.model.rankers().size(::recommender::Question::Next);
        let overview = Overview {
            users: self.all_users().collect(),
            items: self.all_items().collect(),
            detail: match trees {
                0 => "ranked by a fixed blend until there is more to learn from".into(),
                _ => format!("ranked by {trees} trees"),
            },
            field: ("trees", trees.into()),
        };
        overview.summary(catalogue, |id, count| {
            let list = lists::top(self, id, count, &Chain::default());
            list.into_iter().flatten().map(|(item, _)| item).collect()
        })
    }

    fn predict(
        &self,
        app: &Recommend,
        catalogue: &Catalogue,
        users: Option<&mut Lines>,
        top: usize,
        write: WriteRow,
    ) -> Result<(), AppError> {
        write_lists(
            &self.users,
            catalogue,
            users.map(|it| (it, &app.settings.files)),
            write,
            |id| {
                let chain = app.rescorers.ask(|provider| provider.recommend(&[id], &[]));
                Ok(lists::top(self, id, top, &chain.map_err(AppError::new)?))
            },
        )
    }
}

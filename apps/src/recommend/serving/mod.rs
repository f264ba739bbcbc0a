//! The serving layer's part of `recommend`.

mod asked;
mod filter;
mod lists;
mod queries;
mod rank;
mod recommender;

use engine::{
    AppError, BadRecord, Generation, Lines, Model, PredictOptions, Request, Route, Served, Summary,
    WriteRow,
};

pub(super) use self::lists::check_rules;
pub(crate) use self::recommender::Recommender;
use super::Recommend;
use super::checkpoint::Checkpoint;
use super::messages::{COUNTS, HISTORY};
use crate::catalogue::Catalogue;
use crate::lists::{Bulk, Overview, write_lists};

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
        self.apply_catalogue(catalogue, changed);
    }

    fn routes() -> Vec<Route<Recommend>> {
        let mut routes = lists::routes();
        routes.extend(rank::routes().into_iter().chain(queries::routes()));
        routes
    }

    fn summary(&self, app: &Recommend, catalogue: &Catalogue) -> Summary {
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
        overview.summary(catalogue, |request| {
            lists::recommend(&Served::new(app, self, catalogue), request, 1)
        })
    }

    fn predict_with(
        &self,
        app: &Recommend,
        catalogue: &Catalogue,
        file: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        options.refuse_all_but("recommend", &["similar", "rules"])?;
        let answer = &|request: &Request| match Served::new(app, self, catalogue) {
            served if options.similar => lists::similarity(&served, request),
            served => lists::recommend(&served, request, 1),
        };
        let bulk = match options.similar {
            true => Bulk { ids: &self.items, all: self.all_items().collect(), answer },
            false => Bulk { ids: &self.users, all: self.all_users().collect(), answer },
        };
        write_lists(bulk, catalogue, file.map(|it| (it, &app.settings.files)), options, write)
    }
}

//! The model as a whole: its summary, and every user's list for `gemsbok predict`.

use engine::{AppError, Lines, Summary, WriteRow};
use operators::topn::Metric;

use super::Recommender;
use crate::als::Als;
use crate::catalogue::Catalogue;
use crate::lists::{Chain, ListParams, Overview, write_lists};

impl Recommender {
    fn top(&self, id: &str, count: usize, chain: &Chain) -> Option<Vec<(&str, f64)>> {
        let ((user, vector), params) = (self.user(id)?, ListParams::top(count));
        let hits =
            self.lists().best(vector.to_vec(), Metric::Dot, &params, self.known(user), chain);
        Some(hits.iter().map(|hit| (self.item_id(hit.row), hit.score)).collect())
    }

    pub(super) fn summarise(&self, catalogue: &Catalogue) -> Summary {
        let (ids, features) = (&self.checkpoint.users.ids, self.search.features());
        let users = ids.all().filter(|&user| self.user_vector(user).is_some());
        let overview = Overview {
            users: users.map(|user| ids.name(user)).collect(),
            items: self
                .search
                .all()
                .slots()
                .map(|slot| self.item_id(self.search.row(slot)))
                .collect(),
            detail: format!("with {features} features"),
            field: ("features", features.into()),
        };
        overview.summary(catalogue, |id, count| {
            self.top(id, count, &Chain::default()).into_iter().flatten().map(|it| it.0).collect()
        })
    }

    pub(super) fn write_lists(
        &self,
        app: &Als,
        catalogue: &Catalogue,
        users: Option<&mut Lines>,
        top: usize,
        write: WriteRow,
    ) -> Result<(), AppError> {
        write_lists(
            &self.checkpoint.users.ids,
            catalogue,
            users.map(|it| (it, &app.settings.files)),
            write,
            |id| {
                let chain = app.rescorers.ask(|provider| provider.recommend(&[id], &[]));
                Ok(self.top(id, top, &chain.map_err(AppError::new)?))
            },
        )
    }
}

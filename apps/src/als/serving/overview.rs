//! The model as a whole: its summary, and its lists for `gemsbok predict`.

use engine::{AppError, Lines, PredictOptions, Request, Served, Summary, WriteRow};

use super::Recommender;
use super::queries::{recommend, similarity};
use crate::als::Als;
use crate::catalogue::Catalogue;
use crate::lists::{Bulk, Inventory, Overview, write_lists};

impl Recommender {
    pub(super) fn summarise(&self, app: &Als, catalogue: &Catalogue) -> Summary {
        let features = self.search.features();
        let overview = Overview {
            users: self.all_users().collect(),
            items: self.search.all().slots().map(|slot| self.name(slot)).collect(),
            detail: format!("with {features} features"),
            field: ("features", features.into()),
        };
        overview
            .summary(catalogue, |request| recommend(&Served::new(app, self, catalogue), request, 1))
    }

    pub(super) fn write_lists(
        &self,
        app: &Als,
        catalogue: &Catalogue,
        file: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        let answer = &|request: &Request| match Served::new(app, self, catalogue) {
            served if options.similar => similarity(&served, request),
            served => recommend(&served, request, 1),
        };
        let bulk = match options.similar {
            true => Bulk { ids: self.item_ids(), all: self.listed_items().collect(), answer },
            false => {
                Bulk { ids: &self.checkpoint.users.ids, all: self.all_users().collect(), answer }
            }
        };
        write_lists(bulk, catalogue, file.map(|it| (it, &app.settings.files)), options, write)
    }
}

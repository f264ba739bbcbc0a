//! The model as a whole: its summary, and every user's list for `gemsbok predict`.

use engine::{AppError, Lines, Summary, WriteRow, path_segment, table};
use operators::random::Random;
use operators::topn::Metric;
use serde_json::{Map, json};

use super::Recommender;
use crate::als::Als;
use crate::catalogue::Catalogue;
use crate::delimited::{Reader, plain_name, push_field};
use crate::lists::{Chain, ListParams};

impl Recommender {
    pub(super) fn summarise(&self, catalogue: &Catalogue) -> Summary {
        let (user_ids, features) = (&self.checkpoint.users.ids, self.search.features());
        let users: Vec<u32> =
            user_ids.all().filter(|&user| self.user_vector(user).is_some()).collect();
        let items: Vec<u32> = self.search.all().slots().map(|slot| self.search.row(slot)).collect();
        // A client would resolve a segment of dots as part of the path.
        let typical = users
            .iter()
            .step_by(users.len() / 500 + 1)
            .map(|&user| user_ids.name(user))
            .filter(|id| !matches!(*id, "." | ".."));
        let example = |id: &str| {
            let hits = self.user(id).map(|(user, vector)| {
                self.lists().best(
                    vector.to_vec(),
                    Metric::Dot,
                    &ListParams::top(3),
                    self.known(user),
                    &Chain::default(),
                )
            });
            let names = hits
                .into_iter()
                .flatten()
                .map(|hit| self.item_id(hit.row))
                .map(|id| catalogue.title(id).unwrap_or(id));
            vec![id.to_owned(), Vec::from_iter(names).join(", ")]
        };
        let examples = table(&["user", "recommended"], typical.clone().take(5).map(example));
        let mut random = Random::new(1);
        let event = |_| {
            let mut line = String::new();
            for id in [
                user_ids.name(*users.get(random.below(users.len()))?),
                self.item_id(*items.get(random.below(items.len()))?),
            ] {
                push_field(&mut line, id);
                line.push(',');
            }
            Some(line + "1")
        };
        let fields = [
            ("users", json!(users.len())),
            ("items", json!(items.len())),
            ("features", json!(features)),
            ("catalogue_items", json!(catalogue.len())),
        ];
        Summary {
            text: format!(
                "{} users and {} items, with {features} features:\n{examples}",
                users.len(),
                items.len()
            ),
            fields: Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value))),
            queries: typical.map(|id| format!("/recommend/{}", path_segment(id))).collect(),
            events: (0..5000).filter_map(event).collect(),
        }
    }

    /// Writes the list of each user in the first column of `users`, or of every user.
    pub(super) fn write_lists(
        &self,
        app: &Als,
        catalogue: &Catalogue,
        users: Option<&mut Lines>,
        top: usize,
        write: WriteRow,
    ) -> Result<(), AppError> {
        let mut list = |id: &str| {
            let Some((user, vector)) = self.user(id) else { return Ok(false) };
            let chain = app
                .rescorers
                .ask(|provider| provider.recommend(&[id], &[]))
                .map_err(AppError::new)?;
            for (rank, hit) in (1..).zip(self.lists().best(
                vector.to_vec(),
                Metric::Dot,
                &ListParams::top(top),
                self.known(user),
                &chain,
            )) {
                let item = self.item_id(hit.row);
                let row = [
                    ("user", json!(id)),
                    ("rank", json!(rank)),
                    ("item", json!(item)),
                    ("score", json!(hit.score)),
                    ("title", json!(catalogue.title(item))),
                ];
                write(&row[..if catalogue.len() > 0 { 5 } else { 4 }])?;
            }
            Ok::<_, AppError>(true)
        };
        let Some(lines) = users else {
            let ids = &self.checkpoint.users.ids;
            return ids.all().try_for_each(|user| list(ids.name(user)).map(drop));
        };
        let mut reader = Reader::open(lines, 32, None)?;
        reader.take_header(|row, _| {
            row.first().is_some_and(|name| {
                plain_name(name).starts_with("user") && self.user(name).is_none()
            })
        });
        Ok(reader.for_each(|line, _, fields| {
            let fields = fields.map_err(|broken| engine::InputError::at(line, broken))?;
            if !list(&fields[0]).map_err(engine::InputError::new)? {
                tracing::warn!(
                    "line {line}: the user {:?} is not known, and gets no list",
                    fields[0]
                );
            }
            Ok(())
        })?)
    }
}

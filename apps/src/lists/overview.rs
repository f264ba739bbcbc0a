//! A recommender as a whole: its summary, and whether it beats popularity.

use engine::{PredictOptions, Reply, Request, Summary, path_segment, table};
use operators::random::Random;
use serde_json::{Map, Value, json};

use super::rules::Answer;
use crate::catalogue::Catalogue;
use crate::delimited::push_field;

/// What a summary is made from.
pub(crate) struct Overview<'a> {
    pub users: Vec<&'a str>,
    pub items: Vec<&'a str>,
    /// Ends the first line, as in "with 32 features".
    pub detail: String,
    /// The same for `--json`.
    pub field: (&'static str, Value),
}

impl<'a> Overview<'a> {
    /// `recommend` answers the request for a user's list.
    pub fn summary(self, catalogue: &Catalogue, recommend: impl Fn(&Request) -> Answer) -> Summary {
        let Self { users, items, detail, field } = self;
        // A client would resolve a segment of dots as part of the path.
        let typical =
            users.iter().step_by(users.len() / 500 + 1).filter(|id| !matches!(**id, "." | ".."));
        let mut options = PredictOptions::default();
        options.top = 3;
        let example = |id: &&str| {
            let list = recommend(&options.request(id));
            let ids = list.iter().flat_map(Reply::entries).map(|(id, _)| id);
            let names = ids.map(|id| catalogue.title(id).unwrap_or(id));
            vec![(*id).to_owned(), Vec::from_iter(names).join(", ")]
        };
        let examples = table(&["user", "recommended"], typical.clone().take(5).map(example));
        let mut random = Random::new(1);
        let event = |_| {
            let mut line = String::new();
            for ids in [&users, &items] {
                push_field(&mut line, ids.get(random.below(ids.len()))?);
                line.push(',');
            }
            Some(line + "1")
        };
        let fields = [
            ("users", json!(users.len())),
            ("items", json!(items.len())),
            field,
            ("catalogue_items", json!(catalogue.len())),
        ];
        Summary {
            text: format!("{} users and {} items, {detail}:\n{examples}", users.len(), items.len()),
            fields: Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value))),
            queries: typical.map(|id| format!("/recommend/{}", path_segment(id))).collect(),
            events: (0..5000).filter_map(event).collect(),
        }
    }
}

/// A warning, if a model's NDCG is below that of popularity.
pub(crate) fn loses_to_popularity([own, popular]: [f64; 2], remedy: &str) -> Option<String> {
    (own < popular).then(|| {
        format!(
            "this model loses to a list of the most popular items: its NDCG at 10 is {own:.4}, \
             against {popular:.4}; {remedy}"
        )
    })
}

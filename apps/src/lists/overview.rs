//! A recommender as a whole: its summary, its most active users, and every user's list.

use engine::{AppError, InputError, Lines, Reply, Request, Summary, WriteRow, path_segment, table};
use operators::random::Random;
use serde_json::{Map, Value, json};

use super::params::{ListParams, Paging, rescorer_params};
use super::ranking::Ranking;
use super::rescorer::Rescorers;
use super::routes::Answer;
use crate::catalogue::Catalogue;
use crate::delimited::{Reader, push_field};
use crate::events::{FileSettings, user_column};
use crate::ids::Ids;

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
    /// `best` gives a user's first so many items.
    pub fn summary(
        self,
        catalogue: &Catalogue,
        best: impl Fn(&str, usize) -> Vec<&'a str>,
    ) -> Summary {
        let Self { users, items, detail, field } = self;
        // A client would resolve a segment of dots as part of the path.
        let typical =
            users.iter().step_by(users.len() / 500 + 1).filter(|id| !matches!(**id, "." | ".."));
        let example = |id: &&str| {
            let names = best(id, 3).into_iter().map(|id| catalogue.title(id).unwrap_or(id));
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

pub(crate) fn most_active(
    request: &Request,
    rescorers: &Rescorers,
    users_by_items: &Ranking,
    ids: &Ids,
) -> Answer {
    let (params, arguments) =
        (ListParams::read(request, &Catalogue::default(), Paging::Any)?, rescorer_params(request));
    let chain = rescorers.ask(|provider| provider.active_users(&arguments))?;
    let counted = users_by_items.descending().take_while(|&(_, count)| count > 0.0);
    let named = counted.map(|(user, count)| (ids.name(user), count as u64));
    Ok(Reply::counted(params.page(named.filter(|(id, _)| !chain.excludes(id)))))
}

/// Writes the list of each user in the first column of `users`, or of every user in `ids`. `list`
/// gives none for a user who is not known.
pub(crate) fn write_lists<'a>(
    ids: &Ids,
    catalogue: &Catalogue,
    users: Option<(&mut Lines, &FileSettings)>,
    write: WriteRow,
    list: impl Fn(&str) -> Result<Option<Vec<(&'a str, f64)>>, AppError>,
) -> Result<(), AppError> {
    let mut write_list = |id: &str| {
        let Some(list) = list(id)? else { return Ok(false) };
        for (rank, (item, score)) in (1..).zip(list) {
            let row = [
                ("user", json!(id)),
                ("rank", json!(rank)),
                ("item", json!(item)),
                ("score", json!(score)),
                ("title", json!(catalogue.title(item))),
            ];
            write(&row[..if catalogue.len() > 0 { 5 } else { 4 }])?;
        }
        Ok::<_, AppError>(true)
    };
    let Some((lines, settings)) = users else {
        return ids.all().try_for_each(|user| write_list(ids.name(user)).map(drop));
    };
    let mut reader = Reader::open(lines, 32, None)?;
    let at = user_column(&mut reader, settings.columns.as_ref(), |id| ids.find(id).is_some())?;
    Ok(reader.for_each(|line, _, fields| {
        let fields = fields.map_err(|broken| InputError::at(line, broken))?;
        let user = fields.get(at).map_or("", |it| it);
        // A user may be written as 17850.0, as in a file of events.
        let user = user.strip_suffix(".0").filter(|_| ids.find(user).is_none()).unwrap_or(user);
        if !write_list(user).map_err(InputError::new)? {
            tracing::warn!("line {line}: the user {user:?} is not known, and gets no list");
        }
        Ok(())
    })?)
}

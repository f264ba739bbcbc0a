//! `/rank`: given items in a user's order.

use engine::Method::{Get, Post};
use engine::{ApiError, Request, Route, Served, Shape};
use foldhash::{HashMap, HashSet};
use recommender::{Profile, Question};

use super::asked::with_reasons;
use super::filter::Filter;
use super::lists::personal;
use crate::lists::{
    Answer, List, Paging, Scale, found, rescorer_params, ruled, with_fallback_header,
};
use crate::recommend::Recommend;

/// The most items that one request may have ranked.
const MAX_RANKED: usize = 10_000;

pub(super) fn routes() -> [Route<Recommend>; 2] {
    let route = |method, path, summary| {
        personal(ruled(Route::query(method, path, summary, Shape::Scored, rank))).for_pages()
    };
    [
        route(Get, "/rank/{user}/{items+}", "These items, in the user's order"),
        route(Post, "/rank/{user}", "The items in the body, in the user's order")
            .body("A JSON array of ids, or one id on each line"),
    ]
}

/// The ids in the path or in the body, each once.
fn ids_to_rank(request: &Request) -> Result<Vec<String>, ApiError> {
    let mut ids = request.segments()[1..].to_vec();
    if ids.is_empty() {
        let body = request.text()?;
        ids = match body.trim_start().starts_with(['[', '{']) {
            true => serde_json::from_str::<Vec<serde_json::Value>>(&body)
                .ok()
                .and_then(|ids| ids.into_iter().map(id_of).collect())
                .ok_or_else(|| {
                    ApiError::bad_request(
                        "the body must be a JSON array of ids, or one id on each line",
                    )
                })?,
            false => {
                body.lines().map(str::trim).filter(|id| !id.is_empty()).map(Into::into).collect()
            }
        };
    }
    if ids.len() > MAX_RANKED {
        return Err(ApiError::too_large(format_args!(
            "at most {MAX_RANKED} items are ranked at once"
        )));
    }
    let mut seen = HashSet::default();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}

fn id_of(value: serde_json::Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}

/// Items that are unknown or disliked come last with the score 0, in the order given.
fn rank(served: &Served<Recommend>, request: &Request) -> Answer {
    let (id, ids) = (request.segments()[0].as_str(), ids_to_rank(request)?);
    let (mut list, own) = (List::new(served, request, Paging::Capped, 1)?, served.model()?);
    if request.integer("howMany")?.is_none() {
        // All of them, and any pinned ones.
        list.rules.count = 2 * MAX_RANKED;
    }
    let users = own.person(request, id);
    found((!users.is_empty() || request.flag("fallback")).then_some(()), id)?;
    let (arguments, profile) = (rescorer_params(request), Profile::new(&own.model, &users, &[]));
    list.chain = served.app.rescorers.ask(|provider| provider.recommend(&[id], &arguments))?;
    list.boosts.scale = Scale::Chance;

    let items = Vec::from_iter(ids.iter().filter_map(|id| own.item(id)));
    let scores = HashMap::from_iter(items.iter().zip(own.model.estimate(&profile, &items, 0.0)));
    let reply = list.answer(|filters, _| {
        let filter = Filter::new(own, &list, filters);
        let entries = ids.iter().filter_map(|id| {
            let score = match own.items.find(id) {
                Some(item) => {
                    filter.matches(item).then(|| scores.get(&item).copied().unwrap_or(0.0))?
                }
                None => (!filters.needs_metadata() && !filters.excluded.contains(id.as_str()))
                    .then_some(0.0)?,
            };
            let score = Some(list.chain.score(id, score.into())).filter(|score| !score.is_nan())?;
            Some((
                id.as_str(),
                own.item(id).map_or(score, |item| list.boosts.apply(item.into(), score)),
            ))
        });
        let mut entries = Vec::from_iter(entries);
        entries.sort_by(|a, b| b.1.total_cmp(&a.1));
        entries
    });
    let reply = with_reasons(reply, own, request, (&[profile], Question::Next));
    Ok(if users.is_empty() { with_fallback_header(reply) } else { reply })
}

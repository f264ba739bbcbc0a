//! The routes that rank items, for a user, a visitor or a basket.

use engine::Method::{Get, Post};
use engine::{ApiError, Note, Param, Reply, Request, Route, Served, Shape};
use foldhash::{HashMap, HashSet};
use recommender::{Attitude, Event, Profile, Question, Reason, Scored};
use serde_json::json;

use super::filter::Filter;
use super::recommender::Recommender;
use crate::lists::{
    self, Answer, Chain, FALLBACK_HEADER, ListParams, Paging, detailed, filtered, found, list,
    paged, rescored, rescorer_params, with_fallback,
};
use crate::recommend::Recommend;

/// The most items that one request may have ranked, and the most users of a group.
const MAX_RANKED: usize = 10_000;
const MAX_GROUP: usize = 200;
/// With `considerKnownItems`, the user's own items get at least this share of the chance.
pub(super) const KNOWN_SHARE: f32 = 0.2;

/// The routes that `als` lacks.
pub(super) fn routes() -> Vec<Route<Recommend>> {
    let personal = |route| explained(with_fallback(rescored(route)));
    let rank = |method, path, summary| {
        personal(detailed(filtered(paged(Route::query(
            method,
            path,
            summary,
            Shape::Scored,
            rank,
        )))))
    };
    vec![
        personal(list(
            "/together/{items+}",
            "What else belongs in this basket",
            |served, request| answer(served, request, 0, Question::Together),
        )),
        personal(list(
            "/again/{user}",
            "The user's own items that are most due",
            |served, request| answer(served, request, 1, Question::Again),
        )),
        rescored(list("/trending", "The items that are rising now", trending)),
        rank(Get, "/rank/{user}/{items+}", "These items, in the user's order"),
        rank(Post, "/rank/{user}", "The items in the body, in the user's order")
            .body("A JSON array of ids, or one id on each line"),
    ]
}

pub(super) fn explained(route: Route<Recommend>) -> Route<Recommend> {
    route.param(
        "explain",
        Param::Flag,
        "Add the source and the item that did most for each, in JSON",
    )
}

/// Every id that was given, and the known items with their weights.
type Context = (Vec<String>, Vec<(u32, f32)>);

/// Reads the segments from `first` on.
pub(super) fn context(
    served: &Served<Recommend>,
    request: &Request,
    first: usize,
) -> Result<Context, ApiError> {
    let (own, weights) = (served.model()?, &served.app.settings.weights);
    let events =
        lists::context(request, first, |id| own.item(id).is_some(), |it| weights.strength(it))?;
    let known = events.iter().filter_map(|(id, it)| Some((own.item(id)?, Event::weight_of(*it))));
    let known = known.collect();
    Ok((events.into_iter().map(|(id, _)| id).collect(), known))
}

pub(super) fn recommend(served: &Served<Recommend>, request: &Request, users: usize) -> Answer {
    answer(served, request, users, Question::Next)
}

/// A request for a list, once it is read.
struct Asked<'a> {
    /// One for each user of a group.
    profiles: Vec<Profile>,
    question: Question,
    includes_known: bool,
    /// Items that the request names are never listed.
    context: &'a [(u32, f32)],
}

impl Asked<'_> {
    fn page(&self, own: &Recommender, filter: &Filter, length: usize) -> Vec<(u32, f64)> {
        let (model, question) = (&own.model, self.question);
        let attitudes = Vec::from_iter(self.profiles.iter().map(|it| it.attitudes(model)));
        let named = HashSet::from_iter(self.context.iter().map(|it| it.0));
        let lists_known = self.includes_known || question == Question::Again;
        let suits = |item| {
            let suits = |attitude| match attitude {
                Attitude::Likes => lists_known,
                Attitude::Neutral => self.includes_known,
                Attitude::Dislikes => false,
            };
            !named.contains(&item) && attitudes.iter().all(|of| of(item).is_none_or(suits))
        };
        let is_allowed = &|item| filter.allows(item) && suits(item);
        let rank = |profile: &Profile| {
            let mut extra = filter.extra();
            // The sources name only the likeliest of a user's own items.
            extra.extend(profile.items().filter(|_| lists_known && length > 100));
            let request = recommender::Request { profile, question, is_allowed, extra: &extra };
            if self.includes_known {
                model.rank_with_known(request, KNOWN_SHARE)
            } else {
                model.rank(request)
            }
        };
        let ranked = match &self.profiles[..] {
            [only] => rank(only),
            group => {
                let mut sums = HashMap::<u32, f32>::default();
                for Scored { item, score } in group.iter().flat_map(rank) {
                    *sums.entry(item).or_default() += score / group.len() as f32;
                }
                model.sorted(sums.into_iter().map(|(item, score)| Scored { item, score }).collect())
            }
        };
        filter.page(&ranked, (question != Question::Again).then_some(&suits))
    }
}

/// A user's first so many items, if the user is known.
pub(super) fn top<'a>(
    own: &'a Recommender,
    user: &str,
    count: usize,
    chain: &Chain,
) -> Option<Vec<(&'a str, f64)>> {
    let profiles = vec![Profile::new(&own.model, Some(own.user(user)?), &[])];
    let asked = Asked { profiles, question: Question::Next, includes_known: false, context: &[] };
    let page = asked.page(own, &Filter::new(own, &ListParams::top(count), chain), count);
    Some(page.into_iter().map(|(item, score)| (own.items.name(item), score)).collect())
}

/// The first `users` segments are users, and the others their latest events.
fn answer(
    served: &Served<Recommend>,
    request: &Request,
    users: usize,
    question: Question,
) -> Answer {
    let (params, own) = (ListParams::read(request, served.notes, Paging::Capped)?, served.model()?);
    if users > MAX_GROUP {
        return Err(ApiError::bad_request(format_args!("a group has at most {MAX_GROUP} users")));
    }
    let (falls_back, (names, context)) =
        (request.flag("fallback"), context(served, request, users)?);
    let ids = Vec::from_iter(request.segments()[..users].iter().map(String::as_str));
    let known = ids.iter().filter(|id| !falls_back || own.user(id).is_some());
    let profile =
        |id: &&str| Ok(Profile::new(&own.model, Some(found(own.user(id), id)?), &context));
    let mut profiles = known.map(profile).collect::<Result<Vec<_>, ApiError>>()?;
    if profiles.is_empty() && context.is_empty() && !falls_back {
        return Err(lists::nothing_to_go_by());
    } else if profiles.is_empty() {
        profiles.push(Profile::new(&own.model, None, &context));
    }
    let is_fallback = falls_back && profiles.iter().all(Profile::is_empty);

    let (arguments, names) =
        (rescorer_params(request), Vec::from_iter(names.iter().map(String::as_str)));
    let chain = served.app.rescorers.ask(|it| {
        if users > 0 { it.recommend(&ids, &arguments) } else { it.anonymous(&names, &arguments) }
    })?;
    let question = if is_fallback { Question::Next } else { question };
    let includes_known = question == Question::Next && request.flag("considerKnownItems");
    let asked = Asked { profiles, question, includes_known, context: &context };
    let page = asked.page(own, &Filter::new(own, &params, &chain), params.offset + params.count);
    let reply = with_reasons(
        scored(served, &params, &page)?,
        own,
        request,
        (&asked.profiles, question),
        &page,
    );
    Ok(if is_fallback { reply.with_header(FALLBACK_HEADER, "popular") } else { reply })
}

pub(super) fn scored(
    served: &Served<Recommend>,
    params: &ListParams,
    page: &[(u32, f64)],
) -> Answer {
    let items = &served.model()?.items;
    let named = page.iter().map(|&(item, score)| (items.name(item), score));
    Ok(params.detailed(Reply::scored(named), served.notes))
}

/// Adds each item's reason, if the request asks for that.
fn with_reasons(
    reply: Reply,
    own: &Recommender,
    request: &Request,
    (profiles, question): (&[Profile], Question),
    page: &[(u32, f64)],
) -> Reply {
    if !request.flag("explain") {
        return reply;
    }
    let items = Vec::from_iter(page.iter().map(|it| it.0));
    // In a group, an item's reason is that of the member who wants it most.
    let mut keenest = vec![(0, f32::MIN); items.len()];
    for (member, profile) in profiles.iter().enumerate().filter(|_| profiles.len() > 1) {
        let scores = own.model.estimate(profile, &items, 0.0).into_iter().zip(&mut keenest);
        scores.filter(|(score, it)| *score > it.1).for_each(|(score, it)| *it = (member, score));
    }
    let mut reasons = HashMap::default();
    for (member, profile) in profiles.iter().enumerate() {
        let theirs = items.iter().zip(&keenest).filter(|(_, it)| it.0 == member);
        let theirs = Vec::from_iter(theirs.map(|(&item, _)| item));
        if theirs.is_empty() {
            continue;
        }
        let found = own.model.explain(profile, question, &theirs, &|item| !own.is_hidden(item));
        reasons.extend(theirs.iter().map(|&item| own.items.name(item)).zip(found));
    }
    reply.with_details(|id| {
        let reason = reasons.get(id);
        let because = reason.and_then(|it: &Reason| it.because).map(|item| own.items.name(item));
        let source = reason.map(|it| it.source.name());
        Note::from_iter([("source".into(), json!(source)), ("because".into(), json!(because))])
    })
}

fn trending(served: &Served<Recommend>, request: &Request) -> Answer {
    let (params, own) = (ListParams::read(request, served.notes, Paging::Capped)?, served.model()?);
    let arguments = rescorer_params(request);
    let chain = served.app.rescorers.ask(|provider| provider.popular_items(&arguments))?;
    let filter = Filter::new(own, &params, &chain);
    let users = |item| own.items_by_users.get(item).unwrap_or(0.0) as f32;
    let ranked = own.model.trending(&|item| filter.allows(item), &filter.extra(), &users);
    scored(served, &params, &filter.page(&ranked, Some(&|_| true)))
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
    let (mut params, own) =
        (ListParams::read(request, served.notes, Paging::Capped)?, served.model()?);
    let (id, ids) = (request.segments()[0].as_str(), ids_to_rank(request)?);
    if request.integer("howMany")?.is_none() {
        params.count = ids.len();
    }
    let user = own.user(id);
    found((user.is_some() || request.flag("fallback")).then_some(()), id)?;
    let arguments = rescorer_params(request);
    let chain = served.app.rescorers.ask(|provider| provider.recommend(&[id], &arguments))?;
    let (filter, profile) =
        (Filter::new(own, &params, &chain), Profile::new(&own.model, user, &[]));

    let items = Vec::from_iter(ids.iter().filter_map(|id| own.item(id)));
    let scores = HashMap::from_iter(items.iter().zip(own.model.estimate(&profile, &items, 0.0)));
    let excluded = HashSet::from_iter(params.excluded(&own.items));
    let entries = ids.iter().filter_map(|id| {
        let score = match own.item(id) {
            Some(item) => filter.matches(item).then(|| scores[&item])?,
            None => (!filter.needs_tags() && !excluded.contains(id.as_str())).then_some(0.0)?,
        };
        Some((id, chain.score(id, score.into()))).filter(|(_, score)| !score.is_nan())
    });
    let mut entries = Vec::from_iter(entries);
    entries.sort_by(|a, b| b.1.total_cmp(&a.1));
    let entries = Vec::from_iter(params.page(entries));
    let known =
        Vec::from_iter(entries.iter().filter_map(|&(id, score)| Some((own.item(id)?, score))));
    let reply = params.detailed(Reply::scored(entries), served.notes);
    let reply = with_reasons(reply, own, request, (&[profile], Question::Next), &known);
    Ok(if user.is_none() { reply.with_header(FALLBACK_HEADER, "popular") } else { reply })
}

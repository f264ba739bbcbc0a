//! The answers to the routes.

use engine::{ApiError, Reply, Request, Route, Served};
use operators::als::dot;
use operators::topn::{Metric, Query};

use super::Recommender;
use super::ranking::Ranker;
use super::recommender::no_event_names;
use crate::als::Als;
use crate::als::record::{self, Strength};
use crate::catalogue::alike;
use crate::lists::{
    self, Answer, Inventory, List, Paging, Queries, Rules, found, rescorer_params,
    with_fallback_header,
};

/// The values that `rankBy` takes.
const SOURCES: [&str; 1] = ["popular"];

/// A new item's vector is the mean of this many similar items' vectors.
const STAND_INS: usize = 10;

pub(crate) fn check_rules(request: &Request) -> Result<(), ApiError> {
    let names_events = !Rules::check(request, &SOURCES)?.excluded_events.is_empty();
    if names_events { Err(no_event_names()) } else { Ok(()) }
}

pub(super) fn routes() -> Vec<Route<Als>> {
    lists::routes(Queries {
        recommend,
        with_params: |route| route,
        similarity,
        similarity_to_item,
        estimate,
        estimate_for_anonymous,
        because,
        most_surprising,
        search_for,
        similar_users,
        users_for_item,
        rescorers: |app| &app.rescorers,
        most_active_users,
        popular_representative_items,
        known_items,
        latest_items,
        all_users,
        all_items,
        write_event: |app, message, [user, item], strength, now_ms| {
            record::write(message, user, item, Strength::read(&app.settings, strength)?, now_ms)
        },
    })
}

/// 0 where either vector is zero.
fn cosine(a: &[f32], b: &[f32]) -> f64 {
    Some(dot(a, b) / (dot(a, a) * dot(b, b)).sqrt())
        .filter(|cosine| cosine.is_finite())
        .unwrap_or(0.0)
}

fn mean(vectors: &[Vec<f32>]) -> Option<Vec<f32>> {
    let sum = |feature: usize| vectors.iter().map(|vector| f64::from(vector[feature])).sum::<f64>();
    Some(
        (0..vectors.first()?.len())
            .map(|feature| (sum(feature) / vectors.len() as f64) as f32)
            .collect(),
    )
}

fn context(
    served: &Served<Als>,
    request: &Request,
    first: usize,
) -> Result<Vec<(String, f32)>, ApiError> {
    let (model, settings) = (served.model()?, &served.app.settings);
    lists::context(request, first, |id| model.item(id).is_some(), |text| settings.strength(text))
}

impl Recommender {
    fn fold_in(&self, vector: Option<Vec<f32>>, events: &[(String, f32)]) -> Option<Vec<f32>> {
        events.iter().fold(vector, |vector, (id, strength)| {
            self.item(id)
                .and_then(|(_, item)| self.fold_in.step(vector.as_deref(), item, *strength))
                .or(vector)
        })
    }
}

/// Recommends for the mean of the first `users` segments, moved by the events in the others.
pub(super) fn recommend(served: &Served<Als>, request: &Request, users: usize) -> Answer {
    let (falls_back, events) = (request.flag("fallback"), context(served, request, users)?);
    let (mut list, model) =
        (List::new(served, request, Paging::Capped, users)?.exploring()?, served.model()?);
    let ids: Vec<&str> = request.segments().iter().take(users).map(String::as_str).collect();
    let (mut rows, mut vectors) = (Vec::new(), Vec::new());
    for id in &ids {
        let own = model.user_rows(request, id);
        match model.person(&own) {
            None if falls_back => continue,
            vector => vectors.push(found(vector, id)?),
        }
        rows.extend(own);
    }
    let of_new_item = || {
        let (id, strength) = events.iter().rfind(|(id, _)| served.notes.get(id).is_some())?;
        let item =
            item_vector(served, id).ok().filter(|it| it.iter().any(|&value| value != 0.0))?;
        model.fold_in.step(None, &item, *strength)
    };
    let vector = model.fold_in(mean(&vectors), &events).or_else(of_new_item);

    let (arguments, items) =
        (rescorer_params(request), Vec::from_iter(events.iter().map(|(id, _)| id.as_str())));
    list.chain = served.app.rescorers.ask(|it| {
        if users > 0 { it.recommend(&ids, &arguments) } else { it.anonymous(&items, &arguments) }
    })?;
    list.rules.filters.excluded.extend(&items);
    let excludes_known = !request.flag("considerKnownItems");
    let seen =
        Vec::from_iter(rows.iter().filter(|_| excludes_known).flat_map(|&user| model.known(user)));
    let (ranker, source) =
        (Ranker { model, list: &list, seen: &seen }, lists::source(request, &SOURCES)?);
    let popular = || list.answer(|filters, count| ranker.by_popularity(filters, count));
    // A vector of zeros is that of a user who has met only items that nobody else has.
    match vector.filter(|vector| !falls_back || vector.iter().any(|&value| value != 0.0)) {
        Some(_) if source.is_some() => Ok(popular()),
        Some(vector) => {
            Ok(list.answer(|filters, count| ranker.by_vector(&vector, Metric::Dot, filters, count)))
        }
        None if falls_back => Ok(with_fallback_header(popular())),
        None => Err(lists::nothing_to_go_by()),
    }
}

pub(super) fn similarity(served: &Served<Als>, request: &Request) -> Answer {
    let (mut list, model) =
        (List::new(served, request, Paging::Capped, 0)?.exploring()?, served.model()?);
    let (mut vectors, mut metas) = (Vec::new(), Vec::new());
    for id in request.segments() {
        let (vector, meta) = (model.item(id), served.notes.get(id).filter(|meta| !meta.deleted));
        found((vector.is_some() || meta.is_some()).then_some(()), id)?;
        vectors.extend(vector.map(|(_, vector)| vector.to_vec()));
        metas.extend(meta);
        list.rules.filters.excluded.insert(id);
    }
    let (arguments, vector) = (rescorer_params(request), mean(&vectors));
    list.chain = served.app.rescorers.ask(|provider| provider.similar_items(&arguments))?;
    let (ranker, source) =
        (Ranker { model, list: &list, seen: &[] }, lists::source(request, &SOURCES)?);
    Ok(list.answer(|filters, count| match source {
        Some(_) => ranker.by_popularity(filters, count),
        None => ranker.by_similarity(vector.as_deref(), (served.notes, &metas), filters, count),
    }))
}

fn search_for<'a>(
    served: &Served<'a, Als>,
    request: &Request,
    list: &List<'a>,
    user: &str,
) -> Result<Option<Reply>, ApiError> {
    let model = served.model()?;
    let (ranker, vector) =
        (Ranker { model, list, seen: &[] }, model.person(&model.user_rows(request, user)));
    Ok(vector
        .map(|it| list.answer(|filters, count| ranker.by_vector(&it, Metric::Dot, filters, count))))
}

/// The rows and the vector of the user in the first segment.
fn person(model: &Recommender, request: &Request) -> Result<(Vec<u32>, Vec<f32>), ApiError> {
    let id = &request.segments()[0];
    let rows = model.user_rows(request, id);
    found(model.person(&rows), id).map(|vector| (rows, vector))
}

fn similar_users(served: &Served<Als>, request: &Request) -> Answer {
    let model = served.model()?;
    let (rows, vector) = person(model, request)?;
    let score = |user| Some(cosine(&vector, model.user_vector(user)?));
    lists::rank_users(request, &model.checkpoint.users.ids, score, |user| rows.contains(&user))
}

/// An item's vector. A new item of the catalogue gets the mean of those that are most like it, or
/// zeros if none is.
fn item_vector(served: &Served<Als>, id: &str) -> Result<Vec<f32>, ApiError> {
    let model = served.model()?;
    if let Some((_, vector)) = model.item(id) {
        return Ok(vector.to_vec());
    }
    let meta = found(served.notes.get(id).filter(|meta| !meta.deleted), id)?;
    let mut others = alike((served.notes, &model.index), &[meta], &model.search.all());
    others.sort_by(|a, b| b.1.total_cmp(&a.1));
    let vectors = others.iter().filter_map(|&(slot, _)| model.search.vector(model.row(slot)));
    let vectors = Vec::from_iter(vectors.take(STAND_INS).map(<[f32]>::to_vec));
    Ok(mean(&vectors).unwrap_or_else(|| vec![0.0; model.search.features()]))
}

fn users_for_item(served: &Served<Als>, request: &Request) -> Answer {
    let (model, id) = (served.model()?, &request.segments()[0]);
    let (vector, item) = (item_vector(served, id)?, found(model.item_ids().find(id), id)?);
    let excludes_known = !request.flag("considerKnownItems");
    let score = |user| Some(dot(&vector, model.user_vector(user)?));
    let knows = |user| excludes_known && model.known(user).any(|known| known == item);
    lists::rank_users(request, &model.checkpoint.users.ids, score, knows)
}

/// Compares `first` with each item that follows the first segment. An unknown one gives 0.
fn compare(
    model: &Recommender,
    request: &Request,
    first: &[f32],
    by: fn(&[f32], &[f32]) -> f64,
) -> Answer {
    Ok(Reply::numbers(
        request.segments()[1..]
            .iter()
            .map(|id| model.item(id).map_or(0.0, |(_, item)| by(first, item))),
    ))
}

fn similarity_to_item(served: &Served<Als>, request: &Request) -> Answer {
    let (model, id) = (served.model()?, &request.segments()[0]);
    compare(model, request, &item_vector(served, id)?, cosine)
}

fn estimate(served: &Served<Als>, request: &Request) -> Answer {
    let model = served.model()?;
    compare(model, request, &person(model, request)?.1, dot)
}

fn estimate_for_anonymous(served: &Served<Als>, request: &Request) -> Answer {
    let (model, id) = (served.model()?, &request.segments()[0]);
    let (_, target) = found(model.item(id), id)?;
    Ok(Reply::number(
        model
            .fold_in(None, &context(served, request, 1)?)
            .map_or(0.0, |vector| dot(&vector, target)),
    ))
}

/// The items that any of a person's rows knows, in the order of their ids.
fn known_of(model: &Recommender, users: &[u32]) -> Vec<u32> {
    let mut items = Vec::from_iter(users.iter().flat_map(|&user| model.known(user)));
    items.sort_unstable_by_key(|&item| model.item_id(item));
    items.dedup();
    items
}

fn scored_known(
    model: &Recommender,
    users: &[u32],
    score: impl Fn(&[f32]) -> f64,
) -> Vec<(u32, f64)> {
    let known = known_of(model, users).into_iter();
    known.filter_map(|row| Some((row, score(model.search.vector(row)?)))).collect()
}

fn because(served: &Served<Als>, request: &Request) -> Answer {
    let (list, model) = (List::new(served, request, Paging::Uncapped, 1)?, served.model()?);
    let ids = request.segments();
    let (item, users) = (item_vector(served, &ids[1])?, model.user_rows(request, &ids[0]));
    Ok(list.answer_among(&scored_known(model, &users, |known| cosine(known, &item)), 1.0))
}

fn most_surprising(served: &Served<Als>, request: &Request) -> Answer {
    let (list, model) = (List::new(served, request, Paging::Uncapped, 1)?, served.model()?);
    let (users, vector) = person(model, request)?;
    Ok(list.answer_among(&scored_known(model, &users, |known| dot(known, &vector)), -1.0))
}

fn most_active_users(served: &Served<Als>, request: &Request) -> Answer {
    let Recommender { users_by_items, checkpoint, .. } = served.model()?;
    lists::most_active(request, &served.app.rescorers, users_by_items, &checkpoint.users.ids)
}

fn popular_representative_items(served: &Served<Als>, request: &Request) -> Answer {
    let model = served.model()?;
    let allowed = model.allowed(model.search.all(), &List::filters(request, model, served.notes)?);
    let features = model.search.features();
    let along = |feature| {
        let vector = (0..features).map(|at| f32::from(at == feature)).collect();
        Query { vector, metric: Metric::Dot, count: 1, allowed: allowed.clone() }
    };
    let lists = model.search.search_all((0..features).map(along).collect());
    Ok(Reply::strings(lists.iter().map(|hits| hits.first().map(|hit| model.item_id(hit.row)))))
}

fn known_items(served: &Served<Als>, request: &Request) -> Answer {
    let model = served.model()?;
    let known = known_of(model, &model.user_rows(request, &request.segments()[0])).into_iter();
    Ok(Reply::strings(known.filter(|&item| model.is_shown(item)).map(|item| model.item_id(item))))
}

fn latest_items<'a>(served: &Served<'a, Als>, request: &Request) -> Result<Vec<&'a str>, ApiError> {
    let model = served.model()?;
    let users = model.user_rows(request, &request.segments()[0]);
    let mut known = Vec::from_iter(users.into_iter().flat_map(|user| model.known_since(user)));
    known.sort_by_key(|&(_, since)| since);
    let items = known.into_iter().rev().map(|(item, _)| item);
    Ok(items.filter(|&item| model.is_shown(item)).map(|item| model.item_id(item)).collect())
}

fn all_users(served: &Served<Als>, request: &Request) -> Answer {
    let users = served.model()?.all_users().map(|id| (id, ()));
    Ok(Reply::strings(lists::accounts(request, users).map(|(id, ())| id)))
}

fn all_items(served: &Served<Als>, _request: &Request) -> Answer {
    let model = served.model()?;
    let shown = model
        .item_ids()
        .all()
        .filter(|&it| model.search.vector(it).is_some() && model.is_shown(it));
    Ok(Reply::strings(shown.map(|item| model.item_id(item))))
}

//! The answers to the routes.

use engine::{ApiError, Reply, Request, Route, Served};
use operators::als::dot;
use operators::topn::{Hit, Metric, Query};

use super::Recommender;
use crate::als::Als;
use crate::als::record::{self, Strength};
use crate::lists::{
    self, Answer, FALLBACK_HEADER, ListParams, Paging, Queries, found, rescorer_params,
};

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
        most_popular_items,
        most_active_users,
        popular_representative_items,
        known_items,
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

fn mean(vectors: &[&[f32]]) -> Option<Vec<f32>> {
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
fn recommend(served: &Served<Als>, request: &Request, users: usize) -> Answer {
    let (params, model) =
        (ListParams::read(request, served.notes, Paging::Capped)?, served.model()?);
    let (falls_back, events) = (request.flag("fallback"), context(served, request, users)?);
    let ids: Vec<&str> = request.segments().iter().take(users).map(String::as_str).collect();
    let known_users = ids.iter().filter(|id| !falls_back || model.user(id).is_some());
    let (rows, vectors): (Vec<_>, Vec<_>) =
        known_users.map(|id| found(model.user(id), id)).collect::<Result<_, _>>()?;
    let vector = model.fold_in(mean(&vectors), &events);

    let (arguments, items) =
        (rescorer_params(request), Vec::from_iter(events.iter().map(|(id, _)| id.as_str())));
    let chain = served.app.rescorers.ask(|it| {
        if users > 0 { it.recommend(&ids, &arguments) } else { it.anonymous(&items, &arguments) }
    })?;
    let excludes_known = !request.flag("considerKnownItems");
    let known = rows.iter().filter(|_| excludes_known).flat_map(|&user| model.known(user));
    let seen = known.chain(items.iter().filter_map(|id| model.checkpoint.items.ids.find(id)));
    // A vector of zeros is that of a user who has met only items that nobody else has.
    match vector.filter(|vector| !falls_back || vector.iter().any(|&value| value != 0.0)) {
        Some(vector) => Ok(model.lists().scored(
            model.lists().best(vector, Metric::Dot, &params, seen, &chain),
            &params,
            served.notes,
        )),
        None if falls_back => {
            let reply = model.lists().scored(
                model.lists().popular(&model.popularity, &params, seen, &chain),
                &params,
                served.notes,
            );
            Ok(reply.with_header(FALLBACK_HEADER, "popular"))
        }
        None => Err(lists::nothing_to_go_by()),
    }
}

fn similarity(served: &Served<Als>, request: &Request) -> Answer {
    let (params, model) =
        (ListParams::read(request, served.notes, Paging::Capped)?, served.model()?);
    let (rows, vectors): (Vec<_>, Vec<_>) =
        request.segments().iter().map(|id| found(model.item(id), id)).collect::<Result<_, _>>()?;
    let arguments = rescorer_params(request);
    let chain = served.app.rescorers.ask(|provider| provider.similar_items(&arguments))?;
    Ok(model.lists().scored(
        model.lists().best(
            mean(&vectors).unwrap_or_default(),
            Metric::Cosine,
            &params,
            rows,
            &chain,
        ),
        &params,
        served.notes,
    ))
}

/// Compares `first` with each item that follows the first segment. An unknown one gives 0.
fn compare(
    model: &Recommender,
    request: &Request,
    first: Option<(u32, &[f32])>,
    by: fn(&[f32], &[f32]) -> f64,
) -> Answer {
    let (_, first) = found(first, &request.segments()[0])?;
    Ok(Reply::numbers(
        request.segments()[1..]
            .iter()
            .map(|id| model.item(id).map_or(0.0, |(_, item)| by(first, item))),
    ))
}

fn similarity_to_item(served: &Served<Als>, request: &Request) -> Answer {
    let model = served.model()?;
    compare(model, request, model.item(&request.segments()[0]), cosine)
}

fn estimate(served: &Served<Als>, request: &Request) -> Answer {
    let model = served.model()?;
    compare(model, request, model.user(&request.segments()[0]), dot)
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

/// A user's known items by `score`, lowest first if `ascending`.
fn rank_known(
    served: &Served<Als>,
    params: &ListParams,
    user: Option<u32>,
    ascending: bool,
    score: impl Fn(&[f32]) -> f64,
) -> Answer {
    let model = served.model()?;
    let allowed = model.lists().allowed(model.search.all(), params, []);
    let known = user
        .into_iter()
        .flat_map(|user| model.known(user))
        .filter(|&item| allowed.contains(model.search.slot(item)));
    let mut hits: Vec<_> = known
        .filter_map(|row| Some(Hit { row, score: score(model.search.vector(row)?) }))
        .collect();
    let by_score = |a: &Hit, b: &Hit| {
        if ascending { a.score.total_cmp(&b.score) } else { b.score.total_cmp(&a.score) }
    };
    hits.sort_by(|a, b| {
        by_score(a, b).then_with(|| model.item_id(a.row).cmp(model.item_id(b.row)))
    });
    Ok(model.lists().scored(params.page(hits), params, served.notes))
}

fn because(served: &Served<Als>, request: &Request) -> Answer {
    let (params, model, ids) = (
        ListParams::read(request, served.notes, Paging::Uncapped)?,
        served.model()?,
        request.segments(),
    );
    let (_, item) = found(model.item(&ids[1]), &ids[1])?;
    rank_known(served, &params, model.checkpoint.users.ids.find(&ids[0]), false, |known| {
        cosine(known, item)
    })
}

fn most_surprising(served: &Served<Als>, request: &Request) -> Answer {
    let (params, id) =
        (ListParams::read(request, served.notes, Paging::Uncapped)?, &request.segments()[0]);
    let (user, vector) = found(served.model()?.user(id), id)?;
    rank_known(served, &params, Some(user), true, |known| dot(known, vector))
}

fn most_popular_items(served: &Served<Als>, request: &Request) -> Answer {
    let (params, model, arguments) = (
        ListParams::read(request, served.notes, Paging::Any)?,
        served.model()?,
        rescorer_params(request),
    );
    let chain = served.app.rescorers.ask(|provider| provider.popular_items(&arguments))?;
    let allowed = model.lists().allowed(model.search.every_row(), &params, []);
    let counted = model
        .lists()
        .ranked(&model.items_by_users, &allowed, &chain)
        .take_while(|&(_, count)| count > 0.0);
    Ok(params.detailed(
        Reply::counted(
            params.page(counted).map(|(item, count)| (model.item_id(item), count as u64)),
        ),
        served.notes,
    ))
}

fn most_active_users(served: &Served<Als>, request: &Request) -> Answer {
    let Recommender { users_by_items, checkpoint, .. } = served.model()?;
    lists::most_active(request, &served.app.rescorers, users_by_items, &checkpoint.users.ids)
}

fn popular_representative_items(served: &Served<Als>, request: &Request) -> Answer {
    let (params, model) = (ListParams::read(request, served.notes, Paging::Any)?, served.model()?);
    let (allowed, features) =
        (model.lists().allowed(model.search.all(), &params, []), model.search.features());
    let along = |feature| {
        let vector = (0..features).map(|at| f32::from(at == feature)).collect();
        Query { vector, metric: Metric::Dot, count: 1, allowed: allowed.clone() }
    };
    let lists = model.search.search_all((0..features).map(along).collect());
    Ok(Reply::strings(lists.iter().map(|hits| hits.first().map(|hit| model.item_id(hit.row)))))
}

fn known_items(served: &Served<Als>, request: &Request) -> Answer {
    let model = served.model()?;
    let known = model
        .checkpoint
        .users
        .ids
        .find(&request.segments()[0])
        .into_iter()
        .flat_map(|user| model.known(user));
    let mut ids: Vec<_> = known
        .filter(|&item| model.lists().is_shown(item))
        .map(|item| model.item_id(item))
        .collect();
    ids.sort_unstable();
    Ok(Reply::strings(ids))
}

fn all_users(served: &Served<Als>, _request: &Request) -> Answer {
    let model = served.model()?;
    let ids = &model.checkpoint.users.ids;
    Ok(Reply::strings(
        ids.all().filter(|&user| model.user_vector(user).is_some()).map(|user| ids.name(user)),
    ))
}

fn all_items(served: &Served<Als>, _request: &Request) -> Answer {
    let model = served.model()?;
    let shown = model
        .checkpoint
        .items
        .ids
        .all()
        .filter(|&item| model.search.vector(item).is_some() && model.lists().is_shown(item));
    Ok(Reply::strings(shown.map(|item| model.item_id(item))))
}

//! The answers to the routes that `als` has too.

use engine::{ApiError, Reply, Request, Route, Served};
use recommender::{Attitude, Profile, Scored};

use super::asked::KNOWN_SHARE;
use super::lists::{context, explained, recommend, search_for, similarity};
use super::recommender::Recommender;
use crate::events::Fields;
use crate::lists::{self, Answer, Inventory, List, Paging, Queries, found};
use crate::recommend::{Recommend, record};

pub(super) fn routes() -> Vec<Route<Recommend>> {
    lists::routes(Queries {
        recommend,
        with_params: explained,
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
        most_active_users: |served, request| {
            let own = served.model()?;
            lists::most_active(request, &served.app.rescorers, &own.users_by_items, &own.users)
        },
        popular_representative_items,
        known_items,
        latest_items,
        all_users: |served, request| {
            let users = served.model()?.all_users().map(|id| (id, ()));
            Ok(Reply::strings(lists::accounts(request, users).map(|(id, ())| id)))
        },
        all_items: |served, _| Ok(Reply::strings(served.model()?.all_items())),
        write_event: |app, message, [user, item], strength, now_ms| {
            let given = strength.filter(|strength| !strength.is_empty());
            given.map(|given| app.settings.weights.strength(given)).transpose()?;
            let fields = Fields { user, item, strength, time_ms: None, basket: None };
            record::write(message, fields, now_ms)
        },
    })
}

/// The rows of the user in the first segment.
fn person(own: &Recommender, request: &Request) -> Result<Vec<u32>, ApiError> {
    let id = &request.segments()[0];
    found(Some(own.person(request, id)).filter(|users| !users.is_empty()), id)
}

fn similar_users(served: &Served<Recommend>, request: &Request) -> Answer {
    let own = served.model()?;
    let users = person(own, request)?;
    let likeness = own.model.likeness_to(&users);
    let score = |user| Some(f64::from(likeness(user))).filter(|&score| score > 0.0);
    lists::rank_users(request, &own.users, score, |user| users.contains(&user))
}

fn users_for_item(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, id) = (served.model()?, &request.segments()[0]);
    let (item, includes_known) = (found(own.item(id), id)?, request.flag("considerKnownItems"));
    let interest = own.model.interest_in(item);
    let score = |user| Some(f64::from(interest(user))).filter(|&score| score > 0.0);
    let attitude = |user| own.model.histories.attitudes(user)(item);
    let is_left_out =
        |user| attitude(user).is_some_and(|it| !includes_known || it == Attitude::Dislikes);
    lists::rank_users(request, &own.users, score, is_left_out)
}

fn similarity_to_item(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, ids) = (served.model()?, request.segments());
    let first = found(own.item(&ids[0]), &ids[0])?;
    let similarity = |id: &String| own.item(id).map_or(0.0, |it| own.model.similarity(first, it));
    Ok(Reply::numbers(ids[1..].iter().map(|id| similarity(id).into())))
}

fn estimate(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, ids) = (served.model()?, request.segments());
    let profile = Profile::new(&own.model, &person(own, request)?, &[]);
    let items = Vec::from_iter(ids[1..].iter().map(|id| own.item(id)));
    let known = Vec::from_iter(items.iter().flatten().copied());
    let mut scores = own.model.estimate(&profile, &known, KNOWN_SHARE).into_iter();
    Ok(Reply::numbers(
        items.iter().map(|item| item.and_then(|_| scores.next()).map_or(0.0, f64::from)),
    ))
}

fn estimate_for_anonymous(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, id) = (served.model()?, &request.segments()[0]);
    let item = found(own.item(id), id)?;
    let profile = Profile::new(&own.model, &[], &context(served, request, 1)?.1);
    Ok(Reply::number(own.model.estimate(&profile, &[item], KNOWN_SHARE)[0].into()))
}

/// The items that any of a person's rows has met.
fn known_of(own: &Recommender, users: &[u32]) -> Vec<u32> {
    let known = users.iter().flat_map(|&user| own.model.histories.known(user));
    let mut items = Vec::from_iter(known.map(|(item, _)| item));
    items.sort_unstable();
    items.dedup();
    items
}

/// A page of a person's own items by `score`, which is multiplied by `sign` for the order.
fn rank_known(
    served: &Served<Recommend>,
    request: &Request,
    users: &[u32],
    sign: f32,
    score: impl Fn(u32) -> f32,
) -> Answer {
    let (list, own) = (List::new(served, request, Paging::Uncapped, 1)?, served.model()?);
    let scored =
        known_of(own, users).into_iter().map(|item| Scored { item, score: sign * score(item) });
    let ranked = own.model.sorted(scored.collect()).into_iter();
    Ok(list.answer_among(
        &Vec::from_iter(ranked.map(|it| (it.item, (sign * it.score).into()))),
        sign.into(),
    ))
}

fn because(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, ids) = (served.model()?, request.segments());
    let (item, users) = (found(own.item(&ids[1]), &ids[1])?, own.person(request, &ids[0]));
    rank_known(served, request, &users, 1.0, |known| own.model.similarity(known, item))
}

fn most_surprising(served: &Served<Recommend>, request: &Request) -> Answer {
    let own = served.model()?;
    let users = person(own, request)?;
    rank_known(served, request, &users, -1.0, own.model.fit(&Profile::new(&own.model, &users, &[])))
}

fn popular_representative_items(served: &Served<Recommend>, request: &Request) -> Answer {
    let own = served.model()?;
    let allowed = own.allowed(own.every_row(), &List::filters(request, own, served.notes)?);
    let items =
        own.model.representatives(&|item| allowed.contains(item.into()) && own.is_listed(item));
    Ok(Reply::strings(items.into_iter().map(|item| item.map(|item| own.items.name(item)))))
}

fn known_items(served: &Served<Recommend>, request: &Request) -> Answer {
    let own = served.model()?;
    let known = known_of(own, &own.person(request, &request.segments()[0])).into_iter();
    let mut ids =
        Vec::from_iter(known.filter(|&item| !own.is_hidden(item)).map(|it| own.items.name(it)));
    ids.sort_unstable();
    Ok(Reply::strings(ids))
}

fn latest_items<'a>(
    served: &Served<'a, Recommend>,
    request: &Request,
) -> Result<Vec<&'a str>, ApiError> {
    let own = served.model()?;
    let history = |user| own.model.histories.latest(user, usize::MAX, usize::MAX);
    let mut events =
        Vec::from_iter(own.person(request, &request.segments()[0]).into_iter().flat_map(history));
    events.sort_by_key(|event| event.time_ms);
    let items = events.iter().rev().map(|event| event.item);
    Ok(items.filter(|&item| !own.is_hidden(item)).map(|item| own.items.name(item)).collect())
}

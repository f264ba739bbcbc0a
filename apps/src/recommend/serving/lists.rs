//! The routes that rank the shop's items, for a user, a visitor, a basket or another item.

use engine::{ApiError, Param, Reply, Request, Route, Served};
use recommender::{Event, Profile, Question, Source};

use super::asked::{Asked, Known, Order, with_reasons};
use super::filter::Filter;
use super::recommender::{Recommender, no_event_name};
use crate::catalogue::alike;
use crate::lists::{
    self, Answer, Inventory, List, Paging, Rules, Scale, found, list, open, rescored,
    rescorer_params, with_fallback, with_fallback_header,
};
use crate::recommend::Recommend;
use crate::recommend::record::name_hash;

const MAX_GROUP: usize = 200;
/// The values that `rankBy` takes.
const SOURCES: [&str; 6] =
    ["popular", "transitions", "neighbours", "factors", "sequence", "content"];
/// So many new items are compared with an item, besides what the sources find.
const NEW_AMONG_SIMILAR: usize = 20;

/// The routes that `als` lacks.
pub(super) fn routes() -> Vec<Route<Recommend>> {
    vec![
        personal(open(list(
            "/together/{items+}",
            "What else belongs in this basket",
            |served, request| answer(served, request, 0, Question::Together),
        ))),
        personal(list(
            "/again/{user}",
            "The user's own items that are most due",
            |served, request| answer(served, request, 1, Question::Again),
        )),
        rescored(open(list("/trending", "The items that are rising now", trending))),
    ]
}

pub(super) fn personal(route: Route<Recommend>) -> Route<Recommend> {
    explained(with_fallback(rescored(route)))
}

pub(crate) fn check_rules(request: &Request, sources: &[Source]) -> Result<(), ApiError> {
    order_among(request, |source| sources.contains(&source))?;
    let names = Rules::check(request, &SOURCES)?.excluded_events;
    names.iter().find(|name| name_hash(name) == 0).map_or(Ok(()), |name| Err(no_event_name(name)))
}

fn order(own: &Recommender, request: &Request) -> Result<Order, ApiError> {
    order_among(request, |source| own.model.uses(source))
}

fn order_among(request: &Request, is_used: impl Fn(Source) -> bool) -> Result<Order, ApiError> {
    let Some(name) = lists::source(request, &SOURCES)? else { return Ok(Order::Ranker) };
    match Source::ALL.into_iter().find(|(known, _)| *known == name) {
        None => Ok(Order::Popularity),
        Some((_, source)) if is_used(source) => Ok(Order::Source(source)),
        Some(_) => Err(ApiError::bad_request(format_args!(
            "the source {name} is not in oryx.recommend.sources"
        ))),
    }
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

/// The first `users` segments are users, and the others their latest events.
fn answer(
    served: &Served<Recommend>,
    request: &Request,
    users: usize,
    question: Question,
) -> Answer {
    if users > MAX_GROUP {
        return Err(ApiError::bad_request(format_args!("a group has at most {MAX_GROUP} users")));
    }
    let (falls_back, (names, context)) =
        (request.flag("fallback"), context(served, request, users)?);
    let (mut list, own) =
        (List::new(served, request, Paging::Capped, users)?.exploring()?, served.model()?);
    let ids = Vec::from_iter(request.segments()[..users].iter().map(String::as_str));
    let people = ids.iter().map(|id| (id, own.person(request, id)));
    let known = people.filter(|(_, users)| !falls_back || !users.is_empty());
    let profiles = known.map(|(id, users)| {
        found(users.first(), id).map(|_| Profile::new(&own.model, &users, &context))
    });
    let mut profiles = profiles.collect::<Result<Vec<_>, ApiError>>()?;
    if profiles.is_empty() && context.is_empty() && !falls_back {
        return Err(lists::nothing_to_go_by());
    } else if profiles.is_empty() {
        profiles.push(Profile::new(&own.model, &[], &context));
    }
    let is_fallback = falls_back && profiles.iter().all(Profile::is_empty);

    let (arguments, names) =
        (rescorer_params(request), Vec::from_iter(names.iter().map(String::as_str)));
    list.chain = served.app.rescorers.ask(|it| {
        if users > 0 { it.recommend(&ids, &arguments) } else { it.anonymous(&names, &arguments) }
    })?;
    list.rules.filters.excluded.extend(&names);
    list.boosts.scale = Scale::Chance;
    let question = if is_fallback { Question::Next } else { question };
    let asks_for_known =
        request.flag("considerKnownItems") || users > 0 && !list.rules.excluded_events.is_empty();
    let known =
        if asks_for_known && question == Question::Next { Known::NotDisliked } else { Known::None };
    let asked = Asked { profiles, question, known, order: order(own, request)? };
    let reply = with_reasons(asked.answer(own, &list), own, request, (&asked.profiles, question));
    Ok(if is_fallback { with_fallback_header(reply) } else { reply })
}

pub(super) fn search_for<'a>(
    served: &Served<'a, Recommend>,
    request: &Request,
    list: &List<'a>,
    user: &str,
) -> Result<Option<Reply>, ApiError> {
    let own = served.model()?;
    let users = own.person(request, user);
    Ok((!users.is_empty()).then(|| {
        let profiles = vec![Profile::new(&own.model, &users, &[])];
        Asked { profiles, question: Question::Next, known: Known::All, order: Order::Ranker }
            .answer(own, list)
    }))
}

/// The list of a visitor who has met `items`, in an order that is not the route's own.
fn in_order<'a>(own: &'a Recommender, list: &List<'a>, items: &[u32], order: Order) -> Reply {
    let profile =
        Profile::new(&own.model, &[], &Vec::from_iter(items.iter().map(|&item| (item, 1.0))));
    Asked { profiles: vec![profile], question: Question::Next, known: Known::None, order }
        .answer(own, list)
}

pub(super) fn similarity(served: &Served<Recommend>, request: &Request) -> Answer {
    let (mut list, own) =
        (List::new(served, request, Paging::Capped, 0)?.exploring()?, served.model()?);
    let (ids, arguments) = (request.segments(), rescorer_params(request));
    let items = ids.iter().map(|id| found(own.item(id), id)).collect::<Result<Vec<_>, _>>()?;
    list.chain = served.app.rescorers.ask(|provider| provider.similar_items(&arguments))?;
    list.rules.filters.excluded.extend(ids.iter().map(String::as_str));
    if let order @ (Order::Popularity | Order::Source(_)) = order(own, request)? {
        return Ok(in_order(own, &list, &items, order));
    }
    // The source of content looks at a term's popular items, and so may miss the new ones.
    let metas = Vec::from_iter(ids.iter().filter_map(|id| served.notes.get(id)));
    let mut new = alike((served.notes, own.index()), &metas, own.index().new_items());
    new.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| own.name(a.0).cmp(own.name(b.0))));
    Ok(list.answer(|filters, count| {
        let filter = Filter::new(own, &list, filters);
        let new = new.iter().map(|&(slot, _)| own.row(slot)).filter(|&item| filter.allows(item));
        let extra = Vec::from_iter(filter.extra().into_iter().chain(new.take(NEW_AMONG_SIMILAR)));
        filter.filled(
            &own.model.similar(&items, &|item| filter.allows(item), &extra),
            count,
            Some(&|_| true),
        )
    }))
}

fn trending(served: &Served<Recommend>, request: &Request) -> Answer {
    let (mut list, own) =
        (List::new(served, request, Paging::Capped, 0)?.exploring()?, served.model()?);
    let arguments = rescorer_params(request);
    list.chain = served.app.rescorers.ask(|provider| provider.popular_items(&arguments))?;
    if order(own, request)? != Order::Ranker {
        return Ok(in_order(own, &list, &[], Order::Popularity));
    }
    let users = |item| own.items_by_users.get(item).unwrap_or(0.0) as f32;
    Ok(list.answer(|filters, count| {
        let filter = Filter::new(own, &list, filters);
        let ranked = own.model.trending(&|item| filter.allows(item), &filter.extra(), &users);
        filter.filled(&ranked, count, Some(&|_| true))
    }))
}

//! The answers to the routes that `als` has too.

use engine::{Reply, Request, Route, Served};
use recommender::{Profile, Scored};

use super::filter::Filter;
use super::lists::{KNOWN_SHARE, context, explained, recommend, scored};
use crate::events::Fields;
use crate::lists::{self, Answer, Chain, ListParams, Paging, Queries, found, rescorer_params};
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
        most_popular_items,
        most_active_users: |served, request| {
            let own = served.model()?;
            lists::most_active(request, &served.app.rescorers, &own.users_by_items, &own.users)
        },
        popular_representative_items,
        known_items,
        all_users: |served, _| Ok(Reply::strings(served.model()?.all_users())),
        all_items: |served, _| Ok(Reply::strings(served.model()?.all_items())),
        write_event: |app, message, [user, item], strength, now_ms| {
            let given = strength.filter(|strength| !strength.is_empty());
            given.map(|given| app.settings.weights.strength(given)).transpose()?;
            let fields = Fields { user, item, strength, time_ms: None, basket: None };
            record::write(message, fields, now_ms)
        },
    })
}

fn similarity(served: &Served<Recommend>, request: &Request) -> Answer {
    let (params, own) = (ListParams::read(request, served.notes, Paging::Capped)?, served.model()?);
    let items = request.segments().iter().map(|id| found(own.item(id), id));
    let (items, arguments) = (items.collect::<Result<Vec<_>, _>>()?, rescorer_params(request));
    let chain = served.app.rescorers.ask(|provider| provider.similar_items(&arguments))?;
    let filter = Filter::new(own, &params, &chain);
    let ranked = own.model.similar(&items, &|item| filter.allows(item), &filter.extra());
    scored(served, &params, &filter.page(&ranked, Some(&|item| !items.contains(&item))))
}

fn similarity_to_item(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, ids) = (served.model()?, request.segments());
    let first = found(own.item(&ids[0]), &ids[0])?;
    let similarity = |id: &String| own.item(id).map_or(0.0, |it| own.model.similarity(first, it));
    Ok(Reply::numbers(ids[1..].iter().map(|id| similarity(id).into())))
}

fn estimate(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, ids) = (served.model()?, request.segments());
    let profile = Profile::new(&own.model, Some(found(own.user(&ids[0]), &ids[0])?), &[]);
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
    let profile = Profile::new(&own.model, None, &context(served, request, 1)?.1);
    Ok(Reply::number(own.model.estimate(&profile, &[item], KNOWN_SHARE)[0].into()))
}

/// A page of a user's own items by `score`, which is multiplied by `sign` for the order.
fn rank_known(
    served: &Served<Recommend>,
    request: &Request,
    user: Option<u32>,
    sign: f32,
    score: impl Fn(u32) -> f32,
) -> Answer {
    let (params, own) =
        (ListParams::read(request, served.notes, Paging::Uncapped)?, served.model()?);
    let no_rules = Chain::default();
    let filter = Filter::new(own, &params, &no_rules);
    let known = user.into_iter().flat_map(|user| own.model.histories.known(user));
    let known = known.map(|(item, _)| item).filter(|&item| filter.matches(item));
    let ranked =
        own.model.sorted(known.map(|item| Scored { item, score: sign * score(item) }).collect());
    let page = params.page(ranked).map(|it| (it.item, f64::from(sign * it.score)));
    scored(served, &params, &Vec::from_iter(page))
}

fn because(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, ids) = (served.model()?, request.segments());
    let item = found(own.item(&ids[1]), &ids[1])?;
    rank_known(served, request, own.user(&ids[0]), 1.0, |known| own.model.similarity(known, item))
}

fn most_surprising(served: &Served<Recommend>, request: &Request) -> Answer {
    let (own, id) = (served.model()?, &request.segments()[0]);
    let user = Some(found(own.user(id), id)?);
    rank_known(served, request, user, -1.0, own.model.fit(&Profile::new(&own.model, user, &[])))
}

fn most_popular_items(served: &Served<Recommend>, request: &Request) -> Answer {
    let (params, own) = (ListParams::read(request, served.notes, Paging::Any)?, served.model()?);
    let arguments = rescorer_params(request);
    let chain = served.app.rescorers.ask(|provider| provider.popular_items(&arguments))?;
    let filter = Filter::new(own, &params, &chain);
    let counted = own.items_by_users.descending().take_while(|&(_, count)| count > 0.0);
    let page = params.page(counted.filter(|&(item, _)| filter.matches(item)));
    let named = page.map(|(item, count)| (own.items.name(item), count as u64));
    Ok(params.detailed(Reply::counted(named), served.notes))
}

fn popular_representative_items(served: &Served<Recommend>, request: &Request) -> Answer {
    let (params, own) = (ListParams::read(request, served.notes, Paging::Any)?, served.model()?);
    let no_rules = Chain::default();
    let filter = Filter::new(own, &params, &no_rules);
    let items = own.model.representatives(&|item| filter.allows(item));
    Ok(Reply::strings(items.into_iter().map(|item| item.map(|item| own.items.name(item)))))
}

fn known_items(served: &Served<Recommend>, request: &Request) -> Answer {
    let own = served.model()?;
    let known =
        own.user(&request.segments()[0]).into_iter().flat_map(|it| own.model.histories.known(it));
    let shown = known.filter(|&(item, _)| !own.is_hidden(item));
    let mut ids = Vec::from_iter(shown.map(|(item, _)| own.items.name(item)));
    ids.sort_unstable();
    Ok(Reply::strings(ids))
}

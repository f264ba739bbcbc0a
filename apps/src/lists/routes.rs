//! The routes that every recommender has.

use engine::Method::{Delete, Get, Post};
use engine::{ApiError, App, BadRecord, Model, Param, Reply, Request, Route, Served, Shape, Spool};

use super::inventory::Inventory;
use super::known;
use super::params::{filtered, open, paged, rescored, rescorer_params, ruled};
use super::pipeline::List;
use super::rescorer::Rescorers;
use super::rules::{Answer, Paging};
use crate::catalogue::{self, Catalogue};

type Handler<A> = fn(&Served<A>, &Request) -> Answer;
type SearchFor<A> =
    for<'a> fn(&Served<'a, A>, &Request, &List<'a>, &str) -> Result<Option<Reply>, ApiError>;
type LatestItems<A> = for<'a> fn(&Served<'a, A>, &Request) -> Result<Vec<&'a str>, ApiError>;
/// Appends the message for a user and an item, a strength that is empty to delete, and the time.
type WriteEvent<A> = fn(&A, &mut String, [&str; 2], Option<&str>, i64) -> Result<(), BadRecord>;

/// An app's answers to those routes.
pub(crate) struct Queries<A: App> {
    /// Gets the number of the first segments that are users. The others are events.
    pub recommend: fn(&Served<A>, &Request, usize) -> Answer,
    /// Adds the app's own parameters to the routes that `recommend` answers.
    pub with_params: fn(Route<A>) -> Route<A>,
    pub similarity: Handler<A>,
    pub similarity_to_item: Handler<A>,
    pub estimate: Handler<A>,
    pub estimate_for_anonymous: Handler<A>,
    pub because: Handler<A>,
    pub most_surprising: Handler<A>,
    /// A search in the order of this user, if the user is known.
    pub search_for: SearchFor<A>,
    pub similar_users: Handler<A>,
    pub users_for_item: Handler<A>,
    pub most_active_users: Handler<A>,
    pub popular_representative_items: Handler<A>,
    pub known_items: Handler<A>,
    /// The same items, the latest first. One may come again.
    pub latest_items: LatestItems<A>,
    pub all_users: Handler<A>,
    pub all_items: Handler<A>,
    pub write_event: WriteEvent<A>,
    pub rescorers: fn(&A) -> &Rescorers,
}

pub(crate) fn found<T>(value: Option<T>, id: &str) -> Result<T, ApiError> {
    value.ok_or_else(|| ApiError::not_found(id))
}

pub(crate) fn nothing_to_go_by() -> ApiError {
    ApiError::bad_request(
        "none of these items is known, so there is nothing to go by; try fallback=true",
    )
}

/// A route that answers with a page of scored items.
pub(crate) fn list<A: App>(
    path: &'static str,
    summary: &'static str,
    handler: impl Fn(&Served<A>, &Request) -> Answer + Send + Sync + 'static,
) -> Route<A> {
    ruled(Route::query(Get, path, summary, Shape::Scored, handler)).for_pages()
}

/// Marks a list for which there was nothing to go by.
pub(crate) fn with_fallback_header(reply: Reply) -> Reply {
    reply.with_header("x-gemsbok-fallback", "popular")
}

pub(crate) fn with_fallback<A: App>(route: Route<A>) -> Route<A> {
    let meaning = "Give recently popular items where there is nothing to go by";
    route.param("fallback", Param::Flag, meaning)
}

pub(crate) fn routes<A: App<Model: Model<A, Notes = Catalogue> + Inventory>>(
    queries: Queries<A>,
) -> Vec<Route<A>> {
    let Queries {
        recommend, with_params, search_for, known_items, latest_items, rescorers, ..
    } = queries;
    let get = |path, summary, shape, handler: Handler<A>| {
        Route::query(Get, path, summary, shape, handler)
    };
    let recommending = |path, summary, users: fn(&Request) -> usize| {
        let handler =
            move |served: &Served<A>, request: &Request| recommend(served, request, users(request));
        let route = ruled(Route::query(Get, path, summary, Shape::Scored, handler));
        with_params(with_fallback(rescored(open(route))))
    };
    let personal = |path, summary, users| {
        let meaning = "Also list items that the user knows";
        recommending(path, summary, users).param("considerKnownItems", Param::Flag, meaning)
    };
    let most_popular = move |served: &Served<A>, request: &Request| {
        let (mut list, arguments) =
            (List::new(served, request, Paging::Any, 0)?, rescorer_params(request));
        list.chain = rescorers(served.app).ask(|provider| provider.popular_items(&arguments))?;
        Ok(list.most_popular())
    };
    let search = move |served: &Served<A>, request: &Request| {
        let mut list = List::new(served, request, Paging::Capped, 0)?.searching()?;
        let (user, arguments) =
            (request.values("user").find(|it| !it.is_empty()), rescorer_params(request));
        list.chain = rescorers(served.app).ask(|provider| match user {
            Some(user) => provider.recommend(&[user], &arguments),
            None => provider.popular_items(&arguments),
        })?;
        let by_users = || list.answer(|filters, count| list.by_users(filters, count));
        let Some(user) = user else { return Ok(by_users()) };
        Ok(search_for(served, request, &list, user)?
            .unwrap_or_else(|| with_fallback_header(by_users())))
    };
    let known = move |served: &Served<A>, request: &Request| match known::wanted(request)? {
        Some(count) => Ok(known::latest(latest_items(served, request)?, count)),
        None => known_items(served, request),
    };
    let mut routes = vec![
        personal("/recommend/{user}", "The best items for a user", |_| 1).for_pages(),
        personal("/recommendToMany/{users+}", "The best items for a group", |request| {
            request.segments().len()
        }),
        recommending(
            "/recommendToAnonymous/{items+}",
            "The best items for someone who met these, each as item or item=strength",
            |_| 0,
        )
        .for_pages(),
        personal(
            "/recommendWithContext/{user}/{items*}",
            "The best items for a user who has just met these",
            |_| 1,
        )
        .for_pages(),
        rescored(open(list(
            "/similarity/{items+}",
            "The items that are most like these",
            queries.similarity,
        ))),
        rescored(list(
            "/search",
            "The items whose titles match, in a user's order or by popularity",
            search,
        ))
        .param("q", Param::Text, "Words of the title, or their beginnings"),
        get(
            "/similarityToItem/{item}/{others+}",
            "How like an item each of the others is",
            Shape::Numbers,
            queries.similarity_to_item,
        )
        .for_pages(),
        get(
            "/estimate/{user}/{items+}",
            "A user's estimated strength for each item",
            Shape::Numbers,
            queries.estimate,
        )
        .for_pages(),
        get(
            "/estimateForAnonymous/{item}/{met+}",
            "The estimate for someone who met the other items",
            Shape::Number,
            queries.estimate_for_anonymous,
        )
        .for_pages(),
        list(
            "/because/{user}/{item}",
            "The user's items that are most like this one",
            queries.because,
        ),
        list(
            "/mostSurprising/{user}",
            "The user's items that suit the user least",
            queries.most_surprising,
        ),
        rescored(ruled(Route::query(
            Get,
            "/mostPopularItems",
            "The items with the most users",
            Shape::Counted,
            most_popular,
        )))
        .for_pages(),
        rescored(paged(get(
            "/mostActiveUsers",
            "The users with the most items",
            Shape::Counted,
            queries.most_active_users,
        ))),
        paged(get(
            "/similarUsers/{user}",
            "The users who are most like this one",
            Shape::Scored,
            queries.similar_users,
        )),
        paged(get(
            "/usersForItem/{item}",
            "The users whom an item suits best",
            Shape::Scored,
            queries.users_for_item,
        ))
        .param("considerKnownItems", Param::Flag, "Also list users who know the item"),
        filtered(get(
            "/popularRepresentativeItems",
            "For each feature, the item that has most of it",
            Shape::Strings,
            queries.popular_representative_items,
        ))
        .for_pages(),
        Route::query(
            Get,
            "/knownItems/{user}",
            "The items that a user has met",
            Shape::Strings,
            known,
        )
        .param(
            "latest",
            Param::Integer,
            "Only so many, the latest first; X-Gemsbok-Total counts all",
        )
        .for_pages(),
        get("/user/allIDs", "All users", Shape::Strings, queries.all_users),
        get("/item/allIDs", "All items", Shape::Strings, queries.all_items),
    ];
    routes.extend(writes(queries.write_event).into_iter().chain(catalogue::routes()));
    routes
}

fn writes<A: App>(write_event: WriteEvent<A>) -> [Route<A>; 5] {
    let send = move |app: &A, ids: [&str; 2], strength: Option<&str>, spool: &mut Spool| {
        let mut message = String::new();
        write_event(app, &mut message, ids, strength, spool.now_ms())?;
        Ok(spool.accept(&message)?)
    };
    [
        Route::write(Post, "/pref/{user}/{item}", "Add an event", move |app, request, spool| {
            let (ids, body) = (request.segments(), request.text()?);
            let strength = Some(body.lines().next().unwrap_or_default().trim());
            send(
                app,
                [&request.account(&ids[0]), &ids[1]],
                strength.filter(|it| !it.is_empty()),
                spool,
            )
        })
        .body("A strength or the name of an event; 1 if empty")
        .for_pages(),
        Route::write(Delete, "/pref/{user}/{item}", "Delete a pair", move |app, request, spool| {
            let ids = request.segments();
            request
                .ids_of(&ids[0])
                .iter()
                .try_for_each(|user| send(app, [user, &ids[1]], Some(""), spool))
        })
        .for_pages(),
        Route::upload("/ingest", "Add events, as rows of user, item, strength and time").param(
            "columns",
            Param::Text,
            "Which column is which, as in user=CustomerID,item=1",
        ),
        Route::merge(
            "/user/{user}/merge/{visitor}",
            "Make a visitor's history part of this user's, for good",
        ),
        Route::erase(
            "/user/{user}",
            "Erase a user from the answers now, and from storage with the next build",
        ),
    ]
}

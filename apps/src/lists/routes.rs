//! The routes that every recommender has.

use engine::Method::{Delete, Get, Post};
use engine::{ApiError, App, BadRecord, Model, Param, Reply, Request, Route, Served, Shape, Spool};

use super::params::{detailed, filtered, paged, rescored};
use crate::catalogue::{self, Catalogue};

pub(crate) type Answer = Result<Reply, ApiError>;
type Handler<A> = fn(&Served<A>, &Request) -> Answer;
/// Appends the message for a user and an item, a strength that is empty to delete, and the time.
type WriteEvent<A> = fn(&A, &mut String, [&str; 2], Option<&str>, i64) -> Result<(), BadRecord>;

/// Marks a list for which there was nothing to go by.
pub(crate) const FALLBACK_HEADER: &str = "x-gemsbok-fallback";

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
    pub most_popular_items: Handler<A>,
    pub most_active_users: Handler<A>,
    pub popular_representative_items: Handler<A>,
    pub known_items: Handler<A>,
    pub all_users: Handler<A>,
    pub all_items: Handler<A>,
    pub write_event: WriteEvent<A>,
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
    detailed(filtered(paged(Route::query(Get, path, summary, Shape::Scored, handler))))
}

pub(crate) fn with_fallback<A: App>(route: Route<A>) -> Route<A> {
    let meaning = "Give recently popular items where there is nothing to go by";
    route.param("fallback", Param::Flag, meaning)
}

pub(crate) fn routes<A: App<Model: Model<A, Notes = Catalogue>>>(
    queries: Queries<A>,
) -> Vec<Route<A>> {
    let Queries { recommend, with_params, write_event, .. } = queries;
    let get = |path, summary, shape, handler: Handler<A>| {
        Route::query(Get, path, summary, shape, handler)
    };
    let recommending = |path, summary, users: fn(&Request) -> usize| {
        let handler =
            move |served: &Served<A>, request: &Request| recommend(served, request, users(request));
        with_params(with_fallback(rescored(list(path, summary, handler))))
    };
    let personal = |path, summary, users| {
        let meaning = "Also list items that the user knows";
        recommending(path, summary, users).param("considerKnownItems", Param::Flag, meaning)
    };
    let send = move |app: &A, request: &Request, strength: Option<&str>, spool: &mut Spool| {
        let (ids, mut message) = (request.segments(), String::new());
        write_event(app, &mut message, [&ids[0], &ids[1]], strength, spool.now_ms())?;
        Ok(spool.accept(&message)?)
    };
    let counted =
        |path, summary, handler| rescored(paged(get(path, summary, Shape::Counted, handler)));
    let mut routes = vec![
        personal("/recommend/{user}", "The best items for a user", |_| 1),
        personal("/recommendToMany/{users+}", "The best items for a group", |request| {
            request.segments().len()
        }),
        recommending(
            "/recommendToAnonymous/{items+}",
            "The best items for someone who met these, each as item or item=strength",
            |_| 0,
        ),
        personal(
            "/recommendWithContext/{user}/{items*}",
            "The best items for a user who has just met these",
            |_| 1,
        ),
        rescored(list(
            "/similarity/{items+}",
            "The items that are most like these",
            queries.similarity,
        )),
        get(
            "/similarityToItem/{item}/{others+}",
            "How like an item each of the others is",
            Shape::Numbers,
            queries.similarity_to_item,
        ),
        get(
            "/estimate/{user}/{items+}",
            "A user's estimated strength for each item",
            Shape::Numbers,
            queries.estimate,
        ),
        get(
            "/estimateForAnonymous/{item}/{met+}",
            "The estimate for someone who met the other items",
            Shape::Number,
            queries.estimate_for_anonymous,
        ),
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
        detailed(filtered(counted(
            "/mostPopularItems",
            "The items with the most users",
            queries.most_popular_items,
        ))),
        counted("/mostActiveUsers", "The users with the most items", queries.most_active_users),
        filtered(get(
            "/popularRepresentativeItems",
            "For each feature, the item that has most of it",
            Shape::Strings,
            queries.popular_representative_items,
        )),
        get(
            "/knownItems/{user}",
            "The items that a user has met",
            Shape::Strings,
            queries.known_items,
        ),
        get("/user/allIDs", "All users", Shape::Strings, queries.all_users),
        get("/item/allIDs", "All items", Shape::Strings, queries.all_items),
        Route::write(Post, "/pref/{user}/{item}", "Add an event", move |app, request, spool| {
            let body = request.text()?;
            let strength = body.lines().next().unwrap_or_default().trim();
            send(app, request, Some(strength).filter(|it| !it.is_empty()), spool)
        })
        .body("A strength or the name of an event; 1 if empty"),
        Route::write(Delete, "/pref/{user}/{item}", "Delete a pair", move |app, request, spool| {
            send(app, request, Some(""), spool)
        }),
        Route::upload("/ingest", "Add events, as rows of user, item, strength and time").param(
            "columns",
            Param::Text,
            "Which column is which, as in user=CustomerID,item=1",
        ),
        Route::erase(
            "/user/{user}",
            "Erase a user from the answers now, and from storage with the next build",
        ),
    ];
    routes.extend(catalogue::routes());
    routes
}

//! The table of routes, and those that write.

use engine::Method::{Delete, Get, Post};
use engine::{ApiError, Param, Request, Route, Served, Shape, Spool};

use super::queries;
use crate::als::Als;
use crate::als::record::{self, Strength};
use crate::catalogue;
use crate::lists::{detailed, filtered, paged, rescored};

pub(super) fn all() -> Vec<Route<Als>> {
    let get = |path, summary, shape, handler: fn(&Served<Als>, &Request) -> _| {
        Route::query(Get, path, summary, shape, handler)
    };
    let list = |path, summary, handler| {
        detailed(filtered(paged(get(path, summary, Shape::Scored, handler))))
    };
    let recommending = |path, summary, handler| {
        rescored(list(path, summary, handler)).param(
            "fallback",
            Param::Flag,
            "Give recently popular items where there is nothing to go by",
        )
    };
    let personal = |path, summary, handler| {
        recommending(path, summary, handler).param(
            "considerKnownItems",
            Param::Flag,
            "Also list items that the user knows",
        )
    };
    let counted =
        |path, summary, handler| rescored(paged(get(path, summary, Shape::Counted, handler)));
    let mut routes = vec![
        personal("/recommend/{user}", "The best items for a user", |served, request| {
            queries::recommend(served, request, 1)
        }),
        personal("/recommendToMany/{users+}", "The best items for a group", |served, request| {
            queries::recommend(served, request, request.segments().len())
        }),
        recommending(
            "/recommendToAnonymous/{items+}",
            "The best items for someone who met these, each as item or item=strength",
            |served, request| queries::recommend(served, request, 0),
        ),
        personal(
            "/recommendWithContext/{user}/{items*}",
            "The best items for a user who has just met these",
            |served, request| queries::recommend(served, request, 1),
        ),
        rescored(list(
            "/similarity/{items+}",
            "The items that are most like these",
            queries::similarity,
        )),
        get(
            "/similarityToItem/{item}/{others+}",
            "How like an item each of the others is",
            Shape::Numbers,
            queries::similarity_to_item,
        ),
        get(
            "/estimate/{user}/{items+}",
            "A user's estimated strength for each item",
            Shape::Numbers,
            queries::estimate,
        ),
        get(
            "/estimateForAnonymous/{item}/{met+}",
            "The estimate for someone who met the other items",
            Shape::Number,
            queries::estimate_for_anonymous,
        ),
        list(
            "/because/{user}/{item}",
            "The user's items that are most like this one",
            queries::because,
        ),
        list(
            "/mostSurprising/{user}",
            "The user's items that suit the user least",
            queries::most_surprising,
        ),
        detailed(filtered(counted(
            "/mostPopularItems",
            "The items with the most users",
            queries::most_popular_items,
        ))),
        counted("/mostActiveUsers", "The users with the most items", queries::most_active_users),
        filtered(get(
            "/popularRepresentativeItems",
            "For each feature, the item that has most of it",
            Shape::Strings,
            queries::popular_representative_items,
        )),
        get(
            "/knownItems/{user}",
            "The items that a user has met",
            Shape::Strings,
            queries::known_items,
        ),
        get("/user/allIDs", "All users", Shape::Strings, queries::all_users),
        get("/item/allIDs", "All items", Shape::Strings, queries::all_items),
        Route::write(Post, "/pref/{user}/{item}", "Add an event", add_preference)
            .body("A strength or the name of an event; 1 if empty"),
        Route::write(Delete, "/pref/{user}/{item}", "Delete a pair", |_, request, spool| {
            send(request, Strength::Delete, spool)
        }),
        Route::upload("/ingest", "Add events, as rows of user, item, strength and time"),
        Route::erase(
            "/user/{user}",
            "Erase a user from the answers now, and from storage with the next build",
        ),
    ];
    routes.extend(catalogue::routes());
    routes
}

fn add_preference(app: &Als, request: &Request, spool: &mut Spool) -> Result<(), ApiError> {
    let strength = match request.text()?.lines().next().unwrap_or_default().trim() {
        "" => app.settings.valid_strength("1").map(|_| Strength::Default)?,
        given => Strength::Given(app.settings.valid_strength(given)?),
    };
    send(request, strength, spool)
}

fn send(request: &Request, strength: Strength, spool: &mut Spool) -> Result<(), ApiError> {
    let (ids, mut message) = (request.segments(), String::new());
    record::write(&mut message, &ids[0], &ids[1], strength, spool.now_ms())?;
    Ok(spool.accept(&message)?)
}

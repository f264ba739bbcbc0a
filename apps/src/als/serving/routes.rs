//! The table of routes, and those that write.

use engine::Method::{Delete, Get, Post, Put};
use engine::{ApiError, NoteSpool, Param, Reply, Request, Route, Served, Shape, Spool};

use super::catalogue::Patch;
use super::queries;
use crate::als::Als;
use crate::als::record::{self, Strength};

const META: Shape = Shape::Custom(
    r#"{"type":"object","properties":{"title":{"type":["string","null"]},"tags":{"type":"array","items":{"type":"string"}},"hidden":{"type":"boolean"}}}"#,
);

pub(super) fn all() -> Vec<Route<Als>> {
    let get = |path, summary, shape, handler: fn(&Served<Als>, &Request) -> _| {
        Route::query(Get, path, summary, shape, handler)
    };
    let list = |path, summary, handler| {
        detailed(filtered(paged(get(path, summary, Shape::Scored, handler))))
    };
    let advice = |path, summary, handler| {
        rescored(list(path, summary, handler)).param(
            "fallback",
            Param::Flag,
            "Give recently popular items where there is nothing to go by",
        )
    };
    let personal = |path, summary, handler| {
        advice(path, summary, handler).param(
            "considerKnownItems",
            Param::Flag,
            "Also list items that the user knows",
        )
    };
    let counted =
        |path, summary, handler| rescored(paged(get(path, summary, Shape::Counted, handler)));
    vec![
        personal("/recommend/{user}", "The best items for a user", |served, request| {
            queries::recommend(served, request, 1)
        }),
        personal("/recommendToMany/{users+}", "The best items for a group", |served, request| {
            queries::recommend(served, request, request.segments().len())
        }),
        advice(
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
        get("/item/{item}/meta", "An item's title, tags and whether it is hidden", META, get_meta),
        Route::note(Put, "/item/{item}/meta", "Set an item's title, tags or hidden", put_meta)
            .body(r#"JSON such as {"title": "Dune", "tags": ["book"], "hidden": false}"#),
        Route::note(
            Delete,
            "/item/{item}/meta",
            "Remove an item's metadata",
            |_, request, spool| Ok(spool.remove(&request.segments()[0])?),
        ),
        Route::note(Post, "/items", "Set the metadata of many items", |_, request, spool| {
            request.each_part(|lines| Ok(super::read_catalogue(lines, spool)?))
        })
        .body("CSV of id, title and tags, or JSON lines with an id"),
    ]
}

fn paged(route: Route<Als>) -> Route<Als> {
    route.param("howMany", Param::Integer, "The length of the list; 10 if absent").param(
        "offset",
        Param::Integer,
        "How many to skip",
    )
}

fn filtered(route: Route<Als>) -> Route<Als> {
    route
        .param("tag", Param::Texts, "Only items with all of these tags")
        .param("anyTag", Param::Texts, "Only items with at least one of these tags")
        .param("notTag", Param::Texts, "No items with any of these tags")
        .param("exclude", Param::Texts, "Not these items")
}

fn detailed(route: Route<Als>) -> Route<Als> {
    route.param("details", Param::Flag, "Add each item's title and tags, in JSON")
}

fn rescored(route: Route<Als>) -> Route<Als> {
    route.param("rescorerParams", Param::Texts, "Passed to the rescorers")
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

fn get_meta(served: &Served<Als>, request: &Request) -> Result<Reply, ApiError> {
    let id = &request.segments()[0];
    let hidden = served.notes.get(id).ok_or_else(|| ApiError::not_found(id))?.hidden;
    let mut fields = served.notes.details(id);
    fields.insert("hidden".into(), hidden.into());
    let json = serde_json::Value::Object(fields);
    let text = format!("{json}\n");
    Ok(Reply::custom(json, text))
}

fn put_meta(_app: &Als, request: &Request, spool: &mut NoteSpool) -> Result<(), ApiError> {
    let fields: engine::Note = serde_json::from_str(&request.text()?).map_err(|error| {
        ApiError::bad_request(format_args!("the body must be a JSON object: {error}"))
    })?;
    let patch: Patch = serde_json::from_value(fields.into()).map_err(ApiError::bad_request)?;
    Ok(spool.patch(&request.segments()[0], patch.into_note())?)
}

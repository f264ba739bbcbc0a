//! The routes that read and change the catalogue.

use engine::Method::{Delete, Get, Post, Put};
use engine::{ApiError, App, Model, NoteSpool, Param, Reply, Request, Route, Shape};

use super::items::{Catalogue, Patch};

const META: Shape = Shape::Custom(
    r#"{"type":"object","properties":{"title":{"type":["string","null"]},"tags":{"type":"array","items":{"type":"string"}},"hidden":{"type":"boolean"}}}"#,
);

/// For any app whose notes are a catalogue.
pub(crate) fn routes<A: App<Model: Model<A, Notes = Catalogue>>>() -> [Route<A>; 4] {
    [
        Route::query(
            Get,
            "/item/{item}/meta",
            "An item's title, tags and whether it is hidden",
            META,
            |served, request| get_meta(served.notes, request),
        ),
        Route::note(Put, "/item/{item}/meta", "Set an item's title, tags or hidden", put_meta)
            .body(r#"JSON such as {"title": "Dune", "tags": ["book"], "hidden": false}"#),
        Route::note(
            Delete,
            "/item/{item}/meta",
            "Remove an item's metadata",
            |_, request, spool| Ok(spool.remove(&request.segments()[0])?),
        ),
        Route::note(Post, "/items", "Set the metadata of many items", |app: &A, request, spool| {
            request.each_part(|lines| Ok(app.read_notes(lines, spool)?))
        })
        .param("columns", Param::Text, "Which column is which, as in id=Handle,title=1,tags=Type")
        .body("A file of id, title and tags"),
    ]
}

fn get_meta(catalogue: &Catalogue, request: &Request) -> Result<Reply, ApiError> {
    let id = &request.segments()[0];
    let hidden = catalogue.get(id).ok_or_else(|| ApiError::not_found(id))?.hidden;
    let mut fields = catalogue.details(id);
    fields.insert("hidden".into(), hidden.into());
    let json = serde_json::Value::Object(fields);
    let text = format!("{json}\n");
    Ok(Reply::custom(json, text))
}

fn put_meta<A>(_app: &A, request: &Request, spool: &mut NoteSpool) -> Result<(), ApiError> {
    let fields: engine::Note = serde_json::from_str(&request.text()?).map_err(|error| {
        ApiError::bad_request(format_args!("the body must be a JSON object: {error}"))
    })?;
    let patch: Patch = serde_json::from_value(fields.into()).map_err(ApiError::bad_request)?;
    Ok(spool.patch(&request.segments()[0], patch.into_note())?)
}

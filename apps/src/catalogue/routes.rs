//! The routes that read and change the catalogue.

use engine::Method::{Delete, Get, Post, Put};
use engine::{ApiError, App, Model, NoteSpool, Param, Reply, Request, Route, Shape};

use super::items::Catalogue;
use super::patch::Patch;

const META: Shape = Shape::Custom(
    r#"{"type":"object","properties":{"title":{"type":["string","null"]},"tags":{"type":"array","items":{"type":"string"}},"attributes":{"type":"object","additionalProperties":{"type":"number"}},"hidden":{"type":"boolean"}}}"#,
);

/// For any app whose notes are a catalogue.
pub(crate) fn routes<A: App<Model: Model<A, Notes = Catalogue>>>() -> [Route<A>; 5] {
    [
        Route::query(
            Get,
            "/item/{item}/meta",
            "An item's title, tags, attributes and whether it is hidden",
            META,
            |served, request| get_meta(served.notes, request),
        ),
        Route::note(Put, "/item/{item}/meta", "Set an item's title, tags, attributes or hidden", put_meta)
            .body(r#"JSON such as {"title": "Dune", "addTags": ["book"], "attributes": {"price": 9.5}, "hidden": false}"#),
        Route::note(
            Delete,
            "/item/{item}/meta",
            "Remove an item's metadata",
            |_, request, spool| Ok(spool.remove(&request.segments()[0])?),
        ),
        Route::note(Delete, "/item/{item}", "Delete an item for good", |_, request, spool| {
            Ok(spool.patch(&request.segments()[0], Patch { deletes: true, ..Patch::default() }.into_note())?)
        }),
        Route::note(Post, "/items", "Set the metadata of many items", |app: &A, request, spool| {
            request.each_part(|lines| Ok(app.read_notes(lines, spool)?))
        })
        .param("columns", Param::Text, "Which column is which, as in id=Handle,title=1,tags=Type")
        .body("A file of id, title, tags and attributes"),
    ]
}

fn get_meta(catalogue: &Catalogue, request: &Request) -> Result<Reply, ApiError> {
    let id = &request.segments()[0];
    let hidden = catalogue
        .get(id)
        .filter(|meta| !meta.deleted)
        .ok_or_else(|| ApiError::not_found(id))?
        .hidden;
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
    patch.check()?;
    Ok(spool.patch(&request.segments()[0], patch.into_note())?)
}

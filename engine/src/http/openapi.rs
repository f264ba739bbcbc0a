//! The OpenAPI document, made from the same table that routes requests.
//!
//! Not by `utoipa`: apps give their schemas as JSON, and its types lose keywords such as `const`.

use serde_json::{Value, json};

use super::site::Site;
use crate::api::Endpoint;
use crate::{Param, Shape};

pub(super) fn document(site: &Site) -> Value {
    let (info, settings) = (site.service.info(), &site.settings);
    let mut paths = json!({});
    for endpoint in site.service.endpoints() {
        let path = endpoint.path.replace("+}", "}").replace("*}", "}");
        paths[path][endpoint.method.name().to_lowercase()] = operation(endpoint);
    }
    let schemes = [("digest", settings.user.is_some()), ("bearer", !settings.is_open())];
    let schemes = schemes.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": format!("Gemsbok {}", info.name),
            "description": info.about,
            "version": env!("CARGO_PKG_VERSION"),
            "x-app": info.name,
            "x-upload": info.add_route,
            "x-read-only": settings.read_only,
        },
        "servers": [{ "url": Some(&*settings.context_path).filter(|it| !it.is_empty()).unwrap_or("/") }],
        "paths": paths,
        "components": {
            "securitySchemes": Value::from_iter(schemes.clone().map(|it| (it, json!({ "type": "http", "scheme": it })))),
        },
        "security": Value::from_iter(schemes.map(|scheme| json!({ scheme: [] }))),
    })
}

fn operation(endpoint: &Endpoint) -> Value {
    let text = json!({ "schema": { "type": "string" } });
    let in_path = endpoint.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let several = name.strip_suffix(['+', '*']);
        json!({
            "name": several.unwrap_or(name), "in": "path", "required": true,
            "description": if several.is_some() { "Several may be given, with slashes between them" } else { "" },
            "schema": { "type": "string", "minLength": 1 }, "x-several": several.is_some(),
        })
    });
    let is_write = endpoint.shape.is_none();
    let wait = ("wait", Param::Flag, "Reply once this server's answers reflect the request");
    let in_query = endpoint.params.iter().copied().chain(is_write.then_some(wait)).map(
        |(name, kind, meaning)| {
            let schema = match kind {
                Param::Integer => json!({ "type": "integer" }),
                Param::Flag => json!({ "type": "boolean" }),
                Param::Text => json!({ "type": "string" }),
                Param::Texts => json!({ "type": "array", "items": { "type": "string" } }),
            };
            json!({ "name": name, "in": "query", "description": meaning, "schema": schema })
        },
    );
    let takes_key = is_write && !endpoint.path.starts_with("/admin/");
    let key = json!({
        "name": "Idempotency-Key", "in": "header", "schema": { "type": "string" },
        "description": "Events or rows that are sent again with the same key within 24 hours count once",
    });
    let mut responses = json!({ "default": { "description": "A refusal, with its cause", "content": { "text/plain": text } } });
    match endpoint.shape {
        Some(shape) => {
            let content = json!({ "text/plain": text, "text/csv": text, "application/json": { "schema": schema(shape) } });
            responses["200"] = json!({ "description": "The answer", "content": content });
        }
        None => {
            let count = json!({ "description": "How many records were stored", "schema": { "type": "integer" } });
            let headers = json!({ super::respond::RECORDS_HEADER: count });
            responses["204"] = json!({ "description": "Stored for good and, with `wait`, reflected", "headers": headers });
            responses["202"] = json!({ "description": "Stored for good, but not yet reflected", "headers": headers, "content": { "text/plain": text } });
        }
    }
    let parameters: Vec<_> = in_path.chain(in_query).chain(takes_key.then_some(key)).collect();
    let mut operation =
        json!({ "summary": endpoint.summary, "parameters": parameters, "responses": responses });
    operation["x-scope"] = json!(endpoint.scope);
    operation["x-for-pages"] = endpoint.is_for_pages.into();
    if let Some(meaning) = endpoint.body {
        let file = json!({ "type": "object", "properties": { "file": { "type": "string", "format": "binary" } } });
        let content = json!({ "text/plain": text, "text/csv": text, "multipart/form-data": { "schema": file } });
        operation["requestBody"] = json!({ "description": meaning, "content": content });
    }
    operation
}

fn schema(shape: Shape) -> Value {
    let list = |items: Value| json!({ "type": "array", "items": items });
    let entries = |name: &str, kind: &str| {
        let properties = json!({ "id": { "type": "string" }, name: { "type": kind } });
        list(json!({ "type": "object", "required": ["id", name], "properties": properties }))
    };
    match shape {
        Shape::Scored => entries("value", "number"),
        Shape::Counted => entries("count", "integer"),
        Shape::Strings => list(json!({ "type": ["string", "null"] })),
        Shape::Numbers => list(json!({ "type": "number" })),
        Shape::Number => json!({ "type": "number" }),
        Shape::Raw => json!({ "description": "The same text, not quoted" }),
        Shape::Custom(schema) => serde_json::from_str(schema).unwrap_or_else(|_| json!({})),
    }
}

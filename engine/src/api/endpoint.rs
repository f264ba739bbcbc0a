//! The part of a route that the server and the OpenAPI document need.

use super::{Request, Scope, Shape};

/// An HTTP method. HEAD is answered as GET.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are HTTP's")]
pub enum Method {
    Get,
    Post,
    Put,
    Delete,
}

/// The type of a query parameter, for the OpenAPI document and the console.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Param {
    /// A whole number.
    Integer,
    /// `true` or `false`.
    Flag,
    /// Text that may be given several times.
    Texts,
    /// Text that is given once.
    Text,
}

/// The part of a route that does not depend on the app's types.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub params: Vec<(&'static str, Param, &'static str)>,
    /// What the body holds, if the route takes one.
    pub body: Option<&'static str>,
    /// `None` for a write, which answers with no content.
    pub shape: Option<Shape>,
    /// What a key needs; `None` if any key will do.
    pub scope: Option<Scope>,
    /// Whether a token that is bound to one user may call it.
    pub is_for_pages: bool,
    /// Whether presets and experiments apply.
    pub is_list: bool,
    /// Whether the body is a file of input, which `once=true` stores only if it is new.
    pub is_upload: bool,
}

impl Endpoint {
    pub fn new(
        method: Method,
        path: &'static str,
        summary: &'static str,
        shape: Option<Shape>,
        scope: Option<Scope>,
    ) -> Self {
        let (params, body) = Default::default();
        Self {
            method,
            path,
            summary,
            params,
            body,
            shape,
            scope,
            is_for_pages: false,
            is_list: false,
            is_upload: false,
        }
    }

    /// As in `/recommend`.
    pub fn first_segment(&self) -> &'static str {
        self.path.match_indices('/').nth(1).map_or(self.path, |(end, _)| &self.path[..end])
    }

    /// The users whom a request names: as `{user}` in the path, and then as `user` in the query.
    pub fn users<'a>(&self, request: &'a Request) -> impl Iterator<Item = &'a str> {
        let names = self.path.split('/').filter(|part| part.starts_with('{'));
        let in_path = names.zip(request.segments()).filter(|(name, _)| *name == "{user}");
        in_path
            .map(|(_, user)| user.as_str())
            .chain(request.peek("user").filter(|it| !it.is_empty()))
    }
}

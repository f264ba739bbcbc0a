//! The part of a route that the server and the OpenAPI document need.

use super::Shape;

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
}

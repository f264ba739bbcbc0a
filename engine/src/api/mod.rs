//! The terms in which an app describes its HTTP routes.

mod reply;
mod request;
mod route;

pub use reply::{ApiError, Reply, Shape};
pub(crate) use request::Part;
pub use request::Request;
pub(crate) use route::{Action, Endpoint};
pub use route::{Method, Param, Route, Served};

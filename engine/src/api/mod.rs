//! The terms in which an app describes its HTTP routes.

mod endpoint;
mod reply;
mod request;

pub(crate) use endpoint::Endpoint;
pub use endpoint::{Method, Param};
pub use reply::{ApiError, Reply, Shape};
pub use request::Request;
pub(crate) use request::{Part, Remarks};

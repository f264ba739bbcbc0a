//! The terms in which an app describes its HTTP routes.

mod access;
mod endpoint;
mod parameters;
mod reply;
mod request;

pub(crate) use access::{Caller, Scope};
pub(crate) use endpoint::Endpoint;
pub use endpoint::{Method, Param};
pub(crate) use parameters::{parameter_faults, request_faults};
pub use reply::{ApiError, Reply, Shape};
pub use request::Request;
pub(crate) use request::{Part, Remarks};

//! The HTTP server: connections, security, routing and bodies. It knows nothing of models.

mod auth;
mod body;
mod console;
mod exchange;
mod headers;
mod middleware;
mod openapi;
mod origins;
mod respond;
mod router;
mod server;
mod service;
mod settings;
mod site;

pub(crate) use self::respond::GENERATION_HEADER;
pub(crate) use self::server::Server;
pub(crate) use self::service::{Answer, Service};
pub(crate) use self::settings::{OPEN_SERVER, Settings};

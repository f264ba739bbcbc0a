//! The processes of a team: their settings, their connections, and the failure of either.

mod broadcast_settings;
mod config;
mod connection;
mod encryption;
mod error;
mod handshake;
mod link;
mod mesh;
mod shape;
mod tls;
mod watch;

pub use self::broadcast_settings::{BroadcastSettings, Transport};
pub use self::config::{PeerLostHook, TeamConfig};
pub(crate) use self::connection::{Altered, Connection};
pub use self::encryption::Encryption;
pub use self::error::{ClusterError, PEER_LOST_EXIT_CODE};
pub(crate) use self::link::Link;
pub(crate) use self::mesh::{MAX_STRANGERS, Mesh};
pub(crate) use self::shape::Shape;
pub(crate) use self::tls::Tls;
pub(crate) use self::watch::Watch;

//! The processes of a team: their settings, their connections, and the failure of either.

mod broadcast_settings;
mod config;
mod error;
mod handshake;
mod link;
mod mesh;
mod shape;

pub use self::broadcast_settings::{BroadcastSettings, Transport};
pub use self::config::{PeerLostHook, TeamConfig};
pub use self::error::{ClusterError, PEER_LOST_EXIT_CODE};
pub(crate) use self::link::{Link, Watch};
pub(crate) use self::mesh::{MAX_STRANGERS, Mesh};
pub(crate) use self::shape::Shape;

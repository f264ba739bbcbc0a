//! What may be sent between workers.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that can travel between workers. Nothing is serialised inside one process.
pub trait Wire: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Wire for T {}

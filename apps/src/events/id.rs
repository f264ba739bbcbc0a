//! A user or an item as it travels between workers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::{Ids, stable_hash};

/// Rows past the generation's differ from operator to operator, so a later id goes by its name.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Id {
    Stored(u32),
    Later(Arc<str>),
}

impl Id {
    pub fn of_name(ids: &Ids, name: &str) -> Self {
        let stored = ids.find(name).filter(|&row| row < ids.stored());
        stored.map_or_else(|| Self::Later(name.into()), Self::Stored)
    }

    pub fn of_row(ids: &Ids, row: u32) -> Self {
        if row < ids.stored() { Self::Stored(row) } else { Self::Later(ids.name(row).into()) }
    }

    /// Its row in `ids`, to which it is added if need be.
    pub fn row(&self, ids: &mut Ids) -> u32 {
        match self {
            Self::Stored(row) => *row,
            Self::Later(name) => ids.find_or_add(name),
        }
    }

    /// The same on every worker: the generation's row, or else a hash above all rows.
    pub fn key(&self) -> u64 {
        match self {
            Self::Stored(row) => u64::from(*row),
            Self::Later(name) => stable_hash(name) | 1 << 63,
        }
    }
}

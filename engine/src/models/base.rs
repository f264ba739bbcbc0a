//! Names the model that a run of the speed layer starts from.

use serde::{Deserialize, Serialize};

/// The model that a run changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Base {
    Generation {
        id: u64,
        activation: u64,
    },
    /// Oryx's model, by the offset of its message.
    Foreign {
        offset: u64,
    },
}

impl Base {
    pub fn generation(self) -> Option<u64> {
        match self {
            Self::Generation { id, .. } => Some(id),
            Self::Foreign { .. } => None,
        }
    }

    pub fn activation(self) -> Option<u64> {
        match self {
            Self::Generation { activation, .. } => Some(activation),
            Self::Foreign { .. } => None,
        }
    }
}

//! Who is asking, and what each route needs.

use serde::{Deserialize, Serialize};

/// What a key may do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    /// Ask for lists and predictions
    Read,
    /// Add and delete events, and merge users
    Write,
    /// Change items and presets
    Catalogue,
    /// Everything
    Admin,
}

impl Scope {
    pub fn name(self) -> &'static str {
        ["read", "write", "catalogue", "admin"][self as usize]
    }
}

#[derive(Clone, Default)]
pub(crate) enum Caller {
    /// Has the configured credentials, or none are configured.
    #[default]
    Owner,
    Key {
        name: String,
        secret: String,
        scopes: Vec<Scope>,
    },
    /// Has a token that a key signed for one user.
    Page {
        user: String,
        scopes: Vec<Scope>,
    },
}

impl Caller {
    pub fn has(&self, scope: Scope) -> bool {
        match self {
            Self::Owner => true,
            Self::Key { scopes, .. } | Self::Page { scopes, .. } => {
                scopes.contains(&scope) || scopes.contains(&Scope::Admin)
            }
        }
    }
}

//! Records which keys under `oryx.plugin` a program reads, since no defaults need list those.
//! It also records whether the app reads a table's columns at all.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

const SECTION: &str = "plugin.";
pub(super) const COLUMNS: &str = "input-schema.";

/// What has been declared or asked for. All clones share it.
#[derive(Clone, Default)]
pub(super) struct Asked(Arc<Mutex<Names>>);

#[derive(Default)]
struct Names {
    keys: BTreeSet<String>,
    /// Each ends with a dot.
    sections: BTreeSet<String>,
    has_columns: bool,
}

impl Asked {
    pub fn key(&self, key: &str) {
        if key.starts_with(SECTION) {
            self.0.lock().keys.insert(key.into());
        } else if key.starts_with(COLUMNS) {
            self.0.lock().has_columns = true;
        }
    }

    pub fn section(&self, key: &str) {
        let prefix = format!("{key}.");
        if prefix.starts_with(SECTION) {
            self.0.lock().sections.insert(prefix);
        }
    }

    /// Whether the key is a plug-in's, and nothing has asked for it.
    pub fn lacks(&self, key: &str) -> bool {
        let Names { keys, sections, .. } = &*self.0.lock();
        key.starts_with(SECTION)
            && !keys.contains(key)
            && !sections.iter().any(|prefix| key.starts_with(prefix))
    }

    pub fn has_columns(&self) -> bool {
        self.0.lock().has_columns
    }

    pub fn keys(&self) -> BTreeSet<String> {
        self.0.lock().keys.clone()
    }
}

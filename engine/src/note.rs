//! Keyed facts that users attach to a model.

use serde_json::{Map, Value};

/// The fields of one note.
pub type Note = Map<String, Value>;

/// Keyed facts that outlive every generation, such as a shop's catalogue. The engine stores them
/// and brings them to each server.
pub trait Notes: Default + Send + Sync + 'static {
    /// Sets the given fields of the note at `key`, or with `None` removes the note.
    fn patch(&mut self, key: &str, fields: Option<&Note>);

    /// Folds a change into a stored note, for a checkpoint or an export. Patching an absent note
    /// with the result must equal all the changes in turn, and so must doing the last ones twice.
    fn combine(note: &mut Option<Note>, change: Option<Note>) {
        match change {
            Some(fields) => note.get_or_insert_default().extend(fields),
            None => *note = None,
        }
    }
}

impl Notes for () {
    fn patch(&mut self, _key: &str, _fields: Option<&Note>) {}
}

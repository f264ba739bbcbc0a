//! The hash by which a file is known again, however it was packed or sent.

use super::lines::Lines;

/// Of the text of all the members of one file, in order.
#[derive(Clone, Copy, Default)]
pub(crate) struct FileDigest(Option<blake3::Hash>);

impl FileDigest {
    /// Adds a member that has been read to its end.
    pub fn add(&mut self, lines: &Lines) {
        let own = lines.digest();
        self.0 = Some(self.0.map_or(own, |it| blake3::keyed_hash(it.as_bytes(), own.as_bytes())));
    }

    pub fn finish(self) -> blake3::Hash {
        self.0.unwrap_or_else(|| blake3::hash(b""))
    }
}

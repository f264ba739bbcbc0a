//! Names the items of the earlier pages. So any replica gives the next one, and however the scores
//! move meanwhile, no item comes twice and none is skipped.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use engine::{ApiError, Request};

use crate::ids::stable_hash;

/// The most items that a cursor names. They make a header of 2.7 kB, which proxies still pass.
pub(super) const MAX_ITEMS: usize = 500;
const VERSION: u8 = 1;

/// The hashes of the items' ids, in order.
#[derive(Clone, Default)]
pub(super) struct Cursor(Vec<[u8; 4]>);

fn hash(id: &str) -> [u8; 4] {
    (stable_hash(id) as u32).to_le_bytes()
}

impl Cursor {
    pub fn read(request: &Request) -> Result<Self, ApiError> {
        let Some(text) = request.values("cursor").next().filter(|text| !text.is_empty()) else {
            return Ok(Self::default());
        };
        let bytes = BASE64.decode(text).unwrap_or_default();
        match bytes.strip_prefix(&[VERSION]).map(<[u8]>::as_chunks) {
            Some((hashes, [])) if hashes.len() <= MAX_ITEMS && hashes.is_sorted() => {
                Ok(Self(hashes.into()))
            }
            _ => Err(ApiError::bad_request(
                "cursor must be the whole value of an X-Gemsbok-Next header",
            )),
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn has(&self, id: &str) -> bool {
        !self.0.is_empty() && self.0.binary_search(&hash(id)).is_ok()
    }

    /// The text of the cursor that also names these items, unless they are too many.
    pub fn after<'a>(&self, ids: impl ExactSizeIterator<Item = &'a str>) -> Option<String> {
        if self.len() + ids.len() > MAX_ITEMS {
            return None;
        }
        let mut hashes = Vec::from_iter(self.0.iter().copied().chain(ids.map(hash)));
        hashes.sort_unstable();
        Some(BASE64.encode([&[VERSION], hashes.as_flattened()].concat()))
    }
}

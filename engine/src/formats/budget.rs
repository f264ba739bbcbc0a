//! How much text an input may still unpack to.

use crate::error::{InputError, InputFault};

/// Any file may unpack to this much, however small it is.
const FREE_BYTES: u64 = 128 << 20;

const PAST_REQUEST_LIMIT: &str =
    "unpacks to more than oryx.serving.api.max-unpacked-bytes; send it in parts";
const PAST_EXPANSION_LIMIT: &str = "unpacks to more than the limit, which is 128 MiB or \
    oryx.input.max-expansion times its size; if you trust it, raise that setting";

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub(super) left: u64,
    refusal: &'static str,
}

impl Budget {
    pub const UNLIMITED: Self = Self::of_request(u64::MAX);

    pub const fn of_request(max_bytes: u64) -> Self {
        Self { left: max_bytes, refusal: PAST_REQUEST_LIMIT }
    }

    /// The lesser of this and what a file of `size` bytes is allowed.
    pub(super) fn for_file(self, size: u64, max_expansion: u64) -> Self {
        let left = size.saturating_mul(max_expansion).max(FREE_BYTES);
        if left < self.left { Self { left, refusal: PAST_EXPANSION_LIMIT } } else { self }
    }

    /// Fails if `bytes` would not fit.
    pub(super) fn check(mut self, bytes: u64) -> Result<(), InputError> {
        self.spend(bytes)
    }

    pub(super) fn spend(&mut self, bytes: u64) -> Result<(), InputError> {
        self.left = self.left.checked_sub(bytes).ok_or_else(|| too_large(self.refusal))?;
        Ok(())
    }
}

pub(super) fn too_large(cause: impl std::fmt::Display) -> InputError {
    InputError::new(cause).with_fault(InputFault::Size)
}

//! Limits that several modules must agree on.

/// The longest line that is read.
pub const MAX_LINE_BYTES: usize = 1 << 19;

/// The version of every stored format. A reader refuses a higher one and leaves it untouched.
pub(crate) const FORMAT: u32 = 1;

//! The names of keys, presets, experiments and arms.

use crate::ApiError;

const MAX_NAME_BYTES: usize = 64;

/// Such a name stands in a path, a header or a token as it is.
pub(crate) fn check_name(kind: &str, name: &str) -> Result<(), ApiError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(ApiError::bad_request(format_args!(
        "the name of {kind} must be 1 to {MAX_NAME_BYTES} ASCII letters, digits, - or _, not {name:?}"
    )))
}

//! The names of columns in a header.

/// Whether a field could name a column. A value with a unit, such as `5.1cm` or `$3`, could not.
pub(crate) fn is_name(field: &str) -> bool {
    field.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic)
        && field.trim().parse::<f64>().is_err()
}

/// A header's name in lower case, with only its letters and digits.
pub(crate) fn plain_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

//! Tells the header of a file of events from its first event.

use super::roles::{Role, named};
use crate::delimited::{column, has_digit, is_date, is_name, parse_number};

/// A row of words is a header if they are known column names, or if they differ in form from the
/// rows below, and those hold numbers.
pub(super) fn is_header(
    is_value: impl Fn(&str) -> bool,
    row: &[String],
    below: &[Vec<String>],
) -> bool {
    let below = &below[..below.len().min(50)];
    let are_most = |at, test: fn(&str) -> bool| {
        2 * column(below, at).filter(|it| test(it)).count() > below.len()
    };
    let is_numeric = |at| are_most(at, |it| parse_number(it).is_some());
    let known = || row.iter().filter(|name| named(name).is_some()).count();
    // `u1` above `u2` is another id, not a column name.
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let is_like_below = |at: usize| column(below, at).any(|it| letters(it) == letters(&row[at]));
    let reads_as_names = || {
        let mut names = row.iter().enumerate().filter(|(_, name)| !name.is_empty());
        !below.is_empty() && names.all(|(at, name)| is_name(name) && !is_like_below(at))
    };
    let has_ids_below =
        |at: usize| below.len() >= 5 && !has_digit(&row[at]) && column(below, at).all(has_digit);
    // A bare `order` may as well be the name of an event.
    let names_third = |name: &String| {
        named(name).is_some_and(|it| [Role::Strength, Role::Time].contains(&it.role))
    };
    let has_cue = || {
        row.get(2).is_some_and(names_third)
            || is_numeric(0) && is_numeric(1)
            || has_ids_below(0) && has_ids_below(1)
            || row.len() > 3 && (0..row.len()).any(|at| is_numeric(at) || are_most(at, is_date))
    };
    row.len() >= 2
        && !row.iter().any(|field| is_value(field))
        && (known() >= 2 || has_cue() && reads_as_names())
}

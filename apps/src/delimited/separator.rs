//! Works out a file's separator from its first rows.

use std::collections::VecDeque;

use super::fields::Syntax;
use super::numbers::is_number;
use super::rows::{commonest, whole_rows};

/// The rows by which the separator is chosen.
const SEPARATOR_ROWS: usize = 50;

/// Takes a first line such as `sep=;`, by which a file tells Excel its separator.
pub(super) fn stated_separator(lines: &mut VecDeque<(u64, String)>) -> Option<&'static str> {
    let stated = lines.front()?.1.trim_matches('"').strip_prefix("sep=")?;
    let known = [",", ";", "\t", "|"].into_iter().find(|it| *it == stated)?;
    lines.pop_front().map(|_| known)
}

/// The separator that splits the most rows into the same number of fields, which is `width` if any
/// gives that. A tie goes to more fields and then to the comma, unless all commas are decimal.
pub(super) fn separator(lines: &VecDeque<(u64, String)>, width: Option<usize>) -> &'static str {
    let rows = |separator| whole_rows(Syntax::File(separator), lines).take(SEPARATOR_ROWS);
    // A file may have columns beyond the known ones.
    let fits = |width: &usize| {
        *width == 1
            || [",", "::", ";", "\t", "|"].into_iter().flat_map(rows).any(|row| row.len() == *width)
    };
    let width = width.filter(fits);
    let shape = |separator| {
        let widths = Vec::from_iter(rows(separator).map(|row| row.len()));
        let fits = |&found: &usize| found > 1 && width.is_none_or(|width| width == found);
        // A share, since the right separator may join lines that the others take for rows.
        let share = |(width, rows)| (rows * SEPARATOR_ROWS / widths.len(), width);
        commonest(widths.iter().copied().filter(fits)).map_or((0, 0), share)
    };
    let has_only_decimal_commas = |separator| {
        let mut with_commas = rows(separator).flatten().filter(|field| field.contains(','));
        with_commas.all(|field| is_number(&field))
    };
    let best =
        ["::", ";", "\t"].into_iter().max_by_key(|&separator| shape(separator)).unwrap_or(",");
    let (other, comma) = (shape(best), shape(","));
    // A bar also separates tags, so a tie is not enough for it.
    if shape("|").0 > other.0.max(comma.0).max(SEPARATOR_ROWS * 4 / 5) {
        "|"
    } else if other > comma || other.0 > 0 && other.0 == comma.0 && has_only_decimal_commas(best) {
        best
    } else {
        ","
    }
}

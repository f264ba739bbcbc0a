//! The names of columns in a header.

/// The most names that a message lists.
const SHOWN_NAMES: usize = 40;

/// Whether a field could name a column. A value with a unit, such as `5.1cm` or `$3`, could not.
pub(crate) fn is_name(field: &str) -> bool {
    field.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic)
        && field.trim().parse::<f64>().is_err()
}

/// A header's name in lower case, with only its letters and digits.
pub(crate) fn plain_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The words of a name in lower case, however they are joined. A type, as in `item_id:token`, is none.
pub(crate) fn words(name: &str) -> Vec<String> {
    let types = ["token", "tokenseq", "float", "floatseq", "int", "string", "str"];
    let typed = name.rsplit_once(':').filter(|(_, end)| types.contains(&&*plain_name(end)));
    let (mut words, mut last) = (Vec::<String>::new(), ' ');
    for c in typed.map_or(name, |(name, _)| name).chars() {
        if c.is_alphanumeric() {
            match words.last_mut() {
                Some(word)
                    if last.is_alphanumeric() && !(last.is_lowercase() && c.is_uppercase()) =>
                {
                    word.extend(c.to_lowercase())
                }
                _ => words.push(c.to_lowercase().collect()),
            }
        }
        last = c;
    }
    words
}

/// Whether `word` is in `list`, whose words are separated by blanks.
pub(crate) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// Whether the names only count from 0, as those of a data frame without names do.
pub(crate) fn is_numbered(names: &[String]) -> bool {
    let names = if names.first().is_some_and(|it| it == "index") { &names[1..] } else { names };
    !names.is_empty() && names.iter().zip(0_u32..).all(|(name, at)| *name == at.to_string())
}

/// Where a name that a user gave stands: as it is written, or else in any case and spacing.
pub(super) fn find_name(names: &[String], given: &str) -> Option<usize> {
    let plain = Some(plain_name(given)).filter(|it| is_name(it));
    let alike = || names.iter().position(|name| Some(plain_name(name)) == plain);
    names.iter().position(|name| name == given).or_else(alike)
}

/// Some names for a message.
pub(crate) fn name_list(names: &[String]) -> String {
    let shown = names.iter().take(SHOWN_NAMES).map(|name| String::from_iter(name.chars().take(80)));
    let shown = Vec::from_iter(shown).join(", ").escape_debug().to_string();
    match names.len().saturating_sub(SHOWN_NAMES) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Whether a cell calls its row a spreadsheet's totals.
#[inline]
pub(crate) fn is_total_label(text: &str) -> bool {
    let is = |text: &str, words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(text));
    text.len() > 2 && {
        let text = text.trim_end_matches(':');
        let end = text.get(text.len().saturating_sub(6)..).unwrap_or_default();
        is(text, &["total", "totals", "subtotal", "sum", "summe", "gesamt", "totale", "totaal"])
            || is(end, &[" total"])
    }
}

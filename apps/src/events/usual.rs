//! The strengths of events with usual names, such as `view` and `add_to_cart`.

use crate::delimited::plain_name;

const MAX_NAME_BYTES: usize = 64;
pub(crate) const DISLIKE: f32 = -5.0;

/// A name has the strength of the first of these that it contains, so `add_to_cart`, `Purchased`
/// and `remove_from_cart` all work. A dislike lasts, so a word with other uses must begin the name
/// (`^`) or end it (`$`): `returning_visit` is none.
const USUAL: [(f32, &[&str]); 8] = [
    (DISLIKE, &["dislik", "thumbsdown", "thumbdown", "downvot", "notinterested", "^hate", "^hide"]),
    (DISLIKE, &["refund", "return$", "returned$", "hide$"]),
    (-1.0, &["skip$", "skipped$"]),
    (0.0, &["impression", "remove", "unlik", "unfav", "unsubscrib", "cancel"]),
    (5.0, &["buy", "bought", "purchas", "order", "transaction"]),
    (3.0, &["cart", "basket", "checkout", "lik", "love", "fav", "wish", "save", "bookmark"]),
    (3.0, &["thumbsup", "thumbup", "upvot", "share", "download", "subscrib"]),
    (1.0, &["view", "click", "seen", "open", "visit", "detail", "play", "read", "watch", "listen"]),
];

/// A name that undoes a usual one, as `unsave` does, has no strength.
pub(crate) fn usual_strength(text: &str) -> Option<f32> {
    let name = is_event_name(text).then(|| plain_name(text))?;
    let stems =
        || USUAL.iter().flat_map(|(strength, stems)| stems.iter().map(|it| (*strength, *it)));
    let mut undone = ["undo", "un"].into_iter().filter_map(|prefix| name.strip_prefix(prefix));
    if undone.any(|rest| stems().any(|(_, it)| rest.starts_with(it.trim_matches(['^', '$'])))) {
        return Some(0.0);
    }
    let marked = format!("^{name}$");
    stems().find(|(_, stem)| marked.contains(stem)).map(|(strength, _)| strength)
}

/// What stands for a missing or endless number is no name.
pub(crate) fn is_event_name(text: &str) -> bool {
    let is_missing = |word: &&str| word.eq_ignore_ascii_case(text);
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(char::is_alphabetic)
        && !["nan", "na", "n/a", "null", "none", "inf", "infinity"].iter().any(is_missing)
}

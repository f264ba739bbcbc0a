//! Tells when two texts are spellings of one category.

use std::borrow::Cow;

use foldhash::HashMap;
use icu_normalizer::ComposingNormalizerBorrowed;

use crate::delimited::is_digits;

/// The same for `1` and `1.0`, `true` and `True`, and an accent however it is encoded. Case still
/// tells codes apart, such as `a` and `A` or `x1` and `X1`, but not words.
pub(super) fn key(label: &str) -> Cow<'_, str> {
    if let Some((whole, zeros)) = label.split_once('.')
        && is_digits(whole.trim_start_matches('-'))
        && zeros.bytes().all(|it| it == b'0')
    {
        return whole.into();
    }
    let composed = ComposingNormalizerBorrowed::new_nfc().normalize(label);
    let is_word = !label.contains(char::is_numeric) && composed.chars().count() > 2
        || label.eq_ignore_ascii_case("no");
    let folded = if is_word { composed.to_lowercase().into() } else { composed };
    match folded.contains("  ") || folded.contains(|c: char| c.is_whitespace() && c != ' ') {
        true => Vec::from_iter(folded.split_whitespace()).join(" ").into(),
        false => folded,
    }
}

/// A value for each of a column's categories, which another spelling finds too.
#[derive(Clone, Default)]
pub(crate) struct ByCategory<T> {
    exact: HashMap<String, T>,
    /// By key, for the categories that differ from theirs.
    keyed: HashMap<String, T>,
}

impl<T: Copy> ByCategory<T> {
    #[inline]
    pub fn get(&self, label: &str) -> Option<T> {
        let respelt = || {
            let key = key(label);
            self.exact.get(&*key).or_else(|| self.keyed.get(&*key))
        };
        self.exact.get(label).or_else(respelt).copied()
    }
}

impl<T: Copy> FromIterator<(String, T)> for ByCategory<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(categories: I) -> Self {
        let (mut exact, mut keyed) = (HashMap::default(), HashMap::default());
        for (label, value) in categories {
            if let Some(key) = Some(key(&label)).filter(|key| *key != label) {
                keyed.entry(key.into_owned()).or_insert(value);
            }
            exact.insert(label, value);
        }
        Self { exact, keyed }
    }
}

/// Groups the places of those `categories` that are spellings of one, if any are.
pub(super) fn groups(categories: &[String]) -> Vec<Vec<usize>> {
    let mut keyed = Vec::from_iter(categories.iter().map(|it| key(it)).zip(0..));
    keyed.sort_unstable();
    let same = keyed.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() > 1);
    same.map(|same| same.iter().map(|it| it.1).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_agree_and_codes_stay_apart() {
        let same = [
            "1|1.0|1.00",
            "-2|-2.0",
            "true|True|TRUE",
            "No|no",
            "Café|cafe\u{301}",
            "a b|A\u{a0} B",
        ];
        let all = same
            .iter()
            .flat_map(|it| it.split('|'))
            .chain(["01", "1.1", "1.10", "a", "A", "x1y", "X1Y"]);
        let all = Vec::from_iter(all.map(String::from));
        let names = |group: Vec<usize>| Vec::from_iter(group.iter().map(|&at| &*all[at])).join("|");
        let mut found = Vec::from_iter(groups(&all).into_iter().map(names));
        found.sort_by_key(|it| same.iter().position(|other| other == it));
        assert_eq!(found, same);

        let codes =
            ByCategory::from_iter([("1.0".to_owned(), 0), ("True".into(), 1), ("TRUE".into(), 2)]);
        assert_eq!(
            ["1", "true", "TRUE", "2"].map(|it| codes.get(it)),
            [Some(0), Some(1), Some(2), None]
        );
    }
}

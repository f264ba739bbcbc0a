//! The words of titles, and the items that have each.

use std::collections::BTreeMap;
use std::ops::Bound;

use icu_normalizer::DecomposingNormalizer;
use operators::topn::{Mask, SlotSet};

const APOSTROPHES: [char; 2] = ['\'', '’'];

/// By word, the numbers of its items in the catalogue.
#[derive(Default)]
pub(super) struct Words {
    items: BTreeMap<Box<str>, SlotSet>,
    /// Above every item's number.
    end: usize,
}

/// Scripts that put no blanks between words: Thai, Lao, Myanmar, Khmer, kana and Han.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        || matches!(c, '\u{3040}'..='\u{30fa}' | '\u{30fc}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
        || ('\u{20000}'..='\u{3ffff}').contains(&c)
}

/// In lower case and without accents, as people type it on any keyboard.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut plain = String::new();
    let decomposed = DecomposingNormalizer::new_nfkd().normalize(text);
    for c in decomposed.chars().flat_map(char::to_lowercase) {
        match c {
            // Accents, the vowel points of Hebrew and Arabic, and characters with no width.
            '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{5bf}'..='\u{5c7}' => {}
            '\u{64b}'..='\u{65f}' | '\u{640}' | '\u{ad}' | '\u{200c}' | '\u{200d}' => {}
            'ß' => plain.push_str("ss"),
            'æ' => plain.push_str("ae"),
            'œ' => plain.push_str("oe"),
            'ø' => plain.push('o'),
            'ł' => plain.push('l'),
            'đ' => plain.push('d'),
            'ı' => plain.push('i'),
            'ς' => plain.push('σ'),
            other => plain.push(other),
        }
    }
    plain
}

/// Each word once. In a script without blanks a word may begin anywhere, so each character and the
/// next make one. The last character alone is one too, in a title or if it is all there is.
fn split(text: &str, is_title: bool) -> Vec<String> {
    let (text, mut words) = (folded(text), Vec::new());
    let mut chars = Vec::from_iter(text.chars().filter(|c| !APOSTROPHES.contains(c)));
    // So a title's "l'Oréal" is found by "loreal" and by "oreal".
    if is_title && text.contains(APOSTROPHES) {
        chars.extend([' '].into_iter().chain(text.chars()));
    }
    let kind = |c: char| (is_unspaced(c) || c.is_alphanumeric()).then(|| is_unspaced(c));
    for run in chars.chunk_by(|a, b| kind(*a) == kind(*b)) {
        match kind(run[0]) {
            None => {}
            Some(false) => words.push(String::from_iter(run)),
            Some(true) => {
                words.extend(run.windows(2).map(String::from_iter));
                words.extend((is_title || run.len() == 1).then(|| run[run.len() - 1].into()));
            }
        }
    }
    words.sort_unstable();
    words.dedup();
    words
}

/// The beginnings of words that a title must have to match `query`.
pub(crate) fn search_words(query: &str) -> Vec<String> {
    split(query, false)
}

impl Words {
    pub fn of(mut titles: Vec<(u32, &str)>) -> Self {
        // The sets grow fastest in order.
        titles.sort_unstable_by_key(|&(number, _)| number);
        let mut items = foldhash::HashMap::<String, SlotSet>::default();
        for &(number, title) in &titles {
            split(title, true)
                .into_iter()
                .for_each(|it| items.entry(it).or_default().insert(number.into()));
        }
        let end = titles.last().map_or(0, |&(number, _)| number as usize + 1);
        Self { items: items.into_iter().map(|(word, all)| (word.into(), all)).collect(), end }
    }

    pub fn retitle(&mut self, number: u32, before: Option<&str>, after: Option<&str>) {
        if before == after {
            return;
        }
        for word in split(before.unwrap_or_default(), true) {
            let Some(items) = self.items.get_mut(&*word) else { continue };
            items.remove(number.into());
            if items.is_empty() {
                self.items.remove(&*word);
            }
        }
        for word in split(after.unwrap_or_default(), true) {
            self.items.entry(word.into()).or_default().insert(number.into());
        }
        self.end = self.end.max(number as usize + 1);
    }

    /// The items of each word of a title.
    pub fn of_title(&self, title: &str) -> impl Iterator<Item = &SlotSet> {
        split(title, true).into_iter().filter_map(|word| self.items.get(&*word))
    }

    /// The items that have, for each of the `beginnings`, a word that starts with it.
    pub fn matching(&self, beginnings: &[String]) -> Mask {
        let mut matches = Mask::first(self.end);
        for beginning in beginnings {
            let from =
                self.items.range::<str, _>((Bound::Included(&**beginning), Bound::Unbounded));
            let words = from.take_while(|(word, _)| word.starts_with(&**beginning));
            matches.keep_any(words.map(|(_, items)| items));
        }
        matches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beginnings_of_words_match_in_any_case_and_script() {
        let titles = [
            "Crème brûlée, 2-pack",
            "Große STRASSE",
            "Зелёный ЧАЙ",
            "ΟΔΟΣ Ερμού",
            "有機緑茶ティーバッグ",
            "ชาเขียว",
            "녹차 티백",
            "हरी चाय",
            "شَاي أخضر",
            "İstanbul ılık",
            "ＵＳＢ cable, Kellogg’s l'Oréal",
        ];
        let words = Words::of((0..).zip(titles).collect());
        let found =
            |query| Vec::from_iter(words.matching(&search_words(query)).slots().map(u32::from));
        let queries: [&[&str]; 11] = [
            &["creme BRU", "pack 2", "cre\u{300}me"],
            &["grosse straße"],
            &["чай зеленый"],
            &["οδος", "ΕΡΜ"],
            &["緑茶", "茶", "ティー", "ﾊﾞｯｸﾞ"],
            &["เขียว"],
            &["녹", "티백"],
            &["चाय"],
            &["شاي"],
            &["istanbul ILIK"],
            &["usb", "kelloggs loreal", "Kellogg's oreal"],
        ];
        for (number, queries) in (0..).zip(queries) {
            queries.iter().for_each(|query| assert_eq!(found(query), [number], "{query}"));
        }
        ["reme", "creme cable", "紅茶"]
            .into_iter()
            .for_each(|query| assert!(found(query).is_empty()));
    }
}

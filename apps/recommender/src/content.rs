//! The source that compares items by their terms: tags, and the words of titles.

use std::collections::BTreeSet;

use foldhash::HashMap;

/// An item is compared by at most so many of its tags, and so many of its words.
const MAX_TERMS: usize = 16;

/// A tag that some item has, or had.
#[derive(Clone, Copy, PartialEq)]
pub struct Tag(u32);

/// The catalogue's terms for each item, and the items of each term.
#[derive(Clone, Default)]
pub struct Content {
    /// The numbers of tags, and of words.
    numbers: [HashMap<Box<str>, u32>; 2],
    terms: Vec<Term>,
    items: Vec<Described>,
    /// The number of items that have a term.
    described: usize,
}

#[derive(Clone, Default)]
struct Term {
    /// In the order of their keys: the popular ones first.
    items: BTreeSet<(u64, u32)>,
    log_count: f32,
}

#[derive(Clone, Default)]
struct Described {
    /// Those to compare by, and then further tags.
    terms: Box<[u32]>,
    compared: u32,
    key: u64,
}

impl Content {
    /// Replaces an item's terms. Among a term's items, those with a lower `key` are found first.
    pub(crate) fn set(&mut self, item: u32, key: u64, tags: &[&str], title: &str) {
        let title = title.to_lowercase();
        let mut words = Vec::new();
        for word in title.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1) {
            if words.len() < MAX_TERMS && !words.contains(&word) {
                words.push(word);
            }
        }
        let (first, further) = tags.split_at(tags.len().min(MAX_TERMS));
        let parts = [(0, first), (1, &words[..]), (0, further)];
        let texts =
            parts.into_iter().flat_map(|(kind, texts)| texts.iter().map(move |it| (kind, it)));
        let terms = texts.map(|(kind, text)| self.number(kind, text)).collect();
        let new = Described { terms, compared: (first.len() + words.len()) as u32, key };

        self.items.resize(self.items.len().max(item as usize + 1), Described::default());
        let old = std::mem::replace(&mut self.items[item as usize], new.clone());
        self.described += usize::from(!new.terms.is_empty());
        self.described -= usize::from(!old.terms.is_empty());
        for &term in &old.terms {
            self.terms[term as usize].items.remove(&(old.key, item));
        }
        for &term in &new.terms {
            self.terms[term as usize].items.insert((key, item));
        }
        for &term in old.terms.iter().chain(&new.terms) {
            let term = &mut self.terms[term as usize];
            term.log_count = (term.items.len() as f32).ln();
        }
    }

    fn number(&mut self, kind: usize, text: &str) -> u32 {
        self.numbers[kind].get(text).copied().unwrap_or_else(|| {
            self.numbers[kind].insert(text.into(), self.terms.len() as u32);
            self.terms.push(Term::default());
            self.terms.len() as u32 - 1
        })
    }

    /// The tag with this text, unless no item ever had it.
    pub fn tag(&self, text: &str) -> Option<Tag> {
        self.numbers[0].get(text).copied().map(Tag)
    }

    /// The items with a tag, the popular ones first.
    pub fn tagged(&self, Tag(term): Tag) -> impl ExactSizeIterator<Item = u32> {
        self.items_of(term)
    }

    pub(crate) fn items_of(&self, term: u32) -> impl ExactSizeIterator<Item = u32> {
        self.terms[term as usize].items.iter().map(|&(_, item)| item)
    }

    pub(crate) fn term_count(&self) -> usize {
        self.terms.len()
    }

    /// The terms by which an item is compared.
    #[inline]
    pub(crate) fn terms(&self, item: u32) -> &[u32] {
        self.items.get(item as usize).map_or(&[], |it| &it.terms[..it.compared as usize])
    }

    /// A term's inverse document frequency.
    #[inline]
    pub(crate) fn rarity(&self) -> impl Fn(u32) -> f32 + Copy {
        let all = (self.described as f32 + 1.0).ln();
        move |term| all - self.terms[term as usize].log_count
    }

    /// An item's terms, with weights whose squares sum to 1.
    pub(crate) fn vector(&self, item: u32) -> impl Iterator<Item = (u32, f32)> + Clone {
        let (terms, rarity) = (self.terms(item), self.rarity());
        let length = terms.iter().map(|&term| rarity(term).powi(2)).sum::<f32>().sqrt();
        terms.iter().map(move |&term| (term, rarity(term) / length))
    }

    /// The cosine of two items' terms, if both have some.
    pub(crate) fn similarity(&self, a: u32, b: u32) -> Option<f32> {
        let others = Vec::from_iter(self.vector(b));
        let product = |(term, weight): (u32, f32)| {
            others.iter().find(|it| it.0 == term).map_or(0.0, |it| it.1 * weight)
        };
        (!others.is_empty() && !self.terms(a).is_empty()).then(|| self.vector(a).map(product).sum())
    }
}

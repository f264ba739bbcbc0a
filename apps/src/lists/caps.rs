//! Counts a list's items by tag, for `atMost`.

use foldhash::HashMap;

use crate::catalogue::Catalogue;

pub(super) struct Caps<'a, 'b> {
    limits: &'b [(usize, &'b str)],
    catalogue: &'a Catalogue,
    /// For each limited tag in the list, how many more items may have it.
    room: HashMap<&'a str, usize>,
    pub has_refused: bool,
}

impl<'a, 'b> Caps<'a, 'b> {
    pub fn new(limits: &'b [(usize, &'b str)], catalogue: &'a Catalogue) -> Self {
        Self { limits, catalogue, room: HashMap::default(), has_refused: false }
    }

    /// An item's limited tags, each with its lowest limit.
    fn limited(&self, id: &str) -> impl Iterator<Item = (&'a str, usize)> + use<'a, 'b> {
        let (limits, catalogue) = (self.limits, self.catalogue);
        let tags = if limits.is_empty() { &[] } else { catalogue.tags(id) };
        tags.iter().filter_map(move |tag| {
            let own = limits.iter().filter(|(_, prefix)| tag.starts_with(prefix));
            Some((&**tag, own.map(|&(most, _)| most).min()?))
        })
    }

    /// Counts an item, whether or not there is room.
    pub fn add(&mut self, id: &str) {
        for (tag, most) in self.limited(id) {
            let room = self.room.entry(tag).or_insert(most);
            *room = room.saturating_sub(1);
        }
    }

    /// Counts an item if there is room, and says whether there was.
    pub fn admit(&mut self, id: &str) -> bool {
        let has_room = self.limited(id).all(|(tag, _)| self.room.get(tag) != Some(&0));
        if has_room {
            self.add(id);
        }
        self.has_refused |= !has_room;
        has_room
    }

    /// The prefixes that no tag in the list has.
    pub fn unused(&self) -> impl Iterator<Item = &'b str> {
        let prefixes = self.limits.iter().map(|&(_, prefix)| prefix);
        prefixes.filter(|prefix| !self.room.keys().any(|tag| tag.starts_with(prefix)))
    }

    pub fn full_tags(&self) -> impl Iterator<Item = &'a str> {
        self.room.iter().filter(|(_, room)| **room == 0).map(|(&tag, _)| tag)
    }
}

//! The one way in which a list is made: candidates, filters, scores, boosts, caps, pins, page.

use engine::{ApiError, App, Model, Reply, Request, Served};
use operators::random::Random;

use super::boosts::Boosts;
use super::caps::Caps;
use super::inventory::{Inventory, Scored};
use super::rescorer::Chain;
use super::rules::{Filters, Paging, Rules, explored_share};
use super::{cursor, explore};
use crate::catalogue::{Catalogue, search_words};

const NEXT_HEADER: &str = "x-gemsbok-next";
/// With caps, so many times the missing items are ranked, which mostly spares a second round.
const CAPPED_DEPTH: usize = 4;
const MAX_SEARCH_WORDS: usize = 16;

/// A request's rules, checked against a model and its catalogue.
pub(crate) struct List<'a> {
    pub rules: Rules<'a>,
    pub boosts: Boosts<'a>,
    pub chain: Chain<'a>,
    model: &'a dyn Inventory,
    catalogue: &'a Catalogue,
    request: &'a Request,
    explored_share: f64,
}

struct Page<'a> {
    entries: Vec<Scored<'a>>,
    next: Option<String>,
}

impl<'a> List<'a> {
    /// The first `users` segments of the path are users.
    pub fn new<A: App<Model: Model<A, Notes = Catalogue> + Inventory>>(
        served: &Served<'a, A>,
        request: &'a Request,
        paging: Paging,
        users: usize,
    ) -> Result<Self, ApiError> {
        let (mut rules, model) = (Rules::read(request, paging)?, served.model()?);
        bind(&mut rules.filters, request, model, served.notes);
        if !rules.excluded_events.is_empty() {
            let named = request.segments()[..users].iter().map(String::as_str);
            let users = Vec::from_iter(named.chain(request.values("user")));
            if users.is_empty() {
                request.warn("excludeEvents leaves nothing out without the parameter user");
            }
            let items = model.items_with_events(request, &users, &rules.excluded_events)?;
            rules.filters.excluded.extend(items.into_iter().map(|row| model.item_ids().name(row)));
        }
        for (tag, _) in rules.boosts.iter().filter(|(tag, _)| model.index().tagged(tag).is_none()) {
            request.warn(format_args!("no item has the boosted tag {tag:?}"));
        }
        let (boosts, chain) = (Boosts::new(model.index(), &rules.boosts), Chain::default());
        Ok(Self {
            rules,
            boosts,
            chain,
            model,
            catalogue: served.notes,
            request,
            explored_share: 0.0,
        })
    }

    /// The filters alone, for a route that ranks nothing.
    pub fn filters(
        request: &'a Request,
        model: &dyn Inventory,
        catalogue: &Catalogue,
    ) -> Result<Filters<'a>, ApiError> {
        let mut filters = Filters::read(request)?;
        bind(&mut filters, request, model, catalogue);
        Ok(filters)
    }

    /// For a list that may hold any item of the shop.
    pub fn exploring(self) -> Result<Self, ApiError> {
        Ok(Self { explored_share: explored_share(self.request)?, ..self })
    }

    /// Keeps the list to the items whose titles match the parameter `q`.
    pub fn searching(mut self) -> Result<Self, ApiError> {
        let words = search_words(self.request.values("q").next().unwrap_or_default());
        if !(1..=MAX_SEARCH_WORDS).contains(&words.len()) {
            return Err(ApiError::bad_request(format_args!(
                "q must have 1 to {MAX_SEARCH_WORDS} words"
            )));
        }
        self.rules.filters.among = Some(self.model.index().titled(self.catalogue, &words));
        Ok(self)
    }

    /// Boosts some rows, and puts the best first. Equals keep their order.
    pub fn boosted(&self, rows: impl IntoIterator<Item = (u32, f64)>) -> Vec<Scored<'a>> {
        self.boosted_best(rows, usize::MAX)
    }

    /// The first `count` of those. With caps it gives all, which may spare a round.
    pub fn boosted_best(
        &self,
        rows: impl IntoIterator<Item = (u32, f64)>,
        count: usize,
    ) -> Vec<Scored<'a>> {
        let model = self.model;
        let boost = |(row, score)| (row, self.boosts.apply(model.slot(row), score));
        let mut list = Vec::from_iter(rows.into_iter().map(boost));
        list.sort_by(|a, b| b.1.total_cmp(&a.1));
        list.truncate(if self.rules.caps.is_empty() { count } else { usize::MAX });
        list.into_iter().map(|(row, score)| (model.item_ids().name(row), score)).collect()
    }

    /// The best `count` after the boosts, of rows that come with falling scores. Those that the
    /// rescorers exclude are left out.
    pub fn best_of(&self, rows: impl Iterator<Item = (u32, f64)>, count: usize) -> Vec<Scored<'a>> {
        let ids = self.model.item_ids();
        let mut rows = rows.filter(|&(row, _)| !self.chain.excludes(ids.name(row))).peekable();
        let (mut best, mut step) = (Vec::new(), count);
        loop {
            best.extend(self.boosted(rows.by_ref().take(step)));
            best.sort_by(|a, b| b.1.total_cmp(&a.1));
            best.truncate(count);
            let mut reach = || Some(self.boosts.multiply(rows.peek()?.1, self.boosts.greatest()));
            if self.boosts.is_empty() || best.last().is_none_or(|worst| reach() <= Some(worst.1)) {
                return best;
            }
            step = step.saturating_mul(2).min(count.max(4096));
        }
    }

    /// The items by their number of users, plus 1 so that a boost also moves those with none.
    pub fn by_users(&self, filters: &Filters, count: usize) -> Vec<Scored<'a>> {
        let model = self.model;
        let ranked =
            model.ranked(model.items_by_users(), model.allowed(model.every_row(), filters));
        self.best_of(ranked.map(|(row, users)| (row, users.max(0.0) + 1.0)), count)
    }

    /// Answers with the items that have the most users, and their counts.
    pub fn most_popular(&self) -> Reply {
        let (model, ranking) = (self.model, self.model.items_by_users());
        let page = self.page(|filters, count| {
            let ranked = model.ranked(ranking, model.allowed(model.every_row(), filters));
            self.best_of(ranked.take_while(|&(_, users)| users > 0.0), count)
        });
        let users = |id| ranking.get(model.item_ids().find(id)?);
        let counted = page.entries.iter().map(|&(id, _)| (id, users(id).unwrap_or(0.0) as u64));
        self.finish(Reply::counted(counted), &page)
    }

    /// `best` gives at least so many of the best items that pass the filters, boosted and in
    /// order, or else all that do.
    fn page(&self, best: impl Fn(&Filters<'a>, usize) -> Vec<Scored<'a>>) -> Page<'a> {
        let Rules { offset, count, cursor, .. } = &self.rules;
        let (length, mut filters) = (offset + count, self.rules.filters.clone());
        let mut caps = Caps::new(&self.rules.caps, self.catalogue);
        let pinned = Vec::from_iter(self.pinned().into_iter().take(length));
        pinned.iter().for_each(|id| caps.add(id));
        filters.excluded.extend(&pinned);
        let explored = self.explored(length - pinned.len(), &filters, &mut caps);
        filters.excluded.extend(explored.iter().map(|&(_, id)| id));

        let (wanted, mut entries) = (length - pinned.len() - explored.len(), Vec::new());
        let mut depth = if self.rules.caps.is_empty() { wanted } else { wanted * CAPPED_DEPTH };
        while entries.len() < wanted {
            let found = best(&filters, depth + cursor.len());
            let admitted =
                found.iter().filter(|(id, _)| !cursor.has(id) && caps.admit(id)).copied();
            entries.extend(admitted.take(wanted - entries.len()));
            if found.len() < depth + cursor.len() || entries.len() == wanted {
                break;
            }
            filters.excluded.extend(found.iter().map(|&(id, _)| id));
            filters.tags.none.extend(caps.full_tags());
            depth *= 2;
        }
        entries.sort_by(|a: &Scored, b| b.1.total_cmp(&a.1));
        for prefix in caps.unused().filter(|prefix| !self.model.index().has_tag_with(prefix)) {
            self.request.warn(format_args!(
                "atMost has no effect, as no tag begins with {prefix:?}; --item-columns facet=COLUMN makes such tags"
            ));
        }

        // An item that is placed takes its neighbour's score, so that scores never rise.
        let top = entries.first().map_or(1.0, |first| first.1);
        for (place, id) in explored {
            let place = place.min(entries.len());
            entries
                .insert(place, (id, place.checked_sub(1).map_or(top, |before| entries[before].1)));
        }
        entries.splice(..0, pinned.into_iter().map(|id| (id, top)));
        let may_have_more = entries.len() == length && *count > 0 || caps.has_refused;
        let next = may_have_more.then(|| self.next(&entries)).flatten();
        entries.drain(..entries.len().min(*offset));
        Page { entries, next }
    }

    fn pinned(&self) -> Vec<&'a str> {
        let (Rules { pins, filters, cursor, .. }, mut pinned) = (&self.rules, Vec::new());
        for &id in pins {
            let row = self.model.item_ids().find(id);
            let is_left_out =
                filters.excluded.contains(id) || cursor.has(id) || self.chain.excludes(id);
            if row.is_some_and(|row| self.model.is_listed(row)) {
                pinned.extend((!is_left_out && !pinned.contains(&id)).then_some(id));
            } else if self.catalogue.get(id).is_none() {
                self.request
                    .warn(format_args!("the pinned item {id:?} is not known, and is left out"));
            }
        }
        pinned
    }

    /// New items, each with its place among the first `length`. The same request draws the same.
    fn explored(&self, length: usize, filters: &Filters, caps: &mut Caps) -> Vec<(usize, &'a str)> {
        if self.explored_share == 0.0 {
            return Vec::new();
        }
        let (model, cursor) = (self.model, &self.rules.cursor);
        let names =
            self.request.segments().iter().map(String::as_str).chain(self.request.values("user"));
        let mut random = names.fold(Random::new(cursor.len() as u64), Random::named);
        let places = explore::places(self.explored_share, length, &mut random);
        let items = model.allowed(model.index().new_items().clone(), filters);
        let admit = |slot| {
            Some(model.name(slot))
                .filter(|id| !cursor.has(id) && !self.chain.excludes(id) && caps.admit(id))
        };
        let drawn = explore::draw(items, places.len(), &mut random, admit);
        places.into_iter().zip(drawn).collect()
    }

    fn next(&self, entries: &[Scored]) -> Option<String> {
        let next = self.rules.cursor.after(entries.iter().map(|&(id, _)| id));
        if next.is_none() && self.request.values("cursor").next().is_some() {
            let most = cursor::MAX_ITEMS;
            self.request.warn(format_args!(
                "a cursor names at most {most} items, so this is its last page"
            ));
        }
        next
    }

    fn reply(&self, page: &Page) -> Reply {
        self.finish(Reply::scored(page.entries.iter().copied()), page)
    }

    /// [`Self::page`] and [`Self::reply`].
    pub fn answer(&self, best: impl Fn(&Filters<'a>, usize) -> Vec<Scored<'a>>) -> Reply {
        self.reply(&self.page(best))
    }

    /// Answers with some given rows, with the lowest score first if `sign` is -1.
    pub fn answer_among(&self, rows: &[(u32, f64)], sign: f64) -> Reply {
        let model = self.model;
        let mut page = self.page(|filters, _| {
            let allowed = model.allowed(model.every_row(), filters);
            let rows = rows.iter().filter(|&&(row, _)| allowed.contains(model.slot(row)));
            self.boosted(rows.map(|&(row, score)| (row, sign * score)))
        });
        page.entries.iter_mut().for_each(|(_, score)| *score *= sign);
        self.reply(&page)
    }

    fn finish(&self, mut reply: Reply, page: &Page) -> Reply {
        if self.rules.has_details {
            reply = reply.with_details(|id| self.catalogue.details(id));
        }
        page.next.iter().fold(reply, |reply, next| reply.with_header(NEXT_HEADER, next))
    }
}

/// Warns of filters that the catalogue does not fit. An excluded id with commas is a list, unless it is an
/// item's own.
fn bind(filters: &mut Filters, request: &Request, model: &dyn Inventory, catalogue: &Catalogue) {
    let Filters { tags, ranges, excluded, .. } = filters;
    // No refusal, or a preset would break its page once the last item has lost the attribute.
    for range in ranges.iter().filter(|range| !model.index().has_attribute(range.name)) {
        request.warn(format_args!(
            "no item has the attribute {:?}, so none passes its bounds",
            range.name
        ));
    }
    let is_list = |tag: &&str| tag.contains(',') && !catalogue.has_tag(tag);
    if tags.all.iter().chain(&tags.any).chain(&tags.none).any(is_list) {
        request.warn(
            "no item has a given tag with a comma in it; for several tags, repeat the parameter",
        );
    }
    let lists =
        excluded.iter().filter(|id| id.contains(',') && model.item_ids().find(id).is_none());
    let listed = Vec::from_iter(lists.flat_map(|&list| list.split(',').map(str::trim)));
    excluded.extend(listed);
}

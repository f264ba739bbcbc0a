//! The query parameters of a list: how a route declares them, and how they are read.

use engine::{ApiError, App, BadRecord, Param, Reply, Request, Route};

use crate::catalogue::{Catalogue, TagFilter};
use crate::ids::Ids;

const MAX_LIST: usize = 100_000;

/// The page, the filters and the form that a request asks for.
#[derive(Default)]
pub(crate) struct ListParams<'a> {
    pub offset: usize,
    pub count: usize,
    pub tags: TagFilter<'a>,
    excluded: Vec<&'a str>,
    has_details: bool,
}

/// Which lengths a route allows, as in Oryx.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Paging {
    Capped,
    Uncapped,
    /// Also an empty list.
    Any,
}

impl<'a> ListParams<'a> {
    pub fn top(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn read(
        request: &'a Request,
        catalogue: &Catalogue,
        paging: Paging,
    ) -> Result<Self, ApiError> {
        let (count, offset) =
            (request.integer("howMany")?.unwrap_or(10), request.integer("offset")?.unwrap_or(0));
        if count < i64::from(paging != Paging::Any) || offset < 0 {
            return Err(ApiError::bad_request(
                "howMany must be above 0, and offset must not be negative",
            ));
        }
        if paging == Paging::Capped && count.saturating_add(offset) > MAX_LIST as i64 {
            return Err(ApiError::bad_request(format_args!(
                "howMany and offset may add up to the limit of {MAX_LIST}"
            )));
        }
        let [all, any, none, excluded]: [Vec<&str>; 4] =
            ["tag", "anyTag", "notTag", "exclude"].map(|name| request.values(name).collect());
        let is_list = |tag: &&str| tag.contains(',') && !catalogue.has_tag(tag);
        if all.iter().chain(&any).chain(&none).any(is_list) {
            request.warn("no item has a given tag with a comma in it; for several tags, repeat the parameter");
        }
        let (offset, count, has_details) =
            (offset as usize, count as usize, request.flag("details"));
        Ok(Self { offset, count, tags: TagFilter { all, any, none }, excluded, has_details })
    }

    /// The ids to leave out. One with commas is a list, unless it is an item's own.
    pub fn excluded(&self, items: &Ids) -> impl Iterator<Item = &'a str> {
        self.excluded.iter().flat_map(|&given| {
            let is_list = given.contains(',') && items.find(given).is_none();
            std::iter::once(given).chain(given.split(',').filter(move |_| is_list).map(str::trim))
        })
    }

    pub fn page<T>(&self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().skip(self.offset).take(self.count)
    }

    pub fn detailed(&self, reply: Reply, catalogue: &Catalogue) -> Reply {
        if self.has_details { reply.with_details(|id| catalogue.details(id)) } else { reply }
    }
}

/// The `item` or `item=strength` segments from `first` on. An id may hold `=` itself.
pub(crate) fn context(
    request: &Request,
    first: usize,
    is_item: impl Fn(&str) -> bool,
    strength: impl Fn(&str) -> Result<f32, BadRecord>,
) -> Result<Vec<(String, f32)>, ApiError> {
    let event = |(at, whole): (usize, &String)| match request.split_segment(at, '=') {
        _ if !whole.contains('=') || is_item(whole) => Ok((whole.clone(), 1.0)),
        Some((item, given)) => Ok((item, strength(&given)?)),
        // A client may have percent-encoded the `=` too.
        None => Ok(match whole.rsplit_once('=') {
            Some((item, given)) if let Ok(strength) = strength(given) => (item.into(), strength),
            _ => (whole.clone(), 1.0),
        }),
    };
    request.segments().iter().enumerate().skip(first).map(event).collect()
}

pub(crate) fn rescorer_params(request: &Request) -> Vec<&str> {
    request.values("rescorerParams").collect()
}

pub(crate) fn paged<A: App>(route: Route<A>) -> Route<A> {
    route.param("howMany", Param::Integer, "The length of the list; 10 if absent").param(
        "offset",
        Param::Integer,
        "How many to skip",
    )
}

pub(crate) fn filtered<A: App>(route: Route<A>) -> Route<A> {
    route
        .param("tag", Param::Texts, "Only items with all of these tags")
        .param("anyTag", Param::Texts, "Only items with at least one of these tags")
        .param("notTag", Param::Texts, "No items with any of these tags")
        .param("exclude", Param::Texts, "Not these items")
}

pub(crate) fn detailed<A: App>(route: Route<A>) -> Route<A> {
    route.param("details", Param::Flag, "Add each item's title and tags, in JSON")
}

pub(crate) fn rescored<A: App>(route: Route<A>) -> Route<A> {
    route.param("rescorerParams", Param::Texts, "Passed to the rescorers")
}

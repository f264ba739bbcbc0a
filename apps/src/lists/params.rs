//! The parameters of lists, as routes declare them.

use engine::{ApiError, App, BadRecord, Param, Request, Route};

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

pub(super) fn paged<A: App>(route: Route<A>) -> Route<A> {
    route.param("howMany", Param::Integer, "The length of the list; 10 if absent").param(
        "offset",
        Param::Integer,
        "How many to skip",
    )
}

pub(super) fn filtered<A: App>(route: Route<A>) -> Route<A> {
    route
        .param("tag", Param::Texts, "Only items with all of these tags")
        .param("anyTag", Param::Texts, "Only items with at least one of these tags")
        .param("notTag", Param::Texts, "No items with any of these tags")
        .param("minValue", Param::Texts, "Only items with at least this, as in stock:1")
        .param("maxValue", Param::Texts, "Only items with at most this, as in price:20")
        .param("exclude", Param::Texts, "Not these items")
}

/// The parameters of every list of items.
pub(crate) fn ruled<A: App>(route: Route<A>) -> Route<A> {
    filtered(paged(route))
        .param(
            "excludeEvents",
            Param::Texts,
            "Of the user's items, leave out only those with this event, as in buy",
        )
        .param("boost", Param::Texts, "Multiply the odds of items with a tag, as in sale:2")
        .param(
            "atMost",
            Param::Texts,
            "At most so many items for each tag with a prefix, as in 2:brand:",
        )
        .param("pin", Param::Texts, "These items first")
        .param("cursor", Param::Text, "The next page, from the header X-Gemsbok-Next")
        .param("details", Param::Flag, "Add each item's title, tags and attributes, in JSON")
        .list()
}

/// The further parameters of a list that may hold any item of the shop.
pub(crate) fn open<A: App>(route: Route<A>) -> Route<A> {
    route
        .param("explore", Param::Text, "The share of the list for items with no events, as in 0.1")
        .param("rankBy", Param::Text, "Rank by one source alone, such as popular")
}

pub(crate) fn rescored<A: App>(route: Route<A>) -> Route<A> {
    route.param("rescorerParams", Param::Texts, "Passed to the rescorers")
}

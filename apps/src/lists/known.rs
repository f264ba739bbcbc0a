//! A user's latest items.

use engine::{ApiError, Reply, Request};
use foldhash::HashSet;

/// How many items `latest` asks for, if it is given.
pub(super) fn wanted(request: &Request) -> Result<Option<usize>, ApiError> {
    let count = |given: &str| {
        given.parse().ok().filter(|&count| count > 0).ok_or_else(|| {
            ApiError::bad_request(format_args!("latest must be a number above 0, not {given:?}"))
        })
    };
    request.values("latest").next().map(count).transpose()
}

/// The first `count` distinct of these items, with the number of all in a header.
pub(super) fn latest(mut items: Vec<&str>, count: usize) -> Reply {
    let mut seen = HashSet::default();
    items.retain(|item| seen.insert(*item));
    Reply::strings(items.into_iter().take(count)).with_header("x-gemsbok-total", seen.len())
}

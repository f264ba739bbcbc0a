//! What a request asks of a list.

use std::fmt::Display;

use engine::{ApiError, Reply, Request};
use foldhash::HashSet;
use operators::topn::Mask;

use super::cursor::Cursor;
use crate::catalogue::{Range, TagFilter};

pub(crate) type Answer = Result<Reply, ApiError>;

const MAX_LIST: usize = 100_000;
/// The most times that `boost`, `atMost`, `minValue` or `maxValue` may be given, and the same for `pin`.
const MAX_RULES: usize = 32;
const MAX_PINS: usize = 100;
const FACTORS: std::ops::RangeInclusive<f64> = 0.001..=1000.0;

/// Which lengths a route allows, as in Oryx.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Paging {
    Capped,
    Uncapped,
    /// Also an empty list.
    Any,
}

impl Paging {
    /// How many entries to skip, and how many to give.
    pub(super) fn read(self, request: &Request) -> Result<(usize, usize), ApiError> {
        let (count, offset) =
            (request.integer("howMany")?.unwrap_or(10), request.integer("offset")?.unwrap_or(0));
        if count < i64::from(self != Self::Any) || offset < 0 {
            return Err(ApiError::bad_request(
                "howMany must be above 0, and offset must not be negative",
            ));
        }
        if self == Self::Capped && count.saturating_add(offset) > MAX_LIST as i64 {
            return Err(ApiError::bad_request(format_args!(
                "howMany and offset may add up to the limit of {MAX_LIST}"
            )));
        }
        // No list is longer, and sums of these stay in range.
        Ok((offset.min(1 << 40) as usize, count.min(1 << 40) as usize))
    }
}

/// Which items a list may hold.
#[derive(Clone, Default)]
pub(crate) struct Filters<'a> {
    pub tags: TagFilter<'a>,
    pub ranges: Vec<Range<'a>>,
    pub excluded: HashSet<&'a str>,
    /// What a search has found.
    pub among: Option<Mask>,
}

/// A request's rules, whose form is right. The default is no rule and an empty page.
#[derive(Default)]
pub(crate) struct Rules<'a> {
    pub offset: usize,
    pub count: usize,
    pub filters: Filters<'a>,
    pub(super) boosts: Vec<(&'a str, f64)>,
    /// The most items for each tag with a prefix.
    pub(super) caps: Vec<(usize, &'a str)>,
    pub(super) pins: Vec<&'a str>,
    pub excluded_events: Vec<&'a str>,
    pub(super) cursor: Cursor,
    pub(super) has_details: bool,
}

/// Every value of a rule. `form` says what one must look like.
fn each<'a, T>(
    request: &'a Request,
    (name, most): (&'a str, usize),
    form: impl Display,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Vec<T>, ApiError> {
    if request.values(name).count() > most {
        return Err(ApiError::bad_request(format_args!(
            "{name} may be given at most {most} times"
        )));
    }
    let wrong = |value| ApiError::bad_request(format_args!("{name} must be {form}, not {value:?}"));
    request.values(name).map(|value| parse(value).ok_or_else(|| wrong(value))).collect()
}

/// A name, and the finite number after its last colon.
fn named_number(text: &str) -> Option<(&str, f64)> {
    let (name, number) = text.rsplit_once(':').filter(|(name, _)| !name.is_empty())?;
    Some((name, number.trim().parse().ok().filter(|it: &f64| it.is_finite())?))
}

fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

impl<'a> Filters<'a> {
    pub fn read(request: &'a Request) -> Result<Self, ApiError> {
        let [all, any, none] = ["tag", "anyTag", "notTag"].map(|it| request.values(it).collect());
        let mut ranges = Vec::<Range>::new();
        for (rule, example) in [("minValue", "stock:1"), ("maxValue", "price:20")] {
            let form = format_args!("ATTRIBUTE:NUMBER, as in {example}");
            for (name, bound) in each(request, (rule, MAX_RULES), form, named_number)? {
                let range = match ranges.iter().position(|range| range.name == name) {
                    Some(earlier) => &mut ranges[earlier],
                    None => ranges.push_mut(Range { name, least: f64::MIN, greatest: f64::MAX }),
                };
                match rule {
                    "minValue" => range.least = range.least.max(bound),
                    _ => range.greatest = range.greatest.min(bound),
                }
            }
        }
        let (tags, excluded) = (TagFilter { all, any, none }, request.values("exclude").collect());
        Ok(Self { tags, ranges, excluded, among: None })
    }

    /// Whether only items of the catalogue can pass.
    pub fn needs_metadata(&self) -> bool {
        let Self { tags, ranges, among, .. } = self;
        !(tags.all.is_empty() && tags.any.is_empty() && ranges.is_empty() && among.is_none())
    }
}

impl<'a> Rules<'a> {
    pub fn read(request: &'a Request, paging: Paging) -> Result<Self, ApiError> {
        let (offset, count) = paging.read(request)?;
        let boost = |text| named_number(text).filter(|(_, factor)| FACTORS.contains(factor));
        let (least, greatest) = FACTORS.into_inner();
        let of_boost = format_args!("TAG:FACTOR, with a factor from {least} to {greatest}");
        let cap = |text: &'a str| {
            let (most, prefix) = text.split_once(':')?;
            Some((most.trim().parse().ok().filter(|&most| most > 0)?, prefix))
        };
        let of_cap = "N:PREFIX with N above 0, as in 2:brand:";
        Ok(Self {
            offset,
            count,
            filters: Filters::read(request)?,
            boosts: each(request, ("boost", MAX_RULES), of_boost, boost)?,
            caps: each(request, ("atMost", MAX_RULES), of_cap, cap)?,
            pins: each(request, ("pin", MAX_PINS), "an item's id", filled)?,
            excluded_events: each(
                request,
                ("excludeEvents", MAX_RULES),
                "an event's name",
                filled,
            )?,
            cursor: Cursor::read(request)?,
            has_details: request.flag("details"),
        })
    }

    /// Refuses the rules that no list could use. `sources` are the app's own.
    pub fn check(request: &'a Request, sources: &[&str]) -> Result<Self, ApiError> {
        explored_share(request)?;
        source(request, sources)?;
        Self::read(request, Paging::Capped)
    }
}

pub(super) fn explored_share(request: &Request) -> Result<f64, ApiError> {
    let share = |text: &str| text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let shares = each(request, ("explore", MAX_RULES), "a share from 0 to 1", share)?;
    Ok(shares.first().copied().unwrap_or(0.0))
}

/// The one of the `known` sources that is to rank alone, if any is.
pub(crate) fn source<'a>(
    request: &'a Request,
    known: &[&str],
) -> Result<Option<&'a str>, ApiError> {
    let form = format_args!("one of these sources: {}", known.join(", "));
    let is_known = |name| known.contains(&name).then_some(name);
    Ok(each(request, ("rankBy", MAX_RULES), form, is_known)?.first().copied())
}

//! Lists of items, whatever model scores them: parameters, filters, rescorers and pages.

mod items;
mod overview;
mod params;
mod ranking;
mod rescorer;
mod routes;

pub(crate) use self::items::ItemLists;
pub(crate) use self::overview::{Overview, loses_to_popularity, most_active, write_lists};
pub(crate) use self::params::{
    ListParams, Paging, context, detailed, filtered, paged, rescored, rescorer_params,
};
pub(crate) use self::ranking::Ranking;
pub(crate) use self::rescorer::Chain;
pub use self::rescorer::{Provided, Rescorer, RescorerProvider, Rescorers};
pub(crate) use self::routes::{
    Answer, FALLBACK_HEADER, Queries, found, list, nothing_to_go_by, routes, with_fallback,
};

//! Lists of items, whatever model scores them: parameters, filters, rescorers and pages.

mod items;
mod params;
mod ranking;
mod rescorer;

pub(crate) use self::items::ItemLists;
pub(crate) use self::params::{
    ListParams, Paging, detailed, filtered, paged, rescored, rescorer_params,
};
pub(crate) use self::ranking::Ranking;
pub(crate) use self::rescorer::Chain;
pub use self::rescorer::{Provided, Rescorer, RescorerProvider, Rescorers};

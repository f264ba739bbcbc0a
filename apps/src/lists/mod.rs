//! Lists of items, whatever model scores them: their rules, the pipeline that applies those, and
//! their routes.

mod boosts;
mod bulk;
mod caps;
mod cursor;
mod explore;
mod inventory;
mod known;
mod overview;
mod params;
mod pipeline;
mod ranking;
mod rescorer;
mod routes;
mod rules;
mod users;

pub(crate) use self::boosts::Scale;
pub(crate) use self::bulk::{Bulk, write_lists};
pub(crate) use self::inventory::{Inventory, Scored};
pub(crate) use self::overview::{Overview, loses_to_popularity};
pub(crate) use self::params::{context, open, rescored, rescorer_params, ruled};
pub(crate) use self::pipeline::List;
pub(crate) use self::ranking::Ranking;
pub use self::rescorer::{Provided, Rescorer, RescorerProvider, Rescorers};
pub(crate) use self::routes::{
    Queries, found, list, nothing_to_go_by, routes, with_fallback, with_fallback_header,
};
pub(crate) use self::rules::{Answer, Filters, Paging, Rules, source};
pub(crate) use self::users::{accounts, most_active, rank_users, rows_of};

/// For a recommender's `AppInfo::console_modules`.
pub(crate) const CONSOLE_MODULES: &[(&str, &str)] = &[
    ("item.js", include_str!("console/item.js")),
    ("items.js", include_str!("console/items.js")),
    ("presets.js", include_str!("console/presets.js")),
    ("search.js", include_str!("console/search.js")),
    ("shop.js", include_str!("console/shop.js")),
    ("user.js", include_str!("console/user.js")),
];

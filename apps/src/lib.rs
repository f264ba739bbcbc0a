//! The apps that come with Gemsbok, the hooks by which a program of your own extends them, and
//! the parts that an app of your own can reuse: [`table`] and [`ids`].

mod als;
mod boost;
mod catalogue;
mod delimited;
mod events;
mod float_key;
pub mod ids;
mod kmeans;
mod lists;
mod pmml;
mod predictor;
mod rdf;
mod recommend;
mod sharding;
pub mod table;
mod wordcount;

pub use lists::{Provided, Rescorer, RescorerProvider, Rescorers};

/// The command line of `gemsbok`, to which a program may add its own apps.
pub fn cli() -> engine::Cli {
    cli_with(Rescorers::default())
}

/// As [`cli`], with rescorers that the settings of `recommend` and `als` may name.
pub fn cli_with(rescorers: Rescorers) -> engine::Cli {
    let own = rescorers.clone();
    engine::Cli::default()
        .app_with(move |config| recommend::Recommend::new(config, &own))
        .app::<wordcount::Wordcount>()
        .app_with(move |config| als::Als::new(config, &rescorers))
        .app::<kmeans::KMeans>()
        .app::<rdf::Rdf>()
        .app::<boost::Boost>()
}

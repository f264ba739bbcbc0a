//! The apps that come with Gemsbok, the hooks by which a program of your own extends them, and
//! the parts that an app of your own can reuse: [`table`] and [`ids`].

mod als;
mod boost;
mod catalogue;
mod delimited;
pub mod ids;
mod kmeans;
mod lists;
mod pmml;
mod predictor;
mod rdf;
pub mod table;
mod wordcount;

pub use lists::{Provided, Rescorer, RescorerProvider, Rescorers};

/// The command line of `gemsbok`, to which a program may add its own apps.
pub fn cli() -> engine::Cli {
    cli_with(Rescorers::default())
}

/// As [`cli`], with rescorers that the settings of ALS may name.
pub fn cli_with(rescorers: Rescorers) -> engine::Cli {
    engine::Cli::default()
        .app::<wordcount::Wordcount>()
        .app_with(move |config| als::Als::new(config, &rescorers))
        .app::<kmeans::KMeans>()
        .app::<rdf::Rdf>()
        .app::<boost::Boost>()
}

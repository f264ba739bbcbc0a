//! The apps that come with Gemsbok, and the hooks by which a program of your own extends them.

mod als;
mod delimited;
mod ids;
mod kmeans;
mod pmml;
mod rdf;
mod table;
mod wordcount;

pub use als::{Provided, Rescorer, RescorerProvider, Rescorers};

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
}

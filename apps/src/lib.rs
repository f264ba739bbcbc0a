//! The apps that come with Gemsbok.

mod wordcount;

/// The command line of `gemsbok`, to which a program may add its own apps.
pub fn cli() -> engine::Cli {
    engine::Cli::default().app::<wordcount::Wordcount>()
}

//! The settings under `oryx.recommend`.

use engine::{Config, ConfigError, Hyperparameter};
use recommender::Source;

use super::weights::Weights;
use crate::catalogue;
use crate::events::FileSettings;

const LEAVES: &str = "recommend.hyperparams.leaves";

pub(crate) struct Settings {
    pub weights: Weights,
    pub sources: Vec<Source>,
    pub leaves: Hyperparameter,
    /// The first value given, for an evaluation, which searches nothing.
    pub first_leaves: usize,
    pub files: FileSettings,
    pub item_columns: catalogue::Settings,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let source = |name: String| {
            let known = Source::ALL.into_iter().find(|(known, _)| *known == name);
            known.map(|(_, source)| source).ok_or_else(|| {
                let names = Source::ALL.map(|(name, _)| name).join(", ");
                config.invalid("recommend.sources", format_args!("may name only {names}"))
            })
        };
        let sources = config.list("recommend.sources").into_iter().flatten().map(source);
        let leaves = Hyperparameter::integer(config, LEAVES, 2..=255)?;
        let first_leaves = config.list(LEAVES).and_then(|all| all.first()?.parse().ok());
        Ok(Self {
            weights: Weights::read(config)?,
            sources: sources
                .chain([Source::Trends, Source::Repeats].map(Ok))
                .collect::<Result<_, _>>()?,
            first_leaves: first_leaves.expect("the values were checked"),
            leaves,
            files: FileSettings::read(config)?,
            item_columns: catalogue::Settings::read(config)?,
        })
    }
}

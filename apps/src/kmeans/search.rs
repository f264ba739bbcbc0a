//! The settings that say how k is found.

use std::ops::RangeInclusive;

use engine::{Config, ConfigError, Hyperparameter};

/// What `k=auto` tries.
pub(super) const AUTO_K: RangeInclusive<u32> = 2..=20;

/// How k is found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Search {
    /// It is fixed, or `oryx.ml.eval` says how.
    AsSet,
    Range,
    Auto,
}

/// What picks among candidates.
#[derive(Clone, Copy)]
pub(super) enum Strategy {
    Silhouette,
    Sse,
    DaviesBouldin,
    Dunn,
}

impl Strategy {
    pub const NAMES: [(&str, Self); 4] = [
        ("SILHOUETTE", Self::Silhouette),
        ("SSE", Self::Sse),
        ("DAVIES_BOULDIN", Self::DaviesBouldin),
        ("DUNN", Self::Dunn),
    ];
}

pub(super) fn read_k(
    config: &Config,
    strategy: Strategy,
) -> Result<(Hyperparameter, Search), ConfigError> {
    const KEY: &str = "kmeans.hyperparams.k";
    let values = config.list(KEY).unwrap_or_default();
    if let [only] = &values[..]
        && only.parse::<f64>().is_err()
    {
        let rule = match (only.eq_ignore_ascii_case("auto"), strategy) {
            (true, Strategy::Sse) => {
                "needs another evaluation-strategy, since SSE falls with every cluster"
            }
            (true, _) => return Ok((Hyperparameter::automatic("k", AUTO_K), Search::Auto)),
            (false, _) => "must be a whole number, a range such as [2, 50], or auto",
        };
        return Err(config.invalid(KEY, rule));
    }
    let is_open = values.len() > 1 && !config.oryx_mode() && !config.is_given("ml.eval.candidates");
    let k = Hyperparameter::integer(config, KEY, 2..=100_000)?;
    Ok((k, if is_open { Search::Range } else { Search::AsSet }))
}

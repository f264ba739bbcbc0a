//! How much each class counts.

use engine::{Config, ConfigError, Setting};

#[derive(Clone)]
pub(super) enum ClassWeights {
    Equal,
    /// Every class weighs the same in all.
    Balanced,
    /// The other classes have 1.
    Named(Vec<(String, f64)>),
}

impl ClassWeights {
    pub fn read(config: &Config, key: &str) -> Result<Self, ConfigError> {
        let named = |name: String| {
            let is_valid = |weight: &f64| (1e-9..=1e9).contains(weight);
            Ok((
                name.clone(),
                config.checked(&format!("{key}.{name}"), "must be from 1e-9 to 1e9", is_valid)?,
            ))
        };
        let named: Vec<_> =
            config.names(key).into_iter().map(named).collect::<Result<_, ConfigError>>()?;
        match config.setting(key) {
            Setting::Unset if named.is_empty() => Ok(Self::Equal),
            Setting::Unset => Ok(Self::Named(named)),
            Setting::Text(text) if text == "balanced" => Ok(Self::Balanced),
            _ => {
                Err(config
                    .invalid(key, "must be balanced, or weights by class, as in { fraud = 20 }"))
            }
        }
    }

    /// The weight of each of `classes`, whose rows weigh `totals` by themselves.
    pub fn of(&self, classes: &[String], totals: &[f64]) -> Vec<f64> {
        match self {
            Self::Equal => vec![1.0; totals.len()],
            Self::Balanced => {
                let present = totals.iter().filter(|&&total| total > 0.0).count();
                let each = totals.iter().sum::<f64>() / present as f64;
                totals
                    .iter()
                    .map(|&total| if total > 0.0 { (each / total).min(1e30) } else { 1.0 })
                    .collect()
            }
            Self::Named(named) => {
                let weight =
                    |class: &String| named.iter().find(|it| it.0 == *class).map_or(1.0, |it| it.1);
                classes.iter().map(weight).collect()
            }
        }
    }

    /// The names that are none of `classes`.
    pub fn unknown(&self, classes: &[String]) -> Vec<&str> {
        let Self::Named(named) = self else { return Vec::new() };
        named.iter().filter(|it| !classes.contains(&it.0)).map(|it| it.0.as_str()).collect()
    }
}

/// A row's whole weight, from its own and the factor for its target. No `factors` leave it as it is.
#[inline]
pub(super) fn whole_weight(factors: &[f64], target: f64, own: f64) -> f64 {
    let factor = match factors {
        [only] => *only,
        _ => factors.get(target as usize).copied().unwrap_or(1.0),
    };
    (own * factor).max(f64::MIN_POSITIVE)
}

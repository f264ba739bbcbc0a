//! Hyperparameters and the searches over them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Config, ConfigError, Setting};

/// Unless told how many, a search tries all of a space up to this size, and [`SPREAD`] of any other.
const SMALL_SPACE: usize = 20;
const SPREAD: usize = 16;
/// A range whose ends are this many times apart is spread over by equal ratios.
const WIDE_RATIO: f64 = 100.0;

/// A setting that may be one value, a range (`[2, 10]`) or a set (`["gini", "entropy"]`).
#[derive(Clone, Debug)]
pub struct Hyperparameter {
    name: String,
    values: Values,
    /// A search over it takes place whatever the settings say.
    pub(crate) is_automatic: bool,
}

#[derive(Clone, Debug)]
enum Values {
    Integers(i64, i64),
    Reals(f64, f64),
    Set(Vec<Value>),
}

impl Hyperparameter {
    /// Reads a whole number that must lie in `allowed`. Its name is the last part of `key`.
    pub fn integer(
        config: &Config,
        key: &str,
        allowed: RangeInclusive<i64>,
    ) -> Result<Self, ConfigError> {
        let rule = format!("must be a whole number from {} to {}", allowed.start(), allowed.end());
        Self::numbers(config, key, &rule, |number| allowed.contains(number), Values::Integers)
    }

    /// Reads a real number that must pass `test`; `rule` says so, as in "must be above 0".
    pub fn real(
        config: &Config,
        key: &str,
        rule: &str,
        test: impl Fn(f64) -> bool,
    ) -> Result<Self, ConfigError> {
        Self::numbers(
            config,
            key,
            rule,
            |number: &f64| number.is_finite() && test(*number),
            Values::Reals,
        )
    }

    /// Reads one or several of the names in `allowed`.
    pub fn choice(config: &Config, key: &str, allowed: &[&str]) -> Result<Self, ConfigError> {
        match config.list(key).filter(|names| {
            !names.is_empty() && names.iter().all(|name| allowed.contains(&name.as_str()))
        }) {
            Some(names) => {
                Ok(Self::named(key, Values::Set(names.into_iter().map(Value::from).collect())))
            }
            None => Err(config
                .invalid(key, format_args!("must be one or several of {}", allowed.join(", ")))),
        }
    }

    /// A name that the app chose itself.
    pub fn fixed(name: &str, value: &str) -> Self {
        Self::named(name, Values::Set(vec![value.into()]))
    }

    /// A whole number that the user left to the app. It is always searched for, also under Oryx's
    /// class names and with a test fraction of 0, so the app must score without test rows.
    pub fn automatic(name: &str, range: RangeInclusive<u32>) -> Self {
        let (low, high) = (i64::from(*range.start()), i64::from(*range.end()));
        Self { is_automatic: true, ..Self::named(name, Values::Integers(low, high.max(low))) }
    }

    fn numbers<T: std::str::FromStr + PartialOrd + Copy + Into<Value>>(
        config: &Config,
        key: &str,
        rule: &str,
        test: impl Fn(&T) -> bool,
        range: fn(T, T) -> Values,
    ) -> Result<Self, ConfigError> {
        let texts = match config.setting(key) {
            Setting::Text(text) => std::slice::from_ref(text),
            Setting::List(texts) => texts,
            Setting::Unset => &[],
        };
        let numbers: Option<Vec<T>> =
            texts.iter().map(|text| text.parse().ok().filter(&test)).collect();
        let values = match numbers.as_deref() {
            None | Some([]) => return Err(config.invalid(key, rule)),
            Some(&[only]) => range(only, only),
            Some(&[low, high]) if low <= high => range(low, high),
            Some([_, _]) => {
                return Err(config.invalid(key, "is a range, so its lower end must come first"));
            }
            Some(several) => Values::Set(several.iter().map(|&number| number.into()).collect()),
        };
        Ok(Self::named(key, values))
    }

    fn named(key: &str, values: Values) -> Self {
        Self { name: key.rsplit('.').next().unwrap_or(key).to_owned(), values, is_automatic: false }
    }

    /// Its name, if it has more than one value.
    pub(crate) fn varying(&self) -> Option<&str> {
        (self.distinct() > 1).then_some(&self.name)
    }

    /// How many different values there are to try.
    fn distinct(&self) -> usize {
        match &self.values {
            Values::Integers(low, high) => (high - low) as usize + 1,
            Values::Reals(low, high) if low == high => 1,
            Values::Reals(..) => usize::MAX,
            Values::Set(values) => values.len(),
        }
    }

    /// The value that `unit`, drawn evenly from 0 up to 1, selects.
    fn draw(&self, unit: f64) -> Value {
        match &self.values {
            Values::Integers(low, _) => (low + (unit * self.distinct() as f64) as i64).into(),
            Values::Reals(low, high) => (low + unit * (high - low)).into(),
            Values::Set(values) => values[(unit * values.len() as f64) as usize].clone(),
        }
    }

    /// Step `step` of `steps` evenly spaced values, or the midpoint if there is only one.
    fn grid_value(&self, step: usize, steps: usize) -> Value {
        let share = if steps == 1 { 0.5 } else { step as f64 / (steps - 1) as f64 };
        match &self.values {
            Values::Integers(low, high) if steps == 1 => low.midpoint(*high).into(),
            Values::Integers(low, high) => {
                (low + (share * (high - low) as f64).round() as i64).into()
            }
            Values::Reals(low, high) => (low * (1.0 - share) + high * share).into(),
            Values::Set(values) => values[step].clone(),
        }
    }

    /// Step `step` of `steps` that reach from end to end. Few values come equally often.
    fn spread_value(&self, step: usize, steps: usize) -> Value {
        let share = step as f64 / (steps - 1) as f64;
        let is_wide = |low: f64, high: f64| low > 0.0 && high / low >= WIDE_RATIO;
        let by_ratio = |low: f64, high: f64| low.powf(1.0 - share) * high.powf(share);
        match self.values {
            _ if self.distinct() <= steps => self.draw((step as f64 + 0.5) / steps as f64),
            Values::Integers(low, high) if is_wide(low as f64, high as f64) => {
                (by_ratio(low as f64, high as f64).round() as i64).clamp(low, high).into()
            }
            Values::Reals(low, high) if is_wide(low, high) => {
                by_ratio(low, high).clamp(low, high).into()
            }
            Values::Set(ref all) => all[(share * (all.len() - 1) as f64).round() as usize].clone(),
            _ => self.grid_value(step, steps),
        }
    }
}

/// One candidate's value for each [`Hyperparameter`].
///
/// The getters panic on a name that the app did not declare, or declared with another type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Params(pub(crate) Map<String, Value>);

impl Params {
    /// The value of a [`Hyperparameter::integer`] that cannot be negative.
    pub fn count(&self, name: &str) -> usize {
        self.0[name].as_u64().expect("the hyperparameter is a count") as usize
    }

    /// The value of a [`Hyperparameter::real`] or [`Hyperparameter::integer`].
    pub fn real(&self, name: &str) -> f64 {
        self.0[name].as_f64().expect("the hyperparameter is a number")
    }

    /// The value of a [`Hyperparameter::choice`].
    pub fn choice(&self, name: &str) -> &str {
        self.0[name].as_str().expect("the hyperparameter is a choice")
    }
}

/// How candidates are picked.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Search {
    Random,
    Grid,
    /// A Latin hypercube: each axis is covered evenly, and the first that varies is in order.
    Spread,
}

impl Search {
    /// How many candidates to try if the user does not say.
    pub fn usual_count(space: &[Hyperparameter]) -> usize {
        match space.iter().fold(1usize, |size, axis| size.saturating_mul(axis.distinct())) {
            size if size <= SMALL_SPACE => size,
            _ => SPREAD,
        }
    }

    /// Up to `count` different candidates: fewer where the space holds fewer.
    pub fn candidates(self, space: &[Hyperparameter], count: usize, seed: u64) -> Vec<Params> {
        let size = |steps: usize| {
            space.iter().fold(1usize, |size, axis| size.saturating_mul(axis.distinct().min(steps)))
        };
        let count = count.min(size(usize::MAX));
        let unit = |draw: usize, axis: usize| {
            let hash = xxhash_rust::xxh3::xxh3_64_with_seed(
                bytemuck::bytes_of(&[draw as u64, axis as u64]),
                seed,
            );
            (hash >> 11) as f64 / (1u64 << 53) as f64
        };
        let mut seen = std::collections::HashSet::new();
        match self {
            Self::Spread if count == 1 || count == size(usize::MAX) => {
                Self::Grid.candidates(space, count, seed)
            }
            Self::Spread => {
                let mut all = vec![Params::default(); count];
                let first = space.iter().position(|axis| axis.distinct() > 1);
                for (at, axis) in space.iter().enumerate() {
                    let mut steps = Vec::from_iter(0..count);
                    if Some(at) != first {
                        steps.sort_by(|&a, &b| unit(a, at).total_cmp(&unit(b, at)));
                    }
                    for (params, step) in all.iter_mut().zip(steps) {
                        params.0.insert(axis.name.clone(), axis.spread_value(step, count));
                    }
                }
                all.retain(|params| seen.insert(format!("{params:?}")));
                all
            }
            Self::Random => {
                let draws = (0..count * 100).map(|draw| {
                    Params(
                        space
                            .iter()
                            .enumerate()
                            .map(|(at, axis)| (axis.name.clone(), axis.draw(unit(draw, at))))
                            .collect(),
                    )
                });
                draws.filter(|params| seen.insert(format!("{params:?}"))).take(count).collect()
            }
            Self::Grid => {
                let steps = (1..).find(|&steps| size(steps) >= count).unwrap_or(count);
                // An oversized grid is sampled: cutting it would never reach the last axis's end.
                let mut cells: Vec<usize> = (0..size(steps)).collect();
                cells.sort_by(|&a, &b| unit(a, 0).total_cmp(&unit(b, 0)));
                cells.truncate(count);
                cells.sort_unstable();
                cells.into_iter().map(|cell| grid_cell(space, steps, cell)).collect()
            }
        }
    }
}

/// The candidate at `cell`, counting with the first axis varying fastest.
fn grid_cell(space: &[Hyperparameter], steps: usize, mut cell: usize) -> Params {
    let values = space.iter().map(|axis| {
        let steps = axis.distinct().min(steps);
        let value = axis.grid_value(cell % steps, steps);
        cell /= steps;
        (axis.name.clone(), value)
    });
    Params(values.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn space() -> [Hyperparameter; 3] {
        [
            ("k", Values::Integers(2, 10)),
            ("fixed", Values::Reals(0.5, 0.5)),
            ("rate", Values::Reals(0.0, 1.0)),
        ]
        .map(|(name, values)| Hyperparameter::named(name, values))
    }

    fn pairs(candidates: &[Params]) -> Vec<(usize, f64)> {
        candidates.iter().map(|params| (params.count("k"), params.real("rate"))).collect()
    }

    #[test]
    fn a_grid_spans_its_ranges_and_spends_nothing_on_a_fixed_real() {
        assert_eq!(
            pairs(&Search::Grid.candidates(&space(), 4, 1)),
            [(2, 0.0), (10, 0.0), (2, 1.0), (10, 1.0)]
        );
        assert_eq!(pairs(&Search::Grid.candidates(&space(), 1, 1)), [(6, 0.5)]);
    }

    #[test]
    fn a_spread_covers_each_axis_from_end_to_end() {
        let mut space = space();
        space[2].values = Values::Reals(1e-4, 1e4);
        let (ks, mut rates): (Vec<_>, Vec<_>) =
            pairs(&Search::Spread.candidates(&space, 9, 1)).into_iter().unzip();
        assert_eq!(ks, [2, 3, 4, 5, 6, 7, 8, 9, 10]);
        assert!(!rates.is_sorted());
        rates.sort_by(f64::total_cmp);
        assert!(
            rates
                .iter()
                .zip(-4..)
                .all(|(rate, power)| (rate / 10f64.powi(power) - 1.0).abs() < 1e-9)
        );
    }

    #[test]
    fn no_search_repeats_a_candidate() {
        for search in [Search::Grid, Search::Random, Search::Spread] {
            let mut ks: Vec<_> = search
                .candidates(&space()[..2], 50, 1)
                .iter()
                .map(|params| params.count("k"))
                .collect();
            ks.sort_unstable();
            assert_eq!(ks, [2, 3, 4, 5, 6, 7, 8, 9, 10]);
        }
    }

    #[test]
    fn random_search_follows_its_seed() {
        let draw = |seed| pairs(&Search::Random.candidates(&space(), 5, seed));
        assert_eq!(draw(1), draw(1));
        assert_ne!(draw(1), draw(2));
    }
}

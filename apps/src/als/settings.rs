//! The settings under `oryx.als`, and those that a generation keeps.

use std::ops::RangeInclusive;

use engine::{BadRecord, Config, ConfigError, Hyperparameter, Params};
use operators::als::{Feedback, Objective};
use serde::{Deserialize, Serialize};

use super::messages::Encoding;
use crate::catalogue;
use crate::delimited::parse_number;
use crate::events::FileSettings;

pub(super) const MAX_FEATURES: usize = 1024;
const DAY_MS: f64 = 86_400_000.0;

pub(crate) struct Settings {
    pub iterations: usize,
    pub hyperparameters: Vec<Hyperparameter>,
    pub has_known_items: bool,
    pub sample_rate: f64,
    pub min_item_users: usize,
    pub files: FileSettings,
    pub item_columns: catalogue::Settings,
    pub weighing: Weighing,
    pub takes_log: bool,
    pub for_oryx: bool,
    pub encoding: Encoding,
    range: Option<RangeInclusive<f32>>,
    event_weights: Vec<(String, f32)>,
}

/// How a pair's events become its strength.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Weighing {
    pub implicit: bool,
    decay: f64,
    zero_threshold: f32,
    half_life_ms: f64,
    /// The time from which an event's age is counted.
    pub clock_ms: i64,
}

/// What a generation was trained with. Speed and serving go by this, not by the settings.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub features: usize,
    pub objective: Objective,
    /// Set if training took the logarithm of strengths.
    pub epsilon: Option<f32>,
    pub weighing: Weighing,
    /// An imported model has none.
    pub has_strengths: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let (implicit, takes_log) = (config.flag("als.implicit")?, config.flag("als.logStrength")?);
        let positive = |key| {
            Hyperparameter::real(config, key, "must be above 0", |it| (1e-30..1e30).contains(&it))
        };
        let hyperparameters = [
            (
                true,
                Hyperparameter::integer(
                    config,
                    "als.hyperparams.features",
                    1..=MAX_FEATURES as i64,
                )?,
            ),
            (
                true,
                Hyperparameter::real(
                    config,
                    "als.hyperparams.lambda",
                    "must be from 0 to 1e9",
                    |it| (0.0..=1e9).contains(&it),
                )?,
            ),
            (implicit, positive("als.hyperparams.alpha")?),
            (takes_log, positive("als.hyperparams.epsilon")?),
        ];
        let share = |key| {
            config.checked(key, "must be above 0 and at most 1", |it: &f64| *it > 0.0 && *it <= 1.0)
        };
        let weight = |(name, _): (String, String)| {
            let rule = "must be a finite number, under a name that is not one";
            let is_sound = |weight: &f32| weight.is_finite() && parse_number(&name).is_none();
            config
                .checked(&format!("als.event-weights.{name}"), rule, is_sound)
                .map(|weight| (name, weight))
        };
        let half_life: f64 = config.checked(
            "als.popularity.half-life-days",
            "must be from 0.00001 to 1e9",
            |it| (1e-5..=1e9).contains(it),
        )?;
        Ok(Self {
            iterations: config
                .checked("als.iterations", "must be above 0", |it| (1..1 << 30).contains(it))?,
            hyperparameters: hyperparameters
                .into_iter()
                .filter_map(|(is_used, it)| is_used.then_some(it))
                .collect(),
            has_known_items: !config.flag("als.no-known-items")?,
            sample_rate: share("als.sample-rate")?,
            min_item_users: config
                .checked("als.min-item-users", "must be 1 or more", |it| *it > 0)?,
            files: FileSettings::read(config)?,
            item_columns: catalogue::Settings::read(config)?,
            weighing: Weighing {
                implicit,
                decay: share("als.decay.factor")?,
                zero_threshold: config.checked(
                    "als.decay.zero-threshold",
                    "must be 0 or more",
                    |it: &f32| *it >= 0.0 && it.is_finite(),
                )?,
                half_life_ms: half_life * DAY_MS,
                clock_ms: 0,
            },
            takes_log,
            for_oryx: config.oryx_mode(),
            encoding: match config.get::<String>("update-topic.broker")?.as_str() {
                "embedded" if !config.oryx_mode() => Encoding::Base64,
                _ => Encoding::Decimal,
            },
            range: config
                .range("als.strength-range")?
                .map(|it| *it.start() as f32..=*it.end() as f32),
            event_weights: config
                .section("als.event-weights")
                .into_iter()
                .map(weight)
                .collect::<Result<_, _>>()?,
        })
    }

    /// Turns one candidate's hyperparameters into a recipe.
    pub fn recipes(&self, weighing: Weighing) -> impl Fn(&Params) -> Recipe + use<> {
        let takes_log = self.takes_log;
        move |params| {
            let real = |name| params.real(name) as f32;
            let feedback = if weighing.implicit {
                Feedback::Implicit { alpha: real("alpha") }
            } else {
                Feedback::Explicit
            };
            let objective = Objective { feedback, lambda: real("lambda") };
            let epsilon = takes_log.then(|| real("epsilon"));
            Recipe {
                features: params.count("features"),
                objective,
                epsilon,
                weighing,
                has_strengths: true,
            }
        }
    }

    /// How many times the rest a strength must be to be an outlier. Counts have longer tails than
    /// ratings. A stated range decides instead, and a logarithm tames any strength.
    pub fn outlier_factor(&self) -> Option<f64> {
        let factor = if self.weighing.implicit { 1000.0 } else { 100.0 };
        (self.range.is_none() && !self.takes_log).then_some(factor)
    }

    /// The largest magnitude that a named event has.
    pub fn largest_weight(&self) -> f64 {
        self.event_weights.iter().map(|(_, weight)| weight.abs()).fold(0.0, f32::max).into()
    }

    /// As [`Self::strength`], for an event that is to be learnt from.
    #[inline]
    pub fn valid_strength(&self, text: &str) -> Result<f32, BadRecord> {
        match (self.strength(text)?, &self.range) {
            (strength, Some(range)) if !range.contains(&strength) => {
                Err(BadRecord::new(format_args!(
                    "the strength {text:?} is outside oryx.als.strength-range, {} to {}",
                    range.start(),
                    range.end()
                )))
            }
            (strength, _) => Ok(strength),
        }
    }

    /// Whether a file's events, such as `view` and `buy`, get their usual weights.
    pub fn takes_usual_names(&self) -> bool {
        self.weighing.implicit && self.event_weights.is_empty() && self.range.is_none()
    }

    /// Reads a number, or the name of an event.
    #[inline]
    pub fn strength(&self, text: &str) -> Result<f32, BadRecord> {
        if let &[digit @ b'0'..=b'9'] | &[digit @ b'0'..=b'9', b'.', b'0'] = text.as_bytes() {
            return Ok((digit - b'0').into());
        }
        self.any_strength(text)
    }

    fn any_strength(&self, text: &str) -> Result<f32, BadRecord> {
        let named = || {
            self.event_weights
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()))
                .map(|it| it.1)
        };
        parse_number(text).map(|number| number as f32).or_else(named).filter(|it| it.is_finite()).ok_or_else(|| {
            let names: Vec<&str> = self.event_weights.iter().map(|(name, _)| name.as_str()).collect();
            let known = if names.is_empty() { "none is set".into() } else { names.join(", ") };
            BadRecord::new(format_args!("the strength {text:?} is not a finite number, nor an event of oryx.als.event-weights ({known})"))
        })
    }
}

impl Weighing {
    /// A pair's strength after one more event, which with no strength deletes it. NaN stands for a
    /// pair that is known, but all of whose events have faded.
    #[inline]
    pub fn add(&self, before: Option<f32>, event: Option<f32>, time_ms: i64) -> Option<f32> {
        let mut strength = event?;
        if self.decay < 1.0 {
            strength *= self.decay.powf((self.clock_ms - time_ms).max(0) as f64 / DAY_MS) as f32;
        }
        Some(match before {
            _ if self.zero_threshold > 0.0 && strength.abs() <= self.zero_threshold => {
                before.unwrap_or(f32::NAN)
            }
            Some(sum) if self.implicit && !sum.is_nan() => {
                (sum + strength).clamp(f32::MIN, f32::MAX)
            }
            _ => strength,
        })
    }

    /// The binary logarithm of an event's weight in popularity, which doubles with each half-life.
    #[inline]
    pub fn recency(&self, time_ms: i64) -> f64 {
        time_ms as f64 / self.half_life_ms
    }
}

impl Recipe {
    /// The strength that the objective sees. The logarithm keeps the sign.
    #[inline]
    pub fn transformed(&self, strength: f32) -> f32 {
        self.epsilon.map_or(strength, |epsilon| {
            (f64::from(strength.abs()) / f64::from(epsilon)).ln_1p().copysign(strength.into())
                as f32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_decay_sum_fade_and_delete() {
        let day = DAY_MS as i64;
        let implicit = Weighing {
            implicit: true,
            decay: 0.5,
            zero_threshold: 0.3,
            half_life_ms: 1.0,
            clock_ms: 2 * day,
        };
        assert_eq!(implicit.add(Some(1.0), Some(4.0), 0), Some(2.0));
        assert_eq!(implicit.add(Some(1.0), Some(-4.0), 3 * day), Some(-3.0));
        assert_eq!(implicit.add(Some(1.0), Some(1.0), 0), Some(1.0));
        assert!(implicit.add(None, Some(1.0), 0).unwrap().is_nan());
        assert_eq!(implicit.add(Some(1.0), None, 0), None);
        assert_eq!(
            Weighing { implicit: false, ..implicit }.add(Some(1.0), Some(4.0), day),
            Some(2.0)
        );
    }
}

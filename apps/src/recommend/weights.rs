//! What a strength or the name of an event is worth.

use engine::{BadRecord, Config, ConfigError};

use crate::delimited::{parse_number, plain_name};
use crate::events::{DISLIKE, is_event_name, usual_strength};

#[derive(Default)]
pub(crate) struct Weights {
    /// By plain name.
    given: Vec<(String, f32)>,
    dislike_below: f32,
}

impl Weights {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let weight = |(name, _): (String, String)| {
            let rule = "must be a finite number, under a name that begins with a letter";
            let is_sound = |weight: &f32| weight.is_finite() && is_event_name(&name);
            let weight =
                config.checked(&format!("recommend.event-weights.{name}"), rule, is_sound)?;
            Ok((plain_name(&name), weight))
        };
        let given = config.section("recommend.event-weights").into_iter().map(weight);
        let is_finite = |it: &f32| it.is_finite();
        Ok(Self {
            given: given.collect::<Result<_, ConfigError>>()?,
            dislike_below: config.checked(
                "recommend.dislike-below",
                "must be a number",
                is_finite,
            )?,
        })
    }

    /// The strength of a number or of any name. One that is not known counts as 1.
    #[inline]
    pub fn strength(&self, text: &str) -> Result<f32, BadRecord> {
        match self.known(text) {
            Some(strength) => Ok(strength),
            None if is_event_name(text) => Ok(1.0),
            None => Err(BadRecord::new(format_args!(
                "the strength {text:?} is not a finite number, nor the name of an event such as view or buy"
            ))),
        }
    }

    /// Whether the settings give this name a weight.
    pub fn is_set(&self, name: &str) -> bool {
        !self.given.is_empty() && self.given.iter().any(|it| it.0 == plain_name(name))
    }

    /// The strength of a number, or of a name that is usual or set.
    #[inline]
    pub fn known(&self, text: &str) -> Option<f32> {
        if let Some(number) = parse_number(text) {
            let number = Some(number as f32).filter(|it| it.is_finite())?;
            let is_dislike = number < self.dislike_below && number >= 0.0;
            return Some(if is_dislike { DISLIKE } else { number });
        }
        let name = is_event_name(text).then(|| plain_name(text))?;
        let given = self.given.iter().find(|it| it.0 == name).map(|it| it.1);
        given.or_else(|| usual_strength(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_by_the_settings_and_then_by_their_usual_words() {
        let weights = Weights { given: vec![("addtocart".into(), 9.0)], dislike_below: 3.0 };
        let expected = [
            ("Add To Cart", 9.0),
            ("cart", 3.0),
            ("remove_from_cart", 0.0),
            ("Purchased", 5.0),
            ("liked", 3.0),
            ("disliked", -5.0),
            ("order_returned", -5.0),
            ("hide_item", -5.0),
            ("unhide", 0.0),
            ("undo_dislike", 0.0),
            ("unsave", 0.0),
            ("view_return_policy", 1.0),
            ("returning_visit", 1.0),
            ("chateau", 1.0),
            ("product-view", 1.0),
            ("zoom", 1.0),
            ("4.5", 4.5),
            ("2", -5.0),
            ("-1", -1.0),
        ];
        for (text, strength) in expected {
            assert_eq!(weights.strength(text), Ok(strength), "{text}");
        }
        assert_eq!(weights.known("zoom"), None);
        for text in ["NaN", "NULL", "4 stars", "2020-01-31", "1e99", "$3"] {
            assert!(weights.strength(text).is_err(), "{text}");
        }
    }
}

//! One event as the input topic holds it: `user,item,strength,time`.

use std::borrow::Cow;

use engine::{BadRecord, java_number};

use super::settings::Settings;
use crate::events::{fields_of, start_message};

pub(crate) struct Preference<'a> {
    pub user: Cow<'a, str>,
    pub item: Cow<'a, str>,
    /// `None` deletes the pair.
    pub strength: Option<f32>,
    pub time_ms: i64,
}

impl<'a> Preference<'a> {
    #[inline(always)]
    pub(super) fn parse(message: &'a str, settings: &Settings) -> Result<Self, BadRecord> {
        let ([user, item, strength, _], _, time_ms) = fields_of(message)?;
        let strength =
            if strength.is_empty() { None } else { Some(settings.valid_strength(&strength)?) };
        Ok(Self { user, item, strength, time_ms })
    }
}

/// The strength of a message to be written.
#[derive(Clone, Copy)]
pub(super) enum Strength {
    Default,
    Given(f32),
    Delete,
}

impl Strength {
    /// From a row's field, if it has one.
    #[inline]
    pub fn read(settings: &Settings, field: Option<&str>) -> Result<Self, BadRecord> {
        match field {
            None => settings.valid_strength("1").map(|_| Self::Default),
            Some("") => Ok(Self::Delete),
            Some(given) => settings.valid_strength(given).map(Self::Given),
        }
    }
}

/// Appends an event to `message`, in the form that Oryx's serving layer gives it.
#[inline]
pub(super) fn write(
    message: &mut String,
    user: &str,
    item: &str,
    strength: Strength,
    time_ms: i64,
) -> Result<(), BadRecord> {
    start_message(message, user, item)?;
    let mut digits = itoa::Buffer::new();
    match strength {
        Strength::Delete => {}
        Strength::Default => message.push('1'),
        // Nearly all strengths are small wholes or halves, which need no search for the shortest digits.
        Strength::Given(given)
            if (0.5..1e6).contains(&given)
                && f64::from((given * 2.0) as u32) == f64::from(given) * 2.0 =>
        {
            message.push_str(digits.format(given as u32));
            message.push_str(if ((given * 2.0) as u32).is_multiple_of(2) { ".0" } else { ".5" });
        }
        Strength::Given(given) => message.push_str(&java_number(given)),
    }
    message.push(',');
    message.push_str(digits.format(time_ms));
    Ok(())
}

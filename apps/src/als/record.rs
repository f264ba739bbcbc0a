//! One event as the input topic holds it: `user,item,strength,time`.

use std::borrow::Cow;

use engine::{BadRecord, java_number};

use super::settings::Settings;
use super::time::MAX_TIME_MS;
use crate::delimited::{push_field, split_message};

const MAX_ID_BYTES: usize = 1024;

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
        let mut fields: [Cow<str>; 4] = Default::default();
        let count = split_message(message, |at, field| {
            if let Some(place) = fields.get_mut(at) {
                *place = field;
            }
            Ok(())
        })?;
        let [user, item, strength, time] = fields;
        if count < 4 {
            return Err(BadRecord::new(format_args!(
                "it has {count} of the 4 fields user,item,strength,time"
            )));
        }
        check_ids(&user, &item)?;
        let time_ms = time.parse().ok().filter(|time| (-MAX_TIME_MS..MAX_TIME_MS).contains(time));
        let time_ms = time_ms.ok_or_else(|| {
            BadRecord::new(format_args!("the time {time:?} is not milliseconds since 1970"))
        })?;
        let strength =
            if strength.is_empty() { None } else { Some(settings.valid_strength(&strength)?) };
        Ok(Self { user, item, strength, time_ms })
    }
}

#[inline]
fn check_ids(user: &str, item: &str) -> Result<(), BadRecord> {
    match [("user", user), ("item", item)]
        .into_iter()
        .find(|(_, id)| !(1..=MAX_ID_BYTES).contains(&id.len()))
    {
        None => Ok(()),
        Some((side, "")) => Err(BadRecord::new(format_args!("the {side} id is empty"))),
        Some((side, _)) => Err(BadRecord::new(format_args!(
            "the {side} id is longer than the limit of {MAX_ID_BYTES} bytes"
        ))),
    }
}

pub(super) fn user_of(message: &str) -> Option<Cow<'_, str>> {
    let mut user = None;
    _ = split_message(message, |_, field| {
        user = Some(field);
        Err(BadRecord::new(""))
    });
    user
}

/// The strength of a message to be written.
#[derive(Clone, Copy)]
pub(super) enum Strength {
    Default,
    Given(f32),
    Delete,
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
    check_ids(user, item)?;

    for id in [user, item] {
        push_field(message, id);
        message.push(',');
    }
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

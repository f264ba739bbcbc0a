//! One event as the input topic holds it: `user,item,strength or name,time[,basket]`.
//!
//! With four fields, a user's events of one time are a basket. An empty fifth field says that the
//! time is only that of the upload, so the event is in no basket.

use std::borrow::Cow;

use engine::BadRecord;
use operators::random::Random;
use recommender::Event;

use super::weights::Weights;
use crate::delimited::push_field;
use crate::events::{Fields, fields_of, start_message};
use crate::ids::stable_hash;

/// In the history of `als`, a time so close to the arrival is taken for that of the upload, unless
/// it is a whole second, as stated times mostly are.
const UPLOAD_MS: i64 = 3_600_000;

pub(super) const NO_STRENGTH: &str = "*";

pub(crate) struct Record<'a> {
    pub user: Cow<'a, str>,
    pub item: Cow<'a, str>,
    /// `None` deletes the pair's earlier events.
    pub weight: Option<f32>,
    pub time_ms: i64,
    /// A hash, or 0 for none.
    pub basket: u32,
    /// See [`name_hash`].
    pub name: u32,
}

/// The same for an event's name in any case and spacing, and 0 for a strength that is no name.
#[inline]
pub(super) fn name_hash(text: &str) -> u32 {
    if !text.starts_with(char::is_alphabetic) {
        return 0;
    }
    let plain = text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    (plain.fold(Random::new(0), |hash, c| hash.at(c.into())).bits() as u32).max(1)
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(super) fn parse(message: &'a str, weights: &Weights) -> Result<Self, BadRecord> {
        let ([user, item, strength, _, basket], count, time_ms) = fields_of(message)?;
        let weight = match &*strength {
            // An event with no strength is no dislike, whatever `dislike-below` is.
            NO_STRENGTH => Some(1.0),
            "" => None,
            given => Some(Event::weight_of(weights.strength(given)?)),
        };
        let hash = match &*basket {
            _ if count == 4 => Some(time_ms.cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            "" => None,
            name => Some(stable_hash(name)),
        };
        let basket = hash.map_or(0, |hash| (hash >> 32) as u32 | 1 << 31);
        Ok(Self { user, item, weight, time_ms, basket, name: name_hash(&strength) })
    }
}

/// Appends an event to `message`.
#[inline]
pub(super) fn write(
    message: &mut String,
    Fields { user, item, strength, time_ms, basket }: Fields,
    now_ms: i64,
) -> Result<(), BadRecord> {
    start_message(message, user, item)?;
    if strength != Some("") {
        push_field(message, strength.unwrap_or(NO_STRENGTH));
    }
    message.extend([",", itoa::Buffer::new().format(time_ms.unwrap_or(now_ms))]);
    if basket.is_some() || time_ms.is_none() {
        message.push(',');
        basket.into_iter().for_each(|basket| push_field(message, basket));
    }
    Ok(())
}

/// The message for one from another folder. `als` gave the rows of a file with no times that of
/// their upload, which must not make them one basket.
pub(super) fn adopt(message: &str, arrived_ms: Option<i64>, weights: &Weights) -> Option<String> {
    let ([user, item, strength, _, basket], count, time_ms) = fields_of(message).ok()?;
    let is_old = arrived_ms.is_none_or(|it| it - time_ms > UPLOAD_MS);
    let is_stated = count == 4 && (is_old || time_ms % 1000 == 0);
    let time_ms = time_ms.min(arrived_ms.unwrap_or(time_ms));
    let fields = Fields {
        user: &user,
        item: &item,
        strength: Some(&strength),
        time_ms: is_stated.then_some(time_ms),
        basket: Some(&*basket).filter(|it| !it.is_empty()),
    };
    let mut adopted = String::new();
    write(&mut adopted, fields, time_ms).ok()?;
    Record::parse(&adopted, weights).is_ok().then_some(adopted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stated_time_or_an_id_makes_a_basket() {
        let message = |time_ms, basket| {
            let (mut message, strength) = (String::new(), Some("buy"));
            write(&mut message, Fields { user: "u", item: "a,b", strength, time_ms, basket }, 9)
                .unwrap();
            message
        };
        let basket = |message: &str| Record::parse(message, &Weights::default()).unwrap().basket;
        let [timed, named, bare] =
            [(Some(5), None), (None, Some("o1")), (None, None)].map(|it| message(it.0, it.1));
        assert_eq!(
            [&timed, &named, &bare],
            ["u,\"a,b\",buy,5", "u,\"a,b\",buy,9,o1", "u,\"a,b\",buy,9,"]
        );
        assert!(basket(&timed) == basket("u,c,1,5") && basket(&timed) != basket("u,c,1,6"));
        assert!(basket(&named) == basket("u,c,1,6,o1") && basket(&bare) == 0);

        for (time_ms, arrived_ms, end) in [(1001, 1200, ","), (1000, 1200, ""), (1001, 1 << 40, "")]
        {
            let message = format!("u,a,5.0,{time_ms}");
            let adopted = adopt(&message, Some(arrived_ms), &Weights::default());
            assert_eq!(adopted, Some(message + end));
        }
    }
}

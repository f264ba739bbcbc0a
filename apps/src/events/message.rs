//! One event as the input topic holds it: `user,item,strength,time`, and perhaps more.

use std::borrow::Cow;

use engine::BadRecord;

use super::time::MAX_TIME_MS;
use crate::delimited::{push_field, split_message};

const MAX_ID_BYTES: usize = 1024;

/// The first `N` fields, the number of all, and the time.
#[inline(always)]
pub(crate) fn fields_of<const N: usize>(
    message: &str,
) -> Result<([Cow<'_, str>; N], usize, i64), BadRecord> {
    let mut fields: [Cow<str>; N] = std::array::from_fn(|_| Cow::default());
    let count = split_message(message, |at, field| {
        if let Some(place) = fields.get_mut(at) {
            *place = field;
        }
        Ok(())
    })?;
    if count < 4 {
        return Err(BadRecord::new(format_args!(
            "it has {count} of the 4 fields user,item,strength,time"
        )));
    }
    check_ids(&fields[0], &fields[1])?;
    let time = &fields[3];
    let time_ms = time.parse().ok().filter(|time| (-MAX_TIME_MS..MAX_TIME_MS).contains(time));
    let time_ms = time_ms.ok_or_else(|| {
        BadRecord::new(format_args!("the time {time:?} is not milliseconds since 1970"))
    })?;
    Ok((fields, count, time_ms))
}

/// Appends the user and the item, each with its comma.
#[inline]
pub(crate) fn start_message(message: &mut String, user: &str, item: &str) -> Result<(), BadRecord> {
    check_ids(user, item)?;
    for id in [user, item] {
        push_field(message, id);
        message.push(',');
    }
    Ok(())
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

pub(crate) fn user_of(message: &str) -> Option<Cow<'_, str>> {
    let mut user = None;
    _ = split_message(message, |_, field| {
        user = Some(field);
        Err(BadRecord::new(""))
    });
    user
}

/// The same event of another user.
pub(crate) fn with_user(message: &str, user: &str) -> Option<String> {
    let mut renamed = String::new();
    let count = split_message(message, |at, field| {
        push_field(&mut renamed, if at == 0 { user } else { &field });
        renamed.push(',');
        Ok(())
    });
    renamed.pop();
    count.is_ok().then_some(renamed)
}

/// A pair as one number, in the order of users and then items.
pub(crate) fn pair_key(user: u32, item: u32) -> u64 {
    u64::from(user) << 32 | u64::from(item)
}

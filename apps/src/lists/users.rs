//! Lists of users. Until the next build a merged visitor has a row of its own, so each list names
//! accounts, and each of them once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use engine::{Reply, Request};
use foldhash::HashSet;

use super::params::rescorer_params;
use super::ranking::Ranking;
use super::rescorer::Rescorers;
use super::rules::{Answer, Paging};
use crate::float_key::{float_key, key_float};
use crate::ids::Ids;

/// The rows of all ids of whoever `user` is.
pub(crate) fn rows_of(request: &Request, ids: &Ids, user: &str) -> Vec<u32> {
    request.ids_of(user).iter().filter_map(|id| ids.find(id)).collect()
}

/// Each user's account, with the value of the first of its ids.
pub(crate) fn accounts<'a, T>(
    request: &Request,
    users: impl Iterator<Item = (&'a str, T)>,
) -> impl Iterator<Item = (String, T)> {
    let mut seen = HashSet::default();
    let named = users.map(|(user, value)| (request.account(user), value));
    named.filter(move |(account, _)| seen.insert(account.clone()))
}

pub(crate) fn most_active(
    request: &Request,
    rescorers: &Rescorers,
    users_by_items: &Ranking,
    ids: &Ids,
) -> Answer {
    let ((offset, count), arguments) = (Paging::Any.read(request)?, rescorer_params(request));
    let chain = rescorers.ask(|provider| provider.active_users(&arguments))?;
    let counted = users_by_items.descending().take_while(|&(_, count)| count > 0.0);
    let named = accounts(request, counted.map(|(user, count)| (ids.name(user), count as u64)));
    Ok(Reply::counted(named.filter(|(id, _)| !chain.excludes(id)).skip(offset).take(count)))
}

/// A page of the users that have a `score`, less the people of whom any row `is_left_out`.
pub(crate) fn rank_users(
    request: &Request,
    ids: &Ids,
    score: impl Fn(u32) -> Option<f64>,
    is_left_out: impl Fn(u32) -> bool,
) -> Answer {
    let (offset, count) = Paging::Capped.read(request)?;
    let keyed = |user| Some((float_key(score(user)?), Reverse(user)));
    let mut heap = BinaryHeap::from_iter(ids.all().filter_map(keyed));
    let best = std::iter::from_fn(|| heap.pop());
    let best = best.map(|(key, Reverse(user))| (ids.name(user), key_float(key)));
    let is_kept =
        |(id, _): &(String, f64)| !rows_of(request, ids, id).into_iter().any(&is_left_out);
    Ok(Reply::scored(accounts(request, best).filter(is_kept).skip(offset).take(count)))
}

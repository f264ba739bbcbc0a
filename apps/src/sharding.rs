//! What the apps share in working on a part of the data: storing shards, and reading their own.

use std::ops::Range;

use engine::{AppError, Element, Generation, Placement, Shards};
use operators::team::Team;

/// The worker's even share of the rows of its process.
pub(crate) fn own_rows(team: &Team, placement: &Placement) -> Range<u32> {
    let (workers, rows) = (team.process_workers(), placement.own());
    let start = |worker| rows.start + rows.len() * (worker - workers.start) / workers.len();
    // Without shared storage, every process has all rows.
    let own = match placement.starts().len() > team.processes() {
        true => start(team.index())..start(team.index() + 1),
        false => team.even_share(rows.len()),
    };
    own.start as u32..own.end as u32
}

/// Stores an array that every worker has, each writing a part. A collective.
pub(crate) fn write_shared<T: Element + Send + Sync>(
    team: &mut Team,
    shards: &mut Shards,
    name: &str,
    all: &[T],
) -> Result<(), AppError> {
    let own = all[team.even_share(all.len())].to_vec();
    shards.array(team, name, own)
}

/// Stores where each row ends among the values of all workers' rows. A collective.
pub(crate) fn write_ends(
    team: &mut Team,
    shards: &mut Shards,
    name: &str,
    lengths: impl Iterator<Item = usize>,
) -> Result<(), AppError> {
    let mut ends = Vec::from_iter(lengths.scan(0, |end, length| {
        *end += length as u64;
        Some(*end)
    }));
    let start = team.ranges(ends.last().map_or(0, |&end| end as usize))[team.index()].start;
    ends.iter_mut().for_each(|end| *end += start as u64);
    shards.array(team, name, ends)
}

/// The places of the values of some `rows`, by the array `name` that [`write_ends`] stored.
pub(crate) fn values_of(
    generation: &Generation,
    name: &str,
    rows: Range<usize>,
) -> Result<Range<usize>, AppError> {
    let ends = generation.array::<u64>(name)?;
    let start = |row: usize| row.checked_sub(1).and_then(|it| ends.get(it)).map_or(0, |&it| it);
    Ok(start(rows.start) as usize..start(rows.end) as usize)
}

//! A matrix that is divided among a team by its users.

use std::ops::Range;
use std::sync::Arc;

use super::sparse::{SparseRows, balance};
use crate::team::Team;

/// With at most so many users for each item, their vectors cost less to send than the items' sums.
const FEW_USERS: usize = 4;

/// One worker's users, and what it needs of the transposed matrix to solve the items. Clones share it.
///
/// In a cluster no user's vector leaves its process, unless there are at most four users for each item.
#[derive(Clone)]
pub struct ShardedMatrix {
    pub(super) by_user: Arc<SparseRows>,
    pub(super) by_item: ByItem,
}

#[derive(Clone)]
pub(super) enum ByItem {
    /// All pairs of this worker's items.
    Rows(Arc<SparseRows>),
    Blocks(Arc<Blocks>),
}

/// The pairs of one process's users with some of the items: those of this worker, and of the worker
/// in the same place of every other process.
#[derive(Clone)]
pub(super) struct Blocks {
    /// Each of those workers, with the rows of its items. Users count from the process's first.
    pub by_owner: Vec<(usize, SparseRows)>,
    pub own_items: Range<u32>,
    /// Those of this process.
    pub workers: Range<usize>,
    first_user: u32,
    /// In all processes.
    pub users: usize,
}

impl ShardedMatrix {
    /// Takes each worker's rows, which follow each other in worker order. A collective.
    pub fn new(team: &mut Team, by_user: Arc<SparseRows>, items: usize) -> Self {
        let users = team.ranges(by_user.numbers().len());
        let by_item =
            match team.processes() == 1 || users[team.peers() - 1].end <= FEW_USERS * items {
                true => ByItem::Rows(by_user.transpose(team, items).into()),
                false => ByItem::Blocks(Blocks::new(team, &by_user, items, &users).into()),
            };
        Self { by_user, by_item }
    }

    /// The same pairs with other strengths.
    pub fn map_strengths(&self, map: impl Fn(f32) -> f32) -> Self {
        let by_item = match &self.by_item {
            ByItem::Rows(rows) => ByItem::Rows(rows.map_strengths(&map).into()),
            ByItem::Blocks(blocks) => {
                let mut blocks = Blocks::clone(blocks);
                blocks.by_owner.iter_mut().for_each(|(_, rows)| *rows = rows.map_strengths(&map));
                ByItem::Blocks(blocks.into())
            }
        };
        Self { by_user: self.by_user.map_strengths(map).into(), by_item }
    }

    /// This worker's share of the transposed matrix, as [`SparseRows::transpose`] gives it. A collective.
    pub fn into_transposed(self, team: &mut Team) -> SparseRows {
        drop(self.by_user);
        let Blocks { mut by_owner, own_items, first_user, .. } = match self.by_item {
            ByItem::Rows(rows) => return Arc::unwrap_or_clone(rows),
            ByItem::Blocks(blocks) => Arc::unwrap_or_clone(blocks),
        };
        // One block at a time, each to another process, bounds what is on its way.
        by_owner.rotate_left(team.process());
        let mut pieces = Vec::new();
        for (owner, mut rows) in by_owner {
            rows.shift_columns(first_user);
            let mut outgoing = vec![None; team.peers()];
            outgoing[owner] = Some(rows);
            let incoming = team.exchange(outgoing).into_iter().enumerate();
            pieces.extend(incoming.filter_map(|(sender, rows)| Some((sender, rows?))));
        }
        pieces.sort_by_key(|(sender, _)| *sender);
        SparseRows::side_by_side(pieces.into_iter().map(|(_, rows)| rows).collect(), own_items)
    }
}

impl Blocks {
    fn new(team: &mut Team, by_user: &SparseRows, items: usize, users: &[Range<usize>]) -> Self {
        let (counts, workers) = (by_user.column_counts(items), team.process_workers());
        let shares = balance(&team.all_sum(counts.clone()), team.peers());
        let mut outgoing = vec![Vec::new(); team.peers()];
        for (owner, piece) in by_user.transposed_pieces(&counts, &shares).into_iter().enumerate() {
            outgoing[workers.start + owner % workers.len()].push(piece);
        }
        let mut incoming = Vec::from_iter(team.exchange(outgoing).into_iter().map(Vec::into_iter));
        let first_user = users[workers.start].start as u32;
        let block = |owner: usize| {
            let pieces = incoming.iter_mut().filter_map(Iterator::next).collect();
            let mut rows = SparseRows::side_by_side(pieces, shares[owner].clone());
            rows.shift_columns(first_user.wrapping_neg());
            (owner, rows)
        };
        let owners = (team.index_in_process()..team.peers()).step_by(workers.len());
        Self {
            by_owner: owners.map(block).collect(),
            own_items: shares[team.index()].clone(),
            users: users[team.peers() - 1].end,
            first_user,
            workers,
        }
    }
}

//! From a stream of pairs to each worker's rows of the matrix and of its transpose.

use std::ops::Range;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::progress::Timestamp;

use super::sparse::{SparseRows, balance};
use crate::collectives::{AllToAll, Collectives, KeepState};
use crate::input;
use crate::vector::add_each;

/// A user, an item and a strength.
type Pair = (u32, u32, f32);

/// Gives each worker consecutive users and consecutive items of a timestamp, balanced by pairs.
pub(super) fn by_user_and_item<'s, T: Timestamp>(
    pairs: StreamVec<'s, T, Pair>,
) -> StreamVec<'s, T, [Arc<SparseRows>; 2]> {
    let (index, peers) = (pairs.scope().index(), pairs.scope().peers());
    input::collect(pairs)
        .kernel("CountPairs", |_, pairs| {
            let items = pairs.iter().map(|pair| pair.1 as usize + 1).max().unwrap_or(0);
            let counts = count_by_user(&pairs);
            (pairs, (counts, items))
        })
        .keep_state(|counts| {
            counts.all_reduce(|(counts, items), (more, other_items)| {
                counts.resize(counts.len().max(more.len()), 0);
                counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
                *items = other_items.max(*items);
            })
        })
        .kernel("RoutePairs", move |_, (pairs, (counts, items))| {
            let (shares, mut outgoing) = (balance(&counts, peers), vec![Vec::new(); peers]);
            for pair in pairs {
                outgoing[shares.partition_point(|users| users.end <= pair.0)].push(pair);
            }
            ((shares[index].clone(), items), outgoing)
        })
        .keep_state(AllToAll::all_to_all)
        .kernel("SortPairs", |_, ((users, items), incoming)| {
            let by_user = rows_of(users, incoming.into_iter().flatten().collect());
            let counts = by_user.column_counts(items);
            ((by_user, counts.clone()), counts)
        })
        .keep_state(|counts| counts.all_reduce(|totals, more| add_each(totals, &more)))
        .kernel("Transpose", move |_, ((by_user, counts), totals)| {
            let shares = balance(&totals, peers);
            let pieces = by_user.transposed_pieces(&counts, &shares);
            ((by_user, shares[index].clone()), pieces)
        })
        .keep_state(AllToAll::all_to_all)
        .kernel("JoinPieces", |_, ((by_user, items), pieces)| {
            [by_user, SparseRows::side_by_side(pieces, items)].map(Arc::new)
        })
}

fn count_by_user(pairs: &[Pair]) -> Vec<u64> {
    let mut counts = vec![0; pairs.iter().map(|pair| pair.0 as usize + 1).max().unwrap_or(0)];
    pairs.iter().for_each(|pair| counts[pair.0 as usize] += 1);
    counts
}

fn rows_of(users: Range<u32>, mut pairs: Vec<Pair>) -> SparseRows {
    // Sorting by strength too makes the sum of a repeated pair independent of arrival.
    pairs.sort_unstable_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)));
    let mut rows = SparseRows::starting_at(users.start, pairs.len());
    for repeats in pairs.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        rows.push(repeats[0].0, repeats[0].1, repeats.iter().map(|pair| pair.2).sum());
    }
    rows.extend_to(users.end);
    rows
}

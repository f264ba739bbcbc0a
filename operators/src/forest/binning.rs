//! The collectives by which the workers of a forest or a booster agree on their bins.

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;
use timely::progress::Timestamp;

use super::TrainingSet;
use super::bins::{Binner, Binning, PartialBinning};
use crate::collectives::{AllToAll, Collectives, KeepState};
use crate::team::Team;

/// Pairs each worker's rows with the bins of all rows.
pub(crate) fn bin<'s, T: Timestamp, R: TrainingSet + 'static>(
    shares: StreamVec<'s, T, R>,
    binner: &Binner,
) -> StreamVec<'s, T, (R, Binning)> {
    let [sampling, binning, finishing] = std::array::from_fn(|_| binner.clone());
    shares
        .map(|rows| {
            let count = rows.count();
            (rows, count)
        })
        .keep_state(|counts| counts.all_reduce(|sum, more| *sum += more))
        .kernel("SampleRows", move |_, (rows, total)| {
            let (targets, outgoing) = sampling.sample(&rows, total);
            ((rows, total, targets), outgoing)
        })
        .keep_state(AllToAll::all_to_all)
        .kernel("ChooseBins", move |_, ((rows, total, targets), incoming)| {
            ((rows, total), binning.bin(targets, incoming))
        })
        .keep_state(|parts| parts.all_reduce(PartialBinning::merge))
        .map(move |((rows, total), merged)| (rows, finishing.finish(merged, total)))
}

/// The steps of [`bin`] as blocking calls, since a dataflow cannot hold borrowed rows.
pub(crate) fn bin_blocking(team: &mut Team, rows: &dyn TrainingSet, binner: &Binner) -> Binning {
    let total = team.all_reduce(rows.count(), |sum, more| *sum += more);
    let (targets, outgoing) = binner.sample(rows, total);
    let part = binner.bin(targets, team.exchange(outgoing));
    binner.finish(team.all_reduce(part, PartialBinning::merge), total)
}

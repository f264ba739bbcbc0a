//! From each worker's provisional numbers to those that all agree on.

use std::ops::Range;

use operators::team::Team;

use super::names::Names;

/// What a name weighs besides its uses, when names are divided among the workers.
const NAME_WEIGHT: u64 = 32;

/// The numbers that all workers agree on.
#[non_exhaustive]
pub struct Numbering {
    /// The final number for each of this worker's provisional ones.
    pub numbers: Vec<u32>,
    /// How many distinct names all workers have.
    pub count: usize,
    /// All names in order on worker 0, and none on the others.
    pub names: Names,
}

/// The consecutive names that one worker keeps.
pub(crate) struct NameRange {
    pub names: Names,
    pub numbers: Range<u32>,
    /// How many distinct names all workers have.
    pub count: usize,
}

/// Numbers the names of all workers in sorted order, and divides them among the workers by their
/// `uses`. It returns the final number of each of `own`, the names that this worker keeps, and
/// their uses on all workers. No worker ever has all names. A collective.
pub(super) fn number_in_ranges(
    team: &mut Team,
    own: Names,
    uses: impl Fn(u32) -> u64,
) -> (Vec<u32>, NameRange, Vec<u64>) {
    let mut order: Vec<(&str, u32)> = own.iter().zip(0..).collect();
    order.sort_unstable();
    // Most workers meet most names.
    let weight = NAME_WEIGHT.div_ceil(team.peers() as u64);
    let weighted = order.iter().map(|&(name, at)| (name, uses(at) + weight));
    let borders = team.borders(weighted, str::to_owned);
    let mut rest = &order[..];
    let piece = |worker: usize| -> (Names, Vec<u64>) {
        let is_own =
            |it: &(&str, u32)| borders.get(worker).is_none_or(|border| it.0 < border.as_str());
        let piece;
        (piece, rest) = rest.split_at(rest.partition_point(is_own));
        (piece.iter().map(|it| it.0).collect(), piece.iter().map(|it| uses(it.1)).collect())
    };
    let pieces = (0..team.peers()).map(piece).collect();
    let order = Vec::from_iter(order.iter().map(|it| it.1));
    drop(own);

    let lists = team.exchange(pieces);
    let mut places = Vec::from_iter(
        lists
            .iter()
            .zip(0_u32..)
            .flat_map(|((names, _), worker)| names.iter().map(move |name| (name, worker))),
    );
    // The stable sort merges runs that are in order.
    places.sort();
    let (mut names, mut totals) = (Names::default(), Vec::new());
    let mut answers = vec![Vec::new(); lists.len()];
    for same in places.chunk_by(|a, b| a.0 == b.0) {
        let (number, total) = (names.push(same[0].0), totals.push_mut(0));
        for worker in same.iter().map(|it| it.1 as usize) {
            *total += lists[worker].1[answers[worker].len()];
            answers[worker].push(number);
        }
    }
    let ranges = team.ranges(names.len());
    let mut numbers = vec![0; order.len()];
    let answers = team.exchange(answers).into_iter().zip(&ranges).flat_map(|(answer, range)| {
        answer.into_iter().map(|number| (range.start + number as usize) as u32)
    });
    order.iter().zip(answers).for_each(|(&own, number)| numbers[own as usize] = number);
    let (own, count) = (&ranges[team.index()], ranges[team.peers() - 1].end);
    (numbers, NameRange { names, numbers: own.start as u32..own.end as u32, count }, totals)
}

impl Numbering {
    /// A collective.
    pub(super) fn of(team: &mut Team, own: Names) -> Self {
        let (numbers, NameRange { names, count, .. }, _) = number_in_ranges(team, own, |_| 0);
        let pieces = team.gather(names).unwrap_or_default();
        Self { numbers, count, names: pieces.iter().flat_map(Names::iter).collect() }
    }
}

impl NameRange {
    /// The name with this number, if this worker keeps it.
    pub fn get(&self, number: u32) -> Option<&str> {
        self.numbers.contains(&number).then(|| self.names.get(number - self.numbers.start))
    }
}

//! The bins of each column, and how many of a generation's rows are in each.

use std::cmp::Reverse;

use engine::{AppError, Artifacts, Generation};
use operators::random::Random;
use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::table::{Kind, Schema};

const FILE: &str = "profile.json";
const QUANTILES: usize = 10;
/// So many of the commonest categories have a bin of their own.
const COMMON_CATEGORIES: usize = 20;
/// Quantiles are taken from a sample of about so many rows, and at most about so many values.
const SAMPLE_ROWS: usize = 5_000;
const SAMPLE_VALUES: usize = 4_000_000;
/// About so many rows are counted into the bins of a numeric column.
const BINNED_ROWS: usize = 100_000;

/// The bin of a missing value, in every column.
pub(super) const MISSING: u8 = 0;
/// The bins of a category that the generation lacks, of a rare one, and of the commonest.
pub(super) const UNSEEN: u8 = 1;
pub(super) const RARE: u8 = 2;
pub(super) const FIRST_COMMON: u8 = 3;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub(super) columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub bins: Bins,
    pub counts: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Bins {
    /// The greatest value in each bin but the last.
    Edges(Vec<f64>),
    Categories {
        common: Vec<String>,
        rare: Vec<String>,
        /// How many came only once, which tells how often a new one is due.
        singles: u64,
    },
}

#[inline]
pub(super) fn bin_of_number(edges: &[f64], value: f64) -> u8 {
    if value.is_nan() {
        MISSING
    } else {
        1 + edges.iter().filter(|&&edge| edge < value).count() as u8
    }
}

impl Profile {
    /// Profiles all workers' `rows`: each has its sequence number and its active columns, where a
    /// category is its place in `categories`. A collective.
    pub fn of<'r>(
        team: &mut Team,
        schema: &Schema,
        categories: &[Vec<String>],
        rows: impl Iterator<Item = (u64, &'r [f64])> + Clone,
    ) -> Self {
        let is_numeric = Vec::from_iter(schema.columns().map(|(_, kind)| kind == Kind::Numeric));
        let count = team.all_reduce(rows.clone().count(), |sum, more| *sum += more);
        let edges = quantiles(team, &is_numeric, count, rows.clone());
        // A categorical column is first counted by category, after its missing values.
        let bins = |place: usize| match is_numeric[place] {
            true => edges[place].len() + 2,
            false => categories[place].len() + 1,
        };
        let mut counts = Vec::from_iter((0..edges.len()).map(|place| vec![0_u64; bins(place)]));
        // A sample gives the shares of ten bins well enough, but rare categories need every row.
        let categorical = Vec::from_iter((0..edges.len()).filter(|&place| !is_numeric[place]));
        let (share, random) = (BINNED_ROWS as f64 / count as f64, Random::new(0).named("shares"));
        for (id, row) in rows {
            for &place in &categorical {
                counts[place]
                    [if row[place].is_nan() { MISSING.into() } else { row[place] as usize + 1 }] +=
                    1;
            }
            if random.at(id).unit() < share {
                for place in (0..row.len()).filter(|&place| is_numeric[place]) {
                    counts[place][usize::from(bin_of_number(&edges[place], row[place]))] += 1;
                }
            }
        }
        let totals = team.gather(counts).into_iter().flatten().reduce(|mut totals, more| {
            totals.iter_mut().flatten().zip(more.iter().flatten()).for_each(|(a, b)| *a += b);
            totals
        });
        // Time moves on by its nature.
        let watched = totals.into_iter().flatten().enumerate().filter(|(place, _)| {
            schema.time != Some(schema.active[*place]) && !schema.is_date(schema.active[*place])
        });
        let column = |(place, counts): (usize, Vec<u64>)| {
            let name = schema.names[schema.active[place]].clone();
            match is_numeric[place] {
                true => Column { name, bins: Bins::Edges(edges[place].clone()), counts },
                false => Column::of_categories(name, &categories[place], &counts),
            }
        };
        Self { columns: watched.map(column).collect() }
    }

    /// Only worker 0's profile is whole.
    pub fn write(&self, out: &mut Artifacts) -> Result<(), AppError> {
        out.json(FILE, self)
    }

    /// It has no columns if the generation was imported, or built by an earlier release.
    pub(super) fn open(generation: &Generation) -> Result<Self, AppError> {
        if generation.has(FILE) { generation.json(FILE) } else { Ok(Self::default()) }
    }

    /// Where each column's bins start when all are laid end to end, and last their number.
    pub(super) fn starts(&self) -> Vec<usize> {
        let ends = self.columns.iter().scan(0, |end, column| {
            *end += column.counts.len();
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }
}

impl Column {
    /// `counts` has the missing values, and then each of the `categories`.
    fn of_categories(name: String, categories: &[String], counts: &[u64]) -> Self {
        let mut seen =
            Vec::from_iter(counts[1..].iter().copied().zip(categories).filter(|it| it.0 > 0));
        seen.sort_unstable_by_key(|&(count, name)| (Reverse(count), name));
        let (common, rare) = seen.split_at(seen.len().min(COMMON_CATEGORIES));
        let names = |some: &[(u64, &String)]| some.iter().map(|it| it.1.clone()).collect();
        let singles = seen.iter().filter(|it| it.0 == 1).count() as u64;
        let first = [counts[0], 0, rare.iter().map(|it| it.0).sum()];
        Self {
            name,
            bins: Bins::Categories { common: names(common), rare: names(rare), singles },
            counts: first.into_iter().chain(common.iter().map(|it| it.0)).collect(),
        }
    }
}

/// The edges of each column, from a sample that does not depend on the workers. A collective.
fn quantiles<'r>(
    team: &mut Team,
    is_numeric: &[bool],
    count: usize,
    rows: impl Iterator<Item = (u64, &'r [f64])>,
) -> Vec<Vec<f64>> {
    let width = is_numeric.len();
    let share = SAMPLE_ROWS.min(SAMPLE_VALUES / width) as f64 / count as f64;
    let random = Random::new(0).named("profile");
    let drawn = rows.filter(|(id, _)| random.at(*id).unit() < share);
    let sample = team.gather(Vec::from_iter(drawn.flat_map(|(_, row)| row.iter().copied())));
    let all = sample.map(|samples| {
        let sample = samples.concat();
        let of_column = |place: usize| {
            let values = sample.iter().skip(place).step_by(width).copied();
            edges(values.filter(|it| is_numeric[place] && !it.is_nan()).collect())
        };
        Vec::from_iter((0..width).map(of_column))
    });
    team.broadcast(all).to_vec()
}

fn edges(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let cuts = (1..QUANTILES).filter_map(|at| values.get(at * values.len() / QUANTILES).copied());
    let mut edges = Vec::new();
    for same in Vec::from_iter(cuts).chunk_by(|a, b| a == b) {
        // A frequent value gets a bin of its own, or a flag that is mostly 1 would hide its 0.
        edges.extend((same.len() > 1).then(|| same[0].next_down()));
        edges.push(same[0]);
    }
    edges
}

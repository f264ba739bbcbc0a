//! Takes a worker's share of history into memory, as points.

use std::cmp::Reverse;

use engine::{AppError, Build, Events};
use operators::kmeans::DenseRows;
use operators::team::Team;

use super::KMeans;
use super::encoding::Encoding;
use crate::table::drift::Profile;
use crate::table::{CodedRows, Kind};

/// Points are dense, so each indicator costs as much as a column.
const MAX_COORDINATES: usize = 20_000;

/// Some of this worker's points, each with its sequence number. NaN is a missing value.
pub(super) struct Share {
    pub points: DenseRows,
    pub ids: Vec<u64>,
}

impl Share {
    /// A copy of the points whose index passes `keeps`.
    pub fn select(&self, keeps: impl Fn(usize) -> bool) -> Self {
        let kept = Vec::from_iter((0..self.ids.len()).filter(|&row| keeps(row)));
        let mut values = Vec::with_capacity(kept.len() * self.points.width());
        kept.iter().for_each(|&row| values.extend_from_slice(self.points.row(row)));
        let ids = kept.iter().map(|&row| self.ids[row]).collect();
        Self { points: DenseRows::new(self.points.width(), values), ids }
    }
}

/// What all workers' rows say about the columns.
pub(super) struct Columns {
    pub encoding: Encoding,
    pub rows: u64,
    /// For each column: how many values it lacks, and how many categories it has.
    pub missing: Vec<u64>,
    pub distinct: Vec<usize>,
    pub profile: Profile,
}

/// The points, whether each is a test row, and their columns. A collective.
pub(super) fn load(
    app: &KMeans,
    team: &mut Team,
    build: &Build,
    events: Events<KMeans>,
) -> Result<(Share, Vec<bool>, Columns), AppError> {
    let width = app.schema.active.len();
    let (mut coded, mut ids, mut is_test) = (CodedRows::new(&app.schema), Vec::new(), Vec::new());
    let mut missing = vec![0u64; width];
    events.for_each(team, |event| {
        let counts = missing.iter_mut().zip(coded.push(&event.record));
        counts.for_each(|(count, value): (_, &f64)| *count += u64::from(value.is_nan()));
        ids.push(event.sequence);
        is_test.push(build.holds_out(&event));
    })?;
    let (values, categories) = coded.finish(team, &app.schema);
    let kept = app.schema.columns().enumerate().map(|(place, (_, kind))| {
        let codes = values.iter().skip(place).step_by(width);
        (kind == Kind::Categorical)
            .then(|| commonest(team, &categories[place], codes, app.max_categories))
    });
    let encoding = Encoding::from(Vec::from_iter(kept));
    if encoding.width() > MAX_COORDINATES {
        return Err(AppError::new(format_args!(
            "the columns and their categories make {} coordinates, more than the limit of \
             {MAX_COORDINATES}; lower oryx.kmeans.max-categories, or use --ignore",
            encoding.width()
        )));
    }
    let rows = ids.iter().copied().zip(values.chunks_exact(width));
    let profile = Profile::of(team, &app.schema, &categories, rows);
    let points = encode(values, &encoding, &categories);
    let columns = Columns {
        encoding,
        rows: team.all_reduce(ids.len() as u64, |sum, more| *sum += more),
        missing: team.all_sum(missing),
        distinct: categories.iter().map(Vec::len).collect(),
        profile,
    };
    Ok((Share { points, ids }, is_test, columns))
}

/// Up to `most` of a column's `categories`, from the commonest on all workers down. A collective.
fn commonest<'a>(
    team: &mut Team,
    categories: &[String],
    codes: impl Iterator<Item = &'a f64>,
    most: usize,
) -> Vec<String> {
    let mut counts = vec![0_u64; categories.len()];
    codes.filter(|code| !code.is_nan()).for_each(|&code| counts[code as usize] += 1);
    let counts = team.all_sum(counts);
    let mut order = Vec::from_iter(0..categories.len());
    order.sort_by_key(|&code| Reverse(counts[code]));
    order.iter().take(most).map(|&code| categories[code].clone()).collect()
}

/// The points of rows whose categories are codes.
fn encode(values: Vec<f64>, encoding: &Encoding, categories: &[Vec<String>]) -> DenseRows {
    let columns = encoding.columns();
    if encoding.is_numeric() {
        return DenseRows::new(columns.len(), values);
    }
    let coordinates =
        Vec::from_iter(columns.iter().zip(categories).map(|(column, names)| {
            Vec::from_iter(names.iter().map(|name| column.coordinate(name)))
        }));
    let mut points = DenseRows::zeros(encoding.width(), values.len() / columns.len());
    for (point, row) in points.iter_mut().zip(values.chunks_exact(columns.len())) {
        for ((column, coordinates), &value) in columns.iter().zip(&coordinates).zip(row) {
            match column.categories {
                Some(_) if !value.is_nan() => point[coordinates[value as usize]] = 1.0,
                _ => point[column.span.clone()].fill(value),
            }
        }
    }
    points
}

//! Takes a worker's share of history into memory, as points.

use std::cmp::Reverse;

use engine::{AppError, Build, Events};
use operators::kmeans::DenseRows;
use operators::team::Team;

use super::KMeans;
use super::encoding::Encoding;
use crate::ids::Interner;
use crate::table::Kind;
use crate::table::drift::Profile;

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
    let mut interners = Vec::from_iter((0..width).map(|_| Interner::default()));
    let (mut values, mut ids, mut is_test) = (Vec::new(), Vec::new(), Vec::new());
    let mut missing = vec![0u64; width];
    events.for_each(team, |event| {
        let start = values.len();
        values.extend_from_slice(&event.record.numbers);
        for (place, label) in &event.record.labels {
            values[start + place] = interners[*place].intern(label).into();
        }
        let counts = missing.iter_mut().zip(&values[start..]);
        counts.for_each(|(count, value): (_, &f64)| *count += u64::from(value.is_nan()));
        ids.push(event.sequence);
        is_test.push(build.holds_out(&event));
    })?;
    let (mut categories, mut commonest) = (vec![Vec::new(); width], vec![None; width]);
    for (place, (interner, (_, kind))) in
        interners.into_iter().zip(app.schema.columns()).enumerate()
    {
        if kind == Kind::Categorical {
            let codes = values.iter_mut().skip(place).step_by(width);
            let (names, counts) = number(team, interner, codes);
            let mut order = Vec::from_iter(0..names.len());
            order.sort_by_key(|&code| Reverse(counts[code]));
            let kept = order.iter().take(app.max_categories).map(|&code| names[code].clone());
            (commonest[place], categories[place]) = (Some(kept.collect()), names);
        }
    }
    let encoding = Encoding::from(commonest);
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

/// Turns a column's provisional `codes` into those that all workers agree on, and returns the
/// categories in sorted order with their counts. A collective.
fn number<'a>(
    team: &mut Team,
    interner: Interner,
    codes: impl Iterator<Item = &'a mut f64>,
) -> (Vec<String>, Vec<u64>) {
    let numbering = interner.number(team);
    let mut counts = vec![0; numbering.count];
    for code in codes.filter(|code| !code.is_nan()) {
        *code = numbering.numbers[*code as usize].into();
        counts[*code as usize] += 1;
    }
    let names = team.is_leader().then(|| Vec::from_iter(numbering.names.iter().map(String::from)));
    (team.broadcast(names).to_vec(), team.all_sum(counts))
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

//! What a build tells the user about the columns.

use operators::kmeans::Space;

use super::KMeans;
use super::load::Columns;

/// Up to this many columns decide the clusters if they hold this share of the variance, and each
/// is this many times as widely spread as any other.
const MOST_DECIDING: usize = 3;
const DECIDING_SHARE: f64 = 0.9;
const DECIDING_RATIO: f64 = 5.0;
/// The most columns that one warning names.
const MOST_NAMED: usize = 8;

pub(super) fn warnings(app: &KMeans, columns: &Columns, space: &Space) -> Vec<String> {
    let names = Vec::from_iter(app.schema.columns().map(|(name, _)| name));
    let most = app.max_categories;
    let gaps = || names.iter().zip(columns.missing.iter().copied());
    let is_partial = |count: u64| (1..columns.rows).contains(&count);
    let filled = gaps().filter(|it| is_partial(it.1)).map(|it| it.1).sum::<u64>();
    let partial = gaps().filter(|it| is_partial(it.1)).map(|(name, n)| format!("{n} in {name:?}"));
    let empty = gaps().filter(|it| it.1 == columns.rows).map(|(name, _)| format!("{name:?}"));
    let cut = names.iter().zip(&columns.distinct).filter(|(_, count)| **count > most);
    let all = [
        list(partial).map(|it| {
            format!("filled {filled} missing value(s) with the column's mean or shares: {it}")
        }),
        list(empty)
            .map(|it| format!("no row has a value in {it}, which therefore counts for nothing")),
        list(cut.map(|(name, count)| format!("{name:?} has {count}"))).map(|it| {
            format!(
                "beyond a column's {most} commonest categories, the rest count as one: {it}; \
                 oryx.kmeans.max-categories sets that limit"
            )
        }),
        scale(&names, columns, space).filter(|_| !app.standardizes),
    ];
    all.into_iter().flatten().collect()
}

fn list(parts: impl Iterator<Item = String>) -> Option<String> {
    let mut parts = Vec::from_iter(parts);
    if parts.len() > MOST_NAMED {
        let more = parts.split_off(MOST_NAMED).len();
        parts.push(format!("and {more} more columns"));
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// A warning if the scale of a few columns dominates the distance.
fn scale(names: &[&str], Columns { encoding, .. }: &Columns, space: &Space) -> Option<String> {
    // Standardising changes only numbers.
    encoding.columns().iter().find(|column| column.categories.is_none())?;
    let spreads = encoding.columns().iter().map(|it| space.spreads()[it.span.clone()].iter().sum());
    let mut ranked: Vec<(f64, _)> = spreads.zip(names).filter(|it| it.0 > 0.0).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let held = |count: usize| ranked[..count].iter().map(|it| it.0).sum::<f64>();
    let share = |count: usize| held(count) / held(ranked.len());
    let count = (1..ranked.len()).take(MOST_DECIDING).find(|&count| {
        share(count) >= DECIDING_SHARE
            && (ranked[count - 1].0 / ranked[count].0).sqrt() >= DECIDING_RATIO
    })?;
    Some(format!(
        "the scale of {} decides the clusters, with {:.1}% of the variance; set \
         oryx.kmeans.standardize=true to give every column a say",
        list(ranked[..count].iter().map(|(_, name)| format!("{name:?}")))?,
        100.0 * share(count)
    ))
}

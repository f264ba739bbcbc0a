//! Compares a column's live counts with the generation's, allowing for chance.

use engine::ColumnDrift;

use super::profile::{Bins, Column, MISSING, RARE, UNSEEN};

/// The usual mark of a large population stability index.
const LARGE_SHIFT: f64 = 0.25;
/// A large change in the share of rows with a missing value or an unseen category.
const LARGE_SHARE: f64 = 0.1;
/// With fewer rows, the tests against chance do not hold.
const MIN_ROWS: f64 = 30.0;
/// About how often chance alone may pass a test in any of a table's columns.
const FALSE_ALARMS: f64 = 1e-3;

/// `columns` is how many are watched, since each is a chance of a false alarm.
pub(super) fn compare(
    column: &Column,
    live: &[u64],
    is_target: bool,
    columns: usize,
) -> ColumnDrift {
    let [mut built, mut live] =
        [&column.counts[..], live].map(|counts| Vec::from_iter(counts.iter().map(|&it| it as f64)));
    let [built_rows, live_rows] = [&built, &live].map(|counts| counts.iter().sum::<f64>());
    let surprise = (columns as f64 / FALSE_ALARMS).ln();
    // Whether a share of the rows has changed. It is a chi-squared test with one degree of freedom.
    let differs = |then: f64, now: f64| {
        let pooled = (then * built_rows + now * live_rows) / (built_rows + live_rows);
        let variance = pooled * (1.0 - pooled) * (1.0 / built_rows + 1.0 / live_rows);
        live_rows >= MIN_ROWS
            && (now - then).abs() >= LARGE_SHARE
            && (now - then).powi(2) > variance * chi_squared_bound(1.0, surprise)
    };
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);

    let (mut drift, mut changes) = (ColumnDrift::default(), Vec::new());
    drift.name = column.name.clone();
    drift.missing = live[usize::from(MISSING)] / live_rows.max(1.0);
    drift.missing_in_generation = built[usize::from(MISSING)] / built_rows.max(1.0);
    // A build leaves out the rows that have no target, so their share there says nothing.
    if !is_target && differs(drift.missing_in_generation, drift.missing) {
        let [now, then] = [drift.missing, drift.missing_in_generation].map(percent);
        changes.push(format!("{now} missing, against {then}"));
    }
    if let Bins::Categories { singles, .. } = column.bins {
        let unseen = std::mem::take(&mut live[usize::from(UNSEEN)]);
        live[usize::from(RARE)] += unseen;
        // New categories are due as often as one came only once (Good and Turing).
        let (due, share) = (singles as f64 / built_rows.max(1.0), unseen / live_rows.max(1.0));
        if share > due && differs(due, share) {
            changes.push(format!("{} unseen categories", percent(share)));
        }
        drift.unseen = Some(share);
    }
    (built[usize::from(MISSING)], live[usize::from(MISSING)]) = (0.0, 0.0);
    let (shift, is_certain) = shift(&built, &live, surprise);
    if is_certain && shift >= LARGE_SHIFT {
        changes.push(format!("a shift of {shift:.2}"));
    }
    drift.shift = shift;
    drift.warning = Some(changes.join("; ")).filter(|it| !it.is_empty());
    drift
}

/// The population stability index less its mean under chance, and whether it is beyond chance.
/// Over `1/m + 1/n`, the index of two samples of one population is about chi-squared.
fn shift(built: &[f64], live: &[f64], surprise: f64) -> (f64, bool) {
    let [built_rows, live_rows] = [built, live].map(|counts| counts.iter().sum::<f64>());
    let fewer = built_rows.min(live_rows);
    if fewer == 0.0 {
        return (0.0, false);
    }
    // An empty bin counts as half a row of the smaller sample.
    let share = |count: f64, rows: f64| (count / rows).max(0.5 / fewer);
    let used = built.iter().zip(live).filter(|(then, now)| *then + *now > 0.0);
    let shares = used.map(|(&then, &now)| (share(then, built_rows), share(now, live_rows)));
    let index: f64 = shares.clone().map(|(then, now)| (now - then) * (now / then).ln()).sum();
    let (freedom, scale) = (shares.count() as f64 - 1.0, 1.0 / built_rows + 1.0 / live_rows);
    let is_certain = fewer >= MIN_ROWS && index > scale * chi_squared_bound(freedom, surprise);
    ((index - scale * freedom).max(0.0), is_certain)
}

/// What a chi-squared variable exceeds with a chance below `exp(-surprise)` (Laurent and Massart).
fn chi_squared_bound(freedom: f64, surprise: f64) -> f64 {
    freedom + 2.0 * (freedom * surprise).sqrt() + 2.0 * surprise
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    fn column(counts: &[u64]) -> Column {
        Column { name: "x".into(), bins: Bins::Edges(Vec::new()), counts: counts.into() }
    }

    #[test]
    fn many_rows_give_the_textbook_index() {
        let built = column(&[0, 5_000_000, 5_000_000]);
        let drift = compare(&built, &[2_500_000, 2_000_000, 8_000_000], false, 1);
        let expected = -0.3 * 0.4_f64.ln() + 0.3 * 1.6_f64.ln();
        assert!((drift.shift - expected).abs() < 1e-5, "{drift:?}");
        assert_eq!(drift.warning.unwrap(), "20% missing, against 0%; a shift of 0.42");
    }

    #[test]
    fn rows_like_the_generations_raise_no_warning_however_few() {
        let (built, mut random) = (column(&[1000; 11]), Random::new(1));
        for rows in [1, 5, 30, 60, 200].into_iter().cycle().take(1000) {
            let mut live = [0; 11];
            (0..rows).for_each(|_| live[random.below(11)] += 1);
            assert_eq!(compare(&built, &live, false, 1).warning, None, "{live:?}");
        }
    }
}

//! The columns of a table, from the settings under `oryx.input-schema`.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use engine::{Config, ConfigError, OutlierCheck};
use serde_json::{Value, json};

use crate::delimited::DecimalMark;

pub(super) const MAX_COLUMNS: usize = 20_000;
/// Real data has long tails: KDD Cup's largest byte count is 135 times the next.
const OUTLIER_FACTOR: f64 = 1000.0;

/// The defaults of `oryx.input-schema`, for an app's `AppInfo::defaults`.
pub const DEFAULTS: &str = include_str!("../../../conf/defaults-table.conf");

/// Which columns an app takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Only numbers, and no target. Inference ignores columns of text.
    Clustering,
    /// Numbers and categories, of which one column is the target.
    Prediction,
    /// As `Clustering`, but a column that the settings call categorical is used too.
    MixedClustering,
}

impl Task {
    /// The kind that inference gives a column of text.
    pub(super) fn kind_of_text(self) -> Kind {
        if self == Self::Prediction { Kind::Categorical } else { Kind::Ignored }
    }
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Anything, since it is not used.
    Ignored,
    /// Real numbers.
    Numeric,
    /// Labels.
    Categorical,
}

/// Names, kinds and the target, as they are found in a file or a model.
pub(super) type Columns = (Vec<String>, Vec<Kind>, Option<usize>);

/// A table's columns, by which files and messages are read.
#[derive(Clone, Debug)]
pub struct Schema {
    pub(crate) names: Vec<String>,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) target: Option<usize>,
    /// The columns that are used: the predictors in order, and then the target.
    pub(crate) active: Vec<usize>,
    /// For each column, its place among those.
    pub(super) places: Vec<Option<usize>>,
    pub(super) decimal_mark: DecimalMark,
    /// The columns whose valid values are stated.
    pub(super) ranges: Vec<(usize, RangeInclusive<f64>)>,
    pub(super) weight: Option<usize>,
    pub(super) time: Option<usize>,
    /// How many columns the table had before it gained more, in rising order.
    pub(super) earlier_widths: Vec<usize>,
}

pub(super) fn key(name: &str) -> String {
    format!("input-schema.{name}")
}

/// The names that the settings give, if any.
pub(super) fn configured_names(config: &Config) -> Result<Vec<String>, ConfigError> {
    let rule = format!("must be at most the limit of {MAX_COLUMNS} columns");
    let count: usize =
        config.checked(&key("num-features"), &rule, |count| *count <= MAX_COLUMNS)?;
    let names = config.list(&key("feature-names")).unwrap_or_default();
    if names.len() > MAX_COLUMNS || foldhash::HashSet::from_iter(&names).len() < names.len() {
        return Err(config
            .invalid(&key("feature-names"), format_args!("must be different names, and {rule}")));
    }
    Ok(if names.is_empty() { (0..count).map(|column| column.to_string()).collect() } else { names })
}

/// The columns that a setting lists; `None` if it is not set.
pub(super) fn listed(
    config: &Config,
    name: &str,
    names: &[String],
) -> Result<Option<Vec<usize>>, ConfigError> {
    // One name may hold a comma.
    let given = match config.setting(&key(name)) {
        engine::Setting::Text(whole) if names.contains(whole) => Some(vec![whole.clone()]),
        _ => config.list(&key(name)),
    };
    given.map(|given| columns(config, name, &given, names)).transpose()
}

/// The columns that `given` names, numbers or spans, for the setting `name`.
fn columns(
    config: &Config,
    name: &str,
    given: &[String],
    names: &[String],
) -> Result<Vec<usize>, ConfigError> {
    let by_name: foldhash::HashMap<&str, usize> =
        names.iter().map(String::as_str).zip(0..).collect();
    let find = |given: &str| {
        let named = by_name
            .get(given)
            .copied()
            .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(given)));
        let (first, last) = given.split_once('-').unwrap_or((given, given));
        let numbered = || {
            first
                .parse()
                .ok()
                .zip(last.parse().ok())
                .filter(|&(first, last)| first <= last && last < names.len())
        };
        named.map(|at| (at, at)).or_else(numbered).map(|(first, last)| first..=last).ok_or_else(
            || {
                let shown = names[..names.len().min(40)].join(", ");
                config.invalid(
                    &key(name),
                    format_args!(
                        "names {given:?}, which is none of the {} columns: {shown}",
                        names.len()
                    ),
                )
            },
        )
    };
    let ranges = given.iter().map(|given| find(given)).collect::<Result<Vec<_>, _>>()?;
    Ok(ranges.into_iter().flatten().collect())
}

/// The one column that a setting names, which must be none of the `taken`.
fn column_with_role(
    config: &Config,
    name: &str,
    names: &[String],
    task: Task,
    taken: &[Option<usize>],
) -> Result<Option<usize>, ConfigError> {
    let rule = match listed(config, name, names)?.as_deref() {
        None => return Ok(None),
        Some(_) if task != Task::Prediction => "cannot be set for clustering; use --ignore",
        Some(&[column]) if !taken.contains(&Some(column)) => return Ok(Some(column)),
        Some([_]) => "names a column that has another use; the target, weight and time must differ",
        Some(_) => "must be one column",
    };
    Err(config.invalid(&key(name), rule))
}

/// The widths that a table of `width` columns once had, in rising order.
pub(super) fn earlier_widths(config: &Config, width: usize) -> Result<Vec<usize>, ConfigError> {
    let key = key("earlier-widths");
    let parse = |text: &String| text.parse().ok().filter(|it| (1..width).contains(it));
    let widths: Option<BTreeSet<usize>> =
        config.list(&key).unwrap_or_default().iter().map(parse).collect();
    widths.map(Vec::from_iter).ok_or_else(|| {
        config.invalid(
            &key,
            format_args!("must be whole numbers above 0 and below the {width} columns"),
        )
    })
}

impl Schema {
    /// Reads and checks `oryx.input-schema`. Until the columns are set or inferred, it fails.
    pub fn read(config: &Config, task: Task) -> Result<Self, ConfigError> {
        let (names, decimal_mark) = (configured_names(config)?, DecimalMark::read(config)?);
        let mut stated = Vec::new();
        for given in config.names(&key("ranges")) {
            stated.extend(config.range(&key(&format!("ranges.{given}")))?.map(|it| (given, it)));
        }
        if names.is_empty() {
            return Err(ConfigError::new(
                "the columns are not known yet; give a FILE to infer them from, or set oryx.input-schema",
            ).until_inferred());
        }
        let (others, chosen, kind) = match (
            listed(config, "numeric-features", &names)?,
            listed(config, "categorical-features", &names)?,
        ) {
            (Some(numeric), _) => (Kind::Categorical, numeric, Kind::Numeric),
            (None, Some(categorical)) => (Kind::Numeric, categorical, Kind::Categorical),
            (None, None) if task != Task::Prediction => (Kind::Numeric, Vec::new(), Kind::Numeric),
            (None, None) => {
                return Err(config
                    .invalid(
                        &key("categorical-features"),
                        "or numeric-features must be set, if only to []",
                    )
                    .until_inferred());
            }
        };
        let mut kinds = vec![others; names.len()];
        chosen.into_iter().for_each(|column| kinds[column] = kind);
        for unused in ["id-features", "ignored-features"] {
            listed(config, unused, &names)?
                .into_iter()
                .flatten()
                .for_each(|column| kinds[column] = Kind::Ignored);
        }
        let refuse_target = |rule| Err(config.invalid(&key("target-feature"), rule));
        let target = match (task, listed(config, "target-feature", &names)?.as_deref()) {
            (Task::Clustering | Task::MixedClustering, None) => None,
            (Task::Clustering | Task::MixedClustering, Some(_)) => {
                return refuse_target("cannot be set for clustering; use --ignore");
            }
            (Task::Prediction, Some(&[target])) if kinds[target] != Kind::Ignored => Some(target),
            (Task::Prediction, _) => {
                return refuse_target(
                    "must be one column that is not ignored; name it with --target",
                );
            }
        };
        let weight = column_with_role(config, "weight-feature", &names, task, &[target])?;
        let time = column_with_role(config, "time-feature", &names, task, &[target, weight])?;
        for column in weight.into_iter().chain(time.filter(|&it| kinds[it] != Kind::Numeric)) {
            kinds[column] = Kind::Ignored;
        }
        if let Some(column) = kinds
            .iter()
            .position(|&kind| kind == Kind::Categorical)
            .filter(|_| task == Task::Clustering)
        {
            return Err(ConfigError::new(format_args!(
                "this app takes only numbers, but column {:?} is categorical; use --ignore",
                names[column]
            )));
        }
        let predictors = (0..names.len())
            .filter(|&column| kinds[column] != Kind::Ignored && Some(column) != target);
        let active: Vec<usize> = predictors.chain(target).collect();
        if active.len() == usize::from(target.is_some()) {
            return Err(ConfigError::new(
                "no column is left to learn from; check the separator and --ignore",
            ));
        }
        let mut places = vec![None; names.len()];
        active.iter().enumerate().for_each(|(place, &column)| places[column] = Some(place));
        let mut ranges = Vec::new();
        for (given, range) in stated {
            let setting = format!("ranges.{given}");
            for column in columns(config, &setting, &[given], &names)? {
                if kinds[column] != Kind::Numeric {
                    return Err(
                        config.invalid(&key(&setting), "is for a column that is not numeric")
                    );
                }
                ranges.push((column, range.clone()));
            }
        }
        let earlier_widths = earlier_widths(config, names.len())?;
        Ok(Self {
            names,
            kinds,
            target,
            active,
            places,
            decimal_mark,
            ranges,
            weight,
            time,
            earlier_widths,
        })
    }

    /// Whether a column gives each [`Row::weight`](super::Row::weight).
    pub fn has_weight(&self) -> bool {
        self.weight.is_some()
    }

    /// Whether a column gives each [`Row::time`](super::Row::time).
    pub fn has_time(&self) -> bool {
        self.time.is_some()
    }

    /// How many predictors were added since [`Self::columns`] had `count` of them, as for an older
    /// generation; `None` if it never had. They are the last predictors.
    pub fn gained_since(&self, count: usize) -> Option<usize> {
        let added = |width| self.predictors().iter().filter(|&&column| column >= width).count();
        let gained = self.active.len().checked_sub(count)?;
        (gained == 0 || self.earlier_widths.iter().any(|&it| added(it) == gained)).then_some(gained)
    }

    /// Whether a whole row may have this many columns.
    #[inline]
    pub(super) fn takes_width(&self, width: usize) -> bool {
        width == self.names.len() || self.earlier_widths.contains(&width)
    }

    /// The name and kind of each value of a row: the predictors in order, and then any target.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, Kind)> {
        self.active.iter().map(|&column| (self.names[column].as_str(), self.kinds[column]))
    }

    /// The check of each of the numeric `columns` that has no stated range, with its place.
    pub(crate) fn outlier_checks(&self, columns: &[usize]) -> Vec<(usize, OutlierCheck)> {
        let is_open = |column: usize| self.ranges.iter().all(|(stated, _)| *stated != column);
        let checked = columns.iter().filter(|&&it| self.kinds[it] == Kind::Numeric && is_open(it));
        let check = |&column: &usize| {
            let check =
                OutlierCheck::new(format!("column {:?}", self.names[column]), OUTLIER_FACTOR);
            Some((self.place(column)?, check))
        };
        checked.filter_map(check).collect()
    }

    /// A column's place among the active ones.
    pub(crate) fn place(&self, column: usize) -> Option<usize> {
        self.places[column]
    }

    /// The columns that a model reads.
    pub(crate) fn predictors(&self) -> &[usize] {
        &self.active[..self.active.len() - usize::from(self.target.is_some())]
    }

    /// A whole row as text, from the value at each place among the active columns.
    pub(crate) fn line(&self, mut value: impl FnMut(usize) -> String) -> String {
        let mut line = String::new();
        for (column, place) in self.places.iter().enumerate() {
            line.extend((column > 0).then_some(','));
            crate::delimited::push_field(&mut line, &place.map(&mut value).unwrap_or_default());
        }
        line
    }

    /// For the console and `--json`.
    pub(crate) fn describe(&self) -> Value {
        let column = |at: usize| json!({ "name": self.names[at], "kind": self.kinds[at], "target": self.target == Some(at) });
        (0..self.names.len()).map(column).collect()
    }
}

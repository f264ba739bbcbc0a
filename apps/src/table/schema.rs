//! The columns of a table, from the settings under `oryx.input-schema`.

use std::ops::RangeInclusive;

use engine::{Config, ConfigError, OutlierCheck};
use serde_json::{Value, json};

use super::dates::{self, DatePart};
use super::settings::{
    column_with_role, columns, configured_names, date_parts, earlier_widths, key, listed,
};
use crate::delimited::{DateOrder, DecimalMark, name_list};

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
    /// Those of a row's columns, and then of the parts of its dates.
    pub(crate) names: Vec<String>,
    /// How many of those a row has.
    pub(crate) width: usize,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) target: Option<usize>,
    /// The columns that are used: the predictors in order, and then the target.
    pub(crate) active: Vec<usize>,
    /// For each column, its place among those.
    pub(super) places: Vec<Option<usize>>,
    /// For each column, the one that it is read from: itself, unless it is part of a date.
    sources: Vec<usize>,
    /// For each of a row's columns, whether it holds dates. A date's parts follow it in `active`.
    are_dates: Vec<bool>,
    pub(super) has_dates: bool,
    pub(super) date_parts: Vec<DatePart>,
    /// The mark and the order that are set for all files, and those that the first file had.
    pub(super) decimal_marks: [DecimalMark; 2],
    pub(super) date_orders: [DateOrder; 2],
    pub(super) merges_spellings: bool,
    pub(super) included: Vec<usize>,
    /// The columns whose valid values are stated.
    pub(super) ranges: Vec<(usize, RangeInclusive<f64>)>,
    pub(super) weight: Option<usize>,
    pub(super) time: Option<usize>,
    /// How many columns the table had before it gained more, in rising order.
    pub(super) earlier_widths: Vec<usize>,
}

impl Schema {
    /// Reads and checks `oryx.input-schema`. Until the columns are set or inferred, it fails.
    pub fn read(config: &Config, task: Task) -> Result<Self, ConfigError> {
        let mut names = configured_names(config)?;
        let decimal_marks =
            [DecimalMark::read(config)?, config.choice(&key("decimal-mark"), &DecimalMark::NAMES)?];
        let date_orders =
            [DateOrder::read(config)?, config.choice(&key("date-order"), &DateOrder::NAMES)?];
        let (parts, merges_spellings) =
            (date_parts(config)?, config.flag(&key("merge-spellings"))?);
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
        let dated = listed(config, "date-features", &names)?.unwrap_or_default();
        dated.iter().for_each(|&column| kinds[column] = Kind::Numeric);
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
            (Task::Prediction, None) => {
                return Err(ConfigError::new(format!(
                    "name the column to predict, as the target (--target); the columns are {}",
                    name_list(&names)
                )));
            }
            (Task::Prediction, _) => {
                return refuse_target(
                    "must be one column that is not ignored; name it with --target",
                );
            }
        };
        let weight = column_with_role(
            config,
            "weight-feature",
            &names,
            task == Task::Prediction,
            &[target],
        )?;
        let time = column_with_role(
            config,
            "time-feature",
            &names,
            task == Task::Prediction,
            &[target, weight],
        )?;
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
        let (width, earlier_widths) = (names.len(), earlier_widths(config, names.len())?);
        let included = listed(config, "included-features", &names)?.unwrap_or_default();
        let (mut are_dates, mut sources) = (vec![false; width], Vec::from_iter(0..width));
        dated.iter().for_each(|&column| are_dates[column] = kinds[column] == Kind::Numeric);
        if target.is_some_and(|column| are_dates[column]) {
            return refuse_target("cannot be a date; make it a number or a class");
        }
        let mut active = Vec::new();
        for column in Vec::from_iter(
            (0..width).filter(|&it| kinds[it] != Kind::Ignored && Some(it) != target),
        ) {
            active.push(column);
            for (part, _) in parts.iter().filter(|_| are_dates[column]) {
                let mut name = format!("{}.{part}", names[column]);
                while names.contains(&name) {
                    name.push('_');
                }
                active.push(names.len());
                names.push(name);
                kinds.push(Kind::Numeric);
                sources.push(column);
            }
        }
        active.extend(target);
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
            for column in columns(config, &setting, &[given], &names[..width])? {
                if kinds[column] != Kind::Numeric {
                    return Err(
                        config.invalid(&key(&setting), "is for a column that is not numeric")
                    );
                }
                ranges.push((column, range.clone()));
            }
        }
        Ok(Self {
            names,
            width,
            kinds,
            target,
            active,
            places,
            sources,
            has_dates: are_dates.contains(&true),
            are_dates,
            date_parts: parts.into_iter().map(|(_, part)| part).collect(),
            decimal_marks,
            date_orders,
            merges_spellings,
            included,
            ranges,
            weight,
            time,
            earlier_widths,
        })
    }

    /// Whether a column gives each [`Row::weight`](super::Row::weight).
    pub(crate) fn has_weight(&self) -> bool {
        self.weight.is_some()
    }

    /// Whether a column gives each [`Row::time`](super::Row::time).
    pub(crate) fn has_time(&self) -> bool {
        self.time.is_some()
    }

    /// How many predictors were added since [`Self::columns`] had `count` of them, as for an older
    /// generation; `None` if it never had. They are the last predictors.
    pub fn gained_since(&self, count: usize) -> Option<usize> {
        let added =
            |width| self.predictors().iter().filter(|&&it| self.sources[it] >= width).count();
        let gained = self.active.len().checked_sub(count)?;
        (gained == 0 || self.earlier_widths.iter().any(|&it| added(it) == gained)).then_some(gained)
    }

    /// The names of a row's columns.
    pub(super) fn own_names(&self) -> &[String] {
        &self.names[..self.width]
    }

    /// Whether a column holds dates, or a part of them.
    #[inline]
    pub(super) fn is_date(&self, column: usize) -> bool {
        self.are_dates[self.sources[column]]
    }

    /// The column of a row from which the value at `place` is read.
    pub(crate) fn source(&self, place: usize) -> usize {
        self.sources[self.active[place]]
    }

    /// The place of the date of which the value at `place` is a part.
    pub(crate) fn date_of(&self, place: usize) -> Option<usize> {
        self.places[self.source(place)].filter(|&date| date != place)
    }

    /// Whether a whole row may have this many columns.
    #[inline]
    pub(super) fn takes_width(&self, width: usize) -> bool {
        width == self.width || self.earlier_widths.contains(&width)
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
        for (column, place) in self.places[..self.width].iter().enumerate() {
            let mut field = place.map(&mut value).unwrap_or_default();
            if self.is_date(column)
                && let Ok(days) = field.parse()
            {
                field = dates::iso(dates::from_days(days));
            }
            line.extend((column > 0).then_some(','));
            crate::delimited::push_field(&mut line, &field);
        }
        line
    }

    /// For the console and `--json`.
    pub(crate) fn describe(&self) -> Value {
        let column = |at: usize| {
            let mut column = json!({ "name": self.names[at], "kind": self.kinds[at], "target": self.target == Some(at) });
            if self.is_date(at) {
                let parts = (self.width..self.names.len()).filter(|&it| self.sources[it] == at);
                column["date_parts"] = parts.map(|it| self.names[it].as_str()).collect();
            }
            column
        };
        (0..self.width).map(column).collect()
    }
}

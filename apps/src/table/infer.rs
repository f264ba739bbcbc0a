//! Works out the columns from a first file or from an imported model.

use engine::{AppError, Config, FirstInput, Inferred, InputError, Lines, Setting};

use super::header::name_list;
use super::pmml_columns;
use super::row::is_missing;
use super::schema::{Columns, Kind, MAX_COLUMNS, Task, configured_names, key, listed};
use crate::delimited::{DecimalMark, Reader, is_name, parse_number};
use crate::pmml;

pub(super) const SAMPLE_ROWS: usize = 10_000;

/// Infers the names and kinds of the columns that `oryx.input-schema` leaves open.
pub fn infer(config: &Config, input: FirstInput, task: Task) -> Result<Inferred, AppError> {
    let given = configured_names(config)?;
    let has_types = ["numeric-features", "categorical-features"]
        .iter()
        .any(|name| config.list(&key(name)).is_some());
    if !given.is_empty() && has_types {
        return Ok(Inferred::default());
    }
    let (names, mut kinds, target) = match input {
        FirstInput::File(lines) => from_file(config, lines, given, task)?,
        FirstInput::Model(model) => pmml_columns::columns(&pmml::parse(model)?)?,
    };
    if names.len() > MAX_COLUMNS {
        return Err(AppError::new(format_args!(
            "it has {} columns, more than the limit of {MAX_COLUMNS}",
            names.len()
        )));
    }
    let stated = [
        ("categorical-features", Kind::Categorical),
        ("numeric-features", Kind::Numeric),
        ("ignored-features", Kind::Ignored),
        ("id-features", Kind::Ignored),
    ];
    if config.list(&key("numeric-features")).is_some() {
        kinds.fill(Kind::Categorical);
    }
    for (name, kind) in stated {
        listed(config, name, &names)?.into_iter().flatten().for_each(|column| kinds[column] = kind);
    }
    let target = target.or(listed(config, "target-feature", &names)?
        .filter(|all| all.len() == 1)
        .map(|all| all[0]));

    let of_kind = |kind| {
        Vec::from_iter(
            names.iter().zip(&kinds).filter(|(_, it)| **it == kind).map(|(name, _)| name.clone()),
        )
    };
    let settings = [
        ("feature-names", Setting::List(names.clone())),
        ("numeric-features", Setting::Unset),
        ("categorical-features", Setting::List(of_kind(Kind::Categorical))),
        ("ignored-features", Setting::List(of_kind(Kind::Ignored))),
    ];
    let settings = settings
        .into_iter()
        .chain(target.map(|target| ("target-feature", Setting::Text(names[target].clone()))));
    let (mut report, mut roles) = (String::new(), Vec::new());
    for role in ["weight", "time"] {
        let columns = listed(config, &format!("{role}-feature"), &names)?;
        roles.extend(columns.into_iter().flatten().map(|column| (column, role)));
    }
    for (kind, label) in
        [(Kind::Numeric, "numeric"), (Kind::Categorical, "categorical"), (Kind::Ignored, "ignored")]
    {
        let mut shown = of_kind(kind);
        shown.retain(|name| roles.iter().all(|&(column, _)| names[column] != *name));
        if !shown.is_empty() {
            report += &format!("inferred {label} columns: {}\n", name_list(&shown));
        }
    }
    for (column, role) in roles {
        report += &format!("the {role} is {:?}\n", names[column]);
    }
    if let Some(target) = target.filter(|_| task == Task::Prediction) {
        let how = if kinds[target] == Kind::Numeric {
            "a number; for classes, name it in --categorical too"
        } else {
            "a class"
        };
        report += &format!("the target is {:?}, {how}\n", names[target]);
    }
    Ok(Inferred {
        settings: settings.map(|(name, setting)| (key(name), setting)).collect(),
        report,
    })
}

fn from_file(
    config: &Config,
    lines: &mut Lines,
    given: Vec<String>,
    task: Task,
) -> Result<Columns, AppError> {
    let mut reader =
        Reader::open(lines, SAMPLE_ROWS, Some(given.len()).filter(|&width| width > 0))?;
    let mark = reader.decimal_mark(DecimalMark::read(config)?);
    let is_number = |field: &str| is_number(field, mark);
    let mut header = reader.take_header(|row, below| {
        let (numeric, text): (Vec<_>, Vec<_>) =
            (0..row.len()).partition(|&column| is_numeric(below, column, mark));
        let is_scale = is_scale(numeric.iter().filter_map(|&column| number_in(&row[column])));
        let is_word = |column: usize| {
            !is_number(&row[column])
                && !is_missing(&row[column], Kind::Numeric)
                && (is_scale || !is_value_with_unit(&row[column], below, column))
        };
        let recurs =
            |column: &usize| below.iter().any(|other| other.get(*column) == Some(&row[*column]));
        let target = config.list(&key("target-feature")).unwrap_or_default();
        let names_target = target.iter().any(|name| {
            !is_number(name) && row.iter().any(|field| field.eq_ignore_ascii_case(name))
        });
        let words = numeric.iter().filter(|&&column| is_word(column)).count();
        let is_as_wide = below.first().is_none_or(|next| next.len() == row.len());
        is_as_wide
            && (names_target
                || 2 * words > numeric.len()
                || numeric.is_empty() && !text.iter().any(recurs))
    });
    let rows = reader.sample();
    // A separator at the end of every line starts no column.
    if let Some(names) = &mut header {
        let is_void = |at: usize| rows.iter().all(|row| row.get(at).is_none_or(String::is_empty));
        while names.len() > 1 && names[names.len() - 1].is_empty() && is_void(names.len() - 1) {
            names.pop();
        }
    }
    let widths = rows.iter().map(Vec::len);
    let width = header
        .as_ref()
        .map(Vec::len)
        .or_else(|| crate::delimited::commonest(widths).map(|(width, _)| width));
    let Some(width) = width.filter(|_| !rows.is_empty()) else {
        // The first row may be there, but broken.
        reader.for_each(|line, _, row| row.map(drop).map_err(|it| InputError::at(line, it)))?;
        return Err(AppError::new("it holds no rows to infer the columns from"));
    };
    let names = if given.is_empty() {
        distinct(header.unwrap_or_else(|| vec![String::new(); width]))
    } else {
        given
    };
    for (column, name) in names.iter().enumerate() {
        if let Some(unit) = unit(&rows, column) {
            tracing::warn!(
                "column {name:?} counts as text; remove its {unit:?} to make it numeric"
            );
        }
    }
    let kinds = (0..names.len())
        .map(
            |column| {
                if is_numeric(&rows, column, mark) { Kind::Numeric } else { task.kind_of_text() }
            },
        )
        .collect();
    Ok((names, kinds, None))
}

/// An ambiguous number such as 1,234 counts as a number; reading refuses it with its line.
fn is_number(field: &str, mark: DecimalMark) -> bool {
    mark.plain(field).map_or(true, |plain| parse_number(&plain).is_some())
}

/// A few stray words make a column's rows bad, not the column categorical.
pub(super) fn is_numeric(rows: &[Vec<String>], column: usize, mark: DecimalMark) -> bool {
    let present = rows
        .iter()
        .filter_map(|row| row.get(column))
        .filter(|field| !is_missing(field, Kind::Categorical));
    let votes = present.map(|field| {
        if is_number(field, mark) || is_missing(field, Kind::Numeric) { 1 } else { -1 }
    });
    votes.sum::<i64>() >= 0
}

/// A field's number, without its unit.
fn number_in(field: &str) -> Option<f64> {
    parse_number(field.trim_matches(|c: char| !c.is_ascii_digit() && c != '-'))
}

/// Whether the numbers rise in even steps, as those of `1st,2nd,3rd` or `10%,50%,90%` do.
fn is_scale(numbers: impl Iterator<Item = f64>) -> bool {
    let steps = Vec::from_iter(Vec::from_iter(numbers).windows(2).map(|it| it[1] - it[0]));
    steps.len() >= 2 && steps.iter().all(|step| (step - steps[0]).abs() < steps[0] * 1e-6)
}

/// Whether `field` is a number like those below it, but for a unit: `5.1cm` above 4.9 and 5.4 is a
/// bad value, and `400nm` above them is a name.
fn is_value_with_unit(field: &str, below: &[Vec<String>], column: usize) -> bool {
    let others = || below.iter().filter_map(|row| parse_number(row.get(column)?));
    let (least, most) =
        (others().fold(f64::INFINITY, f64::min), others().fold(f64::NEG_INFINITY, f64::max));
    let margin = (most - least) + most.abs() / 2.0;
    !is_name(field)
        && number_in(field).is_some_and(|it| (least - margin..=most + margin).contains(&it))
}

/// What all values of a column have beside a number, such as `km` or `$`.
fn unit(rows: &[Vec<String>], column: usize) -> Option<&str> {
    let values = rows.iter().filter_map(|row| row.get(column));
    let mut units = values.filter(|field| !is_missing(field, Kind::Numeric)).map(|field| {
        let is_digit = |c: char| c.is_ascii_digit() || ".,-+ ".contains(c);
        let unit = field.trim_matches(is_digit);
        // A word before a number is a name, such as `u12`.
        let is_label = field.starts_with(char::is_alphabetic);
        (unit.len() < field.len() && !is_label && !unit.contains(is_digit)).then_some(unit)
    });
    let first = units.next()??;
    let is_unit = !first.is_empty() && !first.eq_ignore_ascii_case("e");
    (is_unit && units.all(|unit| unit == Some(first))).then_some(first)
}

/// A column without a name is named by its number, and a repeated name gets that added.
fn distinct(header: Vec<String>) -> Vec<String> {
    let mut seen = foldhash::HashSet::default();
    let name = |(column, mut name): (usize, String)| {
        while name.is_empty() || !seen.insert(name.clone()) {
            name = if name.is_empty() { column.to_string() } else { format!("{name}_{column}") };
        }
        name
    };
    header.into_iter().enumerate().map(name).collect()
}

//! Where the schema's columns stand in a file, and which others it has.

use engine::InputError;

use super::guess::is_numeric;
use super::row::is_missing;
use super::{Kind, Schema};
use crate::delimited::{
    Reader, column, is_date, is_name, is_number, is_numbered, name_list, parse_number, plain_name,
};

/// The rows by which a header is told from data.
const COMPARED_ROWS: usize = 1000;

pub(super) struct Header {
    pub names: Vec<String>,
    /// Where each of the schema's columns stands among those.
    pub order: Vec<Option<usize>>,
}

impl Header {
    /// Takes the file's header, if it has one. A query needs no target, weight or time.
    pub fn take(
        reader: &mut Reader,
        schema: &Schema,
        is_query: bool,
    ) -> Result<Option<Self>, InputError> {
        let own = foldhash::HashSet::from_iter(schema.own_names().iter().map(|it| plain_name(it)));
        let is_own = |field: &&String| field.is_empty() || own.contains(&plain_name(field));
        let names = reader.take_header(|row, below| {
            let (known, are_words) = (
                row.iter().filter(|it| is_name(it)).filter(is_own).count(),
                !row.iter().any(|it| is_number(it)),
            );
            // A lone row is a header only if it has the columns' names; otherwise it is a bad row.
            schema.order(row, is_query, false).is_ok()
                && (!below.is_empty() || row.iter().all(|it| is_own(&it)))
                || are_words
                    && !below.is_empty()
                    && (known > 1 || known == row.len())
                    && 2 * known >= row.len()
        });
        let Some(names) = names else { return Ok(None) };
        let is_unnamed = is_numbered(schema.own_names()) || is_numbered(&names);
        match schema.order(&names, is_query, true) {
            Ok(order) => Ok(Some(Self { order, names })),
            Err(_) if is_unnamed && names.len() == schema.width => {
                Ok(Some(Self { order: (0..names.len()).map(Some).collect(), names }))
            }
            Err(lacking) if lacking.is_empty() => Err(InputError::new(format_args!(
                "its header names a column twice: {}",
                name_list(&names)
            ))),
            Err(lacking) => {
                let others = Vec::from_iter(names.iter().filter(|it| !is_own(it)).cloned());
                Err(InputError::new(format_args!(
                    "it lacks the column{} {}; {}add what is lacking, with empty values if they are not known",
                    if lacking.len() == 1 { "" } else { "s" },
                    name_list(&lacking),
                    if others.is_empty() {
                        String::new()
                    } else {
                        format!("rename any of {}, or ", name_list(&others))
                    }
                )))
            }
        }
    }

    /// The places of the columns that the schema lacks. A separator at the end starts none.
    pub fn unknown(&self) -> Vec<usize> {
        let known = foldhash::HashSet::from_iter(self.order.iter().flatten());
        (0..without_blank_end(&self.names).len()).filter(|at| !known.contains(at)).collect()
    }
}

/// Where each column to `keep` stands among `names`. It is given by name or by number.
pub(super) fn find_kept(keep: &[String], names: &[String]) -> Result<Vec<usize>, InputError> {
    let find = |given: &str| {
        let named = names.iter().position(|name| name == given);
        let found = named
            .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(given)))
            .or_else(|| given.parse().ok().filter(|&at| at < names.len()));
        found.ok_or_else(|| {
            InputError::new(format_args!(
                "--keep names {given:?}, which is none of its {} columns: {}",
                names.len(),
                name_list(names)
            ))
        })
    };
    // One name may hold a comma.
    let given = keep.iter().flat_map(|given| match names.contains(given) {
        true => vec![given.as_str()],
        false => given.split(',').map(str::trim).collect(),
    });
    given.map(find).collect()
}

fn without_blank_end(row: &[String]) -> &[String] {
    &row[..row.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)]
}

impl Schema {
    /// If `row` is a header: where each column stands in it. Otherwise the columns that it lacks.
    /// Numbers count as names only in a row that `is_known_header`, such as a data frame's.
    fn order(
        &self,
        row: &[String],
        is_query: bool,
        is_known_header: bool,
    ) -> Result<Vec<Option<usize>>, Vec<String>> {
        let names = without_blank_end(row);
        let as_inferred = |(at, name): (usize, &String)| match self.own_names().get(at) {
            Some(own) if name.is_empty() && *own == at.to_string() => plain_name(own),
            Some(own) if *own == format!("{name}_{at}") && names[..at].contains(name) => {
                plain_name(own)
            }
            _ => plain_name(name),
        };
        // Names may differ only in their signs, as `a+` and `a-` do.
        let exact: foldhash::HashMap<&String, usize> =
            names.iter().enumerate().rev().map(|(at, it)| (it, at)).collect();
        let plain: foldhash::HashMap<String, usize> =
            names.iter().enumerate().map(as_inferred).zip(0..).collect();
        let place =
            |name: &String| exact.get(name).or_else(|| plain.get(&plain_name(name))).copied();
        let named = Vec::from_iter(self.own_names().iter().map(place));
        let is_optional = |column: usize| {
            let is_added = self.earlier_widths.first().is_some_and(|&width| column >= width);
            match [self.target, self.weight, self.time].contains(&Some(column)) {
                true => is_query || is_added,
                false => self.kinds[column] == Kind::Ignored || is_added,
            }
        };
        let lacking =
            Vec::from_iter((0..self.width).filter(|&it| named[it].is_none() && !is_optional(it)));
        let found = named.iter().flatten();
        let is_clear = foldhash::HashSet::from_iter(found.clone()).len() == found.clone().count()
            && (plain.len() == names.len() || exact.len() == names.len());
        // A number that is left over means another numbering, such as one from 1.
        let has_own_numbers = is_known_header
            && (0..names.len()).all(|at| !is_number(&names[at]) || named.contains(&Some(at)));
        let is_by_name = lacking.is_empty()
            && is_clear
            && found.clone().any(|&at| has_own_numbers || is_word(&row[at]));
        if !(is_by_name && found.count() == self.width) && self.is_in_order(row) {
            return Ok((0..row.len()).map(Some).collect());
        }
        if is_by_name {
            Ok(named)
        } else {
            Err(lacking.iter().map(|&it| self.names[it].clone()).collect())
        }
    }

    /// Whether `row` names the columns in their order, though the schema may only number some.
    fn is_in_order(&self, row: &[String]) -> bool {
        let is_same = |at: usize| row[at].eq_ignore_ascii_case(&self.names[at]);
        // Inference names a nameless or repeated column by its number.
        let is_numbered = |at: usize| {
            self.names[at].ends_with(&at.to_string())
                && !(is_word(&row[at]) && self.own_names().contains(&row[at]))
                || self.names[at] == format!("{}_{at}", row[at])
        };
        if row.len() != self.width || !(0..row.len()).all(|at| is_same(at) || is_numbered(at)) {
            return false;
        }
        let numeric = Vec::from_iter((0..row.len()).filter(|&at| self.kinds[at] == Kind::Numeric));
        let has_words_for_numbers = numeric.len() > 2
            && numeric.iter().all(|&at| is_word(&row[at]) && row[at].len() > 1)
            && foldhash::HashSet::from_iter(numeric.iter().map(|&at| &row[at])).len()
                == numeric.len();
        let reads_as_name = |&at: &usize| {
            is_same(at)
                || row[at].is_empty()
                || is_name(&row[at]) && is_word(&row[at])
                || self.names[at] == format!("{}_{at}", row[at])
        };
        numeric.iter().all(reads_as_name)
            && (has_words_for_numbers || (0..row.len()).any(|at| is_same(at) && is_word(&row[at])))
    }
}

fn is_word(field: &str) -> bool {
    parse_number(field).is_none() && !is_missing(field, Kind::Numeric)
}

/// Whether `row` is a header, when the columns are not known yet but for the `targets`.
pub(super) fn is_first_header(targets: &[String], row: &[String], below: &[Vec<String>]) -> bool {
    let all = below;
    let below = &all[..all.len().min(COMPARED_ROWS)];
    let are_dates =
        |at| column(below, at).take(5).filter(|it| is_date(it)).count() > below.len().min(5) / 2;
    let (numeric, text): (Vec<_>, Vec<_>) =
        (0..row.len()).partition(|&at| is_numeric(column(below, at)) || are_dates(at));
    let is_scale = is_scale(numeric.iter().filter_map(|&at| number_in(&row[at])));
    let is_word = |at: usize| {
        let is_value =
            is_number(&row[at]) && !(is_scale && row[at].ends_with('%')) || is_date(&row[at]);
        !is_value
            && !is_missing(&row[at], Kind::Numeric)
            && (is_scale || !is_value_with_unit(&row[at], below, at))
    };
    let recurs = |at: &usize| column(all, *at).any(|it| it == row[*at]);
    let names_target = targets
        .iter()
        .any(|name| !is_number(name) && row.iter().any(|it| it.eq_ignore_ascii_case(name)));
    let words = numeric.iter().filter(|&&at| is_word(at)).count();
    // A data frame's index has no name.
    let named = numeric.iter().filter(|&&at| at > 0 || !row[at].is_empty()).count();
    below.first().is_none_or(|next| [0, row.len()].contains(&next.len()))
        && (names_target || 2 * words > named || numeric.is_empty() && !text.iter().any(recurs))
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

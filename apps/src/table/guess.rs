//! Works out what a column holds, from its name and its first values.

use foldhash::{HashMap, HashSet};

use super::row::is_missing;
use super::schema::{Kind, Task};
use super::spellings;
use crate::delimited::{
    column, compact_date, has_digit, is_among, is_date, is_number, is_total_label, parse_number,
    unit_of, words,
};

/// Fewer values than this may all differ by chance.
const FEWEST_FOR_ID: usize = 20;
/// A column with no more different numbers than this may be a list of choices.
const FEW_NUMBERS: usize = 12;

const ID_WORDS: &str = "id uuid guid key index idx no nr num number code ref serial row rowid rownum rownumber rownames";
/// Rows that are numbered by one of these are a series, and the number tells of them.
const STEPS: &str =
    "day days week month year hour minute second time timestamp step period epoch age";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    Numbers,
    Dates,
    Text,
}

pub(super) struct Guess<'a> {
    name: &'a str,
    values: Vec<&'a str>,
    pub content: Content,
    /// Why it only tells the rows apart, if it does.
    pub id_cause: Option<&'static str>,
    /// One of the codes that make text of a column of mostly numbers.
    code: Option<&'a str>,
}

/// `rows` without a last one of totals.
pub(super) fn without_total(rows: &[Vec<String>]) -> &[Vec<String>] {
    match rows {
        [above @ .., last] if above.len() > 1 && last.iter().any(|it| is_total_label(it)) => above,
        _ => rows,
    }
}

/// A few stray words make a column's rows bad, not the column categorical.
pub(super) fn is_numeric<'a>(values: impl Iterator<Item = &'a str>) -> bool {
    let present = values.filter(|field| !is_missing(field, Kind::Categorical));
    let vote = |field| if is_number(field) || is_missing(field, Kind::Numeric) { 1 } else { -1 };
    present.map(vote).sum::<i64>() >= 0
}

impl<'a> Guess<'a> {
    pub fn new(name: &'a str, rows: &'a [Vec<String>], at: usize, task: Task) -> Self {
        let is_numeric = is_numeric(column(rows, at));
        let values = Vec::from_iter(column(rows, at).filter(|it| !is_missing(it, Kind::Numeric)));
        let first = &values[..values.len().min(200)];
        let code = is_numeric.then(|| code_among(&values)).flatten();
        let is_day = words(name).iter().any(|it| it.ends_with("date") || it == "day");
        let content = match () {
            _ if is_day
                && !first.is_empty()
                && first.iter().all(|it| compact_date(it).is_some()) =>
            {
                Content::Dates
            }
            _ if is_numeric && code.is_none() => Content::Numbers,
            _ if 2 * first.iter().filter(|it| !is_number(it) && is_date(it)).count()
                > first.len() =>
            {
                Content::Dates
            }
            _ => Content::Text,
        };
        let mut guess = Self { name, values, content, id_cause: None, code };
        guess.id_cause = guess.id_cause(at, task).filter(|_| 2 * guess.values.len() > rows.len());
        guess
    }

    fn id_cause(&self, at: usize, task: Task) -> Option<&'static str> {
        let (words, count) = (words(self.name), self.values.len());
        let last = words.last().map_or("", String::as_str);
        let says_id = is_among(ID_WORDS, last)
            || words.first().is_some_and(|it| ["id", "unnamed", "index"].contains(&it.as_str()))
            || self.name == "#"
            || crate::events::is_id_name(self.name);
        let has_no_name = self.name == at.to_string();
        let share = || HashSet::from_iter(&self.values).len() as f64 / count as f64;
        match self.content {
            _ if self.name == "gemsbok_arrived" => Some("says only when the rows arrived"),
            _ if count < 5 => None,
            Content::Dates => None,
            Content::Text if count >= FEWEST_FOR_ID || says_id => (share()
                >= if says_id { 0.9 } else { 0.95 })
            .then_some("has another value in nearly every row"),
            Content::Text => None,
            Content::Numbers => {
                let whole = |it: &&str| parse_number(it).filter(|it| it.fract() == 0.0);
                let numbers: Vec<f64> = self.values.iter().map(whole).collect::<Option<_>>()?;
                let rises = numbers.is_sorted_by(|a, b| a < b);
                let counts = rises && numbers[count - 1] - numbers[0] == (count - 1) as f64;
                let is_step = is_among(STEPS, last)
                    || task == Task::Prediction && self.name.len() == 1 && !has_no_name;
                let may_count = count >= FEWEST_FOR_ID
                    && (at == 0 || numbers[0] <= 1.0 && !has_no_name)
                    && !is_step;
                if counts && (says_id || may_count) {
                    Some("numbers the rows")
                } else {
                    (says_id && share() >= 0.9)
                        .then_some("is named like an id or an index, and has another value in nearly every row")
                }
            }
        }
    }

    /// What the user should hear of a column that is used as `kind`.
    pub fn warning(&self, kind: Kind, merges_spellings: bool) -> Option<String> {
        let name = self.name;
        match (self.content, kind) {
            (Content::Numbers, Kind::Numeric) => {
                let mut units = self
                    .values
                    .iter()
                    .filter(|it| parse_number(it) != Some(0.0))
                    .map(|it| (unit_of(it), *it));
                let (unit, one) = units.clone().find(|(unit, _)| unit.is_some())?;
                let (_, other) =
                    units.find(|(it, _)| *it != unit && (it.is_some() || unit == Some("%")))?;
                Some(format!(
                    "column {name:?} mixes units, as in {one:?} and {other:?}; only % is converted, to a share of 1"
                ))
            }
            (Content::Text, _) if let Some(code) = self.code => Some(format!(
                "column {name:?} counts as text, since it has codes such as {code:?} among its numbers"
            )),
            (Content::Text, _) if let Some(unit) = self.unit() => Some(format!(
                "column {name:?} counts as text; remove its {unit:?} to make it numeric"
            )),
            (_, Kind::Categorical) => {
                let mut first_spellings = HashMap::default();
                let twins = self.values.iter().filter_map(|&it| {
                    let first =
                        *first_spellings.entry(spellings::key(it).to_lowercase()).or_insert(it);
                    (first != it).then(|| {
                        (merges_spellings && spellings::key(first) == spellings::key(it), first, it)
                    })
                });
                Some(match twins.min()? {
                    (true, one, other) => format!(
                        "in column {name:?}, spellings such as {one:?} and {other:?} are one category; \
                         oryx.input-schema.merge-spellings = false keeps them apart"
                    ),
                    (false, one, other) => format!(
                        "in column {name:?}, {one:?} and {other:?} are two categories; if they are one, spell them alike"
                    ),
                })
            }
            _ => None,
        }
    }

    /// What all values have beside a number, such as `km`.
    fn unit(&self) -> Option<String> {
        let mut units = self.values.iter().map(|field| {
            let is_digit = |c: char| c.is_ascii_digit() || ".,-+ ".contains(c);
            let (before, after) = (field.split(is_digit).next()?, field.rsplit(is_digit).next()?);
            let number = field.get(before.len()..field.len().checked_sub(after.len())?)?;
            // A word before a number is a name, such as `u12`.
            let is_label = field.starts_with(char::is_alphabetic);
            (!is_label && number.chars().all(is_digit)).then(|| [before, after].concat())
        });
        let first = units.next()??;
        let is_unit = !first.is_empty() && !first.eq_ignore_ascii_case("e");
        (is_unit && units.all(|unit| unit.as_ref() == Some(&first))).then_some(first)
    }
}

/// A code among numbers: `85123A` beside 85123, or `more` beside 2 and 4. One alone is likelier
/// to be a slip, and so is a word among many numbers.
fn code_among<'a>(values: &[&'a str]) -> Option<&'a str> {
    let (numbers, others): (Vec<&str>, Vec<&str>) = values.iter().partition(|it| is_number(it));
    let are_whole = numbers.iter().all(|it| !it.contains(['.', ',']) || it.ends_with(".0"));
    // Beside fractions, `<0.5` and `5.1cm` are measures, but `V57` and `1.2.3` are codes.
    let is_code = |it: &&&str| {
        let is_marked = it.starts_with(char::is_alphabetic) || it.matches('.').count() > 1;
        has_digit(it) && (are_whole || is_marked && !it.contains(' '))
    };
    let are_choices = are_whole
        && others.len() > 1
        && HashSet::from_iter(&numbers).len() <= FEW_NUMBERS
        && 20 * others.len() >= values.len();
    others.iter().filter(is_code).nth(1).or(others.first().filter(|_| are_choices)).copied()
}

//! One answer for each row of a request or a file.

use engine::{ApiError, AppError, InputError, Lines, PredictOptions, Reply, Request, WriteRow};
use serde_json::Value;

use super::{Row, Schema};

/// The most rows that one request may have scored. It holds up the speed layer's changes meanwhile.
const MAX_QUERY_ROWS: usize = 100_000;

/// Answers each row of a request's body with some text.
pub(crate) fn answer_each(
    schema: &Schema,
    request: &Request,
    answer: impl Fn(Row) -> String,
) -> Result<Reply, ApiError> {
    collect_each(schema, request, answer).map(Reply::strings)
}

/// Answers each row of a request's body. A blank line among them would shift the answers.
pub(crate) fn collect_each<T>(
    schema: &Schema,
    request: &Request,
    mut answer: impl FnMut(Row) -> T,
) -> Result<Vec<T>, ApiError> {
    let mut answers = Vec::new();
    request.each_part(|lines| {
        let mut last = None;
        Ok(schema.each_query(lines, &[], |line, row, _| {
            if let Some(blank) = last.replace(line).map(|last| last + 1).filter(|&due| due < line) {
                return Err(InputError::at(blank, "a blank line has no answer"));
            }
            if answers.len() == MAX_QUERY_ROWS {
                return Err(InputError::at(
                    line,
                    format_args!(
                        "more than the limit of {MAX_QUERY_ROWS} rows; use `gemsbok predict`"
                    ),
                ));
            }
            answers.push(answer(row));
            Ok(())
        })?)
    })?;
    Ok(answers)
}

/// `gemsbok predict`: writes the columns to keep, and then the named values that `answer` adds for
/// the row. It must give the same names each time.
pub(crate) fn write_each<'n>(
    schema: &Schema,
    input: Option<&mut Lines>,
    options: &PredictOptions,
    write: WriteRow,
    mut answer: impl FnMut(Row, &mut Vec<(&'n str, Value)>),
) -> Result<(), AppError> {
    let lines =
        input.ok_or_else(|| AppError::new("give a FILE of rows, or - for standard input"))?;
    let (mut header, mut answers) = (None, Vec::new());
    Ok(schema.each_query(lines, &options.keep, |_, row, kept| {
        answer(row, &mut answers);
        let header = header.get_or_insert_with(|| {
            // The answers have the first claim to their names.
            let names = answers.iter().map(|(name, _)| *name);
            let mut names = distinct_names(names.chain(kept.iter().map(|(name, _)| name.as_str())));
            names.rotate_right(kept.len());
            names
        });
        let copies = kept.iter().map(|(_, text)| Value::from(text.as_str()));
        let values = copies.chain(answers.drain(..).map(|(_, value)| value));
        write(&Vec::from_iter(header.iter().map(String::as_str).zip(values)))
            .map_err(InputError::new)
    })?)
}

/// The names, where one that repeats gets `_2`, `_3` and so on.
pub(crate) fn distinct_names(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut names: Vec<String> = names.into_iter().map(Into::into).collect();
    let (given, mut used) =
        (foldhash::HashSet::from_iter(names.clone()), foldhash::HashSet::default());
    for name in &mut names {
        if !used.insert(name.clone()) {
            let mut others = (2..=usize::MAX).map(|number| format!("{name}_{number}"));
            let free = others.find(|it| !given.contains(it) && used.insert(it.clone()));
            *name = free.expect("some number is free");
        }
    }
    names
}

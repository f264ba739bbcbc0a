//! Finds the rows of a JSON document, which need not have a line each.

use serde::de::IgnoredAny;

/// How the rows of some JSON are laid out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// One on each line.
    Lines,
    /// Anyhow, and at present inside an array of rows or not.
    Document { is_in_array: bool },
}

/// What comes next in a document.
pub(super) enum Step {
    /// A row of this length.
    Row(usize),
    /// So many bytes between rows.
    Skip(usize),
    /// More text is needed to tell.
    More,
}

/// The layout of the JSON that `start` begins, if it is any. A header such as `[id],[name]` is none.
pub(super) fn layout(start: &str) -> Option<Layout> {
    let start = start.trim_start();
    let inner = start.get(1..)?.trim_start();
    let first_line = start.split(['\n', '\r']).next()?;
    let is_whole = || serde_json::from_str::<IgnoredAny>(first_line).is_ok();
    let document = Layout::Document { is_in_array: false };
    match start.as_bytes()[0] {
        b'[' if inner.starts_with(['{', '[', ']']) => Some(document),
        b'[' => is_whole().then_some(Layout::Lines),
        b'{' if !inner.starts_with(['"', '}']) => None,
        b'{' => Some(if is_whole() { Layout::Lines } else { document }),
        _ => None,
    }
}

/// `text` is the rest of the document, as far as it has been read.
pub(super) fn step(text: &str, is_in_array: &mut bool) -> Result<Step, String> {
    let between = text.len() - text.trim_start_matches([' ', '\t', '\n', '\r', ',']).len();
    match (text.as_bytes().first(), *is_in_array) {
        _ if between > 0 => Ok(Step::Skip(between)),
        (None, _) => Ok(Step::More),
        (Some(b'['), false) | (Some(b']'), true) => {
            *is_in_array = !*is_in_array;
            Ok(Step::Skip(1))
        }
        (Some(b'{' | b'['), _) => {
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
            match values.next() {
                Some(Ok(_)) => Ok(Step::Row(values.byte_offset())),
                // A number that is cut after its point counts as wrong, not as unfinished.
                Some(Err(error)) if !error.is_eof() && !ends_within_number(text, &error) => {
                    Err(format!("not valid JSON: {error} of this row"))
                }
                _ => Ok(Step::More),
            }
        }
        _ => Err("each row of JSON must be an object or an array".into()),
    }
}

fn ends_within_number(text: &str, error: &serde_json::Error) -> bool {
    let last_line = text.rsplit('\n').next().unwrap_or(text);
    error.line() == text.split('\n').count() && error.column() >= last_line.len()
}

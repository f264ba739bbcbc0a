//! One row of delimited text as its fields, and back.

use std::borrow::Cow;

use engine::BadRecord;
use serde_json::Value;

use super::quotes::{Broken, unescape, unquote};

/// How a row is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    /// Oryx's messages: commas, quotes, and backslashes that escape.
    Message,
    /// A user's file with this separator. Blanks around a field are no part of it.
    File(&'static str),
}

impl Syntax {
    /// Gives `take` each field, and returns how many there are.
    #[inline(always)]
    pub fn split<'a, E: From<Broken>>(
        self,
        row: &'a str,
        mut take: impl FnMut(usize, Cow<'a, str>) -> Result<(), E>,
    ) -> Result<usize, E> {
        let (separator, escapes) = match self {
            Self::Message => (",", true),
            Self::File(separator) => (separator, false),
        };
        let (mut start, mut scanned, mut count) = (0, 0, 0);
        while let &[only] = separator.as_bytes()
            && let Some(mut ends) = super::scan::separators(row.as_bytes(), scanned, only)
        {
            // The row's end also ends a field.
            ends |= 1_u64.unbounded_shl((row.len() - scanned).min(64) as u32);
            while ends != 0 {
                let end = scanned + ends.trailing_zeros() as usize;
                let plain = &row[start..end];
                take(count, if escapes { plain } else { trim(plain) }.into())?;
                (start, count, ends) = (end + 1, count + 1, ends & (ends - 1));
            }
            scanned += 64;
            if start > row.len() {
                return Ok(count);
            }
        }
        let mut rest = &row[start..];
        loop {
            let end = find(rest, separator);
            let plain = &rest[..end];
            let plain = if escapes { plain } else { trim(plain) };
            let is_quoted = plain.starts_with('"') && separator != "::";
            let (field, end) = if escapes && (is_quoted || plain.as_bytes().contains(&b'\\')) {
                unescape(rest).map(|(field, end)| (field.into(), end))?
            } else if is_quoted {
                match unquote(rest, separator.as_bytes()[0]) {
                    // Tab-separated files seldom quote, so there a stray quote is text.
                    Err(_) if separator == "\t" => (plain.into(), end),
                    unquoted => unquoted?,
                }
            } else {
                (plain.into(), end)
            };
            take(count, field)?;
            count += 1;
            match rest.get(end + separator.len()..) {
                Some(after) => rest = after,
                None => return Ok(count),
            }
        }
    }
}

/// Fields are short, so a plain loop beats a vectorised search.
#[inline(always)]
fn find(text: &str, separator: &str) -> usize {
    match separator.as_bytes() {
        [only] => text.bytes().position(|byte| byte == *only),
        _ => text.find(separator),
    }
    .unwrap_or(text.len())
}

#[inline(always)]
pub(crate) fn trim(text: &str) -> &str {
    let is_plain = |byte: Option<u8>| byte.is_some_and(|byte| byte.is_ascii_graphic());
    if is_plain(text.bytes().next()) && is_plain(text.bytes().next_back()) {
        text
    } else {
        text.trim()
    }
}

#[inline]
pub(super) fn split<'a>(
    syntax: Syntax,
    text: &'a str,
    fields: &mut Vec<Cow<'a, str>>,
) -> Result<(), Broken> {
    fields.clear();
    let take = |_, field| {
        fields.push(field);
        Ok(())
    };
    syntax.split(text, take).map(drop)
}

pub(super) fn fields_of(syntax: Syntax, text: &str) -> Result<Vec<Cow<'_, str>>, Broken> {
    let mut fields = Vec::new();
    split(syntax, text, &mut fields).map(|()| fields)
}

/// Gives `take` each field of a message of the input topic, which is CSV or a JSON array.
#[inline(always)]
pub(crate) fn split_message<'a>(
    message: &'a str,
    mut take: impl FnMut(usize, Cow<'a, str>) -> Result<(), BadRecord>,
) -> Result<usize, BadRecord> {
    if !is_json_array(message) {
        // Only the first row counts, and a producer may have left its ending on.
        return Syntax::Message.split(message.trim_end_matches(['\n', '\r']), take);
    }
    let values: Vec<Value> = serde_json::from_str(message)
        .map_err(|error| BadRecord::new(format_args!("not a JSON array: {error}")))?;
    let count = values.len();
    for (at, value) in values.into_iter().enumerate() {
        let text = match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            Value::Array(_) | Value::Object(_) => {
                return Err(BadRecord::new("a JSON array's fields must not be nested"));
            }
            scalar => scalar.to_string(),
        };
        take(at, text.into())?;
    }
    Ok(count)
}

fn is_json_array(row: &str) -> bool {
    row.starts_with('[') && row.ends_with(']')
}

/// Appends a field to a message, so that [`split_message`] and Oryx read it back unchanged.
#[inline]
pub(crate) fn push_field(message: &mut String, field: &str) {
    let is_special = |byte| matches!(byte, b',' | b'"' | b'\\' | b'\n' | b'\r');
    if !field.bytes().any(is_special) && !field.starts_with('[') {
        return message.push_str(field);
    }
    let escaped =
        field.replace('\\', r"\\").replace('"', "\"\"").replace('\n', r"\n").replace('\r', r"\r");
    message.extend(["\"", &escaped, "\""]);
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    fn fields(syntax: Syntax, row: &str) -> Result<Vec<String>, Broken> {
        let mut all = Vec::new();
        let take = |_, field: Cow<str>| {
            all.push(field.into_owned());
            Ok(())
        };
        syntax.split(row, take).map(|_| all)
    }

    #[test]
    fn each_syntax_reads_its_quotes_and_blanks() {
        assert_eq!(
            fields(Syntax::Message, r#" a\,b,"c""\n",\x,"#).unwrap(),
            [" a,b", "c\"\n", r"\x", ""]
        );
        assert_eq!(fields(Syntax::File(";"), r#" a\ ; " b;" ;"#).unwrap(), [r"a\", " b;", ""]);
        assert_eq!(fields(Syntax::File("\t"), "\"Weird\" Al\t1").unwrap(), ["\"Weird\" Al", "1"]);
        assert_eq!(fields(Syntax::File("::"), "a:b::\"c").unwrap(), ["a:b", "\"c"]);
        assert_eq!(fields(Syntax::File(","), "a,\"b"), Err(Broken::Unclosed));
        assert_eq!(fields(Syntax::File(","), "\"a\"b,c"), Err(Broken::AfterQuote));
    }

    #[test]
    fn a_quoted_field_is_read_only_if_blanks_alone_follow_it() {
        let mut random = Random::new(1);
        for separator in [",", ";"].into_iter().cycle().take(2_000) {
            let letters = ['a', ' ', ',', ';', '"', '\\', '\n', '\r', 'é', '\u{feff}'];
            let field = String::from_iter((0..random.below(6)).map(|_| letters[random.below(10)]));
            let open = format!(" \"{}", field.replace('"', "\"\""));
            let read = |rest: &str| {
                fields(Syntax::File(separator), &(open.clone() + &rest.replace('|', separator)))
            };
            assert_eq!(read("\"").unwrap(), [&*field]);
            assert_eq!(read("\" \u{a0}|b").unwrap(), [&*field, "b"]);
            assert_eq!(read("|b"), Err(Broken::Unclosed));
            for stray in ["\"x", "\"x\"|b", "\" \"\""] {
                assert_eq!(read(stray), Err(Broken::AfterQuote), "{open}{stray}");
            }
        }
    }

    #[test]
    fn a_row_of_any_length_splits_alike_before_and_after_a_quote() {
        for length in 0..200 {
            let plain = String::from_iter("é,,abc,d".chars().cycle().take(length));
            let expected: Vec<_> = plain.split(',').collect();
            assert_eq!(fields(Syntax::Message, &plain).unwrap(), expected);
            let quoted = fields(Syntax::File(","), &format!("{plain},\"x,y\",{plain}")).unwrap();
            assert_eq!(quoted, [&expected[..], &["x,y"], &expected[..]].concat());
        }
    }

    #[test]
    fn any_fields_round_trip_and_no_row_panics() {
        let mut random = Random::new(1);
        let mut text = || {
            String::from_iter(
                (0..random.below(7))
                    .map(|_| "a ,\"\\\n\r[]:;\té".chars().nth(random.below(13)).unwrap()),
            )
        };
        for _ in 0..5_000 {
            let (given, mut message) = ([text(), text(), "1".into()], String::new());
            for field in &given {
                push_field(&mut message, field);
                message.push(',');
            }
            assert_eq!(fields(Syntax::Message, &message[..message.len() - 1]).unwrap(), given);
            for syntax in
                [Syntax::Message, Syntax::File(","), Syntax::File("\t"), Syntax::File("::")]
            {
                assert!(
                    fields(syntax, &(text() + &text())).map_or(true, |fields| !fields.is_empty())
                );
            }
        }
    }
}

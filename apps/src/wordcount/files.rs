//! Turns a user's file into lines of words.

use engine::{BadRecord, ColumnPreview, Format, InputError, Lines, Spool};

use super::record::Words;
use crate::delimited::{Reader, kind_of, preview};

const SHOWN_LINES: usize = 3;

pub(super) fn read(lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
    let mut store = |number, text: &str, line: Result<&str, BadRecord>| match line
        .and_then(|line| Words::parse(line).map(|_| line))
    {
        Ok("") => Ok(()),
        Ok(line) => spool.accept(line),
        Err(cause) => spool.refuse(number, text, cause),
    };
    if lines.format() != Format::Text {
        // The words of a table's row are those of all its cells.
        let mut reader = Reader::open(lines, 32, None)?;
        let (header, width) = (reader.take_header(|_, _| false), reader.width());
        let rows = reader.take_sample();
        let show =
            |at| preview((header.as_deref(), &rows), at, ("words", kind_of(&rows, at)), |_| None);
        reader.lines.preview(|| (0..width).map(show).collect())?;
        return reader.for_each(|number, text, cells| {
            let line = cells.map(|cells| cells.join(" ").replace(['\n', '\r'], " "));
            store(number, text, line.as_deref().map(str::trim).map_err(BadRecord::clone))
        });
    }
    let mut values = Vec::new();
    while values.len() < SHOWN_LINES
        && let Some(line) = lines.next_line()?
    {
        store(line.number, line.text, Ok(line.text))?;
        values.extend(Some(line.text.to_owned()).filter(|it| !it.is_empty()));
    }
    lines.preview(|| {
        vec![ColumnPreview { column: "line".into(), role: "words", kind: "text", values }]
    })?;
    while let Some(line) = lines.next_line()? {
        store(line.number, line.text, Ok(line.text))?;
    }
    Ok(())
}

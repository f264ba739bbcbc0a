//! A file of rows, open at the first one.

use engine::{BadRecord, InputError, Lines};

use super::header::Header;
use super::layout::{LEFT_OUT, Layout};
use super::totals::Totals;
use super::{Kind, Schema};
use crate::delimited::{RawRow, Reader, name_list};

/// The rows that show how numbers and dates are written.
const SAMPLE_ROWS: usize = 200;

pub(super) struct TableFile<'a, 'b> {
    pub reader: Reader<'a, 'b>,
    pub header: Option<Header>,
    layout: Layout<'a>,
}

impl<'a, 'b> TableFile<'a, 'b> {
    pub fn open(
        schema: &'a Schema,
        lines: &'a mut Lines<'b>,
        is_query: bool,
    ) -> Result<Self, InputError> {
        let mut reader = Reader::open(lines, SAMPLE_ROWS, Some(schema.width))?;
        let header = Header::take(&mut reader, schema, is_query)?;
        let layout = Layout::new(schema, &mut reader, header.as_ref(), is_query)?;
        Ok(Self { reader, header, layout })
    }

    /// Shows the columns, and names those that are neither in the schema nor `kept`, and a predictor
    /// that is absent.
    pub fn introduce(&mut self, kept: &[usize]) -> Result<(), InputError> {
        let (rows, lines) = (self.reader.take_sample(), &mut *self.reader.lines);
        let Schema { time, names, kinds, .. } = self.layout.schema;
        if let Some(header) = &self.header {
            let name = |at: usize| match header.names[at].as_str() {
                "" => format!("number {at}"),
                name => name.to_owned(),
            };
            let unknown = Vec::from_iter(
                header.unknown().into_iter().filter(|at| !kept.contains(at)).map(name),
            );
            if !unknown.is_empty() {
                lines.warn(format_args!(
                    "left out the unknown column{} {}; to add one, append it to \
                     oryx.input-schema.feature-names or, if those were inferred, give the app's command \
                     a file of new rows that has it, with the same --dir",
                    if unknown.len() == 1 { "" } else { "s" },
                    name_list(&unknown)
                ));
            }
            if let Some(time) =
                time.filter(|&it| kinds[it] == Kind::Numeric && header.order[it].is_none())
            {
                lines.warn(format_args!(
                    "it lacks the predictor {:?}, which counts as missing",
                    names[time]
                ));
            }
        }
        let names = self.header.as_ref().map_or(names, |header| &header.names);
        lines.preview(|| self.layout.preview(names, &rows))
    }

    /// Visits each row with its line, its text, and the checked message that stands for it.
    pub fn each_message(
        mut self,
        mut visit: impl FnMut(u64, &str, Result<&str, BadRecord>) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let layout = &self.layout;
        let convert = |row: RawRow, totals: &mut Totals, message: &mut String| {
            layout.convert(row, totals, message)
        };
        let totals = self.reader.convert(convert, |line, text, message| match message {
            Ok(LEFT_OUT) => Ok(()),
            message => visit(line, text, message),
        })?;
        totals
            .warnings()
            .into_iter()
            .filter(|_| !layout.is_query)
            .for_each(|it| self.reader.lines.warn(it));
        Ok(())
    }
}

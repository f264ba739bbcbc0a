//! How the rows of one file become messages.

use std::borrow::Cow;
use std::ops::Range;

use engine::{BadRecord, ColumnPreview, Format, InputError};

use super::header::Header;
use super::row::is_missing;
use super::totals::Totals;
use super::{Kind, Schema, dates};
use crate::delimited::{
    DateOrder, DecimalMark, RawRow, Reader, each_plain_field, is_total_label, kind_of,
    leading_decimals, parse_date, parse_number, preview, push_field, short_decimal, trim,
};

/// Later rows are only checked, which takes a fifth of the time of reading and adding their numbers.
const SUMMED_ROWS: u64 = 10_000;

pub(super) struct Layout<'a> {
    pub schema: &'a Schema,
    pub is_query: bool,
    has_header: bool,
    width: usize,
    /// For each of the schema's columns: where it stands, and how it is written.
    columns: Vec<(Option<usize>, Notation)>,
    /// Whether a row with no quotes, blanks or units is its own message.
    is_as_stored: bool,
    /// Whether the format vouches for that.
    is_typed: bool,
    /// The first column of text, where a row of totals has its label.
    label: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Text,
    Number(DecimalMark),
    Date(DateOrder),
    /// A weight or a time that is no predictor.
    Role(DecimalMark, DateOrder),
}

/// The message of a row of totals. Any other has its line breaks escaped.
pub(super) const LEFT_OUT: &str = "\n";

impl<'a> Layout<'a> {
    pub fn new(
        schema: &'a Schema,
        reader: &mut Reader,
        header: Option<&Header>,
        is_query: bool,
    ) -> Result<Self, InputError> {
        let (width, order) = match header {
            Some(header) => (header.names.len(), header.order.clone()),
            None => (schema.width, (0..schema.width).map(Some).collect()),
        };
        let places = |keeps: &dyn Fn(usize) -> bool| {
            Vec::from_iter((0..schema.width).filter(|&it| keeps(it)).filter_map(|it| order[it]))
        };
        let has_role = |column| [schema.weight, schema.time].contains(&Some(column));
        let is_number = |column: usize| {
            schema.kinds[column] == Kind::Numeric && !schema.is_date(column) || has_role(column)
        };
        let numbers = places(&is_number);
        let marks = foldhash::HashMap::from_iter(
            numbers.iter().zip(reader.decimal_marks(&numbers, schema.decimal_marks)),
        );
        let dates = places(&|column| schema.is_date(column) || schema.time == Some(column));
        let date_order = reader.date_order(&dates, schema.date_orders)?;
        let notation = |(column, at): (usize, &Option<usize>)| match at
            .and_then(|at| marks.get(&at))
        {
            _ if schema.is_date(column) => (*at, Notation::Date(date_order)),
            Some(&mark) if schema.kinds[column] == Kind::Numeric => (*at, Notation::Number(mark)),
            Some(&mark) => (*at, Notation::Role(mark, date_order)),
            None => (*at, Notation::Text),
        };
        let columns = Vec::from_iter(order.iter().enumerate().map(notation));
        let is_simple = |(column, &(at, notation)): (usize, &(Option<usize>, Notation))| {
            let is_plain = matches!(notation, Notation::Number(mark) if mark != DecimalMark::Comma);
            at == Some(column) && (is_plain || notation == Notation::Text)
        };
        Ok(Self {
            schema,
            is_query,
            has_header: header.is_some(),
            is_as_stored: reader.separator() == Some(",")
                && width == schema.width
                && columns.iter().enumerate().all(is_simple),
            is_typed: columns
                .iter()
                .zip(0..)
                .all(|(it, at)| it.1 == Notation::Text || reader.lines.holds_numbers(at))
                && reader.lines.format() == Format::Parquet,
            label: columns.iter().position(|(_, notation)| *notation == Notation::Text),
            width,
            columns,
        })
    }

    #[inline]
    pub fn convert(
        &self,
        row: RawRow,
        totals: &mut Totals,
        message: &mut String,
    ) -> Result<(), BadRecord> {
        let (line, text, may_be_total) = (row.line, row.text, row.is_last && !self.is_query);
        if line > SUMMED_ROWS && !may_be_total && self.is_own_message(text) {
            totals.count_row();
            message.push_str(text);
            return Ok(());
        }
        let fields = row.fields()?;
        if may_be_total && self.is_total(fields, line, totals) {
            message.push_str(LEFT_OUT);
            return Ok(());
        }
        if fields.len() != self.width && (self.has_header || !self.schema.takes_width(fields.len()))
        {
            return Err(self.schema.wrong_width(fields.len(), self.width, !self.has_header));
        }
        let (sums, mut has_label) = (totals.begin_row(self.columns.len()), false);
        for (column, &(at, notation)) in self.columns.iter().enumerate() {
            message.extend((column > 0).then_some(','));
            let field = at.and_then(|at| fields.get(at)).map_or("", |field| field);
            let plain = self.plain(column, notation, field)?;
            if let Notation::Number(_) = notation {
                let number = self.schema.number(column, &plain)?;
                sums[column] += if number.is_nan() { 0.0 } else { number };
                message.push_str(trim(&plain));
            } else {
                has_label |= self.label == Some(column) && is_total_label(field);
                push_field(message, &plain);
            }
        }
        if has_label {
            totals.note_label(line);
        }
        Ok(())
    }

    /// Checks a row in place. Most large files have only such rows.
    #[inline]
    fn is_own_message(&self, row: &str) -> bool {
        if !self.is_as_stored || self.is_typed {
            return self.is_as_stored && memchr::memchr(b'"', row.as_bytes()).is_none();
        }
        let is_sound = |column: usize, span: Range<usize>| match self.columns.get(column) {
            Some((_, Notation::Text)) => {
                let field = &row[span];
                trim(field).len() == field.len()
                    && !(self.label == Some(column) && is_total_label(field))
            }
            Some(_) => short_decimal(row.as_bytes(), span.clone())
                .or_else(|| Schema::plain_number(&row[span]))
                .is_some(),
            None => false,
        };
        each_plain_field(row, leading_decimals(row.as_bytes()), is_sound) == Some(self.width)
    }

    /// A field as a message has it.
    #[inline]
    fn plain<'f>(
        &self,
        column: usize,
        notation: Notation,
        field: &'f str,
    ) -> Result<Cow<'f, str>, BadRecord> {
        match notation {
            Notation::Text => Ok(if trim(field).is_empty() { "" } else { field }.into()),
            Notation::Number(mark) => mark.plain(field),
            Notation::Date(order) => Ok(self
                .schema
                .date(column, field, order)?
                .map(dates::iso)
                .unwrap_or_default()
                .into()),
            Notation::Role(mark, order) => match mark.plain(field)? {
                number if parse_number(&number).is_some() => Ok(number),
                other => Ok(parse_date(field, order)?.map_or(other, |it| dates::iso(it).into())),
            },
        }
    }

    fn is_total(&self, fields: &[Cow<str>], line: u64, totals: &mut Totals) -> bool {
        let (mut numbers, mut has_label, mut is_misplaced) = (Vec::new(), false, false);
        for (column, &(at, notation)) in self.columns.iter().enumerate() {
            let Some(field) = at.and_then(|at| fields.get(at)) else { continue };
            if is_total_label(field) {
                has_label = true;
                is_misplaced |= self.schema.kinds[column] != Kind::Categorical;
            } else if let Notation::Number(mark) = notation
                && !is_missing(field, Kind::Numeric)
            {
                numbers.extend(
                    mark.plain(field).ok().and_then(|it| parse_number(&it)).map(|it| (column, it)),
                );
            }
        }
        totals.leaves_out(line, &numbers, has_label, is_misplaced)
    }

    pub fn preview(&self, names: &[String], rows: &[Vec<String>]) -> Vec<ColumnPreview> {
        let schema = self.schema;
        let own = self
            .columns
            .iter()
            .enumerate()
            .filter_map(|(column, it)| Some((it.0?, (column, it.1))));
        let own = foldhash::HashMap::from_iter(own);
        let show = |at: usize| {
            let own = own.get(&at).copied();
            let column = own.map(|(column, _)| column);
            let kind = column.map_or(Kind::Ignored, |it| schema.kinds[it]);
            let roles =
                [(schema.target, "target"), (schema.weight, "weight"), (schema.time, "time")];
            let role =
                roles.into_iter().find(|(it, _)| it.is_some() && *it == column).map(|it| it.1);
            let role = role.unwrap_or(if kind == Kind::Ignored { "ignored" } else { "feature" });
            let kind = match kind {
                Kind::Ignored => kind_of(rows, at),
                Kind::Categorical => "category",
                _ if column.is_some_and(|it| schema.is_date(it)) => "date",
                _ => "number",
            };
            let understand =
                |value: &str| Some(self.plain(own?.0, own?.1, value).ok()?.into_owned());
            preview((Some(names), rows), at, (role, kind), understand)
        };
        (0..self.width).map(show).collect()
    }
}

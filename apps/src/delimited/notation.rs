//! Works out how a file writes its numbers and its dates.

use engine::{Format, InputError};

use super::dates::DateOrder;
use super::numbers::{DecimalMark, is_number};
use super::preview::kind_of;
use super::reader::{MAX_AHEAD_BYTES, Reader, column};

impl Reader<'_, '_> {
    /// The decimal mark of each of some `columns`: the one that is set, or else what its own numbers
    /// or the others' show, or else the one that is `usual`.
    pub fn decimal_marks(
        &mut self,
        columns: &[usize],
        [set, usual]: [DecimalMark; 2],
    ) -> Vec<DecimalMark> {
        use DecimalMark::*;
        let is_typed = self.lines.format() != Format::Text || self.separator().is_none();
        // A typed number has a point, and so do those between commas, unless they show otherwise.
        let tempered = |mark, is_doubtful| if mark == Comma && is_doubtful { Either } else { mark };
        if set != Unknown {
            return vec![tempered(set, is_typed); columns.len()];
        }
        let own = Vec::from_iter(
            columns.iter().map(|&at| DecimalMark::shown_by(column(&self.sample, at))),
        );
        // Columns that are not used show the file's style too. Only a doubtful value needs them.
        let is_doubtful = |(&at, own): (&usize, &DecimalMark)| {
            *own == Unknown && column(&self.sample, at).any(|it| it.contains([',', '.']))
        };
        let others = if columns.iter().zip(&own).any(is_doubtful) { 0..self.width() } else { 0..0 };
        let others = others.filter(|&at| kind_of(&self.sample, at) == "number");
        let shown = Vec::from_iter(
            others
                .map(|at| DecimalMark::shown_by(column(&self.sample, at)))
                .chain(own.iter().copied()),
        );
        let shared = match (shown.contains(&Point), shown.contains(&Comma)) {
            (true, false) => Point,
            (false, true) => Comma,
            _ if usual != Unknown => usual,
            _ if self.separator() == Some(";") => Either,
            _ => Unknown,
        };
        let may_group =
            |&at: &usize| column(&self.sample, at).find(|it| it.contains('.') && is_number(it));
        let doubtful = columns.iter().zip(&own).filter(|(_, own)| **own == Unknown);
        if shared == Either
            && let Some(value) = doubtful.map(|(at, _)| at).find_map(may_group)
        {
            self.lines.warn(format_args!(
                "the point in {value} is taken as decimal; if it groups thousands, set -D oryx.input.decimal-mark=comma"
            ));
        }
        let shared = tempered(shared, is_typed || self.separator() == Some(","));
        own.into_iter()
            .map(|own| if own == Unknown { shared } else { tempered(own, is_typed) })
            .collect()
    }

    /// The order that is set, or else what the dates in these `columns` show, or else the `usual` one.
    /// Dates that rise through a month's first 12 days show none, so it may read far ahead.
    pub fn date_order(
        &mut self,
        columns: &[usize],
        [set, usual]: [DateOrder; 2],
    ) -> Result<DateOrder, InputError> {
        let values = || columns.iter().flat_map(|&at| column(&self.sample, at));
        if set != DateOrder::Unknown || !values().any(DateOrder::matters_to) {
            return Ok(if set == DateOrder::Unknown { usual } else { set });
        }
        let mut shown = Vec::from_iter(values().filter_map(DateOrder::shown_by));
        let (mut next, mut bytes) = (self.sample.len(), 0);
        while shown.is_empty() && bytes < MAX_AHEAD_BYTES && self.reach(next)? {
            let fields = self.splitter.fields_of(&self.ahead[next].1);
            shown.extend(columns.iter().filter_map(|&at| DateOrder::shown_by(fields.get(at)?)));
            (bytes, next) = (bytes + self.ahead[next].1.len(), next + 1);
        }
        shown.dedup();
        Ok(match shown[..] {
            [] => usual,
            [only] => only,
            _ => DateOrder::Unknown,
        })
    }
}

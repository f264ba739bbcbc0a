//! A table's history as typed columns.

use std::borrow::Cow;

use engine::{AppError, Cell, CellKind, Export, History};

use super::row::is_missing;
use super::{Kind, Schema};
use crate::delimited::{parse_number, split_message, trim};

impl Schema {
    /// For [`engine::App::export_history`]. A column that is not used is text, as it was given.
    pub fn export(&self, history: &History, out: &mut Export) -> Result<(), AppError> {
        let kind = |column: usize| match self.kinds[column] {
            _ if self.is_date(column) => CellKind::Time,
            Kind::Numeric => CellKind::Number,
            _ if self.weight == Some(column) => CellKind::Number,
            _ => CellKind::Text,
        };
        let kinds = Vec::from_iter((0..self.width).map(kind));
        let names = self.own_names().iter().map(String::as_str);
        out.columns(&Vec::from_iter(names.zip(kinds.iter().copied())))?;
        self.state_options(out);
        history.for_each(|event| {
            let mut fields = Vec::<Cow<str>>::new();
            split_message(event.record, |_, field| {
                fields.push(field);
                Ok(())
            })?;
            let mut cells = vec![Cell::Missing; self.width];
            for (column, (cell, field)) in cells.iter_mut().zip(&fields).enumerate() {
                let known = match (kinds[column], trim(field)) {
                    (CellKind::Time, date) => {
                        self.date(column, date, self.date_orders[1])?.map(Cell::Time)
                    }
                    (CellKind::Number, weight) if self.weight == Some(column) => {
                        parse_number(weight).filter(|it| it.is_finite()).map(Cell::Number)
                    }
                    (CellKind::Number, number) => Some(self.number(column, number)?)
                        .filter(|it| !it.is_nan())
                        .map(Cell::Number),
                    (_, text) => (!is_missing(text, Kind::Categorical)).then_some(Cell::Text(text)),
                };
                *cell = known.unwrap_or(Cell::Missing);
            }
            out.row(&cells, event.arrived_ms)
        })
    }

    /// The options with which inference gives this schema again.
    fn state_options(&self, out: &mut Export) {
        let name = |column: usize| match &self.names[column] {
            name if name.contains(',') || name.trim() != name => column.to_string(),
            name => name.clone(),
        };
        let roles = [("--target", self.target), ("--weight", self.weight), ("--time", self.time)];
        for (option, column) in roles {
            column.into_iter().for_each(|column| out.needs_option(option, &name(column)));
        }
        let is_id_like = |column: usize| self.is_date(column) || self.included.contains(&column);
        for (option, kind) in [
            ("--categorical", Kind::Categorical),
            ("--ignore", Kind::Ignored),
            ("--include", Kind::Numeric),
        ] {
            let is_listed =
                |&it: &usize| self.kinds[it] == kind && (kind != Kind::Numeric || is_id_like(it));
            let names = Vec::from_iter((0..self.width).filter(is_listed).map(name));
            if !names.is_empty() {
                out.needs_option(option, &names.join(","));
            }
        }
    }
}

//! Splits the rows of one file, whether they are delimited or JSON.

use std::borrow::Cow;

use engine::BadRecord;

use super::fields::{Syntax, split};
use super::json;

pub(super) enum Splitter {
    Delimited(&'static str),
    Json(json::Names),
}

impl Splitter {
    #[inline]
    pub fn split<'a>(&self, row: &'a str, fields: &mut Vec<Cow<'a, str>>) -> Result<(), BadRecord> {
        match self {
            Self::Delimited(separator) => Ok(split(Syntax::File(separator), row, fields)?),
            Self::Json(names) => names.split(row, fields),
        }
    }

    /// A broken row has no fields.
    pub fn fields_of(&self, row: &str) -> Vec<String> {
        let mut fields = Vec::new();
        match self.split(row, &mut fields) {
            Ok(()) => fields.into_iter().map(Cow::into_owned).collect(),
            Err(_) => Vec::new(),
        }
    }

    pub fn separator(&self) -> Option<&'static str> {
        match self {
            Self::Delimited(separator) => Some(separator),
            Self::Json(_) => None,
        }
    }
}

//! What the apps' PMML has in common: the document, its lists and its columns.

mod read;
mod write;

pub(crate) use self::read::{
    Fields, child, children, columns, list, model, number, parse, unsupported,
};
pub(crate) use self::write::{Attribute, Writer};

//! What the apps' PMML has in common: the document, its numbers and its lists.

mod read;
mod write;

pub(crate) use self::read::{child, children, list, model, number, parse, unsupported};
pub(crate) use self::write::{Attribute, Writer};

//! A shop's items: their titles, tags and attributes, the files and routes that set them, and the
//! indexes that find them.

mod alike;
mod attributes;
mod build;
mod columns;
mod file;
mod index;
mod items;
mod patch;
mod routes;
mod words;

pub(crate) use self::alike::alike;
pub(crate) use self::attributes::Range;
pub(crate) use self::build::for_build;
pub(crate) use self::columns::Settings;
pub(crate) use self::file::read;
pub(crate) use self::index::{ItemIndex, TagFilter};
pub(crate) use self::items::{Catalogue, Meta};
pub(crate) use self::routes::routes;
pub(crate) use self::words::search_words;

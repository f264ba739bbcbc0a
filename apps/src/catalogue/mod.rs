//! A shop's items: their titles and tags, the files and routes that set them, and tag filters.

mod columns;
mod file;
mod items;
mod routes;
mod tag_index;

pub(crate) use self::columns::Settings;
pub(crate) use self::file::read;
pub(crate) use self::items::{Catalogue, Meta};
pub(crate) use self::routes::routes;
pub(crate) use self::tag_index::{TagFilter, TagIndex};

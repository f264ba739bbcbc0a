//! All input ever accepted, as one log: history, and after it what is still in the input topic.

mod archive;
mod reader;
mod start;

pub(crate) use self::archive::archive;
pub(crate) use self::reader::Reader;
pub(crate) use self::start::Start;

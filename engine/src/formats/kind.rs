//! What a file is, by its first bytes and not by its name.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Gzip,
    Zstd,
    Bzip2,
    Zip,
    Parquet,
    /// What it is, and the remedy.
    Unreadable(&'static str),
}

impl Kind {
    pub fn of(start: &[u8]) -> Self {
        let has = |at: usize, bytes: &[u8]| start.get(at..).is_some_and(|it| it.starts_with(bytes));
        let unreadable: [(usize, &[u8], &str); 9] = [
            (0, b"\xd0\xcf\x11\xe0", "an .xls or encrypted workbook; save it as .xlsx or CSV"),
            (0, b"\xfd7zXZ\0", "xz; unpack it first"),
            (0, b"7z\xbc\xaf", "a 7z archive; unpack it first"),
            (0, b"Rar!\x1a", "a RAR archive; unpack it first"),
            (257, b"ustar\0", "a tar archive; unpack it, and give the folder"),
            (257, b"ustar  \0", "a tar archive; unpack it, and give the folder"),
            (0, b"ARROW1\0", "an Arrow or Feather file; write it as Parquet"),
            (0, b"Obj\x01", "an Avro file; write it as Parquet"),
            (0, b"SQLite format 3\0", "an SQLite database; write the table as CSV"),
        ];
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A zstd file may begin with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'B', b'Z', b'h', ..] if has(4, b"1AY&SY") => Self::Bzip2,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            // Text may begin with these letters too, but has no NUL.
            [b'P', b'A', b'R', b'1' | b'E', ..] if start.contains(&0) => Self::Parquet,
            _ => match unreadable.into_iter().find(|(at, bytes, _)| has(*at, bytes)) {
                Some((.., what)) => Self::Unreadable(what),
                None => Self::Text,
            },
        }
    }
}

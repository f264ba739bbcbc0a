//! A folder of parts, as Spark, DuckDB and pandas write a table.

use std::path::{Path, PathBuf};

use super::archive::MAX_FILES;
use super::budget::too_large;
use crate::InputError;

/// Links can make a circle.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub(crate) struct Part {
    pub path: PathBuf,
    /// The path within the folder.
    pub name: String,
}

impl Part {
    /// The same for the same rows, whatever the file is called.
    pub fn hash(&self) -> std::io::Result<String> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(serde_json::json!(partition(&self.name)).to_string().as_bytes());
        hasher.update_reader(std::fs::File::open(&self.path)?)?;
        Ok(hasher.finalize().to_hex()[..32].to_owned())
    }
}

/// The files at any depth, with `part-2` before `part-10`. As in Hadoop, a name that begins with a
/// dot or an underscore is not data.
pub(crate) fn parts_of(folder: &Path) -> Result<Vec<Part>, InputError> {
    let (mut parts, mut folders) = (Vec::new(), vec![(folder.to_owned(), String::new())]);
    let mut entries = 0;
    while let Some((folder, prefix)) = folders.pop() {
        for entry in folder.read_dir().map_err(InputError::new)? {
            let entry = entry.map_err(InputError::new)?;
            let (path, own) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if ["_delta_log", ".hoodie"].contains(&own.as_str()) {
                return Err(InputError::new(
                    "it is a Delta or Hudi table, whose files may hold deleted rows; write it out as Parquet",
                ));
            }
            if own.starts_with(['.', '_']) {
                continue;
            }
            entries += 1;
            if entries > 2 * MAX_FILES || parts.len() == MAX_FILES {
                return Err(too_large(format_args!(
                    "it has more than the limit of {MAX_FILES} files; give its folders one by one"
                )));
            }
            match path.is_dir() {
                true if prefix.matches('/').count() == MAX_DEPTH => {
                    return Err(too_large(format_args!(
                        "its folders go deeper than the limit of {MAX_DEPTH}; check its links"
                    )));
                }
                true => folders.push((path, format!("{prefix}{own}/"))),
                false => parts.push(Part { path, name: format!("{prefix}{own}") }),
            }
        }
    }
    if parts.is_empty() {
        return Err(InputError::new("the folder holds no files"));
    }
    parts.sort_by_cached_key(|part| {
        let runs = part.name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let key = |run: &[u8]| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec());
        Vec::from_iter(runs.map(key))
    });
    Ok(parts)
}

/// The columns that a part's folders stand for, as in `year=2024/part-0.parquet`.
pub(super) fn partition(name: &str) -> Vec<(String, String)> {
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = name.split('/').rev().skip(1).filter_map(|folder| folder.split_once('='));
    let column = |(key, value)| match value {
        "__HIVE_DEFAULT_PARTITION__" => (decode(key), String::new()),
        _ => (decode(key), decode(value)),
    };
    let mut columns = Vec::from_iter(pairs.map(column));
    columns.reverse();
    columns
}

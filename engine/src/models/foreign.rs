//! Models in Oryx's layout: out of a generation and into one.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Coverage, Manifest, Models, Opened, model_file};
use crate::app::Plugin;
use crate::clock::now_ms;
use crate::error::{Error, Result};
use crate::topic::Position;
use crate::{ForeignParts, InputError};

const MAX_MODEL_BYTES: u64 = 1 << 30;

/// Writes a generation into `folder`.
pub(crate) fn export(plugin: &dyn Plugin, opened: &Opened, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
    if let Some((name, bytes)) = model_file(&opened.generation) {
        let path = folder.join(name);
        std::fs::write(&path, bytes).map_err(Error::file("write", &path))?;
    }
    Ok(plugin.export(&opened.generation, folder)?)
}

/// Finds a model's file and reads it. `path` is the file, its folder, or one of Oryx's
/// `model-dir`s, whose newest model is taken. Returns the text and the folder that it lies in.
pub(crate) fn read_model(path: &Path) -> Result<(String, PathBuf)> {
    let refuse = |cause: &dyn std::fmt::Display| InputError::new(cause).in_file(path.display());
    let in_folder = |folder: &Path| {
        ["model.pmml", "model.pmml.gz", "model.json"]
            .map(|name| folder.join(name))
            .into_iter()
            .find(|it| it.is_file())
    };
    let newest = || {
        let folders = path.read_dir().ok()?.flatten();
        let dated = folders.filter_map(|it| {
            Some((it.file_name().to_str()?.parse::<u64>().ok()?, in_folder(&it.path())?))
        });
        dated.max().map(|(_, file)| file)
    };
    let file = if path.is_dir() { in_folder(path).or_else(newest) } else { Some(path.to_owned()) };
    let file = file.ok_or_else(|| refuse(&"it holds no model.pmml"))?;
    let mut bytes = Vec::new();
    let source = std::fs::File::open(&file).and_then(crate::formats::unzipped);
    source
        .and_then(|it| it.take(MAX_MODEL_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|it| refuse(&it))?;
    if bytes.len() as u64 > MAX_MODEL_BYTES {
        return Err(refuse(&format_args!("a model's file may hold {MAX_MODEL_BYTES} bytes")).into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => Err(refuse(&"it is not UTF-8 text; save it as UTF-8").into()),
        (text, ..) => Ok((text.into_owned(), file.parent().unwrap_or(path).to_owned())),
    }
}

/// Serves another program's model as a new generation, which stands for the input before
/// `position` and for so many `imports` of history.
pub(crate) fn import(
    models: &Models,
    plugin: &dyn Plugin,
    model: &str,
    folder: &Path,
    position: Position,
    imports: usize,
) -> Result<u64> {
    let releases = models.releases()?;
    let mut draft = models.draft(0);
    if let Err(refusal) = plugin.import(model, ForeignParts::Folder(folder), &mut draft.1) {
        draft.1.discard()?;
        return Err(InputError::new(refusal).in_file(folder.display()).into());
    }
    let known = releases.entries.last().map(|entry| entry.coverage.clone()).unwrap_or_default();
    let coverage = Coverage {
        created_ms: now_ms(),
        records: known.records + known.position.distance_to(&position),
        position,
        imports,
        rejected: known.rejected,
        imported: true,
    };
    let entry =
        models.seal(draft, Manifest { coverage, ..Manifest::default() }, releases.purged)?;
    let releases = models.update(|releases| {
        releases.held = false;
        releases.add(entry.clone());
        Ok(())
    })?;
    Ok(releases.last_id)
}

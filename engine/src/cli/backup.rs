//! `gemsbok backup`: a consistent copy of a folder that is in use.
//!
//! Storage is copied first and the topics last, so the topics reach at least as far as storage
//! says. If meanwhile they were trimmed past that point, or a listed file went, it starts over.
//! The update topic is left out: the speed layer writes it anew.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::context::{Context, MEMORY_FILE};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::topic::Role;

const ATTEMPTS: usize = 20;

pub(super) fn run(context: &Context, to: &Path) -> Result<()> {
    let source = context.existing_deployment()?;
    let is_elsewhere = |key| context.config.optional::<String>(key).is_ok_and(|it| it.is_some());
    if Role::ALL.iter().any(|&role| !source.address(role).is_embedded())
        || ["batch.storage.data-dir", "batch.storage.model-dir"].into_iter().any(is_elsewhere)
    {
        return Err(Error::usage(
            "backup copies only state that is all under --dir; copy Kafka and other storage with their own tools",
        ));
    }
    if to.read_dir().is_ok_and(|mut files| files.next().is_some()) {
        return Err(Error::usage(format_args!("{} is not empty; name a new folder", to.display())));
    }
    let parent = to.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    fs::create_dir_all(parent).map_err(Error::file("create", parent))?;
    for _ in 0..ATTEMPTS {
        let draft = tempfile::Builder::new()
            .prefix(".backup-")
            .tempdir_in(parent)
            .map_err(Error::file("write in", parent))?;
        if copy(context, &source, draft.path())? {
            fs::rename(draft.path(), to)
                .and_then(|()| File::open(parent)?.sync_all())
                .map_err(Error::file("create", to))?;
            return super::output::print(&format!(
                "Copied {} to {}.\n",
                context.dir.display(),
                to.display()
            ));
        }
    }
    Err(Error::Refused(format!(
        "{} changed during each of {ATTEMPTS} attempts, or lacks a file; check its log",
        context.dir.display()
    )))
}

/// Whether the copy is whole.
fn copy(context: &Context, source: &Deployment, to: &Path) -> Result<bool> {
    let copy_part = |part: &str| match copy_tree(&source.dir.join(part), &to.join(part)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Ok(!source.dir.join(part).exists() && !to.join(part).exists())
        }
        copied => copied.map(|()| true).map_err(Error::file("copy", &source.dir.join(part))),
    };
    for listing in [MEMORY_FILE, "model/register", "model/notes/index", "data/index"] {
        copy_part(listing)?;
    }
    let copy = Deployment::new(&context.config, to)?;
    let (index, notes) = (copy.history.index()?, copy.checkpoints.read()?);
    let releases = copy.models.update(|releases| {
        (releases.updates_from, releases.announced_at) = (0, None);
        Ok(())
    })?;
    let listed = (releases.sound().map(|entry| format!("model/generations/{}", entry.folder)))
        .chain(notes.all_segments().map(|segment| format!("model/notes/files/{}", segment.name)))
        .chain(index.all_segments().map(|segment| format!("data/history/{}", segment.name)))
        .chain(index.keys.iter().map(|file| format!("data/keys/{}", file.name)));
    for part in listed {
        if !copy_part(&part)? || !to.join(&part).exists() {
            return Ok(false);
        }
    }
    // An erasure names a position of the input, so the input goes last.
    let control_start = source.address(Role::Control).copy_into(to)?;
    let input_start = source.address(Role::Input).copy_into(to)?;
    let are_sound = releases.sound().all(|entry| copy.models.open(entry).is_ok());
    Ok(are_sound && control_start <= Some(notes.offset) && input_start <= Some(index.end.get(0)))
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    if from.metadata()?.is_dir() {
        fs::create_dir_all(to)?;
        for name in from
            .read_dir()?
            .map(|entry| entry.map(|entry| entry.file_name()))
            .collect::<io::Result<Vec<_>>>()?
        {
            // An old version of a register, or a file that was being written, may have gone.
            copy_tree(&from.join(&name), &to.join(&name)).or_else(|it| {
                if it.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(it) }
            })?;
        }
    } else {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        fs::copy(from, to)?;
    }
    File::open(to)?.sync_all()
}

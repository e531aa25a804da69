//! A metric's declared artifacts: set aside for the candidates measured last, and kept for one that is accepted.

use std::fs;
use std::path::{Path, PathBuf};

use ascender_actors::model::{Digest, Doing, Fault, Metric, Result};
use walkdir::WalkDir;

use super::guards::Globs;
use crate::files::{if_present, make_parent, sync_folder};
use crate::sandbox::{TREE, Touch, Workspace};

const FOLDER: &str = "artifacts";
/// A candidate is measured again just before it is accepted, so few need wait.
const WAITING: usize = 4;

pub(super) fn set_aside(work: &Path, candidate: Digest, metric: &Metric, workspace: &mut dyn Workspace) -> Result<()> {
    let (globs, shelf) = (Globs::new(&metric.artifacts).map_err(Fault::internal)?, work.join(FOLDER));
    let written = workspace.touched(&mut |_, _| false)?;
    let copy = || {
        let mut others: Vec<_> = if_present(fs::read_dir(&shelf))?.into_iter().flatten().flatten().collect();
        others.retain(|other| other.file_name() != *candidate.to_string());
        others.sort_by_key(|other| std::cmp::Reverse(other.metadata().and_then(|it| it.modified()).ok()));
        // One that is being screened beside this may lose its own, which it will write again if it is nominated.
        others.iter().skip(WAITING).for_each(|other| _ = fs::remove_dir_all(other.path()));
        let own = shelf.join(candidate.to_string());
        let is_this_metrics =
            |file: &PathBuf| file.strip_prefix(&own).is_ok_and(|path| globs.covers(&path.to_string_lossy()));
        list(work, candidate)
            .into_iter()
            .filter(is_this_metrics)
            .try_for_each(|earlier| if_present(fs::remove_file(earlier)).map(drop))?;
        for file in written.iter().filter(|it| it.kind == Touch::File) {
            let Some(path) = file.path.strip_prefix(TREE).ok().filter(|path| globs.covers(&path.to_string_lossy()))
            else {
                continue;
            };
            let to = own.join(path);
            let mut from = fs::File::open(workspace.written().join(&file.path))?;
            if_present(make_parent(&to).and_then(|()| std::io::copy(&mut from, &mut fs::File::create(to)?)))?;
        }
        Ok::<_, std::io::Error>(())
    };
    copy().doing("keep a metric's artifacts")
}

/// Moves them from the cache into the state.
pub fn keep(work: &Path, state: &Path, candidate: Digest) -> Result<()> {
    let (from, to) = (work.join(FOLDER).join(candidate.to_string()), state.join(FOLDER).join(candidate.to_string()));
    if !from.is_dir() || to.exists() {
        return Ok(());
    }
    let synced = WalkDir::new(&from).into_iter().try_for_each(|entry| fs::File::open(entry?.path())?.sync_all());
    let moved = synced.and_then(|()| make_parent(&to)).and_then(|()| fs::rename(from, to));
    moved.and_then(|()| sync_folder(&state.join(FOLDER))).doing("keep a change's artifacts")
}

pub fn list(state: &Path, candidate: Digest) -> Vec<PathBuf> {
    let all = WalkDir::new(state.join(FOLDER).join(candidate.to_string())).sort_by_file_name().into_iter().flatten();
    all.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

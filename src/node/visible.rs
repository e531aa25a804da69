//! The files of a commit that an outsider may see, read from git and not from a base.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use ascender_actors::model::{CommitId, Doing, Fault, Result};

use super::Node;
use crate::bases::{Edits, File, Kind};
use crate::checks::guards::{Globs, is_secret_file};
use crate::executors::edit;
use crate::files::make_private_folder;
use crate::git::{Listing, Repository};
use crate::settings::Settings;

pub(super) struct Visible {
    repository: Repository,
    commit: CommitId,
    hidden: Globs,
    /// All of them, the secret ones too.
    pub listing: Listing,
    /// Sorted.
    pub paths: Vec<String>,
    pub scratch: tempfile::TempDir,
    /// Those that have been read.
    known: RefCell<Edits>,
}

impl Node {
    pub(super) fn visible(&self, commit: &CommitId, settings: &Settings) -> Result<Visible> {
        let work = self.folder.join("work");
        make_private_folder(&work)?;
        let mut visible = Visible {
            repository: self.repository.clone(),
            commit: commit.clone(),
            hidden: Globs::new(&settings.scope.hidden).map_err(Fault::internal)?,
            listing: self.repository.list(commit)?,
            paths: Vec::new(),
            scratch: tempfile::TempDir::new_in(work).doing("make a temporary folder")?,
            known: RefCell::default(),
        };
        let names = visible.listing.files.keys().filter_map(|path| path.to_str());
        visible.paths = names.filter(|path| visible.may_show(path)).map(String::from).collect();
        visible.paths.sort_unstable();
        Ok(visible)
    }
}

impl Visible {
    pub fn may_show(&self, path: &str) -> bool {
        !self.hidden.covers(path) && !is_secret_file(path)
    }

    /// A file that may not be seen is as good as absent.
    pub fn files(&self, paths: impl IntoIterator<Item = String>) -> Result<Edits> {
        let mut files = Edits(paths.into_iter().map(|path| (path, None)).collect());
        let shown = files.0.keys().filter(|path| self.paths.binary_search(path).is_ok()).map(PathBuf::from).collect();
        files.0.extend(self.read(shown)?.0);
        Ok(files)
    }

    /// So that what they hold can be looked for.
    pub fn secret_files(&self) -> Result<Edits> {
        self.read(self.listing.files.keys().filter(|path| path.to_str().is_some_and(is_secret_file)).cloned().collect())
    }

    fn read(&self, paths: Vec<PathBuf>) -> Result<Edits> {
        let (folder, mut known) = (self.scratch.path().join("files"), self.known.borrow_mut());
        let name = |path: &Path| path.to_string_lossy().into_owned();
        let lacking: Vec<_> = paths.iter().filter(|path| !known.0.contains_key(&name(path))).collect();
        self.repository.export(&self.commit, &self.listing, &lacking, &folder, self.scratch.path())?;
        for path in lacking {
            known.0.insert(name(path), Some(File::read(&folder.join(path)).doing("read a file of the parent")?));
        }
        Ok(Edits(paths.iter().map(|path| (name(path), known.0[&name(path)].clone())).collect()))
    }
}

impl edit::Files for Visible {
    fn paths(&self) -> &[String] {
        &self.paths
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.files([path.into()]).ok()?.0.remove(path)?.filter(|file| file.kind != Kind::Link).map(|file| file.content)
    }

    /// Each read starts git, so a block that names no file is not searched for.
    fn size(&self, _: &str) -> u64 {
        u64::MAX
    }

    /// That is for the guards to say.
    fn may_edit(&self, _: &str) -> bool {
        true
    }
}

//! A commit's files, with those of its submodules, as a checkout would write them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ascender_actors::model::{CommitId, Result};

use super::Repository;
use super::commit::Index;

#[derive(Debug, Clone, Default)]
pub struct Listing {
    /// Each file's mode and object, as `ls-tree` prints them.
    pub files: BTreeMap<PathBuf, String>,
    /// Also those that are not checked out, and so have no files here.
    pub submodules: BTreeMap<PathBuf, CommitId>,
}

impl Listing {
    /// The file at `path`, or the files in the folder at `path`.
    pub fn at_or_under<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let from = self.files.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from.map(|(file, _)| file).take_while(move |file| file.starts_with(path))
    }

    /// The innermost submodule that holds `path`.
    pub fn submodule_of(&self, path: &Path) -> Option<(&PathBuf, &CommitId)> {
        path.ancestors().find_map(|folder| self.submodules.get_key_value(folder))
    }
}

impl Repository {
    pub fn list(&self, commit: &CommitId) -> Result<Listing> {
        let mut listing = Listing::default();
        self.list_into(Path::new(""), commit, &mut listing)?;
        Ok(listing)
    }

    fn list_into(&self, folder: &Path, commit: &CommitId, listing: &mut Listing) -> Result<()> {
        let entries = self.inner(folder).git(["ls-tree", "-rz", "--full-tree", &commit.0]).run()?;
        for entry in entries.split(|byte| *byte == 0) {
            let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { continue };
            let (object, path) =
                (String::from_utf8_lossy(&entry[..tab]), folder.join(OsStr::from_bytes(&entry[tab + 1..])));
            let Some(pinned) = object.strip_prefix("160000 commit ").map(|id| CommitId(id.into())) else {
                listing.files.insert(path, object.into());
                continue;
            };
            if self.root.join(&path).join(".git").exists() && self.inner(&path).resolve(&pinned.0)?.is_some() {
                self.list_into(&path, &pinned, listing)?;
            }
            listing.submodules.insert(path, pinned);
        }
        Ok(())
    }

    /// Writes some files of `commit`, whose listing this is, under `to`.
    pub fn export(
        &self,
        commit: &CommitId,
        listing: &Listing,
        files: &[&PathBuf],
        to: &Path,
        scratch: &Path,
    ) -> Result<()> {
        let mut by_repository: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in files {
            let (folder, commit) =
                listing.submodule_of(file).map_or((Path::new(""), commit), |(folder, commit)| (folder, commit));
            by_repository.entry((folder, commit)).or_default().extend(file.strip_prefix(folder));
        }
        for ((folder, commit), files) in by_repository {
            let mut prefix = OsString::from("--prefix=");
            prefix.push(to.join(folder).join(""));
            let repository = self.inner(folder);
            let index = Index::of(&repository, commit, scratch)?;
            index.git(["-c", "core.symlinks=true", "checkout-index", "--force"]).args([prefix]).paths(files).run()?;
        }
        Ok(())
    }

    fn inner(&self, folder: &Path) -> Self {
        Self { root: self.root.join(folder), ..self.clone() }
    }
}

//! Writes commits through an index of our own.

use std::path::{Path, PathBuf};

use ascender_actors::model::{CommitId, Doing, Result};
use tempfile::TempDir;

use super::{Git, Repository, paths};
use crate::bases::{Edits, Kind};

/// A temporary index that starts as a commit's tree.
pub struct Index<'a> {
    repository: &'a Repository,
    folder: TempDir,
}

impl<'a> Index<'a> {
    pub fn of(repository: &'a Repository, commit: &CommitId, scratch: &Path) -> Result<Self> {
        let index = Self { repository, folder: TempDir::new_in(scratch).doing("make a temporary index")? };
        index.git(["read-tree", &commit.0]).run()?;
        Ok(index)
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    pub fn git<const N: usize>(&self, args: [&str; N]) -> Git {
        self.repository.git(["-c", "core.sparseCheckout=false"]).args(args).index(&self.file())
    }

    pub fn tree(&self) -> Result<String> {
        self.git(["write-tree"]).line()
    }

    /// Stores the edits as `git add` would, line ends and filters included.
    pub fn apply(&self, edits: &Edits) -> Result<()> {
        let files = self.folder.path().join("files");
        edits.write_files(&files, None).doing("write the candidate's files")?;
        if edits.removed().next().is_some() {
            self.git(["update-index", "--force-remove"]).paths(edits.removed()).run()?;
        }
        let written = || edits.written().map(|(path, _)| Path::new(path));
        let attributes = self.git(["check-attr", "--cached", "filter"]).paths(written()).run()?;
        let attributes: Vec<_> = paths(&attributes, 0).collect();
        let filtered = |path: &str| {
            attributes.chunks(3).any(|it| it[0] == Path::new(path) && it.get(2) != Some(&Path::new("unspecified")))
        };

        // A filter is a program of the user's. It runs in their checkout, never among the candidate's files.
        let (special, plain): (Vec<_>, Vec<_>) =
            edits.written().partition(|(path, file)| file.kind != Kind::Link && filtered(path));
        for (path, file) in special {
            let blob = self
                .git(["hash-object", "-w", "--stdin", &format!("--path={path}")])
                .stdin(file.content.clone())
                .line()?;
            let mode = if file.kind == Kind::Executable { "100755" } else { "100644" };
            self.git(["update-index", "--add", "--replace", "--cacheinfo", &format!("{mode},{blob},{path}")]).run()?;
        }
        if !plain.is_empty() {
            let add = ["-c", "core.fileMode=true", "-c", "core.symlinks=true", "update-index", "--add", "--replace"];
            let git = Git::at(&files).env("GIT_DIR", &self.repository.common).env("GIT_WORK_TREE", &files);
            git.index(&self.file()).args(add).paths(plain.into_iter().map(|(path, _)| path)).run()?;
        }
        Ok(())
    }
}

impl Repository {
    /// With a `date`, the same arguments always give the same commit.
    pub(super) fn commit_tree(
        &self,
        tree: &str,
        parent: &CommitId,
        message: &[u8],
        date: Option<&str>,
    ) -> Result<CommitId> {
        let mut git = self.git(["commit-tree", "--no-gpg-sign", "-p", &parent.0, tree]).stdin(message.into());
        if let Some(date) = date {
            git = git.env("GIT_AUTHOR_DATE", date).env("GIT_COMMITTER_DATE", date);
        }
        git.line().map(CommitId)
    }

    pub fn message_of(&self, commit: &CommitId) -> Result<String> {
        let raw = self.git(["cat-file", "commit", &commit.0]).line()?;
        Ok(raw.split_once("\n\n").map(|(_, message)| message.into()).unwrap_or_default())
    }

    pub(super) fn tree_of(&self, commit: &CommitId) -> Result<String> {
        self.git(["rev-parse", &format!("{commit}^{{tree}}")]).line()
    }
}

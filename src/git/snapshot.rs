//! What the user has in their checkout beyond its last commit.

use std::path::{Path, PathBuf};

use ascender_actors::model::{CommitId, Result};

use super::commit::Index;
use super::{Git, Repository, paths};

const MESSAGE: &str = "Snapshot of uncommitted work\n\n\
    Ascender made this commit so that its changes start from what you saw in your checkout.\n\
    It is not meant to be merged.\n\nAscender-Snapshot: true\n";

/// What tools leave behind. It counts as ignored, whatever the product's `.gitignore` says.
pub fn litter(root: &Path) -> impl Iterator<Item = &'static str> {
    let anywhere = [
        "__pycache__/",
        "*.pyc",
        ".pytest_cache/",
        ".mypy_cache/",
        ".ruff_cache/",
        ".hypothesis/",
        ".tox/",
        ".coverage",
        "*.egg-info/",
        ".venv/",
        "/venv/",
        "node_modules/",
    ];
    anywhere.into_iter().chain(root.join("Cargo.toml").exists().then_some("/target/"))
}

/// Why a file may stay out of a snapshot: given its path, and whether git has never been told of it.
pub type LeaveOut<'a> = &'a dyn Fn(&Path, bool) -> bool;

impl Repository {
    /// The checkout as a commit on `head`, or `None` if that is what `head` holds.
    pub fn snapshot(&self, head: &CommitId, leave_out: LeaveOut, scratch: &Path) -> Result<Option<CommitId>> {
        let differing = |filter| {
            self.git([
                "diff-index",
                "-z",
                "--name-only",
                "--no-renames",
                "--ignore-submodules=dirty",
                filter,
                &head.0,
                "--",
            ])
            .run()
        };
        // A file that git was told to forget is gone, even if it is still there and now ignored.
        let (gone, differing, untracked) =
            (differing("--diff-filter=D")?, differing("--diff-filter=d")?, self.untracked().run()?);
        let gone: Vec<_> = paths(&gone, 0).filter(|path| !leave_out(path, false)).collect();
        // A folder among these is a repository of its own.
        let untracked = paths(&untracked, 0).filter(|path| !leave_out(path, true) && !is_folder(&self.root.join(path)));
        let changed: Vec<_> = paths(&differing, 0).filter(|path| !leave_out(path, false)).chain(untracked).collect();
        if changed.is_empty() && gone.is_empty() {
            return Ok(None);
        }
        let index = Index::of(self, head, scratch)?;
        index.git(["update-index", "--force-remove"]).paths(gone).run()?;
        index.git(["update-index", "--add", "--remove", "--replace"]).paths(changed).run()?;
        let tree = index.tree()?;
        if tree == self.tree_of(head)? {
            return Ok(None);
        }
        // Dated like `head`, so that the same work is the same commit and an interrupted job resumes on it.
        let date = self.git(["rev-list", "-1", "--timestamp", &head.0, "--"]).line()?;
        let date = format!("@{} +0000", date.split(' ').next().unwrap_or("0"));
        self.commit_tree(&tree, head, MESSAGE.as_bytes(), Some(&date)).map(Some)
    }

    /// Ignored files and folders, and untracked files if `untracked_too`.
    pub fn outside_commits(&self, untracked_too: bool) -> Result<Vec<PathBuf>> {
        let mut found = self.untracked().args(["--ignored", "--directory"]).run()?;
        if untracked_too {
            found.extend(self.untracked().run()?);
        }
        Ok(paths(&found, 0).map(|path| path.components().collect()).collect())
    }

    fn untracked(&self) -> Git {
        self.git(["ls-files", "-z", "--others", "--exclude-standard"])
            .args(litter(&self.root).flat_map(|pattern| ["-x", pattern]))
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

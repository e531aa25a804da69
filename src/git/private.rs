//! The `.git` that a sandbox sees. It is made from the visible files alone, so no history can leak a hidden one.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ascender_actors::model::{Doing, Result};

use super::Git;

/// Inodes and change times differ from one mount to the next; sizes and modification times do not.
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tcheckStat = minimal\n\ttrustctime = false\n\
    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";
/// The files are already in their checked-out form.
pub(super) const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";

/// Makes `tree` a repository with one commit, of `files`.
pub fn create_private_repository(tree: &Path, files: &[&PathBuf]) -> Result<()> {
    let ignored = super::litter(tree).flat_map(|pattern| [pattern, "\n"]).collect::<String>();
    let own = [
        ("HEAD", "ref: refs/heads/main\n"),
        ("config", CONFIG),
        ("info/attributes", ATTRIBUTES),
        ("info/exclude", &ignored),
    ];
    prepare(tree, &own)?;
    // Every file counts as big, so they stream into one pack.
    git(tree, tree)
        .args(["-c", "core.bigFileThreshold=1", "-c", "pack.compression=1", "update-index", "--add"])
        .paths(files)
        .run()?;
    commit(tree, tree)
}

/// Writes into `delta` only the part of `.git` that must differ from the one in `checkout`, which lies beneath it.
pub fn update_private_repository(
    checkout: &Path,
    delta: &Path,
    written: &[&PathBuf],
    removed: &[&PathBuf],
) -> Result<()> {
    prepare(delta, &[])?;
    crate::files::if_present(fs::copy(checkout.join(".git/index"), delta.join(".git/index"))).doing("copy an index")?;
    if !removed.is_empty() {
        git(checkout, delta).args(["update-index", "--force-remove"]).paths(removed).run()?;
    }
    git(checkout, delta).args(["update-index", "--add", "--replace"]).paths(written).run()?;
    commit(checkout, delta)
}

fn prepare(tree: &Path, files: &[(&str, &str)]) -> Result<()> {
    let own = tree.join(".git");
    let folders = ["objects", "refs/heads", "info"].iter().try_for_each(|folder| fs::create_dir_all(own.join(folder)));
    folders
        .and_then(|()| files.iter().try_for_each(|(name, text)| fs::write(own.join(name), text)))
        .doing("write a private .git")
}

fn commit(checkout: &Path, tree: &Path) -> Result<()> {
    let contents = git(checkout, tree).args(["write-tree"]).line()?;
    let commit = git(checkout, tree).args(["commit-tree", "-m", "The product as it stands", &contents]).run()?;
    fs::write(tree.join(".git/refs/heads/main"), commit).doing("write a private .git")
}

fn git(checkout: &Path, tree: &Path) -> Git {
    // Quoted, since a colon would split the path in two.
    let objects = checkout.join(".git/objects");
    let escaped = objects.as_os_str().as_bytes().iter().flat_map(|byte| format!("\\{byte:03o}").into_bytes());
    let quoted = OsString::from_vec([b'"'].into_iter().chain(escaped).chain([b'"']).collect());
    Git::at(tree)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_DIR", checkout.join(".git"))
        .env("GIT_WORK_TREE", tree)
        .env("GIT_OBJECT_DIRECTORY", tree.join(".git/objects"))
        .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted)
        .index(&tree.join(".git/index"))
        .args(["-c", "core.fsync=none"])
}

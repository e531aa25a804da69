//! A unified diff, as edits. Git applies it in a folder of its own, which holds only the files that may be seen.

use std::collections::BTreeSet;
use std::path::Path;

use ascender_actors::model::text::headline;
use ascender_actors::model::{Doing, Result};

use super::Git;
use crate::bases::{Edits, File, is_plain};

/// `originals` gives the files at those paths. The error is git's complaint about the diff.
pub fn apply_patch(
    patch: &str,
    scratch: &Path,
    originals: impl FnOnce(BTreeSet<String>) -> Result<Edits>,
) -> Result<Result<Edits, String>> {
    let folder = tempfile::TempDir::new_in(scratch).doing("make a folder for a diff")?;
    Git::at(folder.path()).args(["init", "-q", "--template="]).run()?;
    let apply = |options: &[&str]| {
        let plain = [
            "-c",
            "core.autocrlf=false",
            "-c",
            "core.symlinks=true",
            "-c",
            "core.attributesFile=/dev/null",
            "apply",
            "--whitespace=nowarn",
        ];
        Git::at(folder.path()).args(plain).args(options).stdin(patch.into()).attempt()
    };
    // Models miscount a hunk's lines, and git can count them again.
    let counting: &[&str] = if apply(&["--numstat"])?.is_ok() { &[] } else { &["--recount"] };
    let mut paths = BTreeSet::new();
    // Backwards, a rename gives its old name.
    for way in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
        let listed = match apply(&[way, counting].concat())? {
            Ok(listed) => String::from_utf8_lossy(&listed).into_owned(),
            Err(why) => return Ok(Err(why)),
        };
        paths.extend(listed.split('\0').filter_map(|entry| entry.splitn(3, '\t').nth(2)).map(String::from));
    }
    if let Some(path) = paths.iter().find(|path| !is_plain(path)) {
        return Ok(Err(format!("it names {:?}, which git cannot hold", headline(path, 200))));
    }
    let mut edits = originals(paths)?;
    edits.write_files(folder.path(), None).doing("lay out the files of a diff")?;
    if let Err(why) = apply(counting)? {
        return Ok(Err(why));
    }
    let root = folder.path().canonicalize().doing("read the result of a diff")?;
    for (path, file) in &mut edits.0 {
        // A link that the diff made must not lead the reading out of the folder.
        let path = Some(root.join(path))
            .filter(|path| path.parent().is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it)));
        *file = path.and_then(|path| File::read(&path).ok());
    }
    Ok(Ok(edits))
}

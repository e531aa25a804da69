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
    originals: impl Fn(BTreeSet<String>) -> Result<Edits>,
) -> Result<Result<Edits, String>> {
    // A diff that was saved on Windows has that line end even on its headers, which git never writes.
    let is_converted = patch.matches('\n').count() == patch.matches("\r\n").count();
    let mut patch = if is_converted { patch.replace("\r\n", "\n") } else { patch.into() };
    patch.extend((!patch.ends_with('\n')).then_some('\n'));
    let (strip, mut complaint) = (if has_prefixes(&patch) { "-p1" } else { "-p0" }, None::<String>);
    for patch in [Some(patch.clone()), for_crlf_files(&patch)].into_iter().flatten() {
        // Models miscount a hunk's lines, and git drops what lies past a count that is too low.
        for options in [&[strip, "--recount"][..], &[strip]] {
            match attempt(&patch, options, scratch, &originals)? {
                Ok(edits) => return Ok(Ok(edits)),
                Err(why) => _ = complaint.get_or_insert(why),
            }
        }
    }
    Ok(Err(complaint.unwrap_or_default()))
}

/// Such as `a/` and `b/`, which `diff -u` and `git diff --no-prefix` leave out.
fn has_prefixes(patch: &str) -> bool {
    let folder = |name: &str| Some(name.trim_start_matches('"').split_once('/')?.0.to_owned());
    let is_prefixed = |(old, new): (&str, &str)| match (folder(old), folder(new)) {
        // The empty one is that of /dev/null.
        (Some(old), Some(new)) if old.is_empty() || new.is_empty() => old.len() + new.len() == 1,
        (Some(old), Some(new)) => old != new,
        _ => false,
    };
    let pairs = patch.lines().zip(patch.lines().skip(1));
    let mut names = pairs.filter_map(|(old, new)| old.strip_prefix("--- ").zip(new.strip_prefix("+++ "))).peekable();
    names.peek().is_none() || names.any(is_prefixed)
}

/// A diff of such files loses their line ends in an editor or a chat.
fn for_crlf_files(patch: &str) -> Option<String> {
    let convert = |(line, next): (&str, &str)| {
        let is_header = (line.starts_with("--- ") && next.starts_with("+++ ")) || line.starts_with("+++ ");
        let has_end = line.starts_with([' ', '-', '+']) && !is_header && !next.starts_with('\\');
        format!("{line}{}", if has_end { "\r\n" } else { "\n" })
    };
    (!patch.contains('\r')).then(|| patch.lines().zip(patch.lines().skip(1).chain([""])).map(convert).collect())
}

fn attempt(
    patch: &str,
    reading: &[&str],
    scratch: &Path,
    originals: impl Fn(BTreeSet<String>) -> Result<Edits>,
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
    let mut paths = BTreeSet::new();
    // Backwards, a rename gives its old name.
    for way in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
        let listed = match apply(&[way, reading].concat())? {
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
    if let Err(why) = apply(reading)? {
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

//! File operations on trees that an untrusted command has written.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, FileTimes, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// A folder whose path is longer is moved up before it is emptied, which keeps every path under the kernel's limit.
const LONGEST_PATH: usize = 3000;

/// Removes a file, link or folder, whatever its modes and depth. Follows no link; a missing path is no error.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        found if !found.as_ref().is_ok_and(Metadata::is_dir) => return fs::remove_file(path),
        _ => unlock(path),
    }
    let mut folders = vec![path.to_owned()];
    let mut next = 0;
    while let Some(folder) = folders.get(next) {
        for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
            let mut child = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(child)?;
                continue;
            }
            unlock(&child);
            if child.as_os_str().len() > LONGEST_PATH {
                let nearer = tempfile::tempdir_in(path)?.keep();
                fs::rename(&child, &nearer)?;
                child = nearer;
            }
            folders.push(child);
        }
        next += 1;
    }
    folders.iter().rev().try_for_each(fs::remove_dir)
}

/// Lets the owner list and change a folder. If that fails and matters, the next operation on it says so.
pub fn unlock(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o755));
}

/// Makes what a command left fit to leave the sandbox: its owner can read it, and it is not set-id.
pub fn tame(path: &Path, metadata: &Metadata) -> io::Result<()> {
    let mode = metadata.mode() & 0o777 | if metadata.is_dir() { 0o700 } else { 0o400 };
    if metadata.is_symlink() || mode == metadata.mode() & 0o7777 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Copies a file with its mode and times, or a link, to a path that does not exist.
pub fn copy(from: &Path, metadata: &Metadata, to: &Path) -> io::Result<()> {
    if metadata.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    write_like(metadata, to, File::open(from)?)
}

/// Writes a new file with the mode and times of `model`.
pub fn write_like(model: &Metadata, path: &Path, mut content: impl io::Read) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    io::copy(&mut content, &mut file)?;
    file.set_permissions(model.permissions())?;
    file.set_times(FileTimes::new().set_accessed(model.accessed()?).set_modified(model.modified()?))
}

/// Renames a file or link, or copies it where that would cross file systems.
pub fn transfer(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            remove_tree(to)?;
            copy(from, &from.symlink_metadata()?, to)
        }
        result => result,
    }
}

pub fn names(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// The paths in a folder; none if it cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use rustix::fs::{Mode, OFlags, mkdirat, openat};

    use super::*;

    #[test]
    fn removes_locked_and_very_deep_folders_but_not_what_links_point_to() {
        let outer = tempfile::tempdir().unwrap();
        let (tree, kept) = (outer.path().join("tree"), outer.path().join("kept"));
        fs::create_dir_all(tree.join("locked/inner")).unwrap();
        fs::create_dir_all(kept.join("child")).unwrap();
        symlink(&kept, tree.join("link")).unwrap();
        fs::set_permissions(tree.join("locked"), Permissions::from_mode(0o0)).unwrap();
        let mut folder = File::open(&tree).unwrap().into();
        for _ in 0..100 {
            let name = "d".repeat(100);
            mkdirat::<_, &std::os::fd::OwnedFd>(&folder, &name, Mode::RWXU).unwrap();
            folder = openat(&folder, &name, OFlags::DIRECTORY, Mode::empty()).unwrap();
        }
        remove_tree(&tree).unwrap();
        assert!(!tree.exists() && kept.join("child").exists());
        remove_tree(&tree).unwrap();
    }
}

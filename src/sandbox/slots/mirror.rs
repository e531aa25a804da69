//! Keeps a slot equal to a stack of layers, copying only what differs, and finds what a command changed.
//!
//! A command can forge a file's size and modification time, but not its change time, which only the kernel sets.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{mem, thread};

use serde::{Deserialize, Serialize};

use super::repair::Rewrite;
use crate::sandbox::files::{copy, names, remove_tree, tame, unlock};
use crate::sandbox::layers::{Held, check_depth, kind, look_up};
use crate::sandbox::{HOME, TREE, Touch, Touched};

/// A record of what was copied into a folder, sorted by name.
#[derive(Default, Serialize, Deserialize)]
pub struct Mirror(Vec<(OsString, Node)>);

#[derive(Serialize, Deserialize)]
enum Node {
    Folder(Mirror),
    Leaf(Origin, Stamp),
}

/// Tells a layer's file from every other. A hard link in a later layer is the same file, though linking has moved its
/// change time. The birth time tells apart two files that had the same inode number in turn.
#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    inode: u64,
    born: i64,
    modified: i64,
    size: u64,
    mode: u32,
}

/// The inode and change time of a copy.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp(u64, i64);

impl Origin {
    fn of(file: &Metadata) -> Self {
        let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        Self {
            inode: file.ino(),
            born: born.map_or(Stamp::of(file).1, |born| born.as_nanos() as i64),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            size: file.len(),
            mode: file.mode(),
        }
    }
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self(file.ino(), nanoseconds(file.ctime(), file.ctime_nsec()))
    }
}

fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(fraction)
}

impl Mirror {
    /// Returns how many files it copied.
    pub fn sync(&mut self, slot: &Path, layers: &[PathBuf], inward: &Rewrite) -> io::Result<usize> {
        let mut old = mem::take(self);
        // On a memory file system, a write through a mapping leaves the change time as it was.
        if rustix::fs::statfs(slot)?.f_type as u32 == libc::TMPFS_MAGIC as u32 {
            old = Self::default();
        }
        let mut sync = Sync { inward, copies: 0, newest: i64::MIN };
        for top in [HOME, TREE].map(OsStr::new) {
            if let Some(node) = sync.entry(&slot.join(top), look_up(layers, top)?, old.remove(top))? {
                self.0.push((top.into(), node));
            }
        }
        wait_until_after(slot, sync.newest)?;
        Ok(sync.copies)
    }

    /// Also turns the slot's paths in those files back into the product's.
    pub fn touched(
        &self,
        slot: &Path,
        outward: &Rewrite,
        skip: &mut dyn FnMut(&Path, bool) -> bool,
    ) -> io::Result<Vec<Touched>> {
        let mut survey = Survey { slot, outward, skip, found: Vec::new() };
        for top in [TREE, HOME].map(Path::new) {
            if let Some(Node::Folder(record)) = self.get(top.as_os_str()) {
                unlock(&slot.join(top));
                survey.folder(top, record)?;
            }
        }
        Ok(survey.found)
    }

    fn position(&self, name: &OsStr) -> Option<usize> {
        self.0.binary_search_by(|(known, _)| known.as_os_str().cmp(name)).ok()
    }

    fn get(&self, name: &OsStr) -> Option<&Node> {
        self.position(name).map(|index| &self.0[index].1)
    }

    fn remove(&mut self, name: &OsStr) -> Option<Node> {
        self.position(name).map(|index| mem::replace(&mut self.0[index].1, Node::Folder(Self::default())))
    }
}

/// The file system's clock moves in ticks. Until the next one, a change would leave a fresh copy's stamp as it is.
fn wait_until_after(slot: &Path, newest: i64) -> io::Result<()> {
    let probe = File::open(slot)?;
    // The coarsest clocks tick every two seconds.
    for _ in 0..2000 {
        if Stamp::of(&probe.metadata()?).1 > newest {
            break;
        }
        probe.set_modified(SystemTime::now())?;
        if Stamp::of(&probe.metadata()?).1 <= newest {
            thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(())
}

struct Sync<'a> {
    inward: &'a Rewrite,
    copies: usize,
    newest: i64,
}

impl Sync<'_> {
    fn entry(&mut self, path: &Path, wanted: Held, record: Option<Node>) -> io::Result<Option<Node>> {
        let present = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let clear = || if present.is_some() { remove_tree(path) } else { Ok(()) };
        match wanted {
            Held::Nothing => clear().map(|()| None),
            Held::Leaf(source, metadata) => {
                let origin = Origin::of(&metadata);
                if let Some(Node::Leaf(known, stamp)) = &record
                    && *known == origin
                    && present.as_ref().is_some_and(|present| Stamp::of(present) == *stamp)
                {
                    return Ok(record);
                }
                clear()?;
                if !self.inward.copy_repaired(&source, &metadata, path)? {
                    copy(&source, &metadata, path)?;
                }
                let stamp = Stamp::of(&path.symlink_metadata()?);
                self.copies += 1;
                self.newest = self.newest.max(stamp.1);
                Ok(Some(Node::Leaf(origin, stamp)))
            }
            Held::Folder(sources) => {
                if !present.as_ref().is_some_and(Metadata::is_dir) {
                    clear()?;
                    fs::create_dir(path)?;
                }
                if present.is_none_or(|present| present.mode() & 0o7777 != 0o755) {
                    unlock(path);
                }
                let record = if let Some(Node::Folder(record)) = record { record } else { Mirror::default() };
                self.folder(path, &sources, record).map(|record| Some(Node::Folder(record)))
            }
        }
    }

    fn folder(&mut self, folder: &Path, sources: &[PathBuf], mut old: Mirror) -> io::Result<Mirror> {
        let mut all = names(folder)?;
        for source in sources {
            all.extend(names(source)?);
        }
        let mut record = Mirror::default();
        for name in all {
            if let Some(node) = self.entry(&folder.join(&name), look_up(sources, &name)?, old.remove(&name))? {
                record.0.push((name, node));
            }
        }
        // Build tools compare the times of folders, too.
        if let Some(modified) = sources.first().map(|source| source.metadata()?.modified()).transpose()?
            && folder.metadata()?.modified()? != modified
        {
            File::open(folder)?.set_modified(modified)?;
        }
        Ok(record)
    }
}

struct Survey<'a> {
    slot: &'a Path,
    outward: &'a Rewrite,
    skip: &'a mut dyn FnMut(&Path, bool) -> bool,
    found: Vec<Touched>,
}

impl Survey<'_> {
    fn folder(&mut self, folder: &Path, record: &Mirror) -> io::Result<()> {
        check_depth(folder)?;
        let mut all: BTreeSet<_> = names(&self.slot.join(folder))?;
        all.extend(record.0.iter().map(|(name, _)| name.clone()));
        all.iter().try_for_each(|name| self.entry(folder.join(name), record.get(name)))
    }

    fn entry(&mut self, path: PathBuf, record: Option<&Node>) -> io::Result<()> {
        let real = self.slot.join(&path);
        let present = match real.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let old_folder = match (record, &present) {
            (Some(Node::Leaf(_, stamp)), Some(present)) if Stamp::of(present) == *stamp => return Ok(()),
            (Some(Node::Folder(record)), _) => Some(record),
            _ => None,
        };
        let kind = present.as_ref().map_or(Touch::Removed, kind);
        if (self.skip)(&path, kind == Touch::Folder || kind == Touch::Removed && old_folder.is_some()) {
            return Ok(());
        }
        if old_folder.is_some() && matches!(kind, Touch::File | Touch::Link) {
            self.found.push(Touched { path: path.clone(), kind: Touch::Removed });
        }
        self.found.push(Touched { path: path.clone(), kind });
        let Some(present) = present.filter(|_| kind != Touch::Removed) else { return Ok(()) };
        tame(&real, &present)?;
        if kind != Touch::Folder {
            return self.outward.repair_in_place(&real);
        }
        let listed = self.found.len();
        self.folder(&path, old_folder.unwrap_or(&Mirror::default()))?;
        if old_folder.is_some() && self.found.len() == listed {
            self.found.pop();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::layers::whiteout;

    #[test]
    fn a_forged_edit_is_found_and_then_undone() {
        let folder = tempfile::tempdir().unwrap();
        let [top, bottom, slot] = ["top", "bottom", "slot"].map(|name| folder.path().join(name));
        for path in [top.join("tree"), bottom.join("tree/hidden"), bottom.join("tree/kept"), slot.clone()] {
            fs::create_dir_all(path).unwrap();
        }
        fs::write(bottom.join("tree/kept/file"), "true").unwrap();
        let marker = top.join("tree/hidden");
        whiteout(&marker).or_else(|_| std::os::unix::net::UnixListener::bind(&marker).map(drop)).unwrap();
        let (layers, rewrite, mut mirror) = ([top, bottom], Rewrite::new([]), Mirror::default());
        mirror.sync(&slot, &layers, &rewrite).unwrap();
        assert!(!slot.join("tree/hidden").exists());
        assert_eq!(mirror.touched(&slot, &rewrite, &mut |_, _| false).unwrap(), []);

        let file = slot.join("tree/kept/file");
        let modified = file.metadata().unwrap().modified().unwrap();
        fs::write(&file, "fake").unwrap();
        File::open(&file).unwrap().set_modified(modified).unwrap();
        let touched = mirror.touched(&slot, &rewrite, &mut |_, _| false).unwrap();
        assert_eq!(touched.iter().map(|touched| touched.kind).collect::<Vec<_>>(), [Touch::Folder, Touch::File]);

        assert_eq!(mirror.sync(&slot, &layers, &rewrite).unwrap(), 1);
        assert_eq!(fs::read_to_string(&file).unwrap(), "true");
        assert_eq!(file.metadata().unwrap().modified().unwrap(), modified);
    }
}

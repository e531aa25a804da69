//! Where slots live, and which are free.
//!
//! They cannot lie in the repository or the home folder. Cargo, pytest and Node look for settings in every folder above
//! the one they run in, and Landlock lets them see the user's files there but not read them, which they take for an
//! error. So each scratch folder has a pool in the system's temporary space, removed once that folder is gone.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::process::geteuid;
use tempfile::NamedTempFile;

use super::mirror::Mirror;
use super::repair::Rewrite;
use crate::sandbox::files::{children, remove_tree};
use crate::sandbox::scratch::try_lock;

/// A link from a pool to its scratch folder.
const OWNER: &str = "owner";
const RECORD: &str = "record.json";

/// An older record stays true of the files that it still matches, so it is saved only after this many copies.
const WORTH_SAVING: usize = 64;

pub struct Pool {
    folder: PathBuf,
    /// Shared among the processes that use the pool.
    _lock: File,
    /// The one used last is at the end.
    idle: Mutex<Vec<Slot>>,
}

pub struct Slot {
    pub folder: PathBuf,
    pub mirror: Mirror,
    _lock: File,
}

impl Pool {
    pub fn open(scratch: &Path) -> io::Result<Self> {
        let pools = own_folder(Path::new("/var/tmp")).or_else(|_| own_folder(&std::env::temp_dir()))?;
        for pool in children(&pools) {
            let owner = pool.join(OWNER);
            if owner.is_symlink()
                && owner.try_exists().is_ok_and(|exists| !exists)
                && let Ok(Some(_lock)) = try_lock(&pool)
            {
                let _ = remove_tree(&pool);
            }
        }
        let mut hasher = DefaultHasher::new();
        scratch.hash(&mut hasher);
        let folder = pools.join(format!("{:016x}", hasher.finish()));
        let join = || {
            fs::create_dir_all(&folder)?;
            let lock = File::open(&folder)?;
            lock.lock_shared()?;
            link(scratch, &folder.join(OWNER)).map(|()| lock)
        };
        // Another process may be removing the pool of an earlier scratch folder at the same path.
        let lock = join().or_else(|_| join())?;
        Ok(Self { folder, _lock: lock, idle: Mutex::default() })
    }

    pub fn take(&self) -> io::Result<Slot> {
        if let Some(slot) = self.idle.lock().pop() {
            return Ok(slot);
        }
        let mut number = 0;
        loop {
            let folder = self.folder.join(number.to_string());
            fs::create_dir_all(&folder)?;
            if let Some(lock) = try_lock(&folder)? {
                let record = fs::read(folder.join(RECORD)).unwrap_or_default();
                return Ok(Slot { folder, mirror: serde_json::from_slice(&record).unwrap_or_default(), _lock: lock });
            }
            number += 1;
        }
    }

    pub fn give_back(&self, slot: Slot) {
        self.idle.lock().push(slot);
    }

    /// A home for Cargo with the given settings and the host's caches. All slots share it, since Cargo rebuilds a
    /// dependency whose path has changed.
    pub fn cargo_home(&self, host: &Path, settings: &str) -> io::Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        host.hash(&mut hasher);
        let home = self.folder.join(format!("cargo-{:08x}", hasher.finish() as u32));
        fs::create_dir_all(&home)?;
        for name in ["bin", "registry", "git", "credentials.toml"] {
            link(&host.join(name), &home.join(name))?;
        }
        replace(&home, "config.toml", settings.as_bytes())?;
        Ok(home)
    }
}

impl Slot {
    pub fn fill(&mut self, layers: &[PathBuf], inward: &Rewrite) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        if self.mirror.sync(&self.folder, layers, inward)? >= WORTH_SAVING {
            replace(&self.folder, RECORD, &serde_json::to_vec(&self.mirror)?)?;
        }
        Ok(())
    }
}

/// This user's folder in a space that all users share, where another could have made it first.
fn own_folder(shared: &Path) -> io::Result<PathBuf> {
    let user = geteuid().as_raw();
    let folder = shared.canonicalize()?.join(format!("ascender-{user}"));
    unless_present(DirBuilder::new().mode(0o700).create(&folder))?;
    let found = folder.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!("{} is not this user's alone", folder.display())));
    }
    // Inside another sandbox it can exist and still be out of reach.
    File::open(&folder)?;
    Ok(folder)
}

fn link(target: &Path, path: &Path) -> io::Result<()> {
    unless_present(symlink(target, path))
}

fn unless_present(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

fn replace(folder: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.persist(folder.join(name))?;
    Ok(())
}

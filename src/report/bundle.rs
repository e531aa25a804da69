//! The report's folder. It is replaced whole or not at all, and only if all that it holds is a report's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use ascender_actors::model::{Code, Digest, Doing, Fault, Result, Time};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files::{if_present, sync_folder};
use crate::node::reply::Exported;

const MANIFEST: &str = "manifest.json";
/// A draft's name is this, and so many random letters and digits that nobody would choose it for a folder of theirs.
const DRAFT: (&str, usize) = (".ascender-report-", 24);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename = "ascender_report")]
pub struct Manifest {
    pub at: Time,
    /// The ledger's length when the export began.
    pub events: i64,
    /// SHA-256, by name.
    files: BTreeMap<String, Digest>,
}

pub struct Draft {
    folder: tempfile::TempDir,
    target: PathBuf,
    /// On the folder that holds both, so that exports take turns.
    _lock: File,
}

impl Manifest {
    pub fn read(folder: &Path) -> Option<Self> {
        let file = Some(folder.join(MANIFEST)).filter(|file| file.is_file())?;
        serde_json::from_reader(io::BufReader::new(File::open(file).ok()?)).ok()
    }
}

impl Draft {
    pub fn begin(target: &Path) -> Result<Self> {
        let doing = format!("write a report in {}", target.display());
        let target = target.canonicalize().or_else(|_| std::path::absolute(target)).doing(&doing)?;
        let parent = target.parent().unwrap_or(&target);
        let lock = fs::create_dir_all(parent).and_then(|()| File::open(parent)).doing(&doing)?;
        lock.lock().doing(&doing)?;
        check_is_ours(&target)?;
        // What an export that was killed has left. The lock shows that none is at work.
        for entry in fs::read_dir(parent).doing(&doing)?.flatten() {
            let is_random = |rest: &str| rest.len() == DRAFT.1 && rest.chars().all(|c| c.is_ascii_alphanumeric());
            if entry.file_name().to_string_lossy().strip_prefix(DRAFT.0).is_some_and(is_random) {
                _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = draft_in(parent).doing(&doing)?;
        Ok(Self { folder, target, _lock: lock })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        fs::write(self.path(name), bytes).doing(format_args!("write the report's {name}"))
    }

    pub fn publish(self, events: i64) -> Result<Exported> {
        let (draft, target) = (self.folder.path(), &self.target);
        let hash = |name: String| Ok((name.clone(), Digest::of(fs::read(self.path(&name))?)));
        let files =
            names(draft).and_then(|names| names.into_iter().map(hash).collect()).doing("read the new report")?;
        let manifest = Manifest { at: Time(std::time::SystemTime::now()), events, files };
        self.write(MANIFEST, &serde_json::to_vec_pretty(&manifest).map_err(Fault::internal)?)?;
        let files = names(draft).doing("read the new report")?;
        files
            .iter()
            .try_for_each(|name| File::open(self.path(name))?.sync_all())
            .and_then(|()| sync_folder(draft))
            .doing("write the report")?;
        // Someone may have saved a file there in the meantime.
        check_is_ours(target)?;
        fail::fail_point!("report-before-swap", |_| std::process::exit(137));
        // The old one takes the draft's place, and goes when that is dropped.
        match renameat_with(CWD, draft, CWD, target, RenameFlags::EXCHANGE) {
            Err(Errno::NOENT) => fs::rename(draft, target),
            // NFS and the Windows drives of WSL cannot swap. The old one is moved aside, so that no kill leaves half of it.
            Err(Errno::INVAL) => draft_in(draft.parent().unwrap_or(draft))
                .and_then(|old| if_present(fs::rename(target, &old)).and_then(|_| fs::rename(draft, target))),
            swapped => swapped.map_err(Into::into),
        }
        .doing(format_args!("replace {}", target.display()))?;
        Ok(Exported { folder: target.clone(), events, files })
    }
}

fn draft_in(parent: &Path) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(DRAFT.0).rand_bytes(DRAFT.1).tempdir_in(parent)
}

fn names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
        .collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// A file that someone has edited is theirs now.
fn check_is_ours(folder: &Path) -> Result<()> {
    let refuse = |why: String| {
        Fault::new(
            Code::Usage,
            format!("{} {why}, so it is left alone", folder.display()),
            "name a new or empty folder, or move that away",
        )
    };
    if folder.symlink_metadata().is_ok() && !folder.is_dir() {
        return Err(refuse("is not a folder".into()));
    }
    let (manifest, names) =
        (Manifest::read(folder), if_present(names(folder)).doing(format_args!("read {}", folder.display()))?);
    let is_ours = |name: &String| {
        let (file, Some(manifest)) = (folder.join(name), &manifest) else { return false };
        let is_intact =
            |digest: &Digest| file.is_file() && fs::read(&file).is_ok_and(|bytes| Digest::of(bytes) == *digest);
        name == MANIFEST || manifest.files.get(name).is_some_and(is_intact)
    };
    let stray = names.into_iter().flatten().find(|name| !is_ours(name));
    stray.map_or(Ok(()), |name| Err(refuse(format!("holds `{name}`, which is not as a report left it"))))
}

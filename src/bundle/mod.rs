//! A run that stands alone: a signed statement, a manifest, and files that are named by their hashes.

mod envelope;
mod scrub;
mod statement;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use ascender_actors::model::text::headline;
use ascender_actors::model::{Code, Digest, Doing, Fault, Result};
use ascender_net::{Identity, PublicKey};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::{check_vacant, if_present, sync_folder};
pub use envelope::{Envelope, signing_key};
pub use scrub::{Scrubber, WITHHELD};
pub use statement::{Claimed, Established, Intent, Pins, Predicate, Statement};

const ENVELOPE: &str = "envelope.json";
const MANIFEST: &str = "manifest.json";
const ARTIFACTS: &str = "artifacts";
/// The two artifacts that a submission needs: the changed files after, and before.
pub const EDITS: &str = "edits.json";
pub const ORIGINALS: &str = "originals.json";
const LARGEST_INDEX: u64 = 4 << 20;
/// All its artifacts together.
const LARGEST_BUNDLE: u64 = 256 << 20;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// By what each is. Its file in `artifacts/` is named by its hash.
    pub artifacts: BTreeMap<String, Entry>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub sha256: Digest,
    pub bytes: u64,
}

/// One in which every byte is as its signer left it.
pub struct Bundle {
    /// Of its envelope.
    pub digest: Digest,
    pub signer: PublicKey,
    pub predicate: Predicate,
    pub artifacts: BTreeMap<String, Vec<u8>>,
}

impl Bundle {
    /// Whole or not at all, and only where there is nothing yet.
    pub fn write(
        folder: &Path,
        predicate: Predicate,
        artifacts: &BTreeMap<String, Vec<u8>>,
        key: &Identity,
    ) -> Result<()> {
        let doing = format!("write a bundle in {}", folder.display());
        check_vacant(folder, &doing)?;
        if artifacts.values().map(|bytes| bytes.len() as u64).sum::<u64>() > LARGEST_BUNDLE {
            return Err(Fault::new(
                Code::LimitExceeded,
                "the run's files and logs are larger than 256 MiB",
                "hand the change over with git",
            ));
        }
        let entry = |(name, bytes): (&String, &Vec<u8>)| {
            (name.clone(), Entry { sha256: Digest::of(bytes), bytes: bytes.len() as u64 })
        };
        let manifest = pretty(&Manifest { artifacts: artifacts.iter().map(entry).collect() })?;
        let subjects = [(MANIFEST, Some(&manifest)), (EDITS, artifacts.get(EDITS))];
        let statement = Statement::new(
            subjects.into_iter().filter_map(|(name, bytes)| Some((name, Digest::of(bytes?)))),
            predicate,
        );
        let envelope = Envelope::seal(&pretty(&statement)?, key).to_bytes();

        let write = || {
            let target = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
            let parent = target.parent().unwrap_or(&target);
            let draft = fs::create_dir_all(parent)
                .and_then(|()| tempfile::Builder::new().prefix(".ascender-bundle-").tempdir_in(parent))?;
            fs::create_dir(draft.path().join(ARTIFACTS))?;
            let files = artifacts.values().map(|bytes| (format!("{ARTIFACTS}/{}", Digest::of(bytes)), bytes));
            for (name, bytes) in files.chain([(MANIFEST.into(), &manifest), (ENVELOPE.into(), &envelope)]) {
                let file = draft.path().join(name);
                fs::write(&file, bytes).and_then(|()| fs::File::open(file)?.sync_all())?;
            }
            fs::rename(draft.path(), &target).and_then(|()| sync_folder(parent))
        };
        write().doing(&doing)
    }

    /// Each file is read once, so what is checked is what is used.
    pub fn open(folder: &Path) -> Result<Self> {
        if !folder.is_dir()
            || [ENVELOPE, MANIFEST, ARTIFACTS].iter().all(|name| folder.join(name).symlink_metadata().is_err())
        {
            return Err(Fault::new(
                Code::NotFound,
                format!("{} is not a bundle", folder.display()),
                "name a folder that `ascender run export` wrote",
            ));
        }
        let envelope = read(folder, ENVELOPE, LARGEST_INDEX)?;
        let (signer, payload) = Envelope::open(&envelope).map_err(|why| altered(format!("{ENVELOPE} {why}")))?;
        let statement: Statement = parse("its statement", &payload)?;
        let manifest = read(folder, MANIFEST, LARGEST_INDEX)?;
        if statement.subject(MANIFEST) != Some(Digest::of(&manifest)) {
            return Err(altered(format!("{MANIFEST} is not the one that was signed")));
        }
        let (manifest, mut artifacts, mut room): (Manifest, _, _) =
            (parse(MANIFEST, &manifest)?, BTreeMap::new(), LARGEST_BUNDLE);
        for (name, Entry { sha256, bytes }) in &manifest.artifacts {
            let too_large =
                || Fault::new(Code::LimitExceeded, "the bundle is larger than 256 MiB", "ask for a smaller one");
            room = room.checked_sub(*bytes).ok_or_else(too_large)?;
            let content = read(folder, &format!("{ARTIFACTS}/{sha256}"), *bytes)?;
            if Digest::of(&content) != *sha256 {
                return Err(altered(format!("{ARTIFACTS}/{sha256} ({}) is not what was signed", headline(name, 80))));
            }
            artifacts.insert(name.clone(), content);
        }
        if statement.subject(EDITS) != artifacts.get(EDITS).map(Digest::of) {
            return Err(altered("its statement and its manifest are about different edits".into()));
        }
        let listed = manifest.artifacts.values().map(|entry| format!("{ARTIFACTS}/{}", entry.sha256));
        check_for_strays(folder, &listed.chain([ENVELOPE, MANIFEST, ARTIFACTS].map(String::from)).collect())?;
        Ok(Self { digest: Digest::of(envelope), signer, predicate: statement.predicate, artifacts })
    }

    pub fn artifact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.artifacts.get(name).map(|bytes| parse(name, bytes)).transpose()
    }
}

fn check_for_strays(folder: &Path, listed: &BTreeSet<String>) -> Result<()> {
    for entry in walkdir::WalkDir::new(folder).min_depth(1).max_depth(2) {
        let entry = entry.doing("read the bundle")?;
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy();
        if !listed.contains(&*name) || entry.path_is_symlink() {
            return Err(altered(format!("it holds {}, which nobody signed", headline(&name, 200))));
        }
    }
    Ok(())
}

fn read(folder: &Path, name: &str, most: u64) -> Result<Vec<u8>> {
    let (file, doing) = (folder.join(name), format!("read the bundle's {name}"));
    match if_present(file.symlink_metadata()).doing(&doing)? {
        None => Err(altered(format!("{name} is missing"))),
        Some(found) if !found.is_file() || found.len() > most => {
            Err(altered(format!("{name} is not the file that was signed")))
        }
        Some(_) => fs::read(file).doing(&doing),
    }
}

/// The signature holds, so its signer wrote it this way.
fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|why| {
        let message = format!(
            "the bundle is signed, but {name} is not in a form that this Ascender knows: {}",
            headline(&why.to_string(), 200)
        );
        Fault::new(Code::NewerFormat, message, "upgrade Ascender, or ask for the run to be exported again")
    })
}

fn pretty(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec_pretty(value).map_err(Fault::internal)
}

fn altered(why: String) -> Fault {
    Fault::new(
        Code::BundleAltered,
        format!("the bundle has been altered: {why}"),
        "get it again, by a way that keeps every byte, such as tar or zip",
    )
}

//! Copies of a ledger that may be in use, and the way back to one. None of it needs to know the format.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use ascender_actors::model::{Charge, CommitId, Digest, Doing, Event, InputId, Result, Time};
use serde_json::Value;

use super::chain::{Entry, Link};
use super::format::FORMATS;
use super::keys::{HEAD, Keys};
use super::recover::LOG;
use super::{DATABASE, InLedger, Ledger, connect, damaged};
use crate::files::{copy_durably, copy_files, if_present, make_private_folder, sync_folder};

const ARTIFACTS: &str = "artifacts.db";

pub fn exists(folder: &Path) -> bool {
    folder.join(DATABASE).exists()
}

/// With its secrets. The head never leads the ledger, so it is copied first.
pub fn copy_ledger(from: &Path, to: &Path) -> Result<()> {
    make_private_folder(to)?;
    copy_files(&from.join("secrets"), &to.join("secrets"))?;
    copy_durably(&from.join(HEAD), &to.join(HEAD))?;
    copy_database(from, to, DATABASE)
}

/// After the ledger, so that all that it names is there.
pub fn copy_artifacts(from: &Path, to: &Path) -> Result<()> {
    if from.join(ARTIFACTS).exists() { copy_database(from, to, ARTIFACTS) } else { Ok(()) }
}

/// One moment of it, which appears whole or not at all. Writers go on meanwhile.
fn copy_database(from: &Path, to: &Path, name: &str) -> Result<()> {
    let draft = to.join(format!("{name}.draft"));
    // A log that an earlier database has left would be played into this one.
    for end in [".draft", ".draft-journal", ".draft-wal", ".draft-shm", "-wal", "-shm"] {
        if_present(fs::remove_file(to.join(format!("{name}{end}")))).doing("clear an earlier copy")?;
    }
    let path = draft.as_os_str().as_encoded_bytes();
    connect(&from.join(name))?.execute("VACUUM INTO CAST(? AS TEXT)", [path]).in_ledger()?;
    connect(&draft)?.pragma_update(None, "journal_mode", "WAL").in_ledger()?;
    let publish =
        fs::File::open(&draft).and_then(|file| file.sync_all()).and_then(|()| fs::rename(&draft, to.join(name)));
    publish.and_then(|()| sync_folder(to)).doing("copy the ledger")
}

/// Whether the ledger has taken this input.
pub fn mentions(folder: &Path, input: &InputId) -> Result<bool> {
    let select = "SELECT EXISTS (SELECT 1 FROM events WHERE instr(body, ?))";
    connect(&folder.join(DATABASE))?.query_row(select, [&input.0], |row| row.get(0)).in_ledger()
}

/// What a ledger has recorded since it was copied, as far as this version can make it out.
#[derive(Default)]
pub struct Sequel {
    /// As JSON, since a later version may know more kinds.
    pub inputs: Vec<(InputId, Value)>,
    pub spent: Vec<(Time, u64, Charge)>,
    pub last_change: Option<CommitId>,
}

impl Sequel {
    /// With whether all of it could be authenticated.
    pub fn read(folder: &Path, copy: &Path) -> Result<(Self, bool)> {
        let select = "SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1";
        let last = connect(&copy.join(DATABASE))?.query_row(select, [], |row| <(i64, [u8; 32])>::try_from(row));
        let (seq, hash) = last.in_ledger()?;
        let keys = Keys::load(copy)?.ok_or_else(|| damaged("its copy has no key"))?;
        let (mut sequel, mut calls) = (Self::default(), BTreeMap::new());
        let mut note = |body: &str| {
            let (_, Entry { at, event }) = serde_json::from_str::<(usize, Entry<Value>)>(body).ok()?;
            if event["type"] == "input_taken" {
                sequel.inputs.push((InputId(event["id"].as_str()?.into()), event["input"].clone()));
            }
            match serde_json::from_value(event).ok()? {
                Event::CallReserved { errand, charged, .. } => {
                    calls.insert(errand, sequel.spent.len());
                    sequel.spent.push((at, charged.into(), Charge::default()));
                }
                Event::CallMetered { errand, charge } => sequel.spent.get_mut(*calls.get(&errand)?)?.2 = charge,
                Event::ChangeMade { change } if !change.branch.is_itself() => sequel.last_change = Some(change.commit),
                _ => {}
            }
            Some(())
        };
        let read = Ledger::connect(folder, keys, FORMATS).and_then(|ledger| {
            ledger.consistently(|| {
                ledger.walk(Link { seq, hash: Digest(hash) }, |body, _| {
                    note(body);
                    Ok(())
                })
            })
        });
        Ok((sequel, read.is_ok()))
    }
}

/// Puts `copy` in the ledger's place, and the ledger in `aside`. It can be run again after a crash.
pub fn put_back(folder: &Path, copy: &Path, aside: &Path) -> Result<()> {
    make_private_folder(aside)?;
    for name in [HEAD, LOG[0], LOG[1], DATABASE] {
        let (old, kept) = (folder.join(name), aside.join(name));
        if_present(if kept.exists() { fs::remove_file(old) } else { fs::rename(old, kept) })
            .doing("set the ledger aside")?;
    }
    copy_durably(&copy.join(super::keys::KEYS), &folder.join(super::keys::KEYS))?;
    copy_database(copy, folder, DATABASE)?;
    copy_durably(&copy.join(HEAD), &folder.join(HEAD))
}

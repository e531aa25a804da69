//! `backup` and `restore`: the state and the commits that it names, as one folder.

use std::fs;
use std::path::Path;

use ascender_actors::model::{Code, Doing, Fault, Result, Time, to_json};
use ascender_actors::ports::Clock;
use serde::{Deserialize, Serialize};

use super::Node;
use super::inbox::Inbox;
use super::job::usage;
use super::reply::Backup;
use super::session::SystemClock;
use crate::files::{if_present, read_if_present, sync_folder, write_durably};
use crate::ledger::{self, Ledger, Store, copy_artifacts, copy_ledger};

const LABEL: &str = "backup.json";
const ARCHIVE: &str = "product.bundle";
const STATE: &str = "state";

#[derive(Serialize, Deserialize)]
struct Label {
    made: Time,
}

impl Node {
    /// Each part is copied after those that name it, so the owner need not stop.
    pub(super) fn backup(&self, output: &Path) -> Result<Backup> {
        let doing = format!("write a backup in {}", output.display());
        if output.is_file() || if_present(fs::read_dir(output)).doing(&doing)?.is_some_and(|mut it| it.next().is_some())
        {
            return Err(usage(format!("{} is not an empty folder", output.display()), "name a new one"));
        }
        if Ledger::open(&self.folder)?.is_none() {
            return Err(Fault::new(
                Code::NotFound,
                "nothing has been recorded here yet",
                "`ascender init` starts a state",
            ));
        }
        let folder = output.canonicalize().or_else(|_| std::path::absolute(output)).doing(&doing)?;
        let parent = folder.parent().unwrap_or(&folder);
        fs::create_dir_all(parent).doing(&doing)?;
        // An untracked folder there would be shown to executors, with its keys.
        let place = parent.canonicalize().doing(&doing)?;
        if place.starts_with(&self.repository.root) || place.starts_with(&self.repository.common) {
            return Err(usage(
                "a backup holds the state's keys, so it cannot lie in the repository",
                "name a folder outside it",
            ));
        }
        let draft = tempfile::Builder::new().prefix(".ascender-backup-").tempdir_in(parent).doing(&doing)?;
        let (state, made) = (draft.path().join(STATE), SystemClock.now());
        crate::files::make_private_folder(draft.path())?;
        Inbox::of(&self.folder).copy_to(&Inbox::of(&state))?;
        copy_ledger(&self.folder, &state)?;
        Inbox::of(&state).drop_taken(&state)?;
        copy_artifacts(&self.folder, &state)?;
        self.repository.write_archive(&draft.path().join(ARCHIVE))?;
        fs::File::open(draft.path().join(ARCHIVE)).and_then(|file| file.sync_all()).doing(&doing)?;
        let events = verify(&state)?;
        write_durably(&draft.path().join(LABEL), to_json(&Label { made }).as_bytes())?;
        fs::rename(draft.path(), &folder).and_then(|()| sync_folder(parent)).doing(&doing)?;
        Ok(Backup { folder, made, events })
    }

    /// The ledger comes last, so a restore that is cut short can be run again.
    pub(super) fn restore(&self, folder: &Path) -> Result<Backup> {
        let label = read_if_present(&folder.join(LABEL))?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let other = || {
            Fault::new(
                Code::NotFound,
                format!("{} is not a backup", folder.display()),
                "name a folder that `ascender backup` wrote",
            )
        };
        let (Label { made }, folder) = (label.ok_or_else(other)?, folder.canonicalize().doing("find the backup")?);
        let (_ownership, _writing) = (self.become_owner()?, self.wait_for_ledger()?);
        if ledger::exists(&self.folder) {
            let hint = format!("restore into a fresh clone, or first move {} aside", self.folder.display());
            return Err(usage("this repository has a state already", hint));
        }
        // SQLite writes beside what it reads, and the backup may be read-only.
        let draft = tempfile::tempdir_in(&self.folder).doing("restore the state")?;
        let state = draft.path();
        for part in ["", "secrets", "inbox"] {
            crate::files::copy_files(&folder.join(STATE).join(part), &state.join(part))?;
        }
        let events =
            verify(state).map_err(|fault| Fault { hint: "copy the backup again, or use another".into(), ..fault })?;
        self.repository.fetch_archive(&folder.join(ARCHIVE))?;
        copy_artifacts(state, &self.folder)?;
        Inbox::of(state).copy_to(&Inbox::of(&self.folder))?;
        copy_ledger(state, &self.folder)?;
        self.verify().map(|_| Backup { folder, made, events })
    }
}

fn verify(state: &Path) -> Result<i64> {
    let events = Ledger::open(state)?.ok_or_else(|| ledger::damaged("the backup has none"))?.verify()?;
    Store::open(state, u64::MAX)?.verify().map(|_| events)
}

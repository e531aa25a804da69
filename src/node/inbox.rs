//! One file for each input. Any process may write one, without the owner's lock.

use std::fs;
use std::path::{Path, PathBuf};

use ascender_actors::model::{Doing, Input, InputId, Result, to_json};
use ascender_actors::ports::{self, Clock};

use super::session::SystemClock;
use crate::files::{if_present, make_private_folder, read_if_present, sync_folder, write_durably};

pub struct Inbox {
    folder: PathBuf,
}

pub fn new_input_id() -> InputId {
    let nanos = SystemClock.now().0.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_nanos();
    InputId(format!("{nanos:020}-{:016x}", SystemClock.random()))
}

impl Inbox {
    pub fn of(state: &Path) -> Self {
        Self { folder: state.join("inbox") }
    }

    /// Once this returns, the input will be taken, whatever crashes.
    pub fn put(&self, input: &Input) -> Result<InputId> {
        let id = new_input_id();
        make_private_folder(&self.folder)?;
        write_durably(&self.file(&id), to_json(input).as_bytes()).map(|()| id)
    }

    pub fn holds(&self, id: &InputId) -> bool {
        self.file(id).exists()
    }

    fn file(&self, id: &InputId) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }
}

impl ports::Inbox for Inbox {
    fn list(&self) -> Result<Vec<(InputId, Result<Input, String>)>> {
        let entries = if_present(fs::read_dir(&self.folder)).doing("list the inbox")?.into_iter().flatten().flatten();
        let mut ids: Vec<_> = entries
            .filter_map(|entry| Some(InputId(entry.file_name().to_str()?.strip_suffix(".json")?.into())))
            .collect();
        ids.sort();
        let read = |id: InputId| {
            let bytes = read_if_present(&self.file(&id)).map_err(|fault| fault.message).transpose()?;
            Some((id, bytes.and_then(|bytes| serde_json::from_slice(&bytes).map_err(|why| why.to_string()))))
        };
        Ok(ids.into_iter().filter_map(read).collect())
    }

    fn remove(&self, id: &InputId) -> Result<()> {
        if_present(fs::remove_file(self.file(id)).and_then(|()| sync_folder(&self.folder)))
            .map(drop)
            .doing("clear the inbox")
    }

    fn quarantine(&self, id: &InputId) -> Result<()> {
        let quarantine = self.folder.join("quarantine");
        make_private_folder(&quarantine)?;
        fs::rename(self.file(id), quarantine.join(&id.0)).doing("quarantine an input")
    }
}

//! What a run was made with: its prompt, its executor's settings and program, and its budgets.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ascender_actors::model::{Digest, Errand, Result, to_json};
use ascender_actors::ports::Artifacts;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Task;
use super::command::first_word;
use crate::files::digest_of;
use crate::settings::Adapter;

/// An agent is large, so it is read once for each version.
#[derive(Default)]
pub struct Programs(Mutex<HashMap<(PathBuf, SystemTime), Value>>);

impl Programs {
    /// It is not run to ask for its version: that could do anything.
    fn describe(&self, name: &Path) -> Option<Value> {
        // A relative path names a file of the parent's, which pins it, and not one of this process's folder.
        let name = Some(name).filter(|name| name.is_absolute() || name.components().count() == 1)?;
        let file = which::which(name).ok()?.canonicalize().ok()?;
        let (key, mut known) = ((file.clone(), file.metadata().ok()?.modified().ok()?), self.0.lock());
        if !known.contains_key(&key) {
            let package =
                |folder: &Path| serde_json::from_slice::<Value>(&std::fs::read(folder.join("package.json")).ok()?).ok();
            let installed = file.ancestors().take(4).filter(|folder| folder.iter().any(|part| part == "node_modules"));
            let version = installed.filter_map(package).next().map(|package| package["version"].clone());
            known.insert(
                key.clone(),
                json!({ "name": name.file_name()?.to_str(), "version": version, "sha256": digest_of(&file).ok()? }),
            );
        }
        known.get(&key).cloned()
    }
}

impl Task<'_> {
    /// The digests of the prompt, and of the rest.
    pub(super) fn provenance(&self, redact: &dyn Fn(&str) -> String) -> Result<(Option<Digest>, Option<Digest>)> {
        let (call, executor, store) = (self.call, self.executor, &self.executors.store);
        if !matches!(call.errand, Errand::Run(_)) {
            return Ok((None, None));
        }
        let is_own = call.lease.is_none() && call.delivery.is_none();
        let usual = |name: &str| Some(PathBuf::from(executor.command.as_deref().unwrap_or(name)));
        let (program, prompt) = match executor.adapter {
            _ if !is_own => (None, call.lease.map(|_| call.prompt.clone())),
            Adapter::Tune => (None, None),
            Adapter::Command => (executor.run.as_ref().and_then(first_word), Some(self.prompt())),
            Adapter::CodexCli => (usual("codex"), Some(self.prompt())),
            Adapter::ClaudeCli => (usual("claude"), Some(self.prompt())),
            Adapter::Openai | Adapter::Anthropic => (None, Some(self.prompt())),
        };
        let record = json!({
            "id": call.executor,
            "settings": is_own.then_some(executor),
            "program": program.and_then(|name| self.executors.shared.programs.describe(&name)),
            "budget": call.budget,
            "allowance": call.allowance,
        });
        let keep = |text: String| store.put(redact(&text).as_bytes());
        Ok((prompt.map(keep).transpose()?, Some(keep(to_json(&record))?)))
    }
}

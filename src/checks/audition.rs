//! A new Ascender, in the sandbox, on a copy of the real state. It has to open it, and find the same rules in force.

use std::path::PathBuf;
use std::sync::Arc;

use ascender_actors::model::{CommandLine, Gate, GateEnd};
use serde_json::Value;

use crate::bases::Layer;
use crate::runner::Ran;

/// The tables of the settings that hold the policy and the ceilings.
const CEILINGS: [&str; 10] =
    ["authority", "budget", "dependencies", "evolution", "fleet", "gateway", "gpu", "limits", "sandbox", "scope"];

pub struct Audition {
    /// Its HOME has a product, and the user's own settings, in `FOLDER`.
    pub copy: Arc<Layer>,
    pub binary: String,
    /// As the running version reads them from that copy.
    pub settings: Value,
}

impl Audition {
    pub const FOLDER: &str = "audition";

    /// What executors and reports see of it.
    pub fn gate(binary: &str) -> Gate {
        Gate::new("opens the state", CommandLine::Shell(format!("{binary} configuration show")))
    }

    pub(super) fn stands_for(&self, gate: &Gate) -> bool {
        gate.run == Self::gate(&self.binary).run
    }

    pub(super) fn layer(&self) -> PathBuf {
        self.copy.path.clone()
    }

    pub(super) fn command(&self) -> CommandLine {
        let script = r#"export XDG_CONFIG_HOME="$HOME/$1/config"
            "./$0" -C "$HOME/$1" add-context "An audition" >/dev/null && "./$0" -C "$HOME/$1" --json configuration show"#;
        CommandLine::of_words(["sh", "-c", script, &self.binary, Self::FOLDER].map(String::from).into())
    }

    /// It quotes nothing that the candidate printed, which could be the state's secrets.
    pub(super) fn judge(&self, ran: &Ran) -> GateEnd {
        if ran.failure().is_some() {
            return GateEnd::Failed("could not open and write a copy of the state".into());
        }
        let reply: Value = serde_json::from_str(&ran.stdout()).unwrap_or_default();
        let shown =
            |key: &str| Some(&reply["settings"].as_array()?.iter().find(|setting| setting["key"] == key)?["value"]);
        let keys = CEILINGS.iter().flat_map(|table| {
            self.settings[table]
                .as_object()
                .into_iter()
                .flatten()
                .map(move |(key, value)| (format!("{table}.{key}"), value))
        });
        let mut moved = keys.filter(|(key, value)| shown(key) != Some(value));
        moved.next().map_or(GateEnd::Passed, |(key, _)| GateEnd::Failed(format!("has another value for {key}")))
    }
}

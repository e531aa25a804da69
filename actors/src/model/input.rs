//! What a person asks of the owner, by way of the inbox.

use serde::{Deserialize, Serialize};

use super::{Branch, Change, Charter, Digest, GoalId, GoalSpec, Stage, Terms, Time, Tree};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// `text` is all of `ascender.toml`.
    AcceptSettings {
        text: String,
    },
    Record {
        settings: Vec<Recorded>,
    },
    ChooseBase {
        branch: Branch,
    },
    /// Work on this now.
    Pursue {
        spec: Box<GoalSpec>,
        branch: Branch,
        charter: Charter,
        salt: u64,
    },
    /// Work on this when its turn comes.
    AddGoal {
        spec: Box<GoalSpec>,
        terms: Box<Terms>,
        branch: Branch,
        salt: u64,
    },
    Steer {
        goal: GoalId,
        order: Order,
    },
    AddContext {
        text: String,
        source: String,
        goal: Option<GoalId>,
    },
    Weigh {
        scope: String,
        weight: f64,
    },
    ForceDiscovery,
    Ask {
        stage: Stage,
        text: String,
        tree: Tree,
    },
    Mark {
        marks: Vec<(Change, Mark)>,
    },
    /// Bring the line up to date with the branch, and with the marks.
    Follow {
        branch: Branch,
        rules: Digest,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Cancel,
    Disable,
    Delete,
    Resume,
    Defer {
        until: Option<Time>,
    },
    Pin(bool),
    Prioritize {
        priority: Option<u8>,
        floor: Option<u8>,
        ceiling: Option<u8>,
    },
    /// `clear` first drops what was scheduled before.
    Schedule {
        clear: bool,
        deadline: Option<Time>,
        not_before: Option<Time>,
        depends_on: Vec<GoalId>,
        estimate: Option<(f64, f64)>,
    },
}

/// Something that has happened to a change outside the line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    InCheckout,
    /// It could not be written there without overwriting a newer edit.
    Conflict(String),
    Reverted,
    Explained(String),
}

/// A setting that a command made: `[table, key]`, `["executor", id]` or `["executor", id, key]`.
/// It replaces whatever was recorded at or under its path, and null only does that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    pub path: Vec<String>,
    pub value: serde_json::Value,
}

impl Recorded {
    pub fn add_to(self, all: &mut Vec<Self>) {
        all.retain(|old| !old.path.starts_with(&self.path));
        all.extend((!self.value.is_null()).then_some(self));
    }
}

//! What a person asks of the owner, by way of the inbox.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Amendment, BenchId, Branch, Change, Charge, Charter, Collection, Contract, Digest, GoalId, GoalSpec, Lesson,
    LessonId, Membership, Motion, NoteKind, Prior, ProposalId, Protocol, Rerun, ResidualId, Score, Stage, Symptom,
    TaskOrder, Terms, Testimony, Time, Tree, Update, VariantId, Version,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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
        outcome: Option<Box<(Contract, Prior)>>,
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
    /// Make this a standing goal.
    Supervise {
        spec: Box<GoalSpec>,
        branch: Branch,
        candidates: u32,
        labels: Vec<String>,
        salt: u64,
    },
    Register {
        protocol: Box<Protocol>,
        salt: u64,
    },
    Score {
        bench: BenchId,
        score: Score,
    },
    Task(TaskOrder),
    Replayed(Box<Rerun>),
    Waive {
        residual: ResidualId,
        reason: String,
    },
    Update(Update),
    /// These three are the launcher's.
    Version(Version),
    Faulted {
        symptom: Symptom,
        runtime: Digest,
    },
    /// An earlier ledger is back, and these calls were made since.
    Rewound {
        why: String,
        spent: Vec<(Time, u64, Charge)>,
    },
    Amend(Amendment),
    Collected(Vec<Collection>),
    Testify {
        goal: GoalId,
        testimony: Testimony,
    },
    Peers(Membership),
    Portfolio(Control),
    Agora {
        motion: Motion,
        /// The most live records.
        capacity: usize,
    },
}

/// What a person asks of the portfolio.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Spawn {
        goal: GoalId,
        hypothesis: String,
        /// `None` is the leader.
        parent: Option<VariantId>,
        lessons: Vec<LessonId>,
        decisions: Vec<ProposalId>,
    },
    StopVariant(VariantId),
    Stop(GoalId),
    Note {
        variant: VariantId,
        kind: NoteKind,
        by: String,
        text: String,
    },
    Approve(Box<Lesson>),
    Withdraw(LessonId),
}

impl Input {
    pub fn is_for_owner(&self) -> bool {
        !matches!(self, Self::Portfolio(_) | Self::Agora { .. })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    InCheckout,
    /// It could not be written there without overwriting a newer edit.
    Conflict(String),
    Reverted,
    Explained(String),
    Published(String),
}

/// A setting that a command made: `[table, key]`, `["executor", id]` or `["executor", id, key]`.
/// It replaces whatever was recorded at or under its path, and null only does that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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

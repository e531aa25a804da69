//! What an owner that runs unattended remembers between jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeId, CommitId, ContextId, Digest, Failure, GoalId, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// No owner runs. It is never recorded: a dead owner records nothing.
    Stopped,
    Active,
    /// Nothing is worth doing.
    Dormant,
    /// Something is, but no executor can take it yet.
    Waiting,
    /// A step failed in a way that leaves its outcome open, and is reconciled before anything else.
    Blocked,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why no job is under way, as of the last heartbeat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    pub condition: Condition,
    pub why: String,
    pub at: Time,
}

/// How the product's own gates did on a tip.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub tip: CommitId,
    pub rules: Digest,
    pub red: Vec<String>,
}

/// A person's own words. Nothing that an executor wrote is ever one of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Context {
    pub id: ContextId,
    pub text: String,
    pub source: String,
    /// Guidance for this goal alone.
    pub goal: Option<GoalId>,
    pub added: Time,
}

/// A reason to ask what is worth doing before the next audit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Forced,
    NewContext,
    Commit,
    Regression,
    ExecutorReturned,
    /// New activity at a source, or a gauge that has moved the wrong way.
    OutsideEvidence,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Discovery {
    pub pending: BTreeSet<Trigger>,
    /// When each kind was last acted on.
    pub served: BTreeMap<Trigger, Time>,
    pub last: Option<Time>,
    pub count: u32,
    /// Discoveries in a row that gave no goal.
    pub fruitless: u32,
    /// Of the latest, if it gave no valid answer.
    pub failure: Option<Failure>,
    pub memory: Vec<Hypothesis>,
}

/// An executor's belief about the product. It is derived material, and has no authority.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hypothesis {
    /// Something that would help to find work later. Repeat an earlier claim word for word to revise it.
    pub claim: String,
    pub support: String,
    pub counter_evidence: String,
    /// From 0 to 1. 0 withdraws it.
    pub confidence: f64,
}

/// One assessment, and what came of it.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Cycle {
    #[serde(rename = "cycle")]
    pub number: u64,
    pub at: Time,
    pub state: Condition,
    pub action: String,
    pub goal: Option<GoalId>,
    pub basis: String,
    pub authority: String,
    /// The runners-up, and the goals that could not be chosen.
    pub alternatives: Vec<String>,
    pub outcome: Option<String>,
    pub next: String,
}

/// Something that only a person can settle.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Need {
    pub kind: NeedKind,
    /// The id of what it is about.
    pub subject: String,
    pub message: String,
    pub cure: String,
    /// Work waits for it.
    pub blocks: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NeedKind {
    Fault,
    Capacity,
    Executor,
    Authority,
    Guidance,
    Settings,
    Review,
    Proposal,
    Input,
    Source,
    Outcome,
    Submission,
    Residual,
    Version,
}

/// What the owner's command has been told.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Announced {
    pub change: ChangeId,
    /// Those that still stood at the last look.
    pub needs: BTreeSet<String>,
}

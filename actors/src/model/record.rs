//! What lets someone else check a run: what it was judged under, who else looked at it, and whether it came out the same again.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ChangeId, CommitId, Confirmation, ExecutorId, FlakyTest, Gate, GateSummary, GoalId, Licence, Metric, RunId, Time,
};

/// All that a parent's candidates are judged under. It is an artifact, which each run pins.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub footing: CommitId,
    /// Each with whether it is the goal's own.
    pub gates: Vec<(Gate, bool)>,
    pub metric: Option<Metric>,
    pub licence: Licence,
    pub flaky: Vec<FlakyTest>,
    pub screens_text: bool,
    /// The settings, the sandbox's tier and the versions of Ascender and of the tools.
    pub surroundings: serde_json::Value,
}

/// What an executor is asked to be. None is trusted more than another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunRole {
    Producer,
    Adversary,
    Verifier,
    Fidelity,
}

/// A look at a run that has passed everything else. It can only turn that run down.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub role: RunRole,
    pub executor: Option<ExecutorId>,
    pub stance: Stance,
    pub summary: String,
    /// An adversary's.
    pub test: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    NoObjection,
    Objects,
    /// Its test has yet to be run.
    Untried,
    /// Its test did not really fail.
    Unfounded,
    NoAnswer,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    Success,
    /// It broke nothing, and nothing came of it.
    Null,
    /// It was disqualified, or never finished.
    Failed,
}

/// A run's latest verification from a clean start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rerun {
    pub id: RunId,
    pub goal: GoalId,
    pub change: Option<ChangeId>,
    pub at: Time,
    pub matches: bool,
    pub differences: Vec<String>,
    pub gates: Vec<GateSummary>,
    pub confirmation: Option<Confirmation>,
}

impl fmt::Display for RunRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

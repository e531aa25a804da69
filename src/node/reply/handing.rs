//! Replies about work that is about to start, and about work that is handed over.

use ascender_actors::model::{ChangeId, Code, CommandLine, CommitId, Fault, Gate, GoalId, Metric};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Billing, Spending};

/// What a job would be judged by, who would do it, and what it could cost.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Rehearsal {
    pub text: String,
    pub setup: Option<CommandLine>,
    pub services: Vec<String>,
    /// What passes in these must still pass.
    pub gates: Vec<Gate>,
    /// These must pass outright.
    pub own_gates: Vec<Gate>,
    pub metric: Option<Metric>,
    pub executors: Vec<Billing>,
    pub generations: u32,
    pub candidates: u32,
    pub budget: Spending,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Publication {
    pub changes: Vec<ChangeId>,
    pub branch: String,
    pub commit: CommitId,
    /// Of the pull request.
    pub address: String,
    /// `None` unless they were watched.
    pub failed_checks: Option<Vec<String>>,
    /// The one that was made of them.
    pub goal: Option<GoalId>,
}

impl Publication {
    pub fn shortfall(&self) -> Option<Fault> {
        let failed = self.failed_checks.as_ref().filter(|failed| !failed.is_empty())?;
        let message = format!("the pull request fails {}", ascender_actors::model::text::some_of(failed));
        Some(Fault::new(Code::CheckFailed, message, "a goal is open for that; `ascender auto` works on it"))
    }
}

//! Replies about bundles, submissions, tasks and residuals.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ascender_actors::model::{
    ChangeId, CommitId, Digest, ExecutorId, Fault, GoalId, Measure, Residual, RunId, Submission, SubmissionId, Time,
    Token,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::bundle::Predicate;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Bundled {
    pub folder: PathBuf,
    /// Of its envelope.
    pub digest: Digest,
    /// No byte has changed since it was signed. That says nothing of who the signer is.
    pub intact: bool,
    pub signer: String,
    pub trust: Trust,
    pub artifacts: Vec<String>,
    pub statement: Predicate,
    #[serde(skip)]
    pub shortfall: Option<Fault>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// This repository's own key.
    Own,
    /// The settings, or `--signer`, name it.
    Trusted,
    Unknown,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SubmissionDetail {
    #[serde(flatten)]
    pub submission: Submission,
    pub trust: Option<Trust>,
    /// From `submission show`, for as long as it is kept.
    pub diff: Option<String>,
    /// Of the check that turned it down.
    pub failing_output: Option<String>,
    #[serde(skip)]
    pub shortfall: Option<Fault>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TaskEntry {
    pub goal: GoalId,
    pub text: String,
    pub metric: Option<String>,
    pub labels: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Leased {
    pub token: Token,
    pub goal: GoalId,
    pub expires: Time,
    /// The commit that a diff is to be made against.
    pub parent: CommitId,
    /// From `task lease`: the goal, how it is judged, and what has failed.
    pub brief: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TaskFiles {
    pub paths: Vec<String>,
    /// Of those that were asked for. `None` for one that is not text.
    pub contents: BTreeMap<String, Option<String>>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Board {
    pub goal: GoalId,
    pub metric: String,
    pub measure: Measure,
    pub rounds: usize,
    /// Best first.
    pub places: Vec<Place>,
    /// Verified submissions that were not measured: the older of too many, and those that are no longer kept.
    pub left_out: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Place {
    /// Those that cannot be told apart share one. `None` if it gave no value.
    pub rank: Option<usize>,
    pub submission: SubmissionId,
    pub by: ExecutorId,
    pub run: RunId,
    pub change: Option<ChangeId>,
    /// The median, the least and the greatest.
    pub value: Option<f64>,
    pub range: Option<(f64, f64)>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ResidualEntry {
    #[serde(flatten)]
    pub residual: Residual,
    /// The goals that wait for it.
    pub blocks: Vec<GoalId>,
    pub settled_when: &'static str,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ResidualDiff {
    pub since: Time,
    pub until: Time,
    pub opened: Vec<Residual>,
    pub closed: Vec<Residual>,
    /// Open at both ends.
    pub unchanged: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Guidance {
    /// Best first.
    pub next: Vec<NextStep>,
    pub rules: Vec<&'static str>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NextStep {
    /// `None` where there is nothing for an agent to do.
    pub command: Option<String>,
    pub why: String,
}

//! Replies about Ascender itself, and about the product's governing document.

use std::path::PathBuf;

use ascender_actors::model::{ChangeId, Code, CommitId, EvolutionMode, Fault, GoalId, Incident, Time, Update, Version};
use schemars::JsonSchema;
use serde::Serialize;

use crate::specification::Delta;

#[derive(Debug, Serialize, JsonSchema)]
pub struct SelfEvolution {
    pub mode: EvolutionMode,
    /// It has a source, and the mode is not `never`.
    pub enabled: bool,
    pub source: Option<PathBuf>,
    /// In the source checkout.
    pub branch: &'static str,
    /// `None` is the installed program.
    pub active: Option<ChangeId>,
    /// Newest first.
    pub versions: Vec<Version>,
    /// Those on Ascender itself that are not finished.
    pub goals: Vec<GoalId>,
    /// Of the version that ran last.
    pub faults: Vec<Incident>,
    pub kernel: &'static [&'static str],
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct UpdateDetail {
    pub path: String,
    #[serde(flatten)]
    pub update: Update,
    #[serde(flatten)]
    pub delta: Delta,
    /// It lacks rules, and the owner has not said what becomes of them.
    pub needs_resolving: bool,
    pub goal: Option<GoalId>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct DocumentState {
    pub path: String,
    pub flaw: Option<String>,
    /// The last commit in which it was sound.
    pub accepted: Option<CommitId>,
    pub restored: bool,
    /// Where what it replaced is kept.
    pub edit: Option<String>,
}

impl DocumentState {
    pub fn shortfall(&self) -> Option<Fault> {
        let message = format!("{} {}", self.path, self.flaw.as_ref().filter(|_| !self.restored)?);
        let hint = "`ascender update restore` brings its last accepted version back, and keeps your edit; if you meant to drop a rule, commit that";
        Some(Fault::new(Code::CheckFailed, message, hint))
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Backup {
    pub folder: PathBuf,
    pub made: Time,
    pub events: i64,
}

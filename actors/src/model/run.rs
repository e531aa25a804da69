use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Adoption, ChangeId, Charge, CohortId, CommitId, Confirmation, Digest, ExecutorId, GoalId, Lease, PeerId, Petition,
    Point, ResidualId, Review, RunId, RunOutcome, Screening, Signed, Time, VariantId,
};

/// One executor attempt on one parent, with its evidence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub goal: GoalId,
    pub generation: u32,
    pub cohort: CohortId,
    pub variant: VariantId,
    /// That variant's place in the cohort, from 1.
    pub number: u32,
    pub parent: CommitId,
    pub conditions: Option<Digest>,
    pub executor: ExecutorId,
    /// While a broker has it.
    pub lease: Option<Lease>,
    pub phase: Phase,
    pub started: Time,
    pub ended: Option<Time>,
    /// Of all its calls that have ended.
    pub charge: Option<Charge>,
    pub attempt: Option<Attempt>,
    pub findings: Option<Findings>,
    /// Whether a judge found the goal's success measure met, if one was asked.
    pub judged: Option<bool>,
    /// Which of its goal's confirmations it has, from 1.
    pub nomination: Option<u32>,
    pub confirmation: Option<Confirmation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reviews: Vec<Review>,
    /// The counterexamples to earlier runs that it passes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withstood: Vec<ResidualId>,
    pub verdict: Option<Verdict>,
    pub change: Option<ChangeId>,
}

/// Where a run is on the one pipeline, and so which actor moves it next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// For the router: no executor has taken it yet.
    Waiting,
    /// With the router: an executor is at work.
    Calling,
    /// For the verifier.
    Frozen,
    /// For the portfolio: it passed, and may be the best.
    Screened,
    /// For the verifier: the best, if its gain can be confirmed.
    Nominated,
    /// For the owner.
    Proven,
    /// For the repository.
    Chosen,
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Accepted,
    /// A guard, gate or metric turned it down.
    Rejected,
    /// It passed the gates, with edits to existing tests that only a person can allow.
    NeedsApproval,
    NoEffect,
    /// Nothing could be judged.
    Failed,
    Interrupted,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
            Self::NeedsApproval => "needs_approval",
            Self::NoEffect => "no_effect",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub status: Status,
    pub reason: String,
    /// The output that shows why. An executor may be shown it.
    pub log: Option<Digest>,
}

impl Verdict {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), log: None }
    }
}

/// What came of an executor's call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    /// What the executor says that it did. It decides nothing.
    pub summary: String,
    /// Its raw output or events.
    pub log: Option<Digest>,
    pub prompt: Option<Digest>,
    /// Its settings, its program's version and the budgets that it had.
    pub executor: Option<Digest>,
    /// A limit or an outage stopped it. Its candidate is judged, but losing costs no turn.
    pub cut_short: bool,
    /// The tuner's choice. Such a candidate differs from its parent in marked literals alone.
    pub point: Option<Point>,
    pub candidate: Option<Candidate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub petitions: Vec<Petition>,
    pub signed: Option<Signed>,
}

/// The frozen difference between a run's tree and its parent's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    /// The edits themselves. Equal trees on one parent have equal digests.
    pub digest: Digest,
    /// The same as a unified diff, for reading.
    pub patch: Digest,
    pub patch_bytes: usize,
    /// The first few of `file_count`.
    pub files: Vec<FileStat>,
    pub file_count: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileStat {
    pub path: String,
    pub added: usize,
    pub removed: usize,
}

/// What the verifier established before any confirmation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    pub gates: Vec<GateSummary>,
    /// The protected files that it changes, whether or not that is allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub protected: Vec<String>,
    /// Dependencies that it adds, or asks for in another version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<String>,
    /// Tests that its check has shown to fail now and then on the parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<FlakyTest>,
    /// It passed the guards and the gates.
    pub cleared: bool,
    /// A review or a counterexample turned it down afterwards.
    pub refuted: bool,
    pub screening: Option<Screening>,
    /// How many of the goal's own checks it still fails, if it broke nothing.
    pub shortfall: Option<usize>,
    /// It has more errors of the kind that stop a build than its parent.
    pub broke_build: bool,
    /// It addresses whoever judges it, so no model is shown any of it.
    pub tainted: bool,
    /// What the metric printed beside its value.
    pub diagnostics: Option<Digest>,
    /// The machine that ran its gates, if not the owner's.
    pub verifier: Option<PeerId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateSummary {
    pub name: String,
    /// It is one of the goal's own.
    pub own: bool,
    pub passed: bool,
    /// Tests that passed and failed, where the runner is known and the gate is not hidden.
    pub tests: Option<(usize, usize)>,
    /// Those that the runner skipped, which cover nothing.
    pub skipped: usize,
    /// Why it was not run on this tree. The rest is then the parent's.
    pub left_out: Option<Omission>,
    /// Of those tests' names and results.
    pub report: Option<Digest>,
    pub log: Option<Digest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    /// No changed file is among its `paths`.
    Unaffected,
    /// It is a full gate, and the run has not come that far.
    PutOff,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlakyTest {
    pub gate: String,
    pub test: String,
}

/// What a goal, or a person's approval, changes about the guards.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Licence {
    /// Files that may not change.
    pub locked: Vec<String>,
    /// Globs of protected files that may.
    pub may_edit: Vec<String>,
    pub edits_tests: bool,
    pub adopts: Option<Adoption>,
}

/// What the guards make of a candidate.
#[derive(Debug, Default, PartialEq)]
pub struct Inspection {
    /// The first rule that it breaks.
    pub breach: Option<String>,
    /// All that it breaks is the rule on existing tests.
    pub is_approvable: bool,
    pub protected: Vec<String>,
    pub dependencies: Vec<String>,
    /// No registry is listed, so none of them is fetched.
    pub is_offline: bool,
}

impl Inspection {
    pub fn refusing(breach: Option<String>) -> Self {
        Self { breach, ..Self::default() }
    }
}

impl Findings {
    pub fn awaits_full_gates(&self) -> bool {
        self.gates.iter().any(|gate| gate.left_out == Some(Omission::PutOff))
    }
}

impl GateSummary {
    /// How many checks stand between it and the goal.
    pub fn shortfall(&self) -> usize {
        if self.own && !self.passed { self.tests.map_or(1, |(_, failed)| failed.max(1)) } else { 0 }
    }
}

impl fmt::Display for GateSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.left_out {
            Some(Omission::Unaffected) => return f.write_str("was not run: no file that bears on it has changed"),
            Some(Omission::PutOff) => return f.write_str("was not run: it is a full gate"),
            None if self.passed => "passes",
            None => "fails",
        })?;
        let skipped = if self.skipped > 0 { format!(", {} skipped", self.skipped) } else { String::new() };
        match self.tests {
            Some((passed, 0)) if self.passed => write!(f, " ({}{skipped})", super::text::counted(passed, "test")),
            Some((passed, failed)) => write!(f, " ({passed} passed, {failed} failed{skipped})"),
            None => Ok(()),
        }
    }
}

impl Run {
    pub fn status(&self) -> Status {
        self.verdict.as_ref().map_or(Status::Running, |verdict| verdict.status)
    }

    pub fn outcome(&self) -> Option<RunOutcome> {
        Some(match self.status() {
            Status::Running => return None,
            Status::Accepted => RunOutcome::Success,
            Status::NoEffect | Status::NeedsApproval => RunOutcome::Null,
            Status::Rejected if self.is_cleared() => RunOutcome::Null,
            Status::Rejected | Status::Failed | Status::Interrupted => RunOutcome::Failed,
        })
    }

    pub fn is_cleared(&self) -> bool {
        self.findings.as_ref().is_some_and(|findings| findings.cleared && !findings.refuted)
    }

    /// It had its fair chance, or is still having it.
    pub fn counts(&self) -> bool {
        match self.status() {
            Status::Interrupted => false,
            Status::Running | Status::Accepted => true,
            Status::Rejected | Status::NeedsApproval | Status::NoEffect | Status::Failed => {
                !self.attempt.as_ref().is_some_and(|it| it.cut_short)
            }
        }
    }

    pub fn candidate(&self) -> Option<&Candidate> {
        self.attempt.as_ref()?.candidate.as_ref()
    }

    pub fn screening(&self) -> Option<&Screening> {
        self.findings.as_ref()?.screening.as_ref()
    }

    /// There is no metric, or the race has shown that its gain is worth a confirmation.
    pub fn is_promising(&self) -> bool {
        self.screening().is_none_or(|screening| screening.promising)
    }

    pub fn is_tuned(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.point.is_some())
    }

    /// Every artifact that the run refers to.
    pub fn artifacts(&self) -> Vec<Digest> {
        let edits = self.candidate().into_iter().flat_map(|candidate| [candidate.digest, candidate.patch]);
        let gates = self.findings.iter().flat_map(|findings| &findings.gates).map(|gate| gate.log);
        let logs = [
            self.conditions,
            self.attempt.as_ref().and_then(|it| it.prompt),
            self.attempt.as_ref().and_then(|it| it.executor),
            self.attempt.as_ref().and_then(|it| it.log),
            self.findings.as_ref().and_then(|it| it.diagnostics),
            self.verdict.as_ref().and_then(|it| it.log),
        ];
        edits.chain(gates.chain(logs).flatten()).collect()
    }
}

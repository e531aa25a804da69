//! An in-toto statement about one run. All of it is its signer's word.

use ascender_actors::model::{
    CommitId, Confirmation, Digest, ExecutorId, Gate, GateSummary, Metric, Review, Run, RunId, RunOutcome, RunRole,
    Status, Time,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    kind: Kind,
    subject: Vec<Subject>,
    predicate_type: PredicateType,
    pub predicate: Predicate,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Kind {
    #[serde(rename = "https://in-toto.io/Statement/v1")]
    Statement,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum PredicateType {
    #[serde(rename = "urn:ascender:run:v1")]
    Run,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Subject {
    name: String,
    digest: Digests,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Digests {
    sha256: Digest,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Predicate {
    pub run: RunId,
    pub role: RunRole,
    pub outcome: RunOutcome,
    pub status: Status,
    pub started: Time,
    pub goal: Intent,
    pub claimed: Claimed,
    pub established: Established,
    pub caveats: Vec<String>,
    pub pins: Pins,
    /// Of Ascender, the sandbox, the tools and the executor, with its budgets.
    pub versions: Value,
    /// What is pinned but left out, and why.
    pub withheld: Vec<String>,
}

/// The goal, less its hidden checks.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    pub text: String,
    pub gates: Vec<Gate>,
    pub metric: Option<String>,
    /// If that can be measured with no hidden file.
    pub measurement: Option<Metric>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Claimed {
    pub executor: ExecutorId,
    pub summary: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Established {
    pub reason: Option<String>,
    pub gates: Vec<GateSummary>,
    pub confirmation: Option<Confirmation>,
    pub reviews: Vec<Review>,
}

/// By SHA-256, but for the parent. Each gate's summary pins its own output and results.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pins {
    pub parent: CommitId,
    pub prompt: Option<Digest>,
    /// The settings, the checks, the sandbox and the tools' versions.
    pub conditions: Option<Digest>,
    /// Its settings, its program and its budgets.
    pub executor: Option<Digest>,
    /// Its raw output.
    pub events: Option<Digest>,
    pub candidate: Option<Digest>,
    pub patch: Option<Digest>,
    /// All that the verifier found.
    pub results: Digest,
}

impl Statement {
    pub fn new(subjects: impl Iterator<Item = (&'static str, Digest)>, predicate: Predicate) -> Self {
        let subject =
            subjects.map(|(name, sha256)| Subject { name: name.into(), digest: Digests { sha256 } }).collect();
        Self { kind: Kind::Statement, subject, predicate_type: PredicateType::Run, predicate }
    }

    pub fn subject(&self, name: &str) -> Option<Digest> {
        self.subject.iter().find(|subject| subject.name == name).map(|subject| subject.digest.sha256)
    }
}

impl Pins {
    pub fn of(run: &Run) -> Self {
        let (attempt, candidate) = (run.attempt.as_ref(), run.candidate());
        Self {
            parent: run.parent.clone(),
            prompt: attempt.and_then(|it| it.prompt),
            conditions: run.conditions,
            executor: attempt.and_then(|it| it.executor),
            events: attempt.and_then(|it| it.log),
            candidate: candidate.map(|it| it.digest),
            patch: candidate.map(|it| it.patch),
            results: Digest::of_json(&(&run.findings, &run.confirmation, &run.reviews, &run.verdict)),
        }
    }
}

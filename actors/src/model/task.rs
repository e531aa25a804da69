//! Work that comes from outside: a goal on lease to an agent, and candidates that were made elsewhere.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Branch, ChangeId, Charter, Digest, Effort, ExecutorId, Fault, GoalId, GoalSpec, Portfolio, RunId, SubmissionId,
    Time, Token, Tree,
};

/// Like a broker's lease, it lasts while its heartbeats do, on the owner's clock, and only its token's result counts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskLease {
    pub token: Token,
    pub agent: String,
    pub tree: Tree,
    pub term: Duration,
    pub expires: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Submission {
    pub id: SubmissionId,
    /// The same thing has the same key however often it is sent.
    pub key: String,
    /// `task:` and the agent's own word for itself, or `bundle:` and the start of the signer's key.
    pub by: ExecutorId,
    pub signer: Option<String>,
    /// A bundle's own. Nothing in it runs until the submission is accepted.
    pub proposed: Option<GoalSpec>,
    pub goal: Option<GoalId>,
    /// That goal was opened for it alone, and is called off if it is not met.
    pub owns_goal: bool,
    /// It is this run's candidate, whose edits to tests a person has allowed.
    pub approves: Option<RunId>,
    /// The files that it changes, after and before.
    pub edits: Digest,
    pub originals: Digest,
    /// The submitter's words, with any status that it declared. They decide nothing.
    pub claim: String,
    pub at: Time,
    pub status: SubmissionStatus,
    pub reason: Option<String>,
    pub run: Option<RunId>,
    pub change: Option<ChangeId>,
    pub held: Option<Fault>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubmissionStatus {
    PendingReview,
    Queued,
    /// It could not be judged. `submission accept` tries again.
    Held,
    Accepted,
    Rejected,
}

/// A submission, as the one candidate of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub submission: SubmissionId,
    pub by: ExecutorId,
    pub edits: Digest,
    pub originals: Digest,
    pub claim: String,
    /// The goal's own checks came with it.
    pub brought_checks: bool,
    pub is_approved: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskOrder {
    /// The first of `among` that is still free.
    Lease {
        among: Vec<GoalId>,
        agent: String,
        tree: Tree,
        term: Duration,
    },
    Heartbeat(Token),
    Release(Token),
    /// With a token it is queued for that lease's goal. Without, it waits for a person.
    Submit {
        token: Option<Token>,
        submission: Box<Submission>,
    },
    /// For a goal that is there, or for the one that `spec` asks for.
    Admit {
        submission: SubmissionId,
        goal: Result<GoalId, Box<GoalSpec>>,
        branch: Branch,
        salt: u64,
    },
    Reject {
        submission: SubmissionId,
        reason: String,
    },
    /// From a command that is the owner. An unattended owner needs no telling.
    Judge {
        submission: SubmissionId,
        rules: Digest,
        portfolio: Portfolio,
    },
}

impl Submission {
    pub fn new(key: String, by: String, (edits, originals): (Digest, Digest), claim: String, at: Time) -> Self {
        let (id, signer, proposed, goal, owns_goal, reason, run, change, held) = Default::default();
        let (by, status) = (ExecutorId(by), SubmissionStatus::PendingReview);
        Self {
            id,
            key,
            by,
            signer,
            proposed,
            goal,
            owns_goal,
            approves: None,
            edits,
            originals,
            claim,
            at,
            status,
            reason,
            run,
            change,
            held,
        }
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.status, SubmissionStatus::Accepted | SubmissionStatus::Rejected)
    }

    /// One generation of one, in which no executor of the owner's makes anything.
    pub fn charter(&self, rules: Digest, portfolio: Portfolio) -> Charter {
        let Self { id: submission, by, edits, originals, claim, owns_goal: brought_checks, approves, .. } =
            self.clone();
        Charter {
            effort: Effort { generations: 1, candidates: 1, jobs: 1, ..Effort::default() },
            rules,
            portfolio: Portfolio { planner_calls: 0, learning: false, ballots: false, ..portfolio },
            delivery: Some(
                Delivery { submission, by, edits, originals, claim, brought_checks, is_approved: approves.is_some() }
                    .into(),
            ),
            ..Charter::default()
        }
    }
}

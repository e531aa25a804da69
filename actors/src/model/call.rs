//! What passes between the router and an executor.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Adoption, Allowance, Attempt, Budget, Candidate, Delivery, Errand, ExecutorId, Fault, Form, Lease, RunId, Stage,
    Time, Tree, Verdict,
};

/// Values of the literals marked for the tuner, as source text, by a key that survives unrelated edits.
pub type Point = BTreeMap<String, String>;

/// One result that the tuner learns from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub point: Point,
    /// Lower is better. `None` when the candidate failed a gate or gave no value.
    pub loss: Option<f64>,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub executor: ExecutorId,
    pub errand: Errand,
    /// On a broker, the owner's run that this is.
    pub for_run: Option<RunId>,
    /// On an owner, the broker that makes it.
    pub lease: Option<Lease>,
    /// In place of an executor.
    pub delivery: Option<Box<Delivery>>,
    /// A document that is put in place first.
    pub adopts: Option<Adoption>,
    pub allowance: Option<Allowance>,
    pub budget: Budget,
    pub stage: Stage,
    /// Of the answer to a question.
    pub form: Option<Form>,
    pub generation: u32,
    /// The run's place among `cohort_size`, from 1.
    pub number: u32,
    pub cohort_size: u32,
    pub parent: Tree,
    pub prompt: String,
    /// For the tuner, and the same for every call of a generation: results so far, the parent's own, and a seed.
    pub trials: Vec<Trial>,
    pub parent_loss: Option<f64>,
    pub seed: u64,
}

/// A candidate of the last parent, as a candidate of the new one.
#[derive(Debug, Clone, PartialEq)]
pub struct Transplant {
    pub candidate: Candidate,
    /// It holds the winner's edits too. Otherwise the two conflict, and it is the tree that it always was.
    pub merged: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Answer {
    /// `None` if the executor did no work, in which case the call is not charged.
    pub attempt: Option<Attempt>,
    /// Why there is no candidate, or no answer to a question, unless the executor simply gave none.
    pub trouble: Option<Verdict>,
    /// Its last words in full, where a question's answer is.
    pub text: String,
    /// What kept it from starting, or from finishing.
    pub refusal: Option<Refusal>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// It may answer soon: a rate limit, an outage or a dropped connection.
    Busy { why: String, retry_after: Option<Duration> },
    /// The account's allowance is used up.
    UsageLimit { why: String, reset: Option<Time> },
    /// Every call would end the same way: a bad key, a missing program, a cap, nothing to tune.
    Unfit(Fault),
}

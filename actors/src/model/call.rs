//! What passes between the router and an executor.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Attempt, ExecutorId, Fault, RunId, Tree, Verdict};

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
    pub run: RunId,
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

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// The executor worked. Without a candidate the verdict says why; it is `None` when nothing was changed.
    Worked(Box<Attempt>, Option<Verdict>),
    Refused(Refusal),
}

/// Why an executor did no work. The call is not charged.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// It may answer later: a rate limit, an outage or a dropped connection.
    Busy { why: String, retry_after: Option<Duration> },
    /// It will not answer until a person changes something: a bad key, a missing program, nothing to tune.
    Unfit(Fault),
}

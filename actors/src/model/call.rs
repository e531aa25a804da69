//! What passes between the router and an executor.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Fault;

/// Values of the literals marked for the tuner, as source text, by a key that survives unrelated edits.
pub type Point = BTreeMap<String, String>;

/// One result that the tuner learns from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub point: Point,
    /// Lower is better. `None` when the candidate failed a gate or gave no value.
    pub loss: Option<f64>,
}

/// Why an executor did no work. The call is not charged.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// It may answer later: a rate limit, an outage or a dropped connection.
    Busy { why: String, retry_after: Option<Duration> },
    /// It will not answer until a person changes something: a bad key, a missing program, nothing to tune.
    Unfit(Fault),
}

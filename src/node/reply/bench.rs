//! Replies about comparisons.

use std::collections::BTreeMap;

use ascender_actors::model::{Benchmark, Digest, Fault, Status};
use schemars::JsonSchema;
use serde::Serialize;

use super::Cost;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Comparison {
    #[serde(flatten)]
    pub benchmark: Benchmark,
    /// Of the protocol, as it was registered.
    pub digest: Digest,
    pub planned_pairs: usize,
    pub pairs: usize,
    /// The mean over the pairs of the first arm's score less the second's, and 95% for that mean.
    pub difference: Option<f64>,
    pub interval: Option<(f64, f64)>,
    pub verdict: Winner,
    pub totals: [ArmTotals; 2],
    #[serde(skip)]
    pub shortfall: Option<Fault>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Winner {
    A,
    B,
    Tie,
    Inconclusive,
    /// Looking early and stopping at a good moment would be cheating.
    Unfinished,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct ArmTotals {
    pub score: Option<f64>,
    pub trials: usize,
    pub failed_trials: usize,
    pub runs: BTreeMap<Status, u32>,
    pub calls: u32,
    pub cost: Option<Cost>,
    pub evaluations: u32,
    pub seconds: f64,
}

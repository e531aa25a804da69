//! Replies about executors and what they cost.

use std::collections::BTreeMap;

use ascender_actors::model::{
    Advice, Basis, Budget, Charge, ExecutorId, Fault, RetryPolicy, Stage, Time, Typical, Usage,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::settings::Adapter;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Billing {
    pub id: ExecutorId,
    /// Whom a call would bill.
    pub account: Option<String>,
    /// Why a call would not work.
    pub problem: Option<Fault>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Spending {
    #[serde(flatten)]
    pub spent: Spent,
    pub caps: Budget,
    /// The caps that `budget set` has put over the settings files.
    pub set_by_command: Vec<String>,
    pub gpu_seconds_24h: f64,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(into = "SpentFields")]
#[schemars(with = "SpentFields")]
pub struct Spent(pub Usage);

#[derive(Serialize, JsonSchema)]
struct SpentFields {
    calls_24h: u64,
    calls_30d: u64,
    tokens_24h: u64,
    tokens_basis: Basis,
    /// Null, never 0, where any call's cost is unknown.
    usd_24h: Option<f64>,
    usd_basis: Basis,
    /// The part that the money cap counts.
    known_usd_24h: Option<f64>,
}

impl From<Spent> for SpentFields {
    fn from(Spent(Usage { calls_24h, calls_30d, charge, .. }): Spent) -> Self {
        let known = charge.cost.basis != Basis::Unknown;
        Self {
            calls_24h,
            calls_30d,
            tokens_24h: charge.tokens.amount,
            tokens_basis: charge.tokens.basis,
            usd_24h: known.then(|| charge.usd()),
            usd_basis: charge.cost.basis,
            known_usd_24h: (known || charge.cost.amount > 0).then(|| charge.usd()),
        }
    }
}

/// Of one run, one question or one job.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(into = "CostFields")]
#[schemars(with = "CostFields")]
pub struct Cost(pub Charge);

#[derive(Serialize, JsonSchema)]
struct CostFields {
    tokens: Option<u64>,
    tokens_basis: Basis,
    usd: Option<f64>,
    usd_basis: Basis,
}

impl From<Cost> for CostFields {
    fn from(Cost(charge @ Charge { tokens, cost }): Cost) -> Self {
        Self {
            tokens: (tokens.basis != Basis::Unknown).then_some(tokens.amount),
            tokens_basis: tokens.basis,
            usd: (cost.basis != Basis::Unknown).then(|| charge.usd()),
            usd_basis: cost.basis,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ExecutorEntry {
    #[serde(flatten)]
    pub billing: Billing,
    pub adapter: Adapter,
    pub model: Option<String>,
    pub state: ExecutorState,
    /// For one that is waiting: why, and until when.
    pub reason: Option<String>,
    pub until: Option<Time>,
    pub priorities: BTreeMap<Stage, i32>,
    pub daily_calls: Option<u64>,
    pub monthly_calls: Option<u64>,
    pub retry: RetryPolicy,
    #[serde(flatten)]
    pub spent: Spent,
    pub typical: Option<Typical>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExecutorState {
    Ready,
    /// For a provider's capacity.
    Waiting,
    /// By a ceiling of its own, or by the budget.
    Capped,
    /// By a fault that every call would meet.
    Paused,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Advised {
    pub stage: Stage,
    pub executor: Option<ExecutorId>,
    pub answer: Advice,
}

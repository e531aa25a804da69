//! Executors, as the router knows them.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Budget, ExecutorId, Fault, Policy, Reservation, Stage, Time};

/// The part of the settings that may change while a job runs.
#[derive(Debug, Clone, Default)]
pub struct Roster {
    pub routes: Vec<Route>,
    pub budget: Budget,
    pub policy: Policy,
}

impl Route {
    /// It can change files, and is not the tuner.
    pub fn is_a_mutating_agent(&self) -> bool {
        self.charged && self.priorities.contains_key(&Stage::Mutation)
    }
}

impl Roster {
    /// The tuner guesses, so it needs something to be judged by. On a gate it is a last resort.
    pub fn tuner_suits(&self, measured: bool, gated: bool) -> bool {
        measured || (gated && !self.routes.iter().any(Route::is_a_mutating_agent))
    }
}

#[derive(Debug, Clone)]
pub struct Route {
    pub id: ExecutorId,
    /// For each stage that it serves.
    pub priorities: BTreeMap<Stage, i32>,
    pub strength: i32,
    /// Its calls count against the budget.
    pub charged: bool,
    /// Its tokens are known to cost nothing.
    pub free: bool,
    pub daily_calls: Option<u64>,
    pub monthly_calls: Option<u64>,
    pub retry: RetryPolicy,
}

/// How long a usage limit is waited out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
pub struct RetryPolicy {
    pub mode: RetryMode,
    /// Added to a reported reset.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub delay: Duration,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub fallback: Duration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RetryMode {
    #[default]
    Automatic,
    Fixed,
}

/// How an executor has been answering.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The place of its latest call among everyone's.
    pub last_call: u64,
    /// It outlasts a restart.
    pub wait: Option<Wait>,
    /// A new owner lifts it, since a person may have put things right.
    pub pause: Option<Pause>,
    /// Refusals and failed probes since its last finished call.
    pub refusals: u32,
    pub typical: Typical,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub why: String,
    pub until: Time,
}

/// A fault that every call would meet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub fault: Fault,
    pub probe_at: Time,
}

/// Running means over its finished calls, in which the latest ten or so count most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Typical {
    pub calls: u32,
    pub seconds: f64,
    pub tokens: f64,
    pub usd: f64,
}

impl Standing {
    pub fn waiting(&self, now: Time) -> Option<&Wait> {
        self.wait.as_ref().filter(|wait| wait.until > now)
    }
}

impl Typical {
    pub(super) fn add(&mut self, call: &Reservation, ended: Time) {
        self.calls = self.calls.saturating_add(1);
        let weight = 1.0 / f64::from(self.calls.min(10));
        self.seconds += weight * (ended.since(call.since).as_secs_f64() - self.seconds);
        self.tokens += weight * (call.charge.tokens.amount as f64 - self.tokens);
        self.usd += weight * (call.charge.usd() - self.usd);
    }
}

//! What the owner has delegated. Field comments are the text of the settings reference.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Only the settings and the owner's own commands change it: no executor's answer is ever read into it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub authority: Authority,
    pub lifecycle: Lifecycle,
    pub promotion: Promotion,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    DiscoveredGoals,
    UncheckedChanges,
    Dependencies,
    Publishing,
    Overspending,
    ChangingIntent,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Authority {
    /// Decisions that you keep for yourself. `publishing`, `overspending` and `changing_intent` are always yours.
    pub reserved: Vec<Decision>,
}

impl Authority {
    /// The first of `needs` that is not delegated.
    pub fn withholds(&self, needs: impl IntoIterator<Item = Decision>) -> Option<Decision> {
        needs.into_iter().find(|need| *need >= Decision::Publishing || self.reserved.contains(need))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lifecycle {
    /// Whether an executor is asked to propose goals.
    pub discovery: bool,
    /// Whether an executor writes a gate for a goal that has none, and may split a big one.
    pub planning: bool,
    /// Whether a queued goal that stalls gets wider turns, then a critic, then a stronger executor.
    pub escalation: bool,
    /// Turns for each job on a queued goal.
    pub turns: u32,
    /// Generations for each job on a queued goal that has a metric.
    pub generations: u32,
    /// Candidates in each of those generations.
    pub candidates: u32,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self { discovery: true, planning: true, escalation: true, turns: 6, generations: 5, candidates: 4 }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Promotion {
    /// Where an accepted change goes: to `ascender/accepted` alone, or into your checkout as well.
    pub mode: PromotionMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PromotionMode {
    #[default]
    Branch,
    Checkout,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

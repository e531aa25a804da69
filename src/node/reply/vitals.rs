//! Replies that say whether it is working. A figure that nothing bears on is `None`, never 0.

use std::collections::BTreeMap;

use ascender_actors::model::{
    Approach, Branch, Budget, ChangeId, CohortId, Component, Condition, Direction, GoalId, Measure, Need, Round, RunId,
    Status, Time, VariantId,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Cost, GaugeEntry, Handover, OutcomeEntry, SourceEntry, VitalEntry};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Vitals {
    pub product: String,
    pub base: Option<Branch>,
    pub at: Time,
    pub state: Condition,
    /// Why an owner rests, or what it works on.
    pub why: Option<String>,
    pub needs: Vec<Need>,
    pub handover: Option<Handover>,
    /// How many have each status.
    pub goals: BTreeMap<String, usize>,
    /// The goals with a metric that were last worked on.
    pub progress: Vec<Progress>,
    pub last_24h: Period,
    pub last_30d: Period,
    pub caps: Budget,
    pub sinks: Vec<Sink>,
    pub scorecard: Scorecard,
    pub sources: Vec<SourceEntry>,
    pub metrics: Vec<GaugeEntry>,
    pub vitals: Vec<VitalEntry>,
    pub outcomes: Vec<OutcomeEntry>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Progress {
    pub goal: GoalId,
    pub text: String,
    pub metric: String,
    pub measure: Measure,
    pub direction: Direction,
    /// Its confirmed gains that stand, with the first one's parent and the last one's candidate.
    pub changes: usize,
    pub from: Option<f64>,
    pub to: Option<f64>,
    /// The code beneath the last has changed since.
    pub stale: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Period {
    pub runs: BTreeMap<Status, u64>,
    pub accepted: u64,
    /// Of those, by a gate of the goal's own or by a confirmed gain.
    pub proven: u64,
    pub gains: u64,
    pub undone: u64,
    pub goals_met: u64,
    pub goals_missed: u64,
    pub calls: u64,
    /// Runs that brokers paid for.
    pub leased: u64,
    #[serde(flatten)]
    pub cost: Cost,
    /// The parts that the caps count.
    pub known_tokens: u64,
    pub known_usd: f64,
    pub per_change: PerChange,
    pub evolution: Evolution,
    pub association: Association,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PerChange {
    pub calls: Option<f64>,
    pub tokens: Option<f64>,
    pub usd: Option<f64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Evolution {
    pub version: u32,
    pub score: Option<f64>,
    pub confidence: f64,
    pub components: BTreeMap<Component, Option<f64>>,
}

/// Moves of outside metrics in the same period. Nothing shows that the work caused them.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "label", rename = "unattributed")]
pub struct Association {
    pub improvements: u64,
    pub regressions: u64,
}

/// Something that costs, and has given nothing back so far. It is a reason to look, and no more.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Sink {
    pub name: &'static str,
    pub count: u64,
    pub meaning: &'static str,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Scorecard {
    pub parts: [Part; 4],
    pub total: Option<f64>,
    /// Why there is no total.
    pub withheld: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Part {
    pub name: &'static str,
    pub score: Option<f64>,
    pub basis: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct History {
    pub goal: GoalId,
    pub measure: Measure,
    /// All that it has had. Past 500 runs or 250 changes, `points` has the latest and a sample of the rest.
    pub runs: usize,
    pub points: Vec<Point>,
    /// The latest, oldest first.
    pub lineage: Vec<Brood>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Point {
    pub run: RunId,
    pub at: Time,
    pub status: Status,
    pub note: String,
    /// Of an accepted one, from its confirmation. Of any other, from a first look, which is biased.
    pub value: Option<f64>,
    pub gain: Option<f64>,
    pub change: Option<ChangeId>,
    pub parent: Option<f64>,
    /// The 95% interval of the gain, as values.
    pub interval: Option<(f64, f64)>,
    pub undone: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Brood {
    pub cohort: CohortId,
    pub number: u32,
    pub kind: Round,
    pub size: usize,
    /// The first few, and the winner.
    pub variants: Vec<Offspring>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Offspring {
    pub variant: VariantId,
    pub parent: Option<VariantId>,
    pub approach: Approach,
    pub run: RunId,
    pub status: Status,
    pub change: Option<ChangeId>,
}

//! Replies about sources, outcomes and reports.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use ascender_actors::model::{
    Activity, Contract, Direction, Evaluator, Fault, GatheringMode, Gauge, GoalId, Measure, Prior, Source, Time, Turn,
    Vital,
};
use ascender_actors::outcomes::Assessment;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Evolution;
use crate::settings::Refresh;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Sources {
    pub policy: GatheringMode,
    pub sources: Vec<SourceEntry>,
    #[serde(skip)]
    pub shortfall: Option<Fault>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SourceEntry {
    #[serde(flatten)]
    pub source: Source,
    pub status: SourceStatus,
    pub problem: Option<String>,
    /// In a row.
    pub failures: u32,
    pub collected: Option<Time>,
    /// While an unattended owner runs.
    pub next: Option<Time>,
    /// Strangers wrote these titles.
    pub activity: Vec<Activity>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceStatus {
    Ok,
    /// It has not been read yet.
    Pending,
    Failing,
    /// By itself, or by the policy.
    Disabled,
    Suggested,
    AdapterRequired,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Metrics {
    pub metrics: Vec<GaugeEntry>,
    /// Those in the settings, which candidates are judged by.
    pub measured: Vec<Measured>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Measured {
    pub name: String,
    pub direction: Direction,
    pub measure: Measure,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GaugeEntry {
    #[serde(flatten)]
    pub gauge: Gauge,
    #[serde(flatten)]
    pub reading: Reading,
    pub on_target: Option<bool>,
}

/// It has either a value, or the reason for having none.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Reading {
    pub value: Option<f64>,
    pub missing: Option<String>,
    pub at: Option<Time>,
    /// Its source has failed or been disabled since, or has not been read for a day.
    pub stale: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct VitalEntry {
    #[serde(flatten)]
    pub vital: Vital,
    #[serde(flatten)]
    pub reading: Reading,
    /// Its value one window ago.
    pub before: Option<f64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Evaluation {
    #[serde(flatten)]
    pub evaluator: Evaluator,
    pub last_24h: Evolution,
    pub last_30d: Evolution,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Outcomes {
    pub outcomes: Vec<OutcomeEntry>,
    #[serde(skip)]
    pub shortfall: Option<Fault>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct OutcomeEntry {
    pub goal: GoalId,
    pub text: String,
    #[serde(flatten)]
    pub assessment: Assessment,
    pub contract: Contract,
    pub baseline: Prior,
    pub frozen: Time,
    pub applied: Option<Time>,
    pub history: VecDeque<Turn>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReportStatus {
    pub refresh: Refresh,
    pub folder: PathBuf,
    pub xlsx: bool,
    /// The ledger's length, which is the version of the state.
    pub events: i64,
    pub owner_running: bool,
    /// Of the report in that folder.
    pub exported: Option<(Time, i64)>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Exported {
    pub folder: PathBuf,
    pub events: i64,
    pub files: Vec<String>,
}

impl Reading {
    pub const FRESH_FOR: Duration = Duration::from_secs(24 * 60 * 60);
}

//! What would show that a goal was worth meeting, and what has been shown. A contract's comments are the settings reference.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeId, Charge, Direction, Time};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contract {
    /// Names it to `--outcome-measure`.
    pub name: String,
    /// The JSON file that your instrument writes, from the repository's root. No candidate may change it.
    pub source: String,
    /// You vouch that nothing which Ascender changes can write that file. Taking this back withdraws all credit.
    pub independent: bool,
    /// Whose results they are. Only `real_user` can show value to users.
    pub evidence_kind: EvidenceKind,
    /// Windows of any other experiment are passed over.
    pub experiment_id: String,
    /// You vouch that people were put in the two groups at random. `real_user` needs it.
    #[serde(default)]
    pub randomized: bool,
    /// Which way the rate is better.
    pub direction: Direction,
    /// The rate to reach, from 0 to 1.
    pub target: f64,
    /// By how much the rate must beat the baseline's.
    #[serde(default)]
    pub min_delta: f64,
    /// Trials in each group of each window. For `real_user`, this and the next two cannot be lowered.
    #[serde(default = "min_samples")]
    pub min_samples: u64,
    /// The fewest windows.
    #[serde(default = "min_windows")]
    pub min_windows: usize,
    /// The least time that they span.
    #[serde(default = "day", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub min_span: Duration,
    /// How long credit outlasts the latest window.
    #[serde(default = "day", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub max_age: Duration,
    /// The USD that one more success is worth or, under `min`, one event fewer. `real_user` needs it.
    pub value_per_success: Option<f64>,
    /// Bounds on other figures of each window, as `{ complaint_rate = { max = 0.05 } }`.
    #[serde(default)]
    #[schemars(extend("kind" = "table"))]
    pub guardrails: BTreeMap<String, Bounds>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceKind {
    RealUser,
    Engineering,
    Synthetic,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

/// There is at least one trial, and no more successes than trials.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub successes: u64,
    pub trials: u64,
}

/// The rate before any work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prior {
    pub id: String,
    pub at: Time,
    #[serde(flatten)]
    pub sample: Sample,
}

/// One stretch of an experiment, as its instrument reports it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub id: String,
    pub start: Time,
    pub end: Time,
    pub treated: Sample,
    pub control: Sample,
    /// In USD, less the executors'.
    pub cost: Option<f64>,
    pub guardrails: BTreeMap<String, f64>,
}

/// A goal's frozen contract, and all that has been seen since.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wager {
    pub contract: Contract,
    pub baseline: Prior,
    pub frozen: Time,
    /// The goal's changes that stand: when each was accepted, and when the user was first seen to have it.
    pub changes: BTreeMap<ChangeId, (Time, Option<Time>)>,
    pub charge: Charge,
    pub declared: Declaration,
    pub contested: Option<String>,
    /// Oldest first. Once here, a window cannot be revised or left out.
    pub windows: Vec<Window>,
    /// What was wrong with the evidence when it was last read.
    pub flaw: Option<String>,
    /// Each change of credit, oldest first.
    pub history: VecDeque<Turn>,
}

/// What a person knows, and Ascender cannot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Declaration {
    pub applied: Option<Time>,
    pub executor_usd: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub at: Time,
    pub credit: Credit,
    pub reason: String,
    pub net_benefit_usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Credit {
    /// The evidence is not yet enough, or not sound.
    Awaiting,
    NotMet,
    /// It was verified, and no longer is.
    Withdrawn,
    /// By engineering or synthetic evidence.
    OutcomeVerified,
    RealUserValueVerified,
}

/// What is said of an outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Testimony {
    /// The goal's windows as the instrument has them now, or why they cannot be used.
    Read(Result<Vec<Window>, String>),
    Declare(Declaration),
    /// `None` takes the objection back.
    Contest(Option<String>),
}

impl Credit {
    pub fn is_verified(self) -> bool {
        matches!(self, Self::OutcomeVerified | Self::RealUserValueVerified)
    }
}

impl Contract {
    /// Completes "the outcome …".
    pub fn flaw(&self) -> Option<&'static str> {
        let (is_rate, is_real) = (|it| (0.0..=1.0).contains(&it), self.evidence_kind == EvidenceKind::RealUser);
        let is_thin = self.min_samples < min_samples() || self.min_windows < min_windows() || self.min_span < DAY;
        let is_bounded =
            |Bounds { min, max }: &Bounds| min.or(*max).is_some() && min.unwrap_or(f64::MIN) <= max.unwrap_or(f64::MAX);
        Some(match () {
            () if [&self.name, &self.source, &self.experiment_id].iter().any(|it| it.trim().is_empty()) => {
                "needs a `name`, a `source` and an `experiment_id`"
            }
            () if !is_rate(self.target) || !is_rate(self.min_delta) => "needs a `target` and a `min_delta` from 0 to 1",
            () if self.min_samples == 0 || self.min_windows == 0 || self.max_age.is_zero() => {
                "needs `min_samples`, `min_windows` and `max_age` above zero"
            }
            () if self.min_span.max(self.max_age) > 3_650 * DAY => "needs a `min_span` and a `max_age` under ten years",
            () if self.value_per_success.is_some_and(|usd| !(usd > 0.0 && usd < 1e12)) => {
                "needs a `value_per_success` above zero"
            }
            () if !self.guardrails.values().all(is_bounded) => "needs a `min` or a higher `max` for each guardrail",
            () if is_real && is_thin => "is of real users, so it needs at least 100 samples, 3 windows and a day",
            () if is_real && !(self.randomized && self.value_per_success.is_some()) => {
                "is of real users, so it needs `randomized = true` and a `value_per_success`"
            }
            () => return None,
        })
    }
}

impl Wager {
    /// When the last of its changes reached the user. A person's word holds until another change is accepted.
    pub fn applied(&self) -> Option<Time> {
        let accepted = self.accepted()?;
        let seen = || self.changes.values().try_fold(accepted, |latest, (_, seen)| Some(latest.max((*seen)?)));
        self.declared.applied.filter(|at| *at >= accepted).or_else(seen).map(whole_seconds)
    }

    /// When the last of its changes was accepted.
    pub fn accepted(&self) -> Option<Time> {
        self.changes.values().map(|(accepted, _)| whole_seconds(*accepted)).max()
    }
}

/// People and instruments give times to the second, and the very second of an event is not before it.
fn whole_seconds(time: Time) -> Time {
    Time(UNIX_EPOCH) + Duration::from_secs(time.since(Time(UNIX_EPOCH)).as_secs())
}

fn min_samples() -> u64 {
    100
}

fn min_windows() -> usize {
    3
}

fn day() -> Duration {
    DAY
}

//! What the owner has delegated. Field comments are the text of the settings reference.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Allowance, Goal};

/// Only the settings and the owner's own commands change it: no executor's answer is ever read into it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub authority: Authority,
    pub lifecycle: Lifecycle,
    pub promotion: Promotion,
    pub portfolio: Portfolio,
    pub evidence: Gathering,
    pub evolution: EvolutionMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EvolutionMode {
    #[serde(alias = "necessary-only")]
    Auto,
    #[serde(alias = "continuous")]
    Always,
    #[default]
    #[serde(alias = "disabled")]
    Never,
}

impl EvolutionMode {
    pub fn forbids(self, goal: &Goal) -> Option<&'static str> {
        match self {
            _ if !goal.branch.is_itself() => None,
            Self::Never => Some("self-evolution is off"),
            Self::Auto if !goal.terms.necessary => {
                Some("self-evolution is `auto`, and it is not shown to be necessary")
            }
            Self::Auto | Self::Always => None,
        }
    }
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

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Portfolio {
    /// When generations for a metric are opened: while they pay, always, or never. `optimize` heeds only `off`.
    pub mode: PortfolioMode,
    /// Generations without a gain after which `adaptive` goes dormant; five times as many where they are free.
    pub patience: u32,
    /// The tokens that each candidate, and each call of the planner, may use.
    pub candidate_tokens: u64,
    /// The same for money, where its price is known.
    pub candidate_usd: f64,
    /// The same for time. Unset: the executor's own `timeout`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>", extend("kind" = "duration"))]
    pub candidate_time: Option<Duration>,
    /// Calls for planning one generation: a second is made only if the first gave no plan. 0 plans without a model.
    pub planner_calls: u32,
    /// Whether the search keeps an archive, combines gains, pivots, and tells executors all that has been tried.
    pub learning: bool,
    /// Whether a model ranks candidates that the evidence cannot tell apart.
    pub judge: bool,
    /// Bytes of diff beyond which a candidate that needs a judge is rejected.
    pub judged_bytes: usize,
    /// Whether a candidate that adds text aimed at a judge is rejected.
    pub screen_text: bool,
    /// Whether variants are asked to vote, a call each, when one of them has proposed something and one has won.
    pub ballots: bool,
    /// The votes that a proposal needs, unless it declares another number.
    pub min_support: usize,
    /// The Agora's live records. The oldest proposals are archived to make room.
    pub agora_records: usize,
}

impl Default for Portfolio {
    fn default() -> Self {
        Self {
            mode: PortfolioMode::Adaptive,
            patience: 3,
            candidate_tokens: 10_000_000,
            candidate_usd: 5.0,
            candidate_time: None,
            planner_calls: 2,
            learning: true,
            judge: true,
            judged_bytes: 200_000,
            screen_text: true,
            ballots: true,
            min_support: 2,
            agora_records: 10_000,
        }
    }
}

impl Portfolio {
    pub fn allowance(&self) -> Allowance {
        Allowance { tokens: self.candidate_tokens, usd: self.candidate_usd, time: self.candidate_time }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PortfolioMode {
    Adaptive,
    Always,
    Off,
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

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gathering {
    /// Whether sources are read. Under `discover`, discovery may also suggest public ones, for you to enable.
    pub mode: GatheringMode,
    /// How often an unattended owner reads each source, and each outcome's evidence.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub interval: Duration,
}

impl Default for Gathering {
    fn default() -> Self {
        Self { mode: GatheringMode::ProvidedOnly, interval: Duration::from_secs(5 * 60) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GatheringMode {
    Disabled,
    #[serde(alias = "provided_only")]
    ProvidedOnly,
    Discover,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

//! Replies about generations, lessons and the Agora.

use std::collections::BTreeMap;

use ascender_actors::model::{
    Allowance, Archive, CohortId, CommitId, Confirmation, ExecutorId, GoalId, Lesson, Measure, Note, Outcome,
    Portfolio, PortfolioMode, ProposalId, Ranking, Record, Round, RunId, Tally, Variant, VariantId, Yield,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Cost, JobReport, RunEntry, Spending, Verified};

#[derive(Debug, Serialize, JsonSchema)]
pub struct PortfolioStatus {
    pub mode: PortfolioMode,
    /// The last to be worked on comes first.
    pub searches: Vec<SearchView>,
    pub lessons: Vec<Lesson>,
    pub agora: AgoraCounts,
    /// Controls that the owner has yet to take.
    pub pending: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Feedback {
    pub mode: PortfolioMode,
    #[serde(flatten)]
    pub search: SearchView,
    pub last: Option<GenerationView>,
    pub budget: Spending,
    pub agora: AgoraCounts,
    pub pending: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SearchView {
    pub goal: GoalId,
    pub text: String,
    pub metric: String,
    pub measure: Measure,
    pub guardrails: Vec<String>,
    pub standing: bool,
    pub running: bool,
    pub phase: Milestone,
    /// What keeps an unattended owner from it.
    pub obstacle: Option<String>,
    /// Why its last job was held.
    pub held: Option<String>,
    /// These are of its latest job.
    pub generations: u32,
    pub changes: usize,
    pub calls: u32,
    pub cost: Option<Cost>,
    pub evaluations: u32,
    pub seconds_per_evaluation: Option<f64>,
    pub seconds_left: Option<u64>,
    pub rules: Portfolio,
    /// Of its one error budget.
    pub confirmations: u32,
    pub stalled: u32,
    pub leader: Option<VariantId>,
    pub archive: Vec<EliteView>,
    pub executors: BTreeMap<ExecutorId, Yield>,
    pub cohort: Option<GenerationView>,
}

/// The last phase that a generation has completed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Milestone {
    Idle,
    Planned,
    Created,
    Mutated,
    Evaluated,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct EliteView {
    pub variant: VariantId,
    pub run: RunId,
    pub summary: String,
    /// As screened, against the leader.
    pub gain: f64,
    pub children: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GenerationView {
    pub id: CohortId,
    pub goal: GoalId,
    pub number: u32,
    pub kind: Round,
    pub parent: CommitId,
    pub open: bool,
    pub measure: Measure,
    pub allowance: Option<Allowance>,
    pub selected: Option<VariantId>,
    pub judge: Option<Ranking>,
    pub variants: Vec<VariantView>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct VariantView {
    #[serde(flatten)]
    pub variant: Variant,
    /// Among those that passed their gates, from 1.
    pub rank: Option<usize>,
    /// Its latest.
    pub run: Option<RunEntry>,
    pub cost: Option<Cost>,
    /// A first look, which is biased by its use in the ranking.
    pub screened: Option<Look>,
    pub bonus: f64,
    pub confirmation: Option<Confirmation>,
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Look {
    pub value: f64,
    pub gain: f64,
    pub looks: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CohortStep {
    #[serde(flatten)]
    pub job: JobReport,
    pub cohort: Option<GenerationView>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Controlled {
    /// While it is `queued`, the input's own.
    pub id: Option<String>,
    pub queued: bool,
    #[serde(skip)]
    pub verb: &'static str,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AgoraCounts {
    pub open: usize,
    pub referred: usize,
    pub live_records: usize,
    pub capacity: usize,
    pub archives: Vec<Archive>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AgoraView {
    #[serde(flatten)]
    pub counts: AgoraCounts,
    /// The live ones, newest first.
    pub proposals: Vec<ProposalView>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ProposalView {
    pub id: ProposalId,
    pub cohort: CohortId,
    pub author: VariantId,
    pub text: String,
    pub system: bool,
    pub min_support: usize,
    pub tally: Tally,
    /// Those whose vote is now against.
    pub dissenters: Vec<VariantId>,
    pub outcome: Option<Outcome>,
    /// The winner whose direct children may inherit it.
    pub parent: Option<VariantId>,
    pub bonus: Option<f64>,
    pub archived: bool,
    pub records: Vec<Record>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Sealed {
    #[serde(flatten)]
    pub ledger: Verified,
    pub proposals: u32,
    pub archives: usize,
}

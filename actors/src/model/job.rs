use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Allowance, Baseline, Change, Charge, Code, Cohort, CommitId, Delivery, Digest, ExecutorId, Fault, Look, Portfolio,
    RunId, Status, Time, VariantId, Verdict,
};

/// How much to try. A turn is a generation of a goal that has no metric.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Effort {
    pub generations: u32,
    pub candidates: u32,
    /// Executor calls at a time, and verifications at a time.
    pub jobs: u32,
    /// An executor may be asked to write a gate for the goal.
    pub plans: bool,
    /// A stall brings wider turns, a critic and a stronger executor.
    pub escalates: bool,
    /// The value gate may end it early.
    pub adaptive: bool,
    /// The most runs of a metric.
    pub evaluations: Option<u32>,
    /// The most calls of any kind, free ones too.
    pub calls: Option<u32>,
}

/// What a job is started with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Charter {
    pub effort: Effort,
    /// Of the gates and the scope. Results under other rules do not count.
    pub rules: Digest,
    /// The only executor that it may use.
    pub executor: Option<ExecutorId>,
    /// Set when a person is waiting for it. Such a job starts from their uncommitted work, and is never split.
    pub request: Option<u64>,
    /// That person is on another machine, so the uncommitted work here is not theirs.
    pub from_afar: bool,
    /// As a goal's.
    pub labels: Vec<String>,
    /// For a survey: the gates are wanted, and not only the replay.
    pub wants_health: bool,
    /// Frozen by the job's first generation: a job that is resumed keeps them.
    pub portfolio: Portfolio,
    /// It takes a cohort this one step, and pauses.
    pub by_hand: Option<Handling>,
    pub delivery: Option<Box<Delivery>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    /// With no hypotheses, it is planned like any other.
    Create { hypotheses: Vec<String>, allowance: Allowance },
    /// Up to the choice of a nominee.
    Run,
    /// `None` is the best.
    Select(Option<VariantId>),
}

/// One stretch of work on a goal, across the interruptions that it takes to finish it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub charter: Charter,
    pub started: Option<Time>,
    pub generations: u32,
    pub cohort: Option<Cohort>,
    pub baseline: Option<Baseline>,
    pub climb: Climb,
    pub changes: Vec<Change>,
    /// Of its calls that have ended.
    pub charge: Option<Charge>,
    pub calls: u32,
    pub evaluations: Evaluations,
    /// Measurements that a restart need not take again, by what each was for.
    pub readings: BTreeMap<String, f64>,
    /// For the next generation.
    pub planning: Planning,
    /// The owner has ended it early.
    pub stopped: bool,
    /// Runs that have ended, by status.
    pub tally: BTreeMap<Status, u32>,
    /// The trees already turned down on the current parent.
    pub judged: VecDeque<Judged>,
    /// Why no more work can start.
    pub held: Option<Fault>,
    pub ending: Option<Ending>,
}

impl Job {
    /// How to look at the user's work, at its start and between generations.
    pub fn looks(&self) -> (Look, Look) {
        match (self.charter.request.filter(|_| !self.charter.from_afar), &self.charter.by_hand) {
            // A stray file between two steps must not cost the cohort its parent.
            (_, Some(Handling::Run | Handling::Select(_))) => (Look::Commits, Look::Commits),
            (Some(_), _) => (Look::Checkout, Look::Commits),
            (None, _) => (Look::Head, Look::Head),
        }
    }

    /// Whether a vacant place may get a run.
    pub fn may_call(&self) -> bool {
        self.held.is_none() && matches!(self.charter.by_hand, None | Some(Handling::Run))
    }

    pub fn may_select(&self) -> bool {
        !self.is_starved() && matches!(self.charter.by_hand, None | Some(Handling::Select(_)))
    }

    /// Nothing more can be measured, or reviewed. Its candidates wait for a job that has the means.
    pub fn is_starved(&self) -> bool {
        self.held.as_ref().is_some_and(|fault| matches!(fault.code, Code::EvaluationsSpent | Code::Unreviewed))
    }

    pub fn evaluations_left(&self) -> Option<u32> {
        self.charter.effort.evaluations.map(|most| most.saturating_sub(self.evaluations.count))
    }

    pub fn calls_left(&self) -> Option<u32> {
        self.charter.effort.calls.map(|most| most.saturating_sub(self.calls))
    }

    /// It has done work under its rules, and has more to do.
    pub fn is_unfinished(&self) -> bool {
        self.ending != Some(Ending::Finished) && (self.generations > 0 || self.cohort.is_some())
    }
}

/// Runs of a metric.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evaluations {
    pub count: u32,
    pub seconds: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Planning {
    /// Counted as they are asked for, so a crash gives none back.
    pub calls: u32,
    pub hypotheses: Vec<String>,
}

/// How the turns on the current parent have gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Climb {
    /// The turn that came nearest without breaking anything, and how many of the goal's checks it still fails.
    pub best: Option<(Digest, usize)>,
    /// Turns since one came nearer.
    pub stalled: u32,
    /// The last turn's candidate, if it broke the build and was not itself a repair.
    pub broken: Option<Digest>,
    /// Empty if the critic had nothing valid to say.
    pub critique: Option<String>,
    pub last_executor: Option<ExecutorId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Judged {
    pub candidate: Digest,
    pub run: RunId,
    pub verdict: Verdict,
    /// The parent on which its values were found wanting. That outlasts the job, while a gate's failure may be the machine's.
    pub measured_on: Option<CommitId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The goal was met or the effort is spent. The next job starts afresh.
    Finished,
    /// The next job carries on with what is left.
    Held(Fault),
    /// The step that was asked for by hand is done, and its cohort waits for the next.
    Paused,
}

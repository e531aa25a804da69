use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{
    Baseline, Branch, Change, Charge, CommitId, Digest, Fault, Gate, GoalId, Line, Metric, Phase, Run, RunId, Status,
    Time, Trial, Verdict,
};

/// What a person asked for. Asking for the same on the same branch is the same goal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoalSpec {
    pub text: String,
    /// The goal's own gates, which a candidate must pass outright.
    pub gates: Vec<Gate>,
    /// With one, every confirmed gain is a change. Without, the first candidate that passes ends the work.
    pub metric: Option<Metric>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GoalStatus {
    Open,
    Met,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub id: GoalId,
    #[serde(flatten)]
    pub spec: GoalSpec,
    pub branch: Branch,
    pub status: GoalStatus,
    pub opened: Time,
}

/// A goal with what the search for it has learned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pursuit {
    pub goal: Goal,
    /// Screening seeds and the tuner's choices derive from it.
    pub salt: u64,
    /// Confirmations begun. Each takes a share of the goal's one error budget, whichever job began it.
    pub confirmations: u32,
    pub trials: Vec<Trial>,
    /// The latest failures, oldest first, for the next prompt.
    pub setbacks: VecDeque<Setback>,
    pub job: Job,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub verdict: Verdict,
    pub patch: Option<Digest>,
}

/// How much to try. A turn of `deliver` is a generation of one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effort {
    pub generations: u32,
    pub candidates: u32,
    /// Executor calls at a time, and verifications at a time.
    pub jobs: u32,
}

/// One `deliver` or `optimize`, across the interruptions that it takes to finish it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub effort: Effort,
    /// Of the gates and the scope. Results under other rules do not count.
    pub rules: Digest,
    pub generations: u32,
    pub cohort: Option<Cohort>,
    pub baseline: Option<Baseline>,
    pub changes: Vec<Change>,
    /// Of its calls that have ended.
    pub charge: Option<Charge>,
    /// Runs that have ended, by status.
    pub tally: BTreeMap<Status, u32>,
    /// The trees already turned down on the current parent.
    pub judged: VecDeque<Judged>,
    /// Why no more work can start.
    pub held: Option<Fault>,
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Judged {
    pub candidate: Digest,
    pub run: RunId,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The goal was met or the effort is spent. The same command starts a new job.
    Finished,
    /// The same command carries on with what is left.
    Held(Fault),
}

/// The runs of one generation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    pub parent: CommitId,
    pub rules: Digest,
    pub runs: Vec<Run>,
}

impl Cohort {
    /// Its parent is still the tip, and its rules are still the job's.
    pub fn stands_on(&self, line: &Line, job: &Job) -> bool {
        self.parent == line.tip && self.rules == job.rules
    }

    pub fn in_phase(&self, phase: Phase) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.phase == phase)
    }

    pub fn live(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.phase != Phase::Closed)
    }

    pub fn winner(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.status() == Status::Accepted)
    }

    /// The lowest candidate number that still needs a run. A run that was cut off gives its number back.
    pub fn vacancy(&self, effort: Effort) -> Option<u32> {
        let mut taken = vec![false; effort.candidates as usize];
        for run in self.runs.iter().filter(|run| run.counts()) {
            if let Some(place) = taken.get_mut(run.number as usize - 1) {
                *place = true;
            }
        }
        (1..).zip(taken).find_map(|(number, taken)| (!taken).then_some(number))
    }
}

impl Pursuit {
    /// Whether the job has a use for another generation.
    pub fn wants_more(&self) -> bool {
        !self.delivered() && self.job.generations < self.job.effort.generations
    }

    /// The goal is met, and is of the kind that one change finishes.
    pub fn delivered(&self) -> bool {
        self.goal.spec.metric.is_none() && self.goal.status == GoalStatus::Met
    }

    /// The goal was met by an earlier job, and this one has yet to see whether that still holds.
    pub fn met_earlier(&self) -> bool {
        self.delivered() && self.job.changes.is_empty()
    }

    /// A value that is fixed for this goal and `purpose`, and that no candidate can predict.
    pub fn derive(&self, purpose: &str, index: u32) -> u64 {
        let Digest(bytes) = Digest::of(format!("{} {purpose} {index}", self.salt));
        bytes.iter().take(8).fold(0, |value, byte| value << 8 | u64::from(*byte))
    }
}

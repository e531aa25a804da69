use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{
    Baseline, Change, Charge, CommitId, Digest, ExecutorId, Fault, Line, Look, Phase, Run, RunId, Status, Time, Verdict,
};

/// How much to try. A turn is a generation of a goal that has no metric.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effort {
    pub generations: u32,
    pub candidates: u32,
    /// Executor calls at a time, and verifications at a time.
    pub jobs: u32,
    /// An executor may be asked to write a gate for the goal.
    pub plans: bool,
    /// A stall brings wider turns, a critic and a stronger executor.
    pub escalates: bool,
}

/// What a job is started with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Charter {
    pub effort: Effort,
    /// Of the gates and the scope. Results under other rules do not count.
    pub rules: Digest,
    /// The only executor that it may use.
    pub executor: Option<ExecutorId>,
    /// Set when a person is waiting for it. Such a job starts from their uncommitted work, and is never split.
    pub request: Option<u64>,
    /// For a survey: the gates are wanted, and not only the replay.
    pub wants_health: bool,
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
        if self.charter.request.is_some() { (Look::Checkout, Look::Commits) } else { (Look::Head, Look::Head) }
    }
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

/// How one generation goes about it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tactic {
    pub size: u32,
    /// Its executors start with this candidate's edits in place.
    pub start: Option<Digest>,
    /// They are to make that build, and nothing else.
    pub repairs: bool,
    /// They should be stronger than this one.
    pub outdo: Option<ExecutorId>,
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
    /// The goal was met or the effort is spent. The next job starts afresh.
    Finished,
    /// The next job carries on with what is left.
    Held(Fault),
}

/// The runs of one generation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    pub parent: CommitId,
    pub rules: Digest,
    pub tactic: Tactic,
    pub runs: Vec<Run>,
}

impl Cohort {
    /// Its parent is still the tip, and its rules are still the job's.
    pub fn stands_on(&self, line: &Line, job: &Job) -> bool {
        self.parent == line.tip && self.rules == job.charter.rules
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
    pub fn vacancy(&self) -> Option<u32> {
        let mut taken = vec![false; self.tactic.size as usize];
        for run in self.runs.iter().filter(|run| run.counts()) {
            if let Some(place) = taken.get_mut(run.number as usize - 1) {
                *place = true;
            }
        }
        (1..).zip(taken).find_map(|(number, taken)| (!taken).then_some(number))
    }
}

//! A comparison of two configurations, fixed before any of it is run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BenchId, Branch, Charge, CommitId, Digest, ExecutorId, GoalId, GoalSpec, Portfolio, Status, Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Benchmark {
    pub id: BenchId,
    pub registered: Time,
    pub protocol: Protocol,
    /// The seeds derive from it.
    pub salt: u64,
    /// In the order in which they were run.
    pub trials: Vec<Score>,
}

/// Everything that could sway the result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Protocol {
    pub commit: CommitId,
    pub rules: Digest,
    pub tasks: Vec<GoalSpec>,
    pub arms: [Arm; 2],
    pub seeds: u32,
    /// For each trial, of every kind.
    pub calls: u32,
    /// A difference within it is a tie.
    pub margin: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Arm {
    pub candidates: u32,
    pub executor: Option<ExecutorId>,
    pub portfolio: Portfolio,
}

/// How one arm did on one task and seed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub task: usize,
    pub seed: u32,
    pub arm: usize,
    pub goal: GoalId,
    /// The gain as a fraction of the starting value, measured afresh; for a task with no metric, 1 if it was met.
    pub score: f64,
    /// Why it ended early. It still counts, with what it had reached.
    pub failure: Option<String>,
    pub runs: BTreeMap<Status, u32>,
    pub calls: u32,
    pub charge: Option<Charge>,
    pub evaluations: u32,
    pub seconds: f64,
}

impl Benchmark {
    /// The task, seed and arm of the next trial. The arms take turns to go first.
    pub fn next(&self) -> Option<(usize, u32, usize)> {
        let (done, tasks) = (self.trials.len(), self.protocol.tasks.len());
        let (task, seed) = ((done / 2).checked_rem(tasks)?, done / 2 / tasks);
        (seed < self.protocol.seeds as usize).then_some((task, seed as u32 + 1, (done + task + seed) % 2))
    }
}

impl Branch {
    /// No branch of git's can have a colon in its name.
    pub const TRIAL: &str = "bench:";

    /// A line that starts at `commit`, and that the user's refs never show.
    pub fn for_trial(commit: &CommitId, bench: BenchId, trial: usize) -> Self {
        Self(format!("{}{commit}:{bench}.{trial}", Self::TRIAL))
    }

    /// Where it starts, if it is a trial's.
    pub fn trial_start(&self) -> Option<CommitId> {
        Some(CommitId(self.0.strip_prefix(Self::TRIAL)?.split(':').next()?.into()))
    }
}

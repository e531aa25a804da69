//! What the search for a gain has learned, across generations and jobs.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Candidate, CommitId, ExecutorId, GoalId, LessonId, NoteId, Portfolio, RunId, Time, VariantId};

/// How many times longer a search goes on when its generations cost nothing.
const FREE_PATIENCE: u32 = 5;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Search {
    /// The commit that the archive's edits lie on. Anyone else's change to it empties the archive, since going back
    /// to an older tree would undo their work.
    pub tip: Option<CommitId>,
    /// The latest winner that an executor made.
    pub leader: Option<VariantId>,
    pub archive: Vec<Elite>,
    /// Oldest first.
    pub tried: VecDeque<Tried>,
    /// Generations since the last gain.
    pub stalled: u32,
    /// The same, or since the last material change.
    pub fruitless: u32,
    /// The last generation had a nominee.
    pub came_close: bool,
    /// The last generation was charged for.
    pub paid: bool,
    pub yields: BTreeMap<ExecutorId, Yield>,
}

/// A candidate that passed every gate and lost. It is kept as a parent, because it differs from the others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Elite {
    pub variant: VariantId,
    pub run: RunId,
    pub executor: ExecutorId,
    pub summary: String,
    pub candidate: Candidate,
    /// Over the tip, as far as screening can tell.
    pub gain: f64,
    /// It gained on an earlier tip, and has yet to be tried on this one.
    pub combinable: bool,
    /// Variants that have started from it.
    pub children: u32,
    /// The smallest hashes of the lines that it changes.
    pub shape: Vec<u32>,
}

/// One line for later prompts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub what: String,
    pub outcome: String,
    /// A gain has been accepted since.
    pub stale: bool,
}

/// An executor's record on one goal, in which recent generations count most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Yield {
    pub runs: f64,
    /// Confirmed.
    pub gain: f64,
}

impl Search {
    pub fn combinable(&self) -> impl Iterator<Item = &Elite> {
        self.archive.iter().filter(|elite| elite.combinable)
    }

    /// A section of a prompt.
    pub fn history(&self) -> String {
        let section = |(stale, title): (bool, &str)| {
            let tried = self.tried.iter().filter(|tried| tried.stale == stale);
            let lines: String = tried.map(|Tried { what, outcome, .. }| format!("    {what} => {outcome}\n")).collect();
            if lines.is_empty() { lines } else { format!("\n# {title}\n\n{lines}") }
        };
        let earlier = "Tried on earlier code, oldest first. What came close may do better now";
        [(true, earlier), (false, "Tried on the best so far. Do not repeat it")].map(section).concat()
    }

    /// The value gate: comparison has stopped paying. A near miss earns one more generation.
    pub fn is_dormant(&self, portfolio: &Portfolio) -> bool {
        let patience = portfolio.patience.saturating_mul(if self.paid { 1 } else { FREE_PATIENCE });
        self.fruitless >= patience.saturating_add(self.came_close.into())
    }
}

/// Something that a person has approved for executors to know. Variants link to it, so withdrawing it reaches them all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lesson {
    pub id: LessonId,
    pub text: String,
    pub approver: String,
    pub support: Option<String>,
    pub counter_evidence: Option<String>,
    /// When it holds, in words.
    pub applies: Option<String>,
    pub confidence: f64,
    /// It is for this goal alone.
    pub goal: Option<GoalId>,
    pub withdrawn: bool,
}

/// A remark on a variant. It is advice for people: no decision reads it, and no executor is told.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub id: NoteId,
    pub variant: VariantId,
    pub kind: NoteKind,
    pub by: String,
    pub text: String,
    pub at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    Observation,
    Review,
}

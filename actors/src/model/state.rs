use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Baseline, Branch, ChangeId, Cohort, CommitId, ExecutorId, GoalId, Health, Input, InputId, Line, Look, Phase,
    Published, Pursuit, Question, QuestionId, Recorded, Run, RunId, Spend, Standing, Time,
};

/// What the events add up to. It holds what decisions need and no history, so a checkpoint of it stays small.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The accepted text of `ascender.toml`.
    pub settings: Option<String>,
    /// What commands have set on top of the files, oldest first.
    pub recorded: Vec<Recorded>,
    /// Taken, and waiting for the owner.
    pub inputs: BTreeMap<InputId, Input>,
    /// Taken, with the file perhaps still in the inbox.
    pub uncleared: BTreeSet<InputId>,

    pub pursuits: BTreeMap<GoalId, Pursuit>,
    /// The goal of this owner's job.
    pub focus: Option<GoalId>,

    pub base: Option<Branch>,
    pub lines: BTreeMap<Branch, Line>,
    /// The user's branch is due for a look, and nothing builds on the tip until it has had one.
    pub follow: Option<Look>,
    pub published: Option<Published>,

    /// This owner's, answered or not.
    pub questions: BTreeMap<QuestionId, Question>,
    pub spend: Spend,
    pub executors: BTreeMap<ExecutorId, Standing>,

    pub last_goal: GoalId,
    pub last_run: RunId,
    pub last_change: ChangeId,
    pub last_question: QuestionId,
    pub last_call: u64,
}

/// A generation that may be worked on: its parent is the tip, and has been checked.
#[derive(Clone, Copy)]
pub struct Active<'a> {
    pub pursuit: &'a Pursuit,
    pub cohort: &'a Cohort,
    pub baseline: &'a Baseline,
    pub line: &'a Line,
}

impl State {
    /// The goal whose job is under way.
    pub fn pursuit(&self) -> Option<&Pursuit> {
        self.focused().filter(|pursuit| pursuit.job.ending.is_none())
    }

    /// The goal of this owner's job, also after that has ended.
    pub fn focused(&self) -> Option<&Pursuit> {
        self.pursuits.get(&self.focus?)
    }

    /// The line of the job under way, or else of the base branch.
    pub fn line(&self) -> Option<&Line> {
        self.lines.get(self.focused().map(|pursuit| &pursuit.goal.branch).or(self.base.as_ref())?)
    }

    /// The job under way and its line, once that line has caught up with the user's branch.
    pub fn settled(&self) -> Option<(&Pursuit, &Line)> {
        self.pursuit().zip(self.line()).filter(|_| self.follow.is_none())
    }

    /// The tip's baseline, if it has one.
    pub fn baseline(&self) -> Option<&Baseline> {
        let (pursuit, line) = self.settled()?;
        pursuit.job.baseline.as_ref().filter(|baseline| baseline.commit == line.tip)
    }

    pub fn active(&self) -> Option<Active<'_>> {
        let (pursuit, line) = self.settled()?;
        let cohort = pursuit.job.cohort.as_ref().filter(|cohort| cohort.stands_on(line, &pursuit.job))?;
        Some(Active { pursuit, cohort, baseline: self.baseline()?, line })
    }

    /// A tip that the refs should move to. One that the gates have not seen is never shown to the user.
    pub fn unpublished(&self) -> Option<&CommitId> {
        let line = self.line().filter(|line| line.health == Health::Sound)?;
        self.published.as_ref().is_none_or(|published| published.tip != line.tip).then_some(&line.tip)
    }

    /// A run of the focused goal's open generation.
    pub fn run(&self, id: RunId) -> Option<&Run> {
        self.focused()?.job.cohort.as_ref()?.runs.iter().find(|run| run.id == id)
    }

    /// A generation is open, and nothing in it can move until a provider can answer.
    pub fn waits_for_capacity(&self, now: Time) -> bool {
        let stalled =
            |Active { cohort, .. }| cohort.live().all(|run| matches!(run.phase, Phase::Waiting | Phase::Screened));
        self.active().is_some_and(stalled) && self.executors.values().any(|standing| standing.waiting(now).is_some())
    }

    pub fn has_work(&self) -> bool {
        self.has_inputs()
            || self.pursuit().is_some()
            || self.questions.values().any(|question| question.answer.is_none())
    }

    pub fn has_inputs(&self) -> bool {
        !self.inputs.is_empty() || !self.uncleared.is_empty()
    }
}

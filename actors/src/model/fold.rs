//! How each event changes the state. Nothing here decides; it only keeps the books.

use std::collections::VecDeque;
use std::mem;

use super::{
    Change, ChangeId, ChangeStatus, Cohort, Digest, Effort, Ending, Event, ExecutorId, Fate, Goal, GoalId, GoalStatus,
    Health, Job, Judged, Line, Look, Phase, Pursuit, Replay, Run, RunId, Setback, State, Status, Time, Trial, Verdict,
};

const SETBACKS_KEPT: usize = 4;
const JUDGED_KEPT: usize = 128;
const TRIALS_KEPT: usize = 512;

/// A record as an event left it, for the tables that queries read.
#[derive(Debug, Clone, Copy)]
pub enum Row<'a> {
    Goal(&'a Goal),
    Run(&'a Run),
    Change(&'a Change),
}

impl State {
    /// Applies one event, and gives `rows` each record that it changed.
    pub fn apply(&mut self, at: Time, event: &Event, rows: &mut dyn FnMut(Row)) {
        // An event about something that is no longer there changes nothing.
        let _: Option<()> = Fold { state: self, at, rows }.apply(event.clone());
    }
}

struct Fold<'a> {
    state: &'a mut State,
    at: Time,
    rows: &'a mut dyn FnMut(Row),
}

impl Fold<'_> {
    fn apply(&mut self, event: Event) -> Option<()> {
        let at = self.at;
        match event {
            Event::OwnerStarted => self.take_over(),

            Event::InputTaken { id, input } => {
                self.state.uncleared.insert(id.clone());
                self.state.inputs.insert(id, input);
            }
            Event::InputQuarantined { .. } => {}
            Event::InputCleared { id } => _ = self.state.uncleared.remove(&id),
            Event::InputHandled { id } => _ = self.state.inputs.remove(&id),
            Event::SettingsAccepted { text } => self.state.settings = Some(text),
            Event::BaseChosen { branch } => self.state.base = Some(branch),

            Event::GoalOpened { goal: id, spec, branch, salt } => {
                let goal = Goal { id, spec: *spec, branch, status: GoalStatus::Open, opened: at };
                (self.rows)(Row::Goal(&goal));
                let (trials, setbacks, job) = Default::default();
                self.state.pursuits.insert(id, Pursuit { goal, salt, confirmations: 0, trials, setbacks, job });
                self.state.last_goal = id;
            }
            Event::GoalReopened => self.mark_goal(self.state.focus?, GoalStatus::Open)?,
            Event::JobStarted { goal, effort, rules } => self.start_job(goal, effort, rules)?,
            Event::JobHeld { fault } => self.job()?.held = Some(fault),
            Event::JobEnded { ending } => {
                let job = self.job()?;
                (job.ending, job.judged) = (Some(ending), VecDeque::new());
            }

            Event::GenerationOpened { parent, .. } => {
                let job = self.job()?;
                job.cohort = Some(Cohort { parent, rules: job.rules, runs: Vec::new() });
            }
            Event::GenerationClosed { counted } => self.close_generation(counted)?,

            Event::RunOpened { run, number } => self.open_run(run, number)?,
            Event::CallReserved { run, executor, charged } => {
                if charged {
                    self.state.spend.reserve(run, at);
                }
                self.state.executors.entry(executor.clone()).or_default().last_run = run;
                self.update(run, |run| (run.phase, run.executor) = (Phase::Calling, executor))?;
            }
            Event::CallEnded { run, attempt } => {
                self.state.spend.settle(run, attempt.tokens.unwrap_or(0), at);
                let executor = self.state.run(run)?.executor.clone();
                self.state.executors.entry(executor).or_default().refusals = 0;
                self.update(run, |run| (run.phase, run.attempt) = (Phase::Frozen, Some(attempt)))?;
            }
            Event::ExecutorBusy { run, executor, until, .. } => {
                let standing = self.state.executors.entry(executor).or_default();
                standing.busy_until = standing.busy_until.max(Some(until));
                standing.refusals += 1;
                self.refund(run)?;
            }
            Event::ExecutorUnfit { run, executor, fault } => {
                self.job()?.unfit.insert(executor, fault);
                self.refund(run)?;
            }

            Event::ParentChecked { baseline } => {
                self.job()?.baseline = Some(baseline);
                self.line()?.health = Health::Sound;
            }
            Event::RunScreened { run, findings } => {
                self.update(run, |run| (run.phase, run.findings) = (Phase::Screened, Some(findings)))?;
            }
            Event::RunNominated { run } => {
                let phase = if self.pursuit()?.goal.spec.metric.is_some() { Phase::Nominated } else { Phase::Proven };
                self.update(run, |run| run.phase = phase)?;
            }
            Event::ConfirmationStarted { .. } => self.pursuit()?.confirmations += 1,
            Event::RunConfirmed { run, confirmation } => {
                self.update(run, |run| (run.phase, run.confirmation) = (Phase::Proven, Some(confirmation)))?;
            }
            Event::RunChosen { run } => self.update(run, |run| run.phase = Phase::Chosen)?,
            Event::RunClosed { run, verdict } => self.close_run(run, verdict)?,

            Event::ChangeMade { change } => self.make_change(*change)?,
            Event::ChangeBlamed { change, reason } => {
                self.befall(change, Fate::Conflict(reason), false)?;
                self.line()?.health = Health::Gapped;
                self.state.follow = Some(Look::Commits);
            }
            Event::LineUnmoved => self.state.follow = None,
            Event::LineMoved { replay } => self.move_line(replay)?,
            Event::LinePublished { published } => self.state.published = Some(published),
        }
        Some(())
    }

    fn pursuit(&mut self) -> Option<&mut Pursuit> {
        self.state.pursuits.get_mut(&self.state.focus?)
    }

    fn job(&mut self) -> Option<&mut Job> {
        Some(&mut self.pursuit()?.job)
    }

    fn line(&mut self) -> Option<&mut Line> {
        let branch = &self.state.pursuits.get(&self.state.focus?)?.goal.branch;
        self.state.lines.get_mut(branch)
    }

    fn update(&mut self, id: RunId, edit: impl FnOnce(&mut Run)) -> Option<()> {
        let cohort = self.state.pursuits.get_mut(&self.state.focus?)?.job.cohort.as_mut()?;
        let run = cohort.runs.iter_mut().find(|run| run.id == id && run.phase != Phase::Closed)?;
        edit(run);
        (self.rows)(Row::Run(run));
        Some(())
    }

    fn mark_goal(&mut self, id: GoalId, status: GoalStatus) -> Option<()> {
        let goal = &mut self.state.pursuits.get_mut(&id)?.goal;
        goal.status = status;
        (self.rows)(Row::Goal(goal));
        Some(())
    }

    /// Calls die with their owner. Frozen candidates wait for the same command to come again.
    fn take_over(&mut self) {
        let cohort = self.state.focused().and_then(|pursuit| pursuit.job.cohort.as_ref());
        let lost = cohort.iter().flat_map(|cohort| cohort.live()).filter(|run| run.attempt.is_none());
        for run in lost.map(|run| run.id).collect::<Vec<_>>() {
            self.close_run(run, Verdict::new(Status::Interrupted, "Ascender stopped before the executor finished"));
        }
        self.state.focus = None;
    }

    fn start_job(&mut self, goal: GoalId, effort: Effort, rules: Digest) -> Option<()> {
        self.take_over();
        (self.state.focus, self.state.follow, self.state.published) = (Some(goal), Some(Look::Checkout), None);
        let pursuit = self.pursuit()?;
        let last = mem::take(&mut pursuit.job);
        if last.rules != rules {
            pursuit.trials.clear();
        }
        pursuit.job = Job { effort, rules, ..Job::default() };
        if last.ending != Some(Ending::Finished) {
            let job = &mut pursuit.job;
            (job.generations, job.cohort, job.changes, job.tally) =
                (last.generations, last.cohort, last.changes, last.tally);
        }
        Some(())
    }

    fn open_run(&mut self, id: RunId, number: u32) -> Option<()> {
        self.state.last_run = id;
        let (goal, started) = (self.state.focus?, self.at);
        let job = self.job()?;
        let cohort = job.cohort.as_mut()?;
        cohort.runs.push(Run {
            id,
            goal,
            generation: job.generations + 1,
            number,
            parent: cohort.parent.clone(),
            executor: ExecutorId::default(),
            phase: Phase::Waiting,
            started,
            ended: None,
            attempt: None,
            findings: None,
            confirmation: None,
            verdict: None,
            change: None,
        });
        Some(())
    }

    fn refund(&mut self, run: RunId) -> Option<()> {
        self.state.spend.refund(run);
        self.update(run, |run| run.phase = Phase::Waiting)
    }

    fn close_run(&mut self, id: RunId, verdict: Verdict) -> Option<()> {
        let at = self.at;
        self.state.spend.settle(id, 0, at);
        self.update(id, |run| (run.phase, run.ended, run.verdict) = (Phase::Closed, Some(at), Some(verdict.clone())))?;
        let candidate = self.state.run(id)?.candidate().map(|candidate| (candidate.digest, candidate.patch));
        let pursuit = self.pursuit()?;
        *pursuit.job.tally.entry(verdict.status).or_default() += 1;
        if matches!(verdict.status, Status::Accepted | Status::Interrupted) {
            return Some(());
        }
        if let Some((candidate, _)) = candidate.filter(|it| pursuit.job.judged.iter().all(|old| old.candidate != it.0))
        {
            push_bounded(&mut pursuit.job.judged, Judged { candidate, run: id, verdict: verdict.clone() }, JUDGED_KEPT);
        }
        push_bounded(&mut pursuit.setbacks, Setback { verdict, patch: candidate.map(|it| it.1) }, SETBACKS_KEPT);
        Some(())
    }

    /// The tuner learns between generations, so every candidate of one is drawn from the same knowledge.
    fn close_generation(&mut self, counted: bool) -> Option<()> {
        self.state.follow = Some(Look::Commits);
        let pursuit = self.pursuit()?;
        let cohort = pursuit.job.cohort.take()?;
        if !counted {
            return Some(());
        }
        pursuit.job.generations += 1;
        let direction = pursuit.goal.spec.metric.as_ref().map(|metric| metric.better());
        for run in cohort.runs.iter().filter(|run| run.findings.is_some()) {
            let Some(point) = run.attempt.as_ref().and_then(|attempt| attempt.point.clone()) else { continue };
            let loss = run.screening().zip(direction).map(|(screening, direction)| direction.loss(screening.value));
            pursuit.trials.push(Trial { point, loss });
        }
        if cohort.winner().and_then(|run| run.attempt.as_ref()).is_some_and(|attempt| attempt.point.is_none()) {
            // The code round the literals has changed, and so has what their values are worth.
            pursuit.trials.clear();
        }
        forget_worst_old(&mut pursuit.trials);
        Some(())
    }

    fn make_change(&mut self, change: Change) -> Option<()> {
        self.state.last_change = change.id;
        self.update(change.run, |run| run.change = Some(change.id))?;
        self.close_run(change.run, Verdict::new(Status::Accepted, change.grounds()))?;
        self.mark_goal(change.goal, GoalStatus::Met)?;
        (self.rows)(Row::Change(&change));
        let pursuit = self.pursuit()?;
        pursuit.setbacks.clear();
        pursuit.job.judged.clear();
        pursuit.job.changes.push(change.clone());
        let line = self.line()?;
        line.tip = change.commit.clone();
        line.changes.push(change);
        Some(())
    }

    fn move_line(&mut self, Replay { footing, tip, same_tree, fates }: Replay) -> Option<()> {
        self.state.follow = None;
        let pursuit = self.pursuit()?;
        if !same_tree {
            pursuit.trials.clear();
            pursuit.job.judged.clear();
        }
        let branch = pursuit.goal.branch.clone();
        for (change, fate) in fates {
            self.befall(change, fate, !same_tree);
        }
        let old = self.state.lines.remove(&branch);
        let gated = same_tree && old.as_ref().is_some_and(|line| line.health == Health::Sound);
        let mut line =
            Line { footing, tip, changes: old.map(|line| line.changes).unwrap_or_default(), health: Health::Sound };
        if !gated && line.carried().next().is_some() {
            line.health = Health::Ungated;
        }
        self.state.lines.insert(branch, line);
        Some(())
    }

    fn befall(&mut self, id: ChangeId, fate: Fate, stale: bool) -> Option<()> {
        let changes = &mut self.line()?.changes;
        let index = changes.iter().position(|change| change.id == id)?;
        let mut change = changes.remove(index);
        change.stale |= stale && change.confirmation.is_some();
        match fate {
            Fate::Carried(commit) => (change.status, change.commit) = (ChangeStatus::Accepted, commit),
            Fate::Applied => change.status = ChangeStatus::Applied,
            Fate::Merged => change.status = ChangeStatus::Merged,
            Fate::Conflict(reason) => (change.status, change.reason) = (ChangeStatus::ConcurrentChange, Some(reason)),
        }
        if matches!(change.status, ChangeStatus::Accepted | ChangeStatus::Applied) {
            changes.insert(index, change.clone());
        }
        (self.rows)(Row::Change(&change));
        if change.status == ChangeStatus::ConcurrentChange {
            self.mark_goal(change.goal, GoalStatus::Open)?;
        }
        let made = self.state.pursuits.get_mut(&change.goal)?.job.changes.iter_mut().find(|made| made.id == id)?;
        *made = change;
        Some(())
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// Keeps the newer half whole, and the best of the rest.
fn forget_worst_old(trials: &mut Vec<Trial>) {
    while trials.len() > TRIALS_KEPT {
        let loss = |index: &usize| trials[*index].loss.unwrap_or(f64::INFINITY);
        let worst = (0..TRIALS_KEPT / 2).max_by(|a, b| loss(a).total_cmp(&loss(b)));
        trials.remove(worst.unwrap_or_default());
    }
}

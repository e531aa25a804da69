//! How each event changes the state. Nothing here decides; it only keeps the books.

use std::collections::VecDeque;
use std::mem;

mod calls;
mod line;

use super::{
    Change, Cohort, Digest, Effort, Ending, Errand, Event, ExecutorId, Fate, Goal, GoalId, GoalStatus, Health, Job,
    Judged, Line, Look, Phase, Pursuit, Question, Run, RunId, Setback, State, Status, Time, Trial, Verdict,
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
            Event::OwnerStarted => {
                self.take_over();
                self.state.questions.clear();
                self.state.executors.values_mut().for_each(|standing| standing.pause = None);
            }

            Event::InputTaken { id, input } => {
                self.state.uncleared.insert(id.clone());
                self.state.inputs.insert(id, input);
            }
            Event::InputQuarantined { .. } => {}
            Event::InputCleared { id } => _ = self.state.uncleared.remove(&id),
            Event::InputHandled { id } => _ = self.state.inputs.remove(&id),
            Event::SettingsAccepted { text } => self.state.settings = Some(text),
            Event::SettingRecorded { setting } => self.record(setting),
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
            Event::CallReserved { errand, executor, charged } => self.reserve(errand, executor, charged)?,
            Event::CallMetered { errand, charge } => self.state.spend.meter(errand, charge, at),
            Event::CallEnded { run, attempt } => {
                self.settle(Errand::Run(run), !attempt.cut_short);
                self.update(run, |run| (run.phase, run.attempt) = (Phase::Frozen, Some(attempt)))?;
            }
            Event::CallRefused { errand, worked } => self.refuse(errand, worked)?,
            Event::QuestionAsked { question, stage, text, tree } => {
                self.state.last_question = question;
                self.state.questions.insert(question, Question { stage, text, tree, executor: None, answer: None });
            }
            Event::QuestionAnswered { question, answer } => {
                self.settle(Errand::Question(question), true);
                self.state.questions.get_mut(&question)?.answer = Some(answer);
            }
            Event::ExecutorWaiting { executor, wait } => {
                let standing = self.standing(executor);
                standing.refusals += 1;
                standing.wait = standing.wait.take().filter(|old| old.until > wait.until).or(Some(wait));
            }
            Event::ExecutorPaused { executor, pause } => {
                let standing = self.standing(executor);
                (standing.pause, standing.refusals) = (Some(pause), standing.refusals + 1);
            }
            Event::ExecutorReady { executor } => self.standing(executor).pause = None,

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
        for errand in self.state.spend.under_way().keys().copied().collect::<Vec<_>>() {
            self.settle(errand, false);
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
        let Job { generations, cohort, changes, charge, tally, .. } =
            if last.ending == Some(Ending::Finished) { Job::default() } else { last };
        pursuit.job = Job { effort, rules, generations, cohort, changes, charge, tally, ..Job::default() };
        let line = self.line()?;
        if mem::replace(&mut line.rules, rules) != rules
            && line.health == Health::Sound
            && line.carried().next().is_some()
        {
            line.health = Health::Ungated;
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
            charge: None,
            attempt: None,
            findings: None,
            confirmation: None,
            verdict: None,
            change: None,
        });
        Some(())
    }

    fn close_run(&mut self, id: RunId, verdict: Verdict) -> Option<()> {
        let at = self.at;
        self.settle(Errand::Run(id), false);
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

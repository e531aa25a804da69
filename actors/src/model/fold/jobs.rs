//! The books of jobs, generations and runs.

use std::mem;

use super::{Fold, push_bounded};
use crate::model::{
    Baseline, Branch, Charter, Cohort, CommitId, Ending, Errand, ExecutorId, Goal, GoalId, GoalStatus, Health, Job,
    Judged, Phase, Pursuit, Run, RunId, Setback, Status, Survey, Tactic, Trial, Trigger, Verdict,
};

const SETBACKS_KEPT: usize = 4;
const JUDGED_KEPT: usize = 128;
const TRIALS_KEPT: usize = 512;

impl Fold<'_> {
    /// Calls die with their owner. Frozen candidates and answers wait for their job to come again.
    pub(super) fn take_over(&mut self) {
        let cohort = self.state.focused().and_then(|pursuit| pursuit.job.cohort.as_ref());
        let lost = cohort.iter().flat_map(|cohort| cohort.live()).filter(|run| run.attempt.is_none());
        for run in lost.map(|run| run.id).collect::<Vec<_>>() {
            self.close_run(run, Verdict::new(Status::Interrupted, "Ascender stopped before the executor finished"));
        }
        for errand in self.state.spend.under_way().keys().copied().collect::<Vec<_>>() {
            self.settle(errand, false);
        }
        self.drop_questions();
        if let Some(id) = self.state.focus.take()
            && self.goal(id).is_some_and(|pursuit| pursuit.goal.status == GoalStatus::Deleted)
        {
            self.state.pursuits.remove(&id);
        }
    }

    pub(super) fn start_survey(&mut self, branch: Branch, charter: Charter) -> Option<()> {
        self.take_over();
        let (id, spec, terms) = (GoalId::SURVEY, Default::default(), Default::default());
        let goal = Goal { id, spec, terms, branch, status: GoalStatus::Disabled, opened: self.at };
        self.state.pursuits.insert(id, Pursuit::new(goal, 0, 0));
        self.start_job(id, charter)
    }

    pub(super) fn start_job(&mut self, goal: GoalId, charter: Charter) -> Option<()> {
        self.take_over();
        self.state.jobs_started += u64::from(goal != GoalId::SURVEY);
        let (started, turn, rules) = (Some(self.at), self.state.jobs_started, charter.rules);
        let pursuit = self.goal(goal)?;
        let last = mem::take(&mut pursuit.job);
        if last.charter.rules != rules {
            pursuit.trials.clear();
        }
        let Job { generations, cohort, climb, changes, charge, tally, .. } =
            if last.ending == Some(Ending::Finished) { Job::default() } else { last };
        pursuit.job = Job { charter, started, generations, cohort, climb, changes, charge, tally, ..Job::default() };
        (pursuit.requested, pursuit.last_turn) = (None, turn);
        let look = pursuit.job.looks().0;
        (self.state.focus, self.state.follow, self.state.published, self.state.rest) =
            (Some(goal), Some(look), None, None);
        let line = self.line()?;
        if mem::replace(&mut line.rules, rules) != rules && line.carried().next().is_some() {
            line.health = Health::Ungated;
        }
        Some(())
    }

    pub(super) fn end_job(&mut self, ending: Ending) -> Option<()> {
        let at = self.at;
        self.state.blocked = None;
        self.drop_questions();
        let tip = self.line().map(|line| line.tip.clone());
        let Pursuit { job, worked, last_tip, .. } = self.pursuit()?;
        if ending != Ending::Finished {
            *last_tip = tip;
        }
        *worked += job.started.map(|started| at.since(started)).unwrap_or_default();
        job.ending = Some(ending);
        job.judged.clear();
        Some(())
    }

    pub(super) fn check_parent(&mut self, baseline: Baseline) -> Option<()> {
        let line = self.line().filter(|line| line.tip == baseline.commit)?;
        line.health = Health::Sound;
        if self.state.focus == Some(GoalId::SURVEY) {
            let red: Vec<_> = baseline.gates.iter().filter(|gate| !gate.passed).map(|gate| gate.name.clone()).collect();
            if self.state.survey.as_ref().is_some_and(|last| red.iter().any(|gate| !last.red.contains(gate))) {
                self.trigger(Trigger::Regression);
            }
            self.state.survey = Some(Survey { tip: baseline.commit.clone(), rules: self.job()?.charter.rules, red });
        }
        let pursuit = self.pursuit()?;
        pursuit.written_gate.iter_mut().for_each(|written| written.shown_to_fail = true);
        if pursuit.job.generations == 0 {
            pursuit.last_tip = Some(baseline.commit.clone());
        }
        pursuit.job.baseline = Some(baseline);
        Some(())
    }

    pub(super) fn open_generation(&mut self, parent: CommitId, tactic: Tactic) -> Option<()> {
        let job = self.job()?;
        job.cohort = Some(Cohort { parent, rules: job.charter.rules, tactic, runs: Vec::new() });
        Some(())
    }

    pub(super) fn open_run(&mut self, id: RunId, number: u32) -> Option<()> {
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
            judged: None,
            confirmation: None,
            verdict: None,
            change: None,
        });
        Some(())
    }

    pub(super) fn close_run(&mut self, id: RunId, verdict: Verdict) -> Option<()> {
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

    /// The search learns between generations, so every candidate of one is drawn from the same knowledge.
    pub(super) fn close_generation(&mut self, counted: bool) -> Option<()> {
        self.follow_again()?;
        let pursuit = self.pursuit()?;
        let cohort = pursuit.job.cohort.take().filter(|_| counted)?;
        pursuit.job.generations += 1;
        note_trials(pursuit, &cohort);
        if cohort.winner().is_none() {
            note_climb(&mut pursuit.job, &cohort);
        }
        Some(())
    }
}

fn note_trials(Pursuit { goal, trials, .. }: &mut Pursuit, cohort: &Cohort) {
    let direction = goal.spec.metric.as_ref().map(|metric| metric.better());
    for run in cohort.runs.iter().filter(|run| run.findings.is_some()) {
        let Some(point) = run.attempt.as_ref().and_then(|attempt| attempt.point.clone()) else { continue };
        let loss = run.screening().zip(direction).map(|(screening, direction)| direction.loss(screening.value));
        trials.push(Trial { point, loss });
    }
    if cohort.winner().and_then(|run| run.attempt.as_ref()).is_some_and(|attempt| attempt.point.is_none()) {
        // The code round the literals has changed, and so has what their values are worth.
        trials.clear();
    }
    // The newer half stays whole, with the best of the rest.
    while trials.len() > TRIALS_KEPT {
        let loss = |index: &usize| trials[*index].loss.unwrap_or(f64::INFINITY);
        let worst = (0..TRIALS_KEPT / 2).max_by(|a, b| loss(a).total_cmp(&loss(b)));
        trials.remove(worst.unwrap_or_default());
    }
}

fn note_climb(Job { climb, baseline, .. }: &mut Job, cohort: &Cohort) {
    let judged = || cohort.runs.iter().filter_map(|run| Some((run.candidate()?.digest, run.findings.as_ref()?)));
    let nearest =
        judged().filter_map(|(candidate, findings)| Some((candidate, findings.shortfall?))).min_by_key(|it| it.1);
    let so_far = climb.best.map(|best| best.1).or(baseline.as_ref().map(Baseline::shortfall)).unwrap_or(0);
    match nearest.filter(|nearest| nearest.1 < so_far) {
        Some(nearer) => (climb.best, climb.stalled, climb.critique) = (Some(nearer), 0, None),
        None => climb.stalled += 1,
    }
    climb.broken = judged().find(|(_, findings)| findings.broke_build && !cohort.tactic.repairs).map(|it| it.0);
    climb.last_executor = cohort.runs.last().map(|run| run.executor.clone());
}

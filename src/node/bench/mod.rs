//! `bench paired`. Each trial is an ordinary job on a line of its own, so the caps, the sandbox and resuming all hold.

mod protocol;
mod report;

use std::path::Path;

use ascender_actors::model::text::{counted, headline};
use ascender_actors::model::{
    BenchId, Benchmark, Branch, Charter, Code, Effort, Ending, Fault, Gate, GoalStatus, Input, Job, Metric, Protocol,
    Pursuit, Result, Score, State, Status, Tree, derive, mean,
};
use ascender_actors::ports::{Checks, Clock};

use super::Node;
use super::interruption::interruption;
use super::job::usual_jobs;
use super::lineup::Selection;
use super::machinery::Machinery;
use super::reply::Comparison;
use super::request::{Page, Paired};
use super::session::SystemClock;
use crate::ledger::Ledger;
use crate::settings::Settings;

/// Fresh seeds on which a trial's result is compared with its start.
const SCORING_SEEDS: u32 = 5;

impl Node {
    pub(super) fn compare(&self, request: Paired, directory: &Path) -> Result<Comparison> {
        let (settings, jobs) = (self.settings_for_work()?, request.jobs.unwrap_or_else(usual_jobs));
        let (state, protocol) = (self.state()?, protocol::of(request, directory, &settings, self.repository.head()?)?);
        (0..2).try_for_each(|arm| self.lineup(&state, selection(&protocol, arm, 0)).map(drop))?;
        drop(self.become_owner()?);
        let most = 2 * protocol.tasks.len() as u64 * u64::from(protocol.seeds) * u64::from(protocol.calls);
        // One that is unfinished keeps the commit that it began on.
        let resumes = |last: &Benchmark| {
            last.next().is_some()
                && last.protocol == Protocol { commit: last.protocol.commit.clone(), ..protocol.clone() }
        };
        let commit = state.benchmark.as_ref().filter(|last| resumes(last)).map(|last| last.protocol.commit.clone());
        let start = commit.as_ref().unwrap_or(&protocol.commit).short().to_string();
        if commit.is_none() {
            self.submit(&Input::Register { protocol: protocol.into(), salt: SystemClock.random() })?;
        }
        self.console.notice(&format!(
            "up to {} in all, from the commit {start}; the same command resumes",
            counted(most, "call")
        ));
        loop {
            let state = self.state()?;
            let benchmark =
                state.benchmark.clone().ok_or_else(|| Fault::internal("the benchmark was not registered"))?;
            let Some(trial) = benchmark.next() else { return Ok(report::of(benchmark)) };
            match self.run_trial(&state, &settings, &benchmark, trial, jobs) {
                Ok(score) => _ = self.submit(&Input::Score { bench: benchmark.id, score })?,
                Err(fault) => return Ok(Comparison { shortfall: Some(fault), ..report::of(benchmark) }),
            }
        }
    }

    fn run_trial(
        &self,
        before: &State,
        settings: &Settings,
        Benchmark { id, protocol, salt, trials, .. }: &Benchmark,
        (task, seed, arm): (usize, u32, usize),
        jobs: u32,
    ) -> Result<Score> {
        heed_signals()?;
        let (spec, branch) = (protocol.tasks[task].clone(), Branch::for_trial(&protocol.commit, *id, trials.len() + 1));
        let (salt, way, name) = (derive(*salt, &task.to_string(), seed), &protocol.arms[arm], ["a", "b"][arm]);
        self.console.notice(&format!("{id}: task {}, seed {seed} of {}, arm {name}", task + 1, protocol.seeds));
        let effort = Effort {
            generations: protocol.calls,
            candidates: way.candidates,
            jobs,
            calls: Some(protocol.calls),
            ..Effort::default()
        };
        let (rules, portfolio, request) = (protocol.rules, way.portfolio, Some(SystemClock.random()));
        let charter = Charter { effort, rules, portfolio, request, ..Charter::default() };

        // One that ended just before a crash is scored, and not given its budget again.
        let is_over = |it: &Pursuit| it.job.ending.is_some() && postponement(&it.job).is_none();
        let state = match before.goal_for(&spec, &branch).is_some_and(is_over) {
            true => before.clone(),
            false => {
                let input = Input::Pursue { spec: spec.clone().into(), branch: branch.clone(), charter, salt };
                let lineup = self.lineup(before, selection(protocol, arm, task))?;
                let (state, outcome) = self.work(self.become_owner()?, &input, lineup, &self.machinery(settings)?)?;
                outcome.map(|()| state)?
            }
        };
        let Pursuit { goal, job, worked, .. } =
            state.goal_for(&spec, &branch).ok_or_else(|| Fault::internal("a trial never started"))?;
        postponement(job).map_or(Ok(()), Err)?;
        let mut failure = match &job.ending {
            Some(Ending::Held(fault)) if fault.code != Code::AllowanceSpent => Some(headline(&fault.message, 400)),
            _ if job.stopped => Some("the owner stopped it".into()),
            _ => job.tally.keys().eq([&Status::Failed]).then(|| "every run failed, so nothing was judged".into()),
        };
        let score = match (&spec.metric, state.lines.get(&branch).filter(|_| !job.changes.is_empty())) {
            (Some(metric), Some(line)) => {
                let gates = settings.rules().gates_for(&spec.gates).into_iter().map(|(gate, _)| gate).collect();
                let gain = gain(&self.machinery(settings)?, metric, gates, &line.tree(), salt)?;
                gain.map_err(|why| failure = Some(why)).unwrap_or(0.0)
            }
            (Some(_), None) => 0.0,
            (None, _) => f64::from(goal.status == GoalStatus::Met),
        };
        let (runs, calls, charge, evaluations) = (job.tally.clone(), job.calls, job.charge, job.evaluations.count);
        Ok(Score {
            task,
            seed,
            arm,
            goal: goal.id,
            score,
            failure,
            runs,
            calls,
            charge,
            evaluations,
            seconds: worked.as_secs_f64(),
        })
    }

    pub(super) fn comparisons(&self, page: Page) -> Result<Vec<Comparison>> {
        Ok(self.newest(page)?.into_iter().map(report::of).collect())
    }

    pub(super) fn comparison(&self, id: BenchId) -> Result<Comparison> {
        let found = Ledger::open(&self.folder)?.map_or(Ok(None), |ledger| ledger.find(id.0))?;
        found.map(report::of).ok_or_else(|| {
            Fault::new(Code::NotFound, format!("there is no benchmark {id}"), "`ascender bench list` shows them")
        })
    }
}

fn heed_signals() -> Result<()> {
    if interruption()?.is_cancelled() { Err(Fault::interrupted()) } else { Ok(()) }
}

fn selection(protocol: &Protocol, arm: usize, task: usize) -> Selection {
    let measured = protocol.tasks[task].metric.is_some();
    protocol.arms[arm].executor.as_ref().map_or(Selection::ForJob { measured }, |id| Selection::Only(id.0.clone()))
}

/// What is no fault of the arm's: the caps, the policy, or a task that cannot be judged. The trial waits.
fn postponement(job: &Job) -> Option<Fault> {
    let Some(Ending::Held(fault)) = &job.ending else { return None };
    (job.baseline.is_none() || matches!(fault.code, Code::BudgetSpent | Code::Reserved)).then(|| fault.clone())
}

/// Of the tip over the start, on seeds that the search never saw, and as a fraction of the start unless that is 0.
fn gain(
    machinery: &Machinery,
    metric: &Metric,
    gates: Vec<Gate>,
    tip: &Tree,
    salt: u64,
) -> Result<Result<f64, String>> {
    let mut benches =
        [machinery.checks.bench(&tip.at(&tip.footing), gates.clone())?, machinery.checks.bench(tip, gates)?];
    let mut values = [Vec::new(), Vec::new()];
    for index in 0..SCORING_SEEDS {
        for side in if index % 2 == 0 { [0, 1] } else { [1, 0] } {
            heed_signals()?;
            match benches[side].measure(metric, (derive(salt, "score", index) >> 33) as u32)? {
                Ok(value) => values[side].push(value),
                Err(miss) => return Ok(Err(format!("in scoring, the metric {}", miss.how))),
            }
        }
    }
    let [start, end] = values.map(|values| mean(values.into_iter()));
    Ok(Ok((metric.better().gain(start, end) / if start == 0.0 { 1.0 } else { start.abs() }).clamp(-1e100, 1e100)))
}

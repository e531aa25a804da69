//! Finds an executor for each run and question, reserves its call, and waits when none can answer.

mod choice;
mod meter;
mod outcome;
mod prompt;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::actor::{Core, Step, Task};
use crate::journal::Journal;
use crate::model::{
    Active, Approach, Attempt, Call, Code, Errand, Event, ExecutorId, Fault, Phase, Purpose, Question, QuestionId,
    Roster, Route, Run, RunId, Stage, State, Status, Time, Tree, Verdict,
};
use crate::ports::Workshop;
pub use choice::{Choice, Wish, can_serve, choose};
use meter::CallMeter;
use outcome::Circumstances;
use prompt::Brief;

pub struct RouterCore {
    workshop: Arc<Workshop>,
    journal: Journal,
    /// Held from checking a cap to recording against it, so that calls side by side cannot both take the last of it.
    admission: Arc<Mutex<()>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Effect {
    Call(Errand),
    Probe(ExecutorId),
}

/// An errand that needs an executor.
struct Demand {
    errand: Errand,
    wish: Wish,
    /// A new run is opened only once it has one.
    opening: Option<Event>,
}

impl RouterCore {
    pub fn new(workshop: Arc<Workshop>, journal: Journal) -> Self {
        Self { workshop, journal, admission: Arc::default() }
    }

    fn call(&self, errand: Errand, state: &State) -> Option<Task> {
        let (workshop, journal, admission) = (self.workshop.clone(), self.journal.clone(), self.admission.clone());
        let (mut call, brief, question, provable) = match errand {
            Errand::Run(run) => {
                let active = state.active()?;
                let provable = active.baseline.falls_short() || active.baseline.metric.is_some();
                (mutation(active, state, run)?, Brief::of(state, active, state.run(run)?), None, provable)
            }
            Errand::Question(id) => {
                let question @ Question { stage, tree, executor, .. } = state.questions.get(&id)?;
                let call =
                    Call { form: Some(question.form()), ..plain_call(errand, *stage, executor.clone()?, tree.clone()) };
                (call, None, Some((question.clone(), prompt::background(state, &workshop))), false)
            }
        };
        let Route { retry, charged, .. } =
            *workshop.roster.read().routes.iter().find(|route| route.id == call.executor)?;
        // The tuner's results compare only if nothing but its literals differ.
        call.parent.candidate.take_if(|_| !charged);
        call.time_limit = state.allowance(errand).and_then(|allowance| allowance.time);
        let refusals = refusals(state, &call.executor);
        Some(Box::new(move || {
            if let Some(brief) = brief {
                call.prompt = brief.write(&workshop)?;
            }
            if let Some((question, background)) = question {
                call.prompt = prompt::question(&question, &background, &workshop)?;
            }
            let meter = CallMeter { errand, journal, admission, roster: workshop.roster.clone() };
            let answer = workshop.executors.call(&call, Arc::new(meter))?;
            Ok(outcome::record(call, answer, Circumstances { now: workshop.clock.now(), retry, refusals, provable }))
        }))
    }
}

impl Core for RouterCore {
    const NAME: &'static str = "router";
    type Effect = Effect;

    fn step(&self, state: &State, under_way: &[Effect], now: Time) -> Step<Effect> {
        let idle = |errand| !under_way.contains(&Effect::Call(errand));
        if let Some(event) = loose_end(state, &idle) {
            return Step::record([event]);
        }
        if let Some(events) = state.active().and_then(|active| combine(state, active)) {
            return Step::record(events);
        }
        let calls = under_way.iter().filter(|effect| matches!(effect, Effect::Call(_))).count();
        let roster = self.workshop.roster.read();
        let Some(Demand { errand, wish, opening }) = demand(state, &roster, &idle, calls) else {
            return idle_probes(state, &roster, under_way, now);
        };
        let (choice, probes) = match state.pursuit().filter(|pursuit| pursuit.job.calls_left() == Some(0)) {
            Some(_) => (
                Choice::Never(Fault::new(Code::AllowanceSpent, "the job has made all its calls", "give it more")),
                Vec::new(),
            ),
            None => choose(&roster, state, &wish, now),
        };
        let step = match choice {
            Choice::Now { executor, charged } => {
                Step::record(opening.into_iter().chain([Event::CallReserved { errand, executor, charged }]))
                    .then(Effect::Call(errand))
            }
            Choice::Later(at) => Step::wake_at(at),
            // A call under way may yet be refunded, and a probe may yet succeed.
            Choice::Never(_) if !under_way.is_empty() || !probes.is_empty() => Step::idle(),
            Choice::Never(fault) => Step::record([give_up(errand, fault)]),
        };
        probes.into_iter().map(Effect::Probe).filter(|probe| !under_way.contains(probe)).fold(step, Step::then)
    }

    fn prepare(&self, effect: &Effect, state: &State) -> Option<Task> {
        let executor = match effect {
            Effect::Call(errand) => return self.call(*errand, state),
            Effect::Probe(executor) => executor.clone(),
        };
        let (workshop, refusals) = (self.workshop.clone(), refusals(state, &executor));
        Some(Box::new(move || {
            Ok(vec![match workshop.executors.probe(&executor) {
                Ok(()) => Event::ExecutorReady { executor },
                Err(fault) => outcome::pause(executor, fault, refusals, workshop.clock.now()),
            }])
        }))
    }
}

/// A call that nothing is making any more may have been paid for, so it is never made again under its reservation.
/// A run, plan or critique that waits in a job that is held will get no call at all.
fn loose_end(state: &State, idle: &dyn Fn(Errand) -> bool) -> Option<Event> {
    let lost = |(id, question): &(&QuestionId, &Question)| {
        question.executor.is_some() && question.answer.is_none() && idle(Errand::Question(**id))
    };
    if let Some((id, _)) = state.questions.iter().find(lost) {
        return Some(Event::CallRefused { errand: Errand::Question(*id), worked: true });
    }
    let needless = |(_, question): &(&QuestionId, &Question)| {
        matches!(
            question.purpose,
            Purpose::Plan(_) | Purpose::Critique(_) | Purpose::Approaches(_) | Purpose::Ballot(_)
        ) && question.executor.is_none()
            && question.answer.is_none()
    };
    let job = &state.pursuit()?.job;
    if let Some((id, _)) = state.questions.iter().find(needless).filter(|_| job.held.is_some() || job.stopped) {
        return Some(Event::QuestionClosed { question: *id });
    }
    let Active { pursuit, cohort, .. } = state.active()?;
    cohort.live().filter(|run| idle(Errand::Run(run.id))).find_map(|run| {
        let reason = match run.phase {
            Phase::Calling => "its call was lost",
            Phase::Waiting if cohort.is_stopped(run) => &Verdict::stopped().reason,
            Phase::Waiting => &pursuit.job.held.as_ref()?.message,
            _ => return None,
        };
        Some(Event::RunClosed { run: run.id, verdict: Verdict::new(Status::Interrupted, reason) })
    })
}

/// A variant that combines gains has its candidate already.
fn combine(state: &State, Active { pursuit, cohort, .. }: Active) -> Option<Vec<Event>> {
    let combines = cohort.variants().first()?.approach == Approach::Combine && pursuit.job.may_call();
    let (run, number) = (state.last_run.next(), combines.then(|| cohort.vacancy())??);
    let start = cohort.variant(number)?.start;
    let ended = match pursuit.search.archive.iter().find(|elite| Some(elite.candidate.digest) == start) {
        Some(elite) => {
            let attempt = Attempt {
                summary: elite.summary.clone(),
                candidate: Some(elite.candidate.clone()),
                ..Attempt::default()
            };
            Event::CallEnded { run, attempt }
        }
        None => {
            Event::RunClosed { run, verdict: Verdict::new(Status::Failed, "the gain to combine has left the archive") }
        }
    };
    Some(vec![Event::RunOpened { run, number }, ended])
}

fn demand(state: &State, roster: &Roster, idle: &dyn Fn(Errand) -> bool, calls: usize) -> Option<Demand> {
    let only = state.pursuit().and_then(|pursuit| pursuit.job.charter.executor.clone());
    let mut questions = state.questions.iter().map(|(id, question)| (Errand::Question(*id), question));
    if let Some((errand, question)) =
        questions.find(|(errand, it)| it.executor.is_none() && it.answer.is_none() && idle(*errand))
    {
        // Nobody judges their own work, where there is anyone else to ask.
        let author = if let Purpose::Judge(_, run) = question.purpose {
            state.run(run).map(|run| run.executor.clone())
        } else {
            None
        };
        // A variant votes through the executor that made it.
        let votes = |run: &&Run| question.purpose == Purpose::Ballot(run.variant) && run.counts();
        let only =
            state.cohort().and_then(|cohort| cohort.runs.iter().find(votes)).map(|run| run.executor.clone()).or(only);
        return Some(Demand {
            errand,
            wish: Wish { only, other_than: author, ..Wish::to(question.stage) },
            opening: None,
        });
    }
    let Active { pursuit, cohort, baseline, .. } = state.active()?;
    if !pursuit.job.may_call() || calls >= pursuit.job.charter.effort.jobs as usize {
        return None;
    }
    let (run, opening) = match cohort.in_phase(Phase::Waiting).find(|run| idle(Errand::Run(run.id))) {
        Some(run) => (run.id, None),
        // Once there is a nominee, a vacancy waits to see whether that wins.
        None if cohort.live().any(|run| run.phase > Phase::Screened) => return None,
        None => {
            (state.last_run.next(), Some(Event::RunOpened { run: state.last_run.next(), number: cohort.vacancy()? }))
        }
    };
    let may_tune = roster.tuner_suits(baseline.metric.is_some(), baseline.falls_short());
    let draw = (pursuit.derive("executor", run.0) >> 11) as f64 / (1u64 << 53) as f64;
    let record = pursuit.job.charter.portfolio.learning.then(|| (pursuit.search.yields.clone(), draw));
    let stronger_than = cohort.generation.tactic.outdo.clone();
    let wish = Wish { only, may_tune, stronger_than, record, ..Wish::to(Stage::Mutation) };
    Some(Demand { errand: Errand::Run(run), wish, opening })
}

/// An owner that chooses its own goals starts no job while its executors are paused, so they are probed unasked.
fn idle_probes(state: &State, roster: &Roster, under_way: &[Effect], now: Time) -> Step<Effect> {
    let pause = |route: &Route| {
        Some((state.executors.get(&route.id)?.pause.as_ref()?.probe_at, Effect::Probe(route.id.clone())))
    };
    let paused = roster
        .routes
        .iter()
        .filter(|_| state.autonomous)
        .filter_map(pause)
        .filter(|(_, probe)| !under_way.contains(probe));
    match paused.min_by_key(|(at, _)| *at) {
        Some((at, probe)) if at <= now => Step::start(probe),
        Some((at, _)) => Step::wake_at(at),
        None => Step::idle(),
    }
}

fn give_up(errand: Errand, fault: Fault) -> Event {
    match errand {
        Errand::Run(_) => Event::JobHeld { fault },
        Errand::Question(question) => Event::QuestionAnswered { question, answer: Err(fault) },
    }
}

fn refusals(state: &State, executor: &ExecutorId) -> u32 {
    state.executors.get(executor).map_or(0, |standing| standing.refusals)
}

fn plain_call(errand: Errand, stage: Stage, executor: ExecutorId, parent: Tree) -> Call {
    let (form, time_limit, prompt, trials, parent_loss, seed) = Default::default();
    Call {
        executor,
        errand,
        stage,
        form,
        time_limit,
        generation: 1,
        number: 1,
        cohort_size: 1,
        parent,
        prompt,
        trials,
        parent_loss,
        seed,
    }
}

fn mutation(Active { pursuit, cohort, baseline, line }: Active, state: &State, run: RunId) -> Option<Call> {
    let run = state.run(run)?;
    let measured = baseline.metric.as_ref().zip(pursuit.goal.spec.metric.as_ref());
    Some(Call {
        generation: run.generation,
        number: run.number,
        cohort_size: cohort.variants().len() as u32,
        trials: pursuit.trials.clone(),
        parent_loss: measured.map(|(reference, metric)| metric.better().loss(reference.value())),
        seed: pursuit.derive(&format!("tune {}", pursuit.trials.len()), run.generation),
        ..plain_call(
            Errand::Run(run.id),
            Stage::Mutation,
            run.executor.clone(),
            Tree { candidate: cohort.variant(run.number)?.start, ..line.tree() },
        )
    })
}

//! Finds an executor for each run and question, reserves its call, and waits when none can answer.

mod choice;
mod leases;
mod meter;
mod outcome;
mod prompt;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::actor::{Core, Step, Task};
use crate::journal::Journal;
use crate::model::{
    Active, Approach, Attempt, Call, Code, Errand, Event, ExecutorId, Fault, Phase, Placement, Purpose, Question,
    QuestionId, RetryPolicy, Role, Roster, Route, Run, RunId, Stage, State, Status, Time, Tree, Verdict,
};
use crate::ports::Workshop;
pub use choice::{Choice, Wish, can_serve, choose};
use meter::CallMeter;
use outcome::Circumstances;
use prompt::Brief;
pub use prompt::judging;

/// The longest that a broker keeps a lease that none of its executors can start on.
const BRIEF_WAIT: Duration = Duration::from_secs(10);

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
                let mut call =
                    Call { form: question.form(), ..plain_call(errand, *stage, executor.clone()?, tree.clone()) };
                if let Some(Placement { run, generation, number, cohort_size, seed, .. }) = question.placement {
                    call = Call { for_run: Some(run), generation, number, cohort_size, seed, ..call };
                }
                (call, None, Some((question.clone(), prompt::background(state, &workshop))), false)
            }
        };
        let route = workshop.roster.read().routes.iter().find(|route| route.id == call.executor).cloned();
        let route = route.filter(|_| call.lease.is_none() && call.delivery.is_none());
        // The tuner's results compare only if nothing but its literals differ.
        call.parent.candidate.take_if(|_| route.as_ref().is_some_and(|route| !route.charged));
        // A broker waits out its own usage limits.
        let retry = route
            .map(|route| route.retry)
            .or((call.lease.is_some() || call.delivery.is_some()).then(RetryPolicy::default))?;
        call.budget = workshop.roster.read().budget;
        call.allowance = state.allowance(errand);
        call.adopts = state.pursuit().and_then(|pursuit| pursuit.goal.terms.adopts.clone());
        let refusals = refusals(state, &call.executor);
        Some(Box::new(move || {
            if let Some(brief) = brief.filter(|_| call.delivery.is_none()) {
                let discreet = call.lease.is_some() && workshop.executors.has_secrets(&call.parent)?;
                call.prompt = brief.write(&workshop, discreet)?;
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
        if let Some(step) = state.active().and_then(|active| deliver(state, active)) {
            return step;
        }
        let roster = self.workshop.roster.read();
        // A lease outlasts its owner's process, so its result is awaited whenever nothing awaits it.
        let leased = |errand: &Errand| matches!(errand, Errand::Run(run) if state.run(*run).is_some_and(|it| it.lease.is_some()));
        if let Some(active) = state.active().filter(|_| !state.fleet.leases.is_empty() || state.fleet.listening) {
            let wish = mutation_wish(state, &roster, active, None);
            let granted = active
                .pursuit
                .job
                .may_call()
                .then(|| leases::grant(state, active, &wish, &|run| idle(Errand::Run(run)), now));
            let unheard = active.cohort.runs.iter().filter(|run| run.lease.is_some()).map(|run| Errand::Run(run.id));
            let effects: Vec<_> = unheard.filter(|errand| idle(*errand)).map(Effect::Call).collect();
            let events = granted.unwrap_or_default();
            if !events.is_empty() || !effects.is_empty() {
                // Those that were waiting behind these get their turn at once.
                return Step { events, effects, wake_at: Some(now) };
            }
        }
        let calls = under_way.iter().filter(|effect| matches!(effect, Effect::Call(errand) if !leased(errand))).count();
        let Some(Demand { errand, wish, opening }) = demand(state, &roster, &idle, calls) else {
            let mut step = idle_probes(state, &roster, under_way, now);
            let chance =
                state.active().and_then(|it| leases::next_chance(state, &mutation_wish(state, &roster, it, None), now));
            step.wake_at = step.wake_at.into_iter().chain(chance).min();
            return step;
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
            // Another broker may be able to start at once.
            Choice::Later(at) if at > now + BRIEF_WAIT && is_for_an_owner(state, errand) => {
                let fault = Fault::new(Code::NoExecutor, format!("no executor can answer before {at}"), "wait");
                Step::record([give_up(errand, fault)])
            }
            Choice::Later(at) => Step::wake_at(at),
            Choice::Lease => Step::idle(),
            // A call under way may yet be refunded, and a probe may yet succeed.
            Choice::Never(fault) if is_for_an_owner(state, errand) => Step::record([give_up(errand, fault)]),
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
            Phase::Calling if run.lease.is_none() => "its call was lost",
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

/// A submission needs no executor, and costs no call.
fn deliver(state: &State, Active { pursuit, cohort, .. }: Active) -> Option<Step<Effect>> {
    let executor = pursuit.job.charter.delivery.as_ref().filter(|_| pursuit.job.may_call())?.by.clone();
    let (run, number) = (state.last_run.next(), cohort.openings().next()?);
    let errand = Errand::Run(run);
    Some(
        Step::record([Event::RunOpened { run, number }, Event::CallReserved { errand, executor, charged: false }])
            .then(Effect::Call(errand)),
    )
}

fn demand(state: &State, roster: &Roster, idle: &dyn Fn(Errand) -> bool, calls: usize) -> Option<Demand> {
    let only = state.pursuit().and_then(|pursuit| pursuit.job.charter.executor.clone());
    let mut questions = state.questions.iter().map(|(id, question)| (Errand::Question(*id), question));
    if let Some((errand, question)) =
        questions.find(|(errand, it)| it.executor.is_none() && it.answer.is_none() && idle(*errand))
    {
        // Nobody judges their own work, where there is anyone else to ask.
        let author = if let Purpose::Judge(_, run) | Purpose::Review(_, run, _) = question.purpose {
            state.run(run).map(|run| run.executor.clone())
        } else {
            None
        };
        // A job that is kept to the tuner still needs its reviews.
        let only = only.filter(|_| !matches!(question.purpose, Purpose::Review(..)));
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
    let active @ Active { pursuit, cohort, .. } = state.active()?;
    if !pursuit.job.may_call() || calls >= pursuit.job.charter.effort.jobs as usize {
        return None;
    }
    let (run, opening) = match cohort.in_phase(Phase::Waiting).find(|run| idle(Errand::Run(run.id))) {
        Some(run) => (run.id, None),
        None => (
            state.last_run.next(),
            Some(Event::RunOpened { run: state.last_run.next(), number: cohort.openings().next()? }),
        ),
    };
    Some(Demand { errand: Errand::Run(run), wish: mutation_wish(state, roster, active, Some(run)), opening })
}

fn mutation_wish(
    state: &State,
    roster: &Roster,
    Active { pursuit, cohort, baseline, .. }: Active,
    run: Option<RunId>,
) -> Wish {
    let (charter, has_brokers) = (&pursuit.job.charter, state.fleet.suited(Role::Broker, &[]).next().is_some());
    let stays_here = pursuit.goal.stays_here();
    let may_tune = (charter.executor.is_some() || !has_brokers)
        && !stays_here
        && roster.tuner_suits(baseline.metric.is_some(), baseline.falls_short());
    let draw = |run: RunId| (pursuit.derive("executor", run.0) >> 11) as f64 / (1u64 << 53) as f64;
    let record = run.filter(|_| charter.portfolio.learning).map(|run| (pursuit.search.yields.clone(), draw(run)));
    let (only, labels, stronger_than) =
        (charter.executor.clone(), charter.labels.clone(), cohort.generation.tactic.outdo.clone());
    let is_fit = |route: &Route| {
        let is_paused = state.executors.get(&route.id).is_some_and(|standing| standing.pause.is_some());
        route.is_a_mutating_agent() && !is_paused
    };
    let can_be_done_here = labels.is_empty() && only.is_none() && roster.routes.iter().any(is_fit);
    Wish { only, may_tune, labels, stays_here, can_be_done_here, stronger_than, record, ..Wish::to(Stage::Mutation) }
}

fn is_for_an_owner(state: &State, errand: Errand) -> bool {
    matches!(errand, Errand::Question(id) if state.questions.get(&id).is_some_and(|it| it.placement.is_some()))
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
    let (form, for_run, lease, allowance, prompt, trials, parent_loss, seed) = Default::default();
    Call {
        executor,
        errand,
        stage,
        form,
        for_run,
        lease,
        delivery: None,
        adopts: None,
        allowance,
        budget: Default::default(),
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
        lease: run.lease,
        delivery: pursuit.job.charter.delivery.clone(),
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

/// How many more calls a broker's own executors and caps could take now, as far as is known, or why none.
pub fn room(roster: &Roster, state: &State, now: Time) -> Result<u64, String> {
    match choose(roster, state, &Wish::to(Stage::Mutation), now).0 {
        Choice::Now { .. } | Choice::Lease => Ok(state.spend.usage(None, now).calls_left(&roster.budget).0),
        Choice::Later(at) => Err(format!("no executor can answer before {at}")),
        Choice::Never(fault) => Err(fault.message),
    }
}

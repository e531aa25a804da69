//! Finds an executor for each run, reserves its call, and waits when none can answer.

mod prompt;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use crate::actor::{Core, Step, Task};
use crate::model::{
    Active, Answer, Call, Code, Event, Fault, Job, Phase, Refusal, Route, RunId, Standing, State, Status, Time, Verdict,
};
use crate::ports::Workshop;
use prompt::Brief;

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
/// A `Retry-After` is honoured as given, short of the absurd.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(31 * 24 * 60 * 60);

pub struct RouterCore(pub Arc<Workshop>);

enum Choice<'a> {
    Now(&'a Route),
    Later(Time),
    Never(Fault),
}

impl Core for RouterCore {
    const NAME: &'static str = "router";
    /// The run whose executor is being called.
    type Effect = RunId;

    fn step(&self, state: &State, under_way: &[RunId], now: Time) -> Step<RunId> {
        let Some(Active { pursuit, cohort, .. }) = state.active() else { return Step::idle() };
        let job = &pursuit.job;
        let interrupt =
            |run, reason: &str| Event::RunClosed { run, verdict: Verdict::new(Status::Interrupted, reason) };
        // The call may have been paid for, so it is never made again under the same reservation.
        if let Some(lost) = cohort.in_phase(Phase::Calling).find(|run| !under_way.contains(&run.id)) {
            return Step::record([interrupt(lost.id, "its call was lost")]);
        }
        let waiting = cohort.in_phase(Phase::Waiting).find(|run| !under_way.contains(&run.id));
        if let Some(fault) = &job.held {
            return Step::record(waiting.map(|run| interrupt(run.id, &fault.message)));
        }
        let (run, opening) = match (waiting, cohort.vacancy(job.effort)) {
            _ if under_way.len() >= job.effort.jobs as usize => return Step::idle(),
            (Some(run), _) => (run.id, None),
            // Once a nominee is chosen, a larger cohort asked for on resuming starts with the next generation.
            (None, Some(number)) if cohort.live().all(|run| run.phase <= Phase::Screened) => {
                (state.last_run.next(), Some(Event::RunOpened { run: state.last_run.next(), number }))
            }
            (None, _) => return Step::idle(),
        };
        match self.choose(state, job, now) {
            Choice::Now(route) => {
                let reserved = Event::CallReserved { run, executor: route.id.clone(), charged: route.charged };
                Step::record(opening.into_iter().chain([reserved])).then(run)
            }
            Choice::Later(at) => Step { wake_at: Some(at), ..Step::idle() },
            // A call under way may yet be refunded.
            Choice::Never(_) if !under_way.is_empty() => Step::idle(),
            Choice::Never(fault) => Step::record([Event::JobHeld { fault }]),
        }
    }

    fn prepare(&self, run: &RunId, state: &State) -> Option<Task> {
        let (active, run) = (state.active()?, state.run(*run)?);
        let Active { pursuit, baseline, line, .. } = active;
        let parent_value = baseline.metric.as_ref().zip(pursuit.goal.spec.metric.as_ref());
        let mut call = Call {
            executor: run.executor.clone(),
            run: run.id,
            generation: run.generation,
            number: run.number,
            cohort_size: pursuit.job.effort.candidates.max(run.number),
            parent: line.tree(),
            prompt: String::new(),
            trials: pursuit.trials.clone(),
            parent_loss: parent_value.map(|(reference, metric)| metric.better().loss(reference.value())),
            seed: pursuit.derive(&format!("tune {}", pursuit.trials.len()), run.generation),
        };
        let refusals = state.executors.get(&run.executor).map_or(0, |standing| standing.refusals);
        let (workshop, brief) = (self.0.clone(), Brief::of(active, run));
        Some(Box::new(move || {
            call.prompt = brief.write(&workshop)?;
            let answer = workshop.executors.call(&call)?;
            Ok(record(call, answer, refusals, workshop.clock.now()))
        }))
    }
}

impl RouterCore {
    /// The highest priority that can answer now; among equals, the one that has waited longest for work.
    fn choose(&self, state: &State, job: &Job, now: Time) -> Choice<'_> {
        let rules = &self.0.rules;
        let fit = || rules.executors.iter().filter(|route| !job.unfit.contains_key(&route.id));
        let budget = state.spend.usage(now).within(&rules.budget);
        let usable = || fit().filter(|route| !route.charged || budget.is_ok());
        let standing = |route: &Route| state.executors.get(&route.id).copied().unwrap_or_else(Standing::default);

        let ready = usable().filter(|route| standing(route).busy_until.is_none_or(|until| until <= now));
        if let Some(route) = ready.min_by_key(|route| (Reverse(route.priority), standing(route).last_run)) {
            return Choice::Now(route);
        }
        if let Some(at) = usable().filter_map(|route| standing(route).busy_until).min() {
            return Choice::Later(at);
        }
        let preferred = rules.executors.iter().min_by_key(|route| Reverse(route.priority));
        Choice::Never(match (budget.clone(), preferred.and_then(|route| job.unfit.get(&route.id))) {
            (Err(spent), _) if fit().next().is_some() => spent,
            (_, Some(unfit)) => unfit.clone(),
            (_, None) => Fault::new(
                Code::NoExecutor,
                "no executor can make candidates",
                "pass `--agent COMMAND`, or add an [[executor]] to ascender.toml",
            ),
        })
    }
}

fn record(Call { run, executor, .. }: Call, answer: Answer, refusals: u32, now: Time) -> Vec<Event> {
    match answer {
        Answer::Worked(attempt, verdict) => {
            let unchanged = attempt.candidate.is_none().then(|| Verdict::new(Status::NoEffect, "it changed no file"));
            let closed = verdict.or(unchanged).map(|verdict| Event::RunClosed { run, verdict });
            [Event::CallEnded { run, attempt: *attempt }].into_iter().chain(closed).collect()
        }
        Answer::Refused(Refusal::Unfit(fault)) => vec![Event::ExecutorUnfit { run, executor, fault }],
        Answer::Refused(Refusal::Busy { why, retry_after }) => {
            let backoff = FIRST_WAIT.saturating_mul(1 << refusals.min(16)).min(LONGEST_WAIT);
            let wait = retry_after.map_or(backoff, |asked| asked.clamp(FIRST_WAIT, LONGEST_ASKED_WAIT));
            vec![Event::ExecutorBusy { run, executor, why, until: now + wait }]
        }
    }
}

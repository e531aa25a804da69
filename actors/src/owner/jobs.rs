//! The owner's part in a job: its plan, its acceptances and its end.

use std::time::Duration;

use super::steering::weigh;
use crate::model::text::{counted, excerpt, headline};
use crate::model::{
    Active, Advice, Authority, Code, Cohort, CommandLine, Decision, Doubt, Ending, Event, Failure, Fault, Gate, GoalId,
    GoalSpec, GoalStatus, Handling, Health, Origin, Phase, Plan, Policy, PortfolioMode, Purpose, Pursuit, Residual,
    Run, State, Status, Terms, Time, Verdict,
};
use crate::ports::Workshop;

/// The first and the longest wait before a goal that has failed is tried again.
pub(super) const BACKOFF: (Duration, Duration) = (Duration::from_secs(5 * 60), Duration::from_secs(24 * 60 * 60));
/// Failed jobs after which Ascender gives up a goal that it found by itself.
const TRIES: u32 = 3;
/// What one goal's fate does to the weight of its scope.
const LESSON: f64 = 0.05;
const MOST_STEPS: usize = 8;
const MANIFESTS: [&str; 8] =
    ["Cargo.toml", "package.json", "pyproject.toml", "setup.py", "setup.cfg", "go.mod", "requirements.txt", "Gemfile"];

pub fn advance(state: &State, workshop: &Workshop, now: Time) -> Vec<Event> {
    let policy = &workshop.roster.read().policy;
    let step =
        call_off(state).or_else(|| withhold(state, policy)).map(|event| vec![event]).or_else(|| accept(state, policy));
    step.or_else(|| adopt_plan(state, workshop)).or_else(|| conclude(state, policy, now)).unwrap_or_default()
}

fn call_off(state: &State) -> Option<Event> {
    let pursuit =
        state.pursuit().filter(|it| !it.is_wanted() && it.goal.id != GoalId::SURVEY && it.job.held.is_none())?;
    let (id, status) = (pursuit.goal.id, pursuit.goal.status);
    Some(Event::JobHeld {
        fault: Fault::new(
            Code::CalledOff,
            format!("{id} is now {status}"),
            format!("`ascender goal resume {id}` takes it up again"),
        ),
    })
}

/// A requested job has passed no ranking, and Authority can narrow under any job.
fn withhold(state: &State, Policy { authority, evolution, .. }: &Policy) -> Option<Event> {
    let goal = &state.pursuit().filter(|pursuit| pursuit.job.held.is_none())?.goal;
    if let Some(why) = evolution.forbids(goal) {
        return Some(Event::JobHeld {
            fault: Fault::new(Code::CalledOff, why, "`ascender self-evolution status` shows the policy"),
        });
    }
    let decision = authority.withholds(goal.terms.decisions())?;
    let message = format!("{} needs the decision `{decision}`, which is reserved to the owner", goal.id);
    let hint = format!("`ascender goal inspect {}` shows what it needs", goal.id);
    Some(Event::JobHeld { fault: Fault::new(Code::Reserved, message, hint) })
}

/// Authority is checked again here, since the candidate may need more than the goal did, and it may have narrowed.
fn accept(state: &State, Policy { authority, evolution, .. }: &Policy) -> Option<Vec<Event>> {
    let active = state.active()?;
    let (run, goal) = (active.cohort.in_phase(Phase::Proven).next()?, &active.pursuit.goal);
    let rejected = |why| Event::RunClosed { run: run.id, verdict: Verdict::new(Status::Rejected, why) };
    Some(match authority.withholds(needs(active, run)) {
        _ if !active.pursuit.is_wanted() => vec![rejected(format!("its goal is now {}", goal.status))],
        _ if let Some(why) = evolution.forbids(goal) => vec![rejected(format!("it passed, but {why}"))],
        Some(decision) => vec![
            rejected(format!("it passed, but the decision `{decision}` is reserved to the owner")),
            Event::AuthorityLacked { goal: goal.id, decision },
        ],
        None => state.owed(run).is_none().then(|| vec![Event::RunChosen { run: run.id }])?,
    })
}

/// Brings the residuals of Authority into line with what is reserved now.
pub fn gaps(state: &State, authority: &Authority) -> Vec<Event> {
    let lacked =
        |residual: &Residual| if let Doubt::Authority(decision) = residual.subject { Some(decision) } else { None };
    let delegated = state
        .residuals
        .values()
        .filter(|it| lacked(it).is_some_and(|decision| authority.withholds([decision]).is_none()));
    let closed = delegated.map(|it| Event::ResidualClosed {
        residual: it.id,
        how: "the decision is delegated".into(),
        waived: false,
    });
    let opened = state.goals().filter(|it| it.goal.status == GoalStatus::Open).filter_map(
        |Pursuit { goal, blocked_by, .. }| {
            let decision = authority.withholds(goal.terms.decisions())?;
            let is_known =
                blocked_by.iter().filter_map(|id| state.residuals.get(id)).any(|it| lacked(it) == Some(decision));
            (!is_known).then_some(Event::AuthorityLacked { goal: goal.id, decision })
        },
    );
    closed.chain(opened).collect()
}

fn needs(Active { pursuit, baseline, .. }: Active, run: &Run) -> impl Iterator<Item = Decision> {
    let unchecked = run.confirmation.is_none() && !baseline.falls_short();
    let is_manifest = |path: &str| MANIFESTS.contains(&path.rsplit('/').next().unwrap_or(path));
    // Where not every file is listed, any of the others might be one.
    let manifests = run
        .candidate()
        .is_some_and(|it| it.file_count > it.files.len() || it.files.iter().any(|file| is_manifest(&file.path)));
    let found = [(unchecked, Decision::UncheckedChanges), (manifests, Decision::Dependencies)];
    found
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, decision)| decision)
        .chain(pursuit.goal.terms.decisions())
}

/// Takes a planner's gate, and its steps if the goal may be split. Nothing else in its answer has any effect.
fn adopt_plan(state: &State, workshop: &Workshop) -> Option<Vec<Event>> {
    let pursuit @ Pursuit { goal, job, .. } = state.settled()?.0;
    // A check of the parent that is still under way would not know the new gate.
    state.baseline().filter(|_| job.held.is_none())?;
    let (question, answer) = state.answer(Purpose::Plan(goal.id))?;
    // No executor could take it, so it is asked again when one can.
    if answer.as_ref().is_err_and(|fault| fault.code != Code::InvalidAnswer) {
        return Some(vec![Event::QuestionClosed { question }]);
    }
    let Plan { steps, gate } = if let Ok(Advice::Planning(plan)) = answer { plan.clone() } else { Plan::default() };
    let gate = Some(CommandLine::Shell(gate)).filter(|run| !run.is_empty() && goal.spec.gates.is_empty());
    let mut events = vec![
        Event::QuestionClosed { question },
        Event::GoalPlanned { gate: gate.map(|run| Gate::new("written for this goal", run)) },
    ];
    if !(2..=MOST_STEPS).contains(&steps.len()) || !state.may_split(pursuit) || job.cohort.is_some() {
        return Some(events);
    }
    let (mut terms, mut last) = (goal.terms.clone(), None);
    for (id, step) in (state.last_goal.0 + 1..).map(GoalId).zip(steps) {
        let spec = GoalSpec {
            text: format!("{}\n\nThis is one step of: {}", excerpt(&step.text, 4_000), headline(&goal.spec.text, 400)),
            roles: goal.spec.roles.clone(),
            ..GoalSpec::default()
        };
        let (origin, depends_on, needs) =
            (Origin::PartOf(goal.id), last.replace(id).into_iter().collect(), goal.terms.decisions().collect());
        let interfaces = step.interfaces.into_iter().take(50).collect();
        let part = Terms {
            origin,
            depends_on,
            needs,
            interfaces,
            success_measure: None,
            estimate: None,
            resolves: None,
            ..goal.terms.clone()
        };
        events.push(Event::GoalOpened {
            goal: id,
            spec: spec.into(),
            terms: part.into(),
            branch: goal.branch.clone(),
            salt: workshop.clock.random(),
        });
        terms.depends_on.push(id);
    }
    events.extend([
        Event::GoalRevised { goal: goal.id, terms: terms.into() },
        Event::JobEnded { ending: Ending::Finished },
    ]);
    Some(events)
}

fn conclude(state: &State, policy: &Policy, now: Time) -> Option<Vec<Event>> {
    let (pursuit @ Pursuit { goal, job, .. }, line) = state.settled()?;
    // A cohort that cannot be worked on for want of a baseline keeps its candidates for the next attempt.
    let waits = |cohort: &Cohort| cohort.live().all(|run| (Phase::Frozen..=Phase::Proven).contains(&run.phase));
    let is_stuck = |cohort: &Cohort| state.baseline().is_none() || (job.is_starved() && waits(cohort));
    let stuck = job.held.is_some() && job.cohort.as_ref().is_some_and(|it| it.stands_on(line, job) && is_stuck(it));
    let paused = state.active().is_some_and(step_is_done);
    // The router may be reserving a call for one of the job's questions at this moment, so it closes them first.
    let calling = state
        .questions
        .values()
        .any(|it| it.answer.is_none() && (it.executor.is_some() || it.purpose != Purpose::Person));
    if (job.cohort.is_some() && !stuck && !paused) || calling || state.unpublished().is_some() {
        return None;
    }
    let mark = |status| Some(vec![Event::GoalMarked { goal: goal.id, status }]);
    let open = pursuit.wants_more() || pursuit.met_earlier() || stuck || paused || state.wants_health();
    let ending = match (&job.held, state.baseline()) {
        (Some(fault), _) if open || line.health != Health::Sound || !pursuit.is_wanted() => Ending::Held(fault.clone()),
        _ if line.health != Health::Sound => return None,
        _ if paused => Ending::Paused,
        _ if state.met_without_work() => return mark(GoalStatus::Met),
        (_, Some(baseline))
            if pursuit.met_earlier()
                && (baseline.meets_goal() || state.parts_of(goal.id).next().is_some() && !baseline.falls_short()) =>
        {
            Ending::Finished
        }
        // Either it was met long ago, or its change was replayed on newer work. It does not hold now.
        (_, Some(baseline)) if pursuit.met_earlier() || (pursuit.delivered() && baseline.falls_short()) => {
            return mark(GoalStatus::Open);
        }
        _ if open => return None,
        _ => Ending::Finished,
    };
    Some(
        [Event::JobEnded { ending: ending.clone() }]
            .into_iter()
            .chain(aftermath(state, pursuit, policy, ending, now))
            .collect(),
    )
}

/// The step that was asked for by hand has been taken, and the cohort stays open for the next.
fn step_is_done(Active { pursuit: Pursuit { job, .. }, cohort, .. }: Active) -> bool {
    let at_rest = cohort.is_assembled(job) && cohort.petitions.is_empty() && !job.stopped;
    at_rest
        && match job.charter.by_hand {
            None | Some(Handling::Select(None)) => false,
            Some(Handling::Create { .. }) => true,
            Some(Handling::Run) => cohort.live().next().is_none() || cohort.live().any(Run::is_promising),
            Some(Handling::Select(Some(pick))) => {
                cohort.live().next().is_some() && cohort.live().all(|run| run.variant != pick)
            }
        }
}

/// A goal that keeps failing waits longer each time, so that it cannot starve the rest or drain the budget.
fn aftermath(
    state: &State,
    Pursuit { goal, job, failure, setbacks, search, awaits_approval, .. }: &Pursuit,
    Policy { authority, portfolio, .. }: &Policy,
    ending: Ending,
    now: Time,
) -> Vec<Event> {
    // What an outsider failed at says nothing of the goal, and a stranger's goal is not the owner's to pay for.
    if let Some(delivery) = job.charter.delivery.as_ref().filter(|_| job.changes.is_empty()) {
        let is_unwanted = delivery.brought_checks && goal.status == GoalStatus::Open;
        return Vec::from_iter(
            is_unwanted.then_some(Event::GoalMarked { goal: goal.id, status: GoalStatus::Cancelled }),
        );
    }
    let learn = |by: f64| weigh(state, &goal.terms.scope, state.scope_weight(&goal.terms.scope) + by);
    // A standing goal is tried again after it is met, so each of its jobs can fail.
    let gained = ending == Ending::Finished && !job.changes.is_empty();
    let status =
        if goal.status == GoalStatus::Met && goal.terms.standing && !gained { GoalStatus::Open } else { goal.status };
    let measured = goal.spec.metric.is_some() && goal.terms.origin == Origin::Owner;
    let fault = match (status, ending) {
        (GoalStatus::Met, _) => {
            return [learn(LESSON)]
                .into_iter()
                .chain(failure.as_ref().map(|_| Event::GoalSetBack { goal: goal.id, failure: None }))
                .collect();
        }
        // It was called off or withheld, or the budget ran out under it. None is the goal's failure.
        (_, Ending::Held(Fault { code: Code::CalledOff, .. })) => return Vec::new(),
        _ if authority.withholds(goal.terms.decisions()).is_some() => return Vec::new(),
        // The value gate, or the policy, says when it is tried again.
        _ if measured && portfolio.mode == PortfolioMode::Off => return Vec::new(),
        (_, Ending::Finished)
            if measured && portfolio.mode == PortfolioMode::Adaptive && search.is_dormant(portfolio) =>
        {
            return Vec::new();
        }
        (GoalStatus::Open, Ending::Held(fault)) if fault.code != Code::BudgetSpent || job.tally.is_empty() => fault,
        (GoalStatus::Open, Ending::Finished) if let Some(run) = awaits_approval => Fault::needs_approval(*run),
        (GoalStatus::Open, Ending::Finished) => {
            let why = setbacks.back().map(|setback| format!(": {}", setback.verdict.reason)).unwrap_or_default();
            Fault::new(
                Code::GoalNotMet,
                format!("not met after {}{why}", counted(job.generations, "round")),
                "`ascender add-context --goal` gives it guidance",
            )
        }
        _ => return Vec::new(),
    };
    let failure = Failure::after(failure.as_ref(), fault, now, BACKOFF);
    let gives_up = match goal.terms.origin {
        // A search that found nothing will find nothing again, until the code changes.
        Origin::Survey if goal.spec.metric.is_some() && failure.fault.code == Code::GoalNotMet => true,
        Origin::Survey | Origin::Discovery | Origin::Runtime => failure.count >= TRIES,
        Origin::Owner | Origin::PartOf(_) => false,
    };
    let gained_before = goal.spec.metric.is_some()
        && state.line().is_some_and(|line| line.changes.iter().any(|change| change.goal == goal.id));
    let status = gives_up.then_some(if gained_before { GoalStatus::Met } else { GoalStatus::Abandoned });
    let marked = status.map(|status| Event::GoalMarked { goal: goal.id, status });
    [learn(-LESSON), Event::GoalSetBack { goal: goal.id, failure: Some(failure) }].into_iter().chain(marked).collect()
}

//! Turns inputs into goals, accepts what has been proven, and says when a job is over.

use std::convert::Infallible;

use crate::actor::{Core, Step, Task};
use crate::model::{Ending, Event, Health, Input, InputId, Phase, State, Time};

pub struct OwnerCore;

impl Core for OwnerCore {
    const NAME: &'static str = "owner";
    type Effect = Infallible;

    fn step(&self, state: &State, _: &[Infallible], _: Time) -> Step<Infallible> {
        match state.inputs.first_key_value() {
            Some((id, input)) => Step::record(interpret(state, id, input)),
            None => Step::record(accept(state).or_else(|| conclude(state))),
        }
    }

    fn prepare(&self, effect: &Infallible, _: &State) -> Option<Task> {
        match *effect {}
    }
}

fn interpret(state: &State, id: &InputId, input: &Input) -> Vec<Event> {
    let mut events = vec![Event::InputHandled { id: id.clone() }];
    match input.clone() {
        Input::AcceptSettings { text } => events.push(Event::SettingsAccepted { text }),
        Input::Record { settings } => {
            events.extend(settings.into_iter().map(|setting| Event::SettingRecorded { setting }))
        }
        Input::Ask { stage, text, tree } => {
            events.push(Event::QuestionAsked { question: state.last_question.next(), stage, text, tree })
        }
        Input::ChooseBase { branch } => events.push(Event::BaseChosen { branch }),
        Input::Pursue { spec, branch, effort, rules, salt } => {
            events.push(Event::BaseChosen { branch: branch.clone() });
            let mut goals = state.pursuits.values().map(|pursuit| &pursuit.goal);
            let known = goals.find(|goal| goal.spec == *spec && goal.branch == branch).map(|goal| goal.id);
            let goal = known.unwrap_or(state.last_goal.next());
            events.extend(known.is_none().then_some(Event::GoalOpened { goal, spec, branch, salt }));
            events.push(Event::JobStarted { goal, effort, rules });
        }
    }
    events
}

fn accept(state: &State) -> Option<Event> {
    let run = state.active()?.cohort.in_phase(Phase::Proven).next()?;
    Some(Event::RunChosen { run: run.id })
}

fn conclude(state: &State) -> Option<Event> {
    let (pursuit, line) = state.settled()?;
    let job = &pursuit.job;
    // A cohort that cannot be worked on for want of a baseline keeps its candidates for the next attempt.
    let stuck = job.held.is_some()
        && state.baseline().is_none()
        && job.cohort.as_ref().is_some_and(|cohort| cohort.stands_on(line, job));
    if (job.cohort.is_some() && !stuck) || state.unpublished().is_some() {
        return None;
    }
    let open = pursuit.wants_more() || pursuit.met_earlier() || stuck;
    let ending = match (&job.held, state.baseline()) {
        (Some(fault), _) if open || line.health != Health::Sound => Ending::Held(fault.clone()),
        _ if line.health != Health::Sound => return None,
        (_, Some(baseline)) if pursuit.met_earlier() && baseline.meets_goal() => Ending::Finished,
        (_, Some(_)) if pursuit.met_earlier() => return Some(Event::GoalReopened),
        // The change was replayed on newer work, and no longer meets its goal there.
        (_, Some(baseline)) if pursuit.delivered() && baseline.falls_short() => return Some(Event::GoalReopened),
        _ if open => return None,
        _ => Ending::Finished,
    };
    Some(Event::JobEnded { ending })
}

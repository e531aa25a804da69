//! Turns inputs into goals, accepts what has been proven, says when a job is over and, unattended, what comes next.

pub mod agenda;
mod autonomy;
mod discovery;
pub mod evolution;
mod jobs;
mod membership;
mod needs;
mod steering;
mod tasks;

use std::sync::Arc;

use crate::actor::{Core, Step, Task};
use crate::model::{Event, Input, State, Time};
use crate::ports::Workshop;
pub use autonomy::Autonomy;
use autonomy::Effect;
pub use needs::needs;

/// With no workshop it only takes inputs.
#[derive(Default)]
pub struct OwnerCore {
    pub workshop: Option<Arc<Workshop>>,
    pub autonomy: Option<Arc<Autonomy>>,
}

impl Core for OwnerCore {
    const NAME: &'static str = "owner";
    type Effect = Effect;

    fn step(&self, state: &State, under_way: &[Effect], now: Time) -> Step<Effect> {
        if let Some((id, input)) = state.inputs.first_key_value() {
            // Inputs are handled in their order, whichever actor they are for.
            let meaning = match input.clone() {
                Input::Task(order) => Some(tasks::meaning(state, order, self.workshop.is_some(), now)),
                input => input.is_for_owner().then(|| steering::meaning(state, input, self.autonomy.is_some(), now)),
            };
            return Step::record(meaning.into_iter().flat_map(|meaning| Event::handled(id, meaning)));
        }
        let Some(workshop) = &self.workshop else { return Step::idle() };
        if state.pursuit().is_some() {
            return Step::record(jobs::advance(state, workshop, now));
        }
        let gaps = jobs::gaps(state, &workshop.roster.read().policy.authority);
        match &self.autonomy {
            _ if !gaps.is_empty() => Step::record(gaps),
            Some(autonomy) if under_way.is_empty() => autonomy.step(state, workshop, now),
            _ => Step::idle(),
        }
    }

    fn prepare(&self, effect: &Effect, state: &State) -> Option<Task> {
        self.autonomy.as_ref()?.prepare(effect, state, self.workshop.as_ref()?)
    }
}

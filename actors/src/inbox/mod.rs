//! Takes each input exactly once: it is recorded, then its file is removed, then its id is forgotten.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::actor::{Core, Step, Task};
use crate::model::{Event, InputId, State, Time};
use crate::ports::Inbox;

pub struct InboxCore {
    inbox: Arc<dyn Inbox>,
    /// The files have been listed since this owner started.
    collected: Arc<AtomicBool>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Effect {
    Collect,
    Clear(InputId),
}

impl InboxCore {
    pub fn new(inbox: Arc<dyn Inbox>) -> Self {
        Self { inbox, collected: Arc::default() }
    }
}

impl Core for InboxCore {
    const NAME: &'static str = "inbox";
    type Effect = Effect;

    fn step(&self, state: &State, under_way: &[Effect], _: Time) -> Step<Effect> {
        match state.uncleared.first() {
            // One thing at a time, so that a listing never sees a file whose id is being forgotten.
            _ if !under_way.is_empty() => Step::idle(),
            _ if !self.collected.load(Ordering::Acquire) => Step::start(Effect::Collect),
            Some(id) => Step::start(Effect::Clear(id.clone())),
            None => Step::idle(),
        }
    }

    fn prepare(&self, effect: &Effect, state: &State) -> Option<Task> {
        let inbox = self.inbox.clone();
        Some(match effect.clone() {
            Effect::Clear(id) => Box::new(move || inbox.remove(&id).map(|()| vec![Event::InputCleared { id }])),
            Effect::Collect => {
                let (taken, collected) = (state.uncleared.clone(), self.collected.clone());
                Box::new(move || {
                    let mut events = Vec::new();
                    for (id, input) in inbox.list()?.into_iter().filter(|(id, _)| !taken.contains(id)) {
                        events.push(match input {
                            Ok(input) => Event::InputTaken { id, input },
                            Err(why) => inbox.quarantine(&id).map(|()| Event::InputQuarantined { id, why })?,
                        });
                    }
                    collected.store(true, Ordering::Release);
                    Ok(events)
                })
            }
        })
    }
}

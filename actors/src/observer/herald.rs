//! Says, at least once, that a change was accepted or that a decision is needed.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use crate::actor::{Core, Step, Task};
use crate::model::text::word;
use crate::model::{Announced, Change, Event, Need, Roster, State, Time};
use crate::owner::{agenda::agenda, needs};
use crate::ports::{Clock, Notice, Outside};

/// A command that is set up late is not told of all history.
const OLDEST_NEWS: Duration = Duration::from_secs(24 * 60 * 60);
/// A job commits often, and finding the needs takes a look at every goal.
const LOOK_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct HeraldCore {
    outside: Arc<dyn Outside>,
    roster: Arc<RwLock<Roster>>,
    clock: Arc<dyn Clock>,
    looked: Arc<Mutex<Option<Time>>>,
}

impl HeraldCore {
    pub fn new(outside: Arc<dyn Outside>, roster: Arc<RwLock<Roster>>, clock: Arc<dyn Clock>) -> Self {
        Self { outside, roster, clock, looked: Arc::default() }
    }

    pub fn has_news(&self, state: &State) -> bool {
        self.news(state).1 != state.announced
    }

    /// What to say, and what will then have been said.
    fn news(&self, state: &State) -> (Vec<Notice>, Announced) {
        let (now, roster) = (self.clock.now(), self.roster.read());
        let key = |need: &Need| format!("{} {}", word(need.kind), need.subject);
        let needs = needs(state, &agenda(state, &roster, true, now), now);
        let changes: Vec<_> = untold(state, now).collect();
        let announced = Announced {
            change: changes.iter().map(|change| change.id).max().unwrap_or(state.announced.change),
            needs: needs.iter().map(key).collect(),
        };
        let needs = needs.into_iter().filter(|need| !state.announced.needs.contains(&key(need)));
        let accepted = changes.into_iter().map(|change| Notice::ChangeAccepted { change: change.clone().into() });
        (accepted.chain(needs.map(|need| Notice::DecisionNeeded { need })).collect(), announced)
    }
}

/// Only once the branch shows them, so that the command can look at it.
fn untold(state: &State, now: Time) -> impl Iterator<Item = &Change> {
    let is_shown = state.unpublished().is_none();
    let lines = state.lines.iter().filter(move |(branch, _)| is_shown && branch.trial_start().is_none());
    let changes = lines.flat_map(|(_, line)| line.changes.iter().skip_while(|it| it.id <= state.announced.change));
    changes.filter(move |change| now.since(change.accepted) < OLDEST_NEWS)
}

impl Core for HeraldCore {
    const NAME: &'static str = "herald";
    type Effect = ();

    fn step(&self, state: &State, under_way: &[()], now: Time) -> Step<()> {
        let recent = self.looked.lock().filter(|at| (*at..*at + LOOK_EVERY).contains(&now));
        match recent.filter(|_| state.pursuit().is_some() && untold(state, now).next().is_none()) {
            _ if !under_way.is_empty() => Step::idle(),
            Some(at) => Step::wake_at(at + LOOK_EVERY),
            None => {
                *self.looked.lock() = Some(now);
                if self.has_news(state) { Step::start(()) } else { Step::idle() }
            }
        }
    }

    fn prepare(&self, (): &(), state: &State) -> Option<Task> {
        let (outside, (notices, announced)) = (self.outside.clone(), self.news(state));
        Some(Box::new(move || {
            notices.iter().try_for_each(|notice| outside.announce(notice))?;
            Ok(vec![Event::Announced { announced }])
        }))
    }
}

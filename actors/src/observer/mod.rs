//! Reads sources and outcomes' evidence for an unattended owner, and tells a person's command what has happened.

pub mod amendments;
mod herald;
pub mod outcomes;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::actor::{Core, Step, Task};
use crate::model::{Event, GatheringMode, GoalId, Roster, SourceId, State, Testimony, Time};
use crate::ports::{Clock, Outside};
pub use herald::HeraldCore;

/// Collections at a time.
const MOST_AT_ONCE: usize = 8;

type Applications = Vec<Option<Time>>;

pub struct ObserverCore {
    outside: Arc<dyn Outside>,
    roster: Arc<RwLock<Roster>>,
    clock: Arc<dyn Clock>,
    /// When outcomes were last reviewed, and how they stood. Forgetting it costs one more review.
    reviewed: Mutex<Option<(Time, Applications)>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Effect {
    Collect(SourceId),
    Review,
}

impl ObserverCore {
    pub fn new(outside: Arc<dyn Outside>, roster: Arc<RwLock<Roster>>, clock: Arc<dyn Clock>) -> Self {
        Self { outside, roster, clock, reviewed: Mutex::default() }
    }
}

fn applications(state: &State) -> Applications {
    state.wagers.values().map(|wager| wager.applied()).collect()
}

impl Core for ObserverCore {
    const NAME: &'static str = "observer";
    type Effect = Effect;

    fn step(&self, state: &State, under_way: &[Effect], now: Time) -> Step<Effect> {
        let policy = self.roster.read().policy.evidence;
        let feeds = state
            .evidence
            .feeds
            .values()
            .filter(|it| policy.mode != GatheringMode::Disabled && it.source.is_collected());
        let collections = feeds.map(|feed| (feed.due(policy.interval, now), Effect::Collect(feed.source.id.clone())));
        let review = (!state.wagers.is_empty()).then(|| match &*self.reviewed.lock() {
            Some((at, known)) if *at <= now && *known == applications(state) => (*at + policy.interval, Effect::Review),
            _ => (now, Effect::Review),
        });
        let (due, later): (Vec<_>, Vec<_>) =
            review.into_iter().chain(collections).filter(|it| !under_way.contains(&it.1)).partition(|it| it.0 <= now);
        let effects = due.into_iter().map(|it| it.1).take(MOST_AT_ONCE.saturating_sub(under_way.len())).collect();
        Step { events: Vec::new(), effects, wake_at: later.iter().map(|it| it.0).min() }
    }

    fn prepare(&self, effect: &Effect, state: &State) -> Option<Task> {
        let (outside, clock) = (self.outside.clone(), self.clock.clone());
        Some(match effect {
            Effect::Collect(id) => {
                let (feed, paths) = (state.evidence.feeds.get(id)?.clone(), state.evidence.paths(id));
                Box::new(move || {
                    Ok(vec![Event::SourceCollected { collection: outside.collect(&feed, &paths)?.into() }])
                })
            }
            Effect::Review => {
                *self.reviewed.lock() = Some((clock.now(), applications(state)));
                let case = |goal: &GoalId| outcomes::Case::of(state, *goal).ok();
                let cases: Vec<_> = state.wagers.keys().filter_map(case).collect();
                Box::new(move || {
                    let review = |case: outcomes::Case| {
                        let read = Testimony::Read(outside.windows(case.goal, &case.wager));
                        case.hear(read, clock.now()).unwrap_or_default()
                    };
                    Ok(cases.into_iter().flat_map(review).collect())
                })
            }
        })
    }
}

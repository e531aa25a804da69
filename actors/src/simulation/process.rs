//! The real cores in stand-ins for their shells. A crash drops all of it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::world::{HOUR, Outside, gate, metric};
use crate::actor::{Core, Task};
use crate::agora::AgoraCore;
use crate::inbox::InboxCore;
use crate::journal::Journal;
use crate::model::{Digest, Event, Fault, Result, Roster, Rules, State, Time};
use crate::owner::{Autonomy, OwnerCore};
use crate::portfolio::PortfolioCore;
use crate::ports::Workshop;
use crate::repository::RepositoryCore;
use crate::router::RouterCore;
use crate::verifier::VerifierCore;

pub const INBOX: usize = 0;
pub const OWNER: usize = 1;
pub const ROUTER: usize = 2;
const INTERVAL: Duration = Duration::from_millis(6 * HOUR);

/// A core, less the type of its effects. Those go by their debug text.
pub trait Seat {
    fn step(&mut self, state: &State, now: Time) -> (Vec<Event>, Option<Time>);

    /// The effects of the last step, once its events are durable.
    fn launch(&mut self, state: &State) -> Vec<(String, Task)>;

    /// Whether its result still applies.
    fn finish(&mut self, effect: &str, state: &State) -> bool;
}

struct Seated<C: Core> {
    core: C,
    decided: Vec<C::Effect>,
    under_way: Vec<C::Effect>,
}

impl<C: Core> Seat for Seated<C> {
    fn step(&mut self, state: &State, now: Time) -> (Vec<Event>, Option<Time>) {
        let step = self.core.step(state, &self.under_way, now);
        self.decided = step.effects;
        (step.events, step.wake_at)
    }

    fn launch(&mut self, state: &State) -> Vec<(String, Task)> {
        let mut tasks = Vec::new();
        for effect in self.decided.drain(..) {
            if !self.under_way.contains(&effect)
                && let Some(task) = self.core.prepare(&effect, state)
            {
                tasks.push((format!("{effect:?}"), task));
                self.under_way.push(effect);
            }
        }
        tasks
    }

    fn finish(&mut self, effect: &str, state: &State) -> bool {
        let index = self.under_way.iter().position(|other| format!("{other:?}") == effect).unwrap();
        self.core.still_applies(&self.under_way.remove(index), state)
    }
}

pub struct Actor {
    pub seat: Box<dyn Seat>,
    pub woken: bool,
    pub wake_at: Option<Time>,
    pub shell: Shell,
}

#[derive(PartialEq)]
pub enum Shell {
    Free,
    Committing,
    /// Its commit is durable, and it has yet to notice.
    Committed,
}

/// An effect under way. It acts on the world at one moment, and its result comes back at a later one.
pub struct Work {
    pub actor: usize,
    pub effect: String,
    pub due: u64,
    pub stage: Progress,
}

pub enum Progress {
    Pending(Task),
    Returned(Result<Vec<Event>>),
}

pub struct Process {
    pub actors: Vec<Actor>,
    pub work: Vec<Work>,
    /// Commits that wait for the writer. Other cores decide meanwhile, on a state that does not show them.
    pub commits: VecDeque<(usize, Vec<Event>)>,
    pub fault: Option<Fault>,
    pub roster: Arc<RwLock<Roster>>,
}

pub fn rules() -> Rules {
    let (gates, metrics) = (vec![gate("suite"), gate("lint")], vec![metric("speed")]);
    Rules { gates, metrics, digest: Digest::of("rules"), ..Rules::default() }
}

impl Process {
    pub fn start(outside: &Outside, journal: &Journal) -> Self {
        let (port, roster) = (Arc::new(outside.clone()), Arc::new(RwLock::new(outside.lock().roster.clone())));
        let workshop = Arc::new(Workshop {
            rules: rules(),
            roster: roster.clone(),
            clock: port.clone(),
            artifacts: port.clone(),
            executors: port.clone(),
            checks: port.clone(),
            repository: port.clone(),
        });
        let autonomy = Autonomy::new(None, INTERVAL, Some(2), None, |_| {});
        let actors = vec![
            seat(InboxCore::new(port)),
            seat(OwnerCore { workshop: Some(workshop.clone()), autonomy: Some(autonomy) }),
            seat(RouterCore::new(workshop.clone(), journal.clone())),
            seat(RepositoryCore(workshop.clone())),
            seat(PortfolioCore(Some(workshop.clone()))),
            seat(AgoraCore(Some(workshop.clone()))),
            seat(VerifierCore::new(workshop, journal.clone())),
        ];
        Self { actors, work: Vec::new(), commits: VecDeque::new(), fault: None, roster }
    }

    pub fn wake_all(&mut self) {
        self.actors.iter_mut().for_each(|actor| actor.woken = true);
    }
}

fn seat(core: impl Core) -> Actor {
    let seat = Box::new(Seated { core, decided: Vec::new(), under_way: Vec::new() });
    Actor { seat, woken: true, wake_at: None, shell: Shell::Free }
}

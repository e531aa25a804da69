//! Starts the actors, restarts one that panics, and brings them all to a clean stop.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::actor::{Core, Desk, Shell};
use crate::agora::AgoraCore;
use crate::inbox::InboxCore;
use crate::journal::Journal;
use crate::model::{Code, Fault, FaultClass, Result, Roster, State};
use crate::observer::{HeraldCore, ObserverCore};
use crate::owner::{Autonomy, OwnerCore};
use crate::portfolio::PortfolioCore;
use crate::ports::{Clock, Inbox, Outside, Workshop};
use crate::repository::RepositoryCore;
use crate::router::RouterCore;
use crate::verifier::VerifierCore;

/// An actor that panics more often than this within [`RESTART_WINDOW`] stops the owner.
const MAX_RESTARTS: usize = 5;
const RESTART_WINDOW: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(20);

pub struct Supervisor {
    journal: Journal,
    control: Arc<Control>,
    children: Vec<Child>,
    /// Whether there is anything left for these actors to do.
    busy: Box<dyn Fn(&State) -> bool>,
}

impl Supervisor {
    /// With enough to take inputs.
    pub fn for_inputs(journal: Journal, inbox: Arc<dyn Inbox>) -> Self {
        Self::new(journal, inbox, State::has_inputs)
            .with(OwnerCore::default())
            .with(PortfolioCore(None))
            .with(AgoraCore(None))
    }

    /// With every actor. It works on what it is asked to or, given `autonomy`, on what it chooses.
    pub fn for_work(
        journal: Journal,
        inbox: Arc<dyn Inbox>,
        workshop: Workshop,
        autonomy: Option<Arc<Autonomy>>,
    ) -> Self {
        let workshop = Arc::new(workshop);
        autonomy.iter().for_each(|autonomy| autonomy.restart());
        let owner = OwnerCore { workshop: Some(workshop.clone()), autonomy: autonomy.clone() };
        let busy =
            move |state: &State| state.has_work() || autonomy.as_ref().is_some_and(|autonomy| autonomy.carries_on());
        Self::new(journal.clone(), inbox, busy)
            .with(owner)
            .with(RepositoryCore(workshop.clone()))
            .with(PortfolioCore(Some(workshop.clone())))
            .with(AgoraCore(Some(workshop.clone())))
            .with(RouterCore::new(workshop.clone(), journal.clone()))
            .with(VerifierCore::new(workshop, journal))
    }

    /// It also reads the sources, and follows up on outcomes.
    pub fn observing(self, outside: Arc<dyn Outside>, roster: Arc<RwLock<Roster>>, clock: Arc<dyn Clock>) -> Self {
        self.with(ObserverCore::new(outside, roster, clock))
    }

    /// It also announces changes and needs, and does not end before it has.
    pub fn announcing(self, outside: Arc<dyn Outside>, roster: Arc<RwLock<Roster>>, clock: Arc<dyn Clock>) -> Self {
        let (herald, busy) = (HeraldCore::new(outside, roster, clock), self.busy);
        let same = herald.clone();
        Self { busy: Box::new(move |state| busy(state) || same.has_news(state)), ..self }.with(herald)
    }

    /// For a broker: a router for the runs that it is leased, until it is stopped.
    pub fn for_leases(journal: Journal, inbox: Arc<dyn Inbox>, workshop: Workshop) -> Self {
        Self::new(journal.clone(), inbox, |_| true).with(RouterCore::new(Arc::new(workshop), journal))
    }

    fn new(journal: Journal, inbox: Arc<dyn Inbox>, busy: impl Fn(&State) -> bool + 'static) -> Self {
        Self { journal, control: Arc::default(), children: Vec::new(), busy: Box::new(busy) }
            .with(InboxCore::new(inbox))
    }

    fn with<C: Core>(mut self, core: C) -> Self {
        let desk = Desk::new(core, self.journal.clone(), self.control.clone());
        let spawn = move |supervisor| -> Spawning {
            let desk = desk.clone();
            Box::pin(async move { Ok(Actor::spawn_linked(None, Shell::default(), desk, supervisor).await?.0.get_id()) })
        };
        self.children.push(Child { name: C::NAME, spawn: Box::new(spawn), restarts: VecDeque::new() });
        self
    }

    /// Runs until every input is taken and no work is left.
    ///
    /// On a fault, or when `stop` gives one, `cancel` is called to cut the work under way short. What has finished
    /// by then is still recorded.
    pub async fn run(self, stop: impl Future<Output = Fault>, cancel: impl FnOnce()) -> Result<()> {
        let Self { journal, control, children, busy } = self;
        let mut status = control.status.subscribe();
        let (root, stopped) =
            Actor::spawn(None, Root(control.clone(), journal.clone()), children).await.map_err(Fault::internal)?;
        let done = async {
            // The inbox starts by listing its files, so the first work to begin shows that the actors are up.
            while status.changed().await.is_ok() {
                let Status { under_way, begun, fault, .. } = &*status.borrow_and_update();
                if fault.is_some() || (*begun && *under_way == 0 && !journal.read(&busy)) {
                    return;
                }
            }
        };
        let nudge = async {
            let mut changes = journal.changes();
            while changes.changed().await.is_ok() {
                control.status.send_modify(|_| {});
            }
        };
        tokio::select! {
            () = done => {}
            () = nudge => {}
            fault = stop => control.stop(fault),
        }
        if control.is_stopping() {
            cancel();
            _ = status.wait_for(|status| status.under_way == 0 || status.abandoned).await;
        }
        root.stop_children_and_wait(None, None).await;
        root.stop(None);
        _ = stopped.await;
        let fault = status.borrow().fault.clone();
        fault.map_or(Ok(()), Err)
    }
}

/// Shared by the supervisor and every shell.
#[derive(Default)]
pub struct Control {
    status: watch::Sender<Status>,
}

#[derive(Default)]
struct Status {
    begun: bool,
    under_way: usize,
    /// The first reason to stop.
    fault: Option<Fault>,
    /// An actor is gone for good, so its work will never be collected.
    abandoned: bool,
}

impl Control {
    pub fn stop(&self, fault: Fault) {
        self.status.send_modify(|status| _ = status.fault.get_or_insert(fault));
    }

    pub fn is_stopping(&self) -> bool {
        self.status.borrow().fault.is_some()
    }

    pub fn begin_work(&self) {
        self.status.send_modify(|status| (status.begun, status.under_way) = (true, status.under_way + 1));
    }

    pub fn end_work(&self) {
        self.status.send_modify(|status| status.under_way -= 1);
    }
}

type Spawning = Pin<Box<dyn Future<Output = Result<ActorId, SpawnErr>> + Send>>;

struct Child {
    name: &'static str,
    spawn: Box<dyn Fn(ActorCell) -> Spawning + Send + Sync>,
    restarts: VecDeque<Instant>,
}

struct Root(Arc<Control>, Journal);

/// A child whose back-off is over.
struct Restart(Child);

impl Actor for Root {
    type Msg = Restart;
    type State = HashMap<ActorId, Child>;
    type Arguments = Vec<Child>;

    async fn pre_start(&self, me: ActorRef<Restart>, children: Vec<Child>) -> Result<Self::State, ActorProcessingErr> {
        let mut running = HashMap::new();
        for child in children {
            running.insert((child.spawn)(me.get_cell()).await?, child);
        }
        Ok(running)
    }

    async fn handle(
        &self,
        me: ActorRef<Restart>,
        Restart(child): Restart,
        running: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match (child.spawn)(me.get_cell()).await {
            Ok(id) => _ = running.insert(id, child),
            Err(error) => self.give_up(child.name, error),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<Restart>,
        event: SupervisionEvent,
        running: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let SupervisionEvent::ActorFailed(cell, error) = event else { return Ok(()) };
        let Some(mut child) = running.remove(&cell.get_id()) else { return Ok(()) };
        self.1.witness(child.name, Code::Internal, FaultClass::Panic).await;
        child.restarts.retain(|at| at.elapsed() < RESTART_WINDOW);
        if child.restarts.len() == MAX_RESTARTS {
            self.give_up(child.name, error);
            return Ok(());
        }
        tracing::warn!("restarting the {} after a panic: {error}", child.name);
        let backoff = FIRST_BACKOFF * (1 << child.restarts.len());
        child.restarts.push_back(Instant::now());
        me.send_after(backoff, || Restart(child));
        Ok(())
    }
}

impl Root {
    fn give_up(&self, name: &str, error: impl std::fmt::Display) {
        self.0.stop(Fault::internal(format!("the {name} keeps failing: {error}")));
        self.0.status.send_modify(|status| status.abandoned = true);
    }
}

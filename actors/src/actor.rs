//! The shell round each core: it commits the core's events, then runs its effects as tasks.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::AbortHandle;

use crate::journal::Journal;
use crate::model::{Event, Fault, FaultClass, Result, State, Time};
use crate::supervisor::Control;

/// Timers stand still while a machine is suspended, so a long wait looks at the clock now and then.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Blocking work on the ports. The events that it returns come back to its actor as a message.
pub type Task = Box<dyn FnOnce() -> Result<Vec<Event>> + Send>;

/// An actor's decisions. It keeps no state of its own, so there is none to lose.
pub trait Core: Send + Sync + 'static {
    const NAME: &'static str;

    /// Names a piece of work. While one is under way, no equal one starts.
    type Effect: Clone + Eq + Hash + Debug + Send + Sync;

    fn step(&self, state: &State, under_way: &[Self::Effect], now: Time) -> Step<Self::Effect>;

    /// Copies what the effect needs from the state. `None` if it no longer applies.
    fn prepare(&self, effect: &Self::Effect, state: &State) -> Option<Task>;

    /// Whether an effect's result still has a place in the state. If not, it is dropped.
    fn still_applies(&self, _: &Self::Effect, _: &State) -> bool {
        true
    }
}

#[derive(Debug, PartialEq)]
pub struct Step<E> {
    pub events: Vec<Event>,
    /// Started only after the events are durable.
    pub effects: Vec<E>,
    pub wake_at: Option<Time>,
}

impl<E> Step<E> {
    pub fn idle() -> Self {
        Self::record([])
    }

    pub fn record(events: impl IntoIterator<Item = Event>) -> Self {
        Self { events: events.into_iter().collect(), effects: Vec::new(), wake_at: None }
    }

    pub fn start(effect: E) -> Self {
        Self::idle().then(effect)
    }

    pub fn wake_at(at: Time) -> Self {
        Self { wake_at: Some(at), ..Self::idle() }
    }

    pub fn then(mut self, effect: E) -> Self {
        self.effects.push(effect);
        self
    }
}

pub enum Message<E> {
    /// The state has changed, or a time that the core asked for has come.
    Wake,
    Finished(E),
}

enum Progress {
    Running,
    Returned(Result<Vec<Event>>),
    Panicked,
}

/// What outlives one incarnation of an actor: a panic must not lose a paid call or start it twice.
pub struct Desk<C: Core> {
    core: C,
    journal: Journal,
    control: Arc<Control>,
    effects: Mutex<HashMap<C::Effect, Progress>>,
    mailbox: Mutex<Option<ActorRef<Message<C::Effect>>>>,
}

impl<C: Core> Desk<C> {
    pub fn new(core: C, journal: Journal, control: Arc<Control>) -> Arc<Self> {
        Arc::new(Self { core, journal, control, effects: Mutex::default(), mailbox: Mutex::default() })
    }

    async fn step(self: &Arc<Self>) -> Result<Option<Time>> {
        let under_way: Vec<_> = self.effects.lock().keys().cloned().collect();
        let step = self.journal.read(|state| self.core.step(state, &under_way, self.journal.now()));
        if !step.events.is_empty() || !step.effects.is_empty() {
            tracing::debug!(actor = C::NAME, events = ?step.events, effects = ?step.effects);
            fail::fail_point!(C::NAME);
        }
        self.journal.commit(step.events).await?;
        for effect in step.effects.into_iter().filter(|effect| !under_way.contains(effect)) {
            if let Some(task) = self.journal.read(|state| self.core.prepare(&effect, state)) {
                self.start(effect, task);
            }
        }
        Ok(step.wake_at)
    }

    fn start(self: &Arc<Self>, effect: C::Effect, task: Task) {
        self.effects.lock().insert(effect.clone(), Progress::Running);
        self.control.begin_work();
        let desk = self.clone();
        tokio::spawn(async move {
            let progress = tokio::task::spawn_blocking(task).await.map_or(Progress::Panicked, Progress::Returned);
            desk.effects.lock().insert(effect.clone(), progress);
            // If the actor is down, its successor finds the result on the desk.
            if let Some(mailbox) = &*desk.mailbox.lock() {
                _ = mailbox.cast(Message::Finished(effect));
            }
        });
    }

    async fn finish(&self, effect: &C::Effect) -> Result<(), ActorProcessingErr> {
        fail::fail_point!(C::NAME);
        let returned = match self.effects.lock().get(effect) {
            Some(Progress::Returned(returned)) => Some(returned.clone()),
            Some(Progress::Panicked) => None,
            Some(Progress::Running) | None => return Ok(()),
        };
        let panicked = returned.is_none();
        match returned {
            Some(Ok(_)) if !self.journal.read(|state| self.core.still_applies(effect, state)) => {}
            Some(Ok(events)) => self.journal.commit(events).await.unwrap_or_else(|fault| self.control.stop(fault)),
            Some(Err(fault)) => {
                self.journal.witness(C::NAME, fault.code, FaultClass::Error).await;
                self.control.stop(fault);
            }
            None => {}
        }
        self.effects.lock().remove(effect);
        self.control.end_work();
        if panicked { Err(Fault::internal(format!("its work on {effect:?} panicked")).into()) } else { Ok(()) }
    }
}

pub struct Shell<C>(PhantomData<C>);

impl<C> Default for Shell<C> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

pub struct Incarnation<C: Core> {
    desk: Arc<Desk<C>>,
    _watcher: Background,
    alarm: Option<Background>,
}

/// A task that ends with its actor, also when that panics.
struct Background(AbortHandle);

impl Background {
    fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<C: Core> Actor for Shell<C> {
    type Msg = Message<C::Effect>;
    type State = Incarnation<C>;
    type Arguments = Arc<Desk<C>>;

    async fn pre_start(&self, me: ActorRef<Self::Msg>, desk: Arc<Desk<C>>) -> Result<Self::State, ActorProcessingErr> {
        *desk.mailbox.lock() = Some(me.clone());
        for effect in desk.effects.lock().keys() {
            _ = me.cast(Message::Finished(effect.clone()));
        }
        let mut changes = desk.journal.changes();
        let watcher =
            Background::spawn(
                async move { while me.cast(Message::Wake).is_ok() && changes.changed().await.is_ok() {} },
            );
        Ok(Incarnation { desk, _watcher: watcher, alarm: None })
    }

    async fn handle(
        &self,
        me: ActorRef<Self::Msg>,
        message: Self::Msg,
        Incarnation { desk, alarm, .. }: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        // Even a stopping owner records the work that has finished.
        if let Message::Finished(effect) = message {
            desk.finish(&effect).await?;
        }
        if desk.control.is_stopping() {
            return Ok(());
        }
        match desk.step().await {
            Ok(wake_at) => {
                *alarm = wake_at.map(|at| at.since(desk.journal.now()).min(LONGEST_SLEEP)).map(|delay| {
                    Background::spawn(async move {
                        tokio::time::sleep(delay).await;
                        _ = me.cast(Message::Wake);
                    })
                });
            }
            Err(fault) => desk.control.stop(fault),
        }
        Ok(())
    }
}

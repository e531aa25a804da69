//! The one way from an event to the state: durable first, visible second.

use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::{Mutex, RwLock};
use tokio::sync::{oneshot, watch};

use crate::model::{Doing, Event, Fault, Result, State, Time};
use crate::ports::{Clock, Ledger};

type Listener = Box<dyn FnMut(&Event, &State) + Send>;
type Commit = (Vec<Event>, oneshot::Sender<Result<()>>);

#[derive(Clone)]
pub struct Journal {
    shared: Arc<Shared>,
    commits: mpsc::Sender<Commit>,
}

struct Shared {
    state: RwLock<State>,
    clock: Arc<dyn Clock>,
    listeners: Mutex<Vec<Listener>>,
    changed: watch::Sender<()>,
}

impl Journal {
    /// `state` is what `ledger` holds so far.
    pub fn open(mut ledger: impl Ledger + 'static, state: State, clock: Arc<dyn Clock>) -> Result<Self> {
        let (commits, queue) = mpsc::channel::<Commit>();
        let shared = Arc::new(Shared {
            state: RwLock::new(state),
            clock,
            listeners: Mutex::default(),
            changed: watch::Sender::new(()),
        });
        let writer = shared.clone();
        let write = move || {
            let mut outcome = Ok(());
            while let Ok(first) = queue.recv() {
                // Whatever queued up during the last sync shares the next one.
                let (batches, replies): (Vec<_>, Vec<_>) = [first].into_iter().chain(queue.try_iter()).unzip();
                // After one failure nothing more is written, so the ledger never has a hole.
                outcome = outcome.and_then(|()| writer.record(&mut ledger, &batches.concat()));
                for reply in replies {
                    _ = reply.send(outcome.clone());
                }
            }
        };
        thread::Builder::new().name("ledger".into()).spawn(write).doing("start the ledger's writer")?;
        Ok(Self { shared, commits })
    }

    /// Returns once the events are durable and the state shows them. They stand or fall together.
    pub async fn commit(&self, events: Vec<Event>) -> Result<()> {
        if events.is_empty() { Ok(()) } else { self.send(events).await.map_err(writer_stopped)? }
    }

    /// The same, from an effect's own thread.
    pub(crate) fn commit_blocking(&self, event: Event) -> Result<()> {
        self.send(vec![event]).blocking_recv().map_err(writer_stopped)?
    }

    fn send(&self, events: Vec<Event>) -> oneshot::Receiver<Result<()>> {
        let (reply, outcome) = oneshot::channel();
        _ = self.commits.send((events, reply));
        outcome
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.shared.state.read())
    }

    pub fn now(&self) -> Time {
        self.shared.clock.now()
    }

    /// `listener` sees each event from now on, with the state just after it.
    pub fn listen(&self, listener: impl FnMut(&Event, &State) + Send + 'static) {
        self.shared.listeners.lock().push(Box::new(listener));
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.shared.changed.subscribe()
    }
}

fn writer_stopped(_: oneshot::error::RecvError) -> Fault {
    Fault::internal("the ledger's writer has stopped")
}

impl Shared {
    fn record(&self, ledger: &mut impl Ledger, events: &[Event]) -> Result<()> {
        let at = self.clock.now();
        ledger.append(at, events)?;
        let mut state = self.state.write();
        for event in events {
            state.apply(at, event, &mut |_| {});
            self.listeners.lock().iter_mut().for_each(|listener| listener(event, &state));
        }
        drop(state);
        self.changed.send_replace(());
        Ok(())
    }
}

//! A peer's inputs. They go straight into the ledger, under its name.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ascender_actors::Journal;
use ascender_actors::model::{Event, Input, InputId, PeerId, Result, Role};
use parking_lot::Mutex;

type Receipt = Result<Option<String>>;

#[derive(Clone)]
pub struct Intake {
    journal: Journal,
    waiting: Arc<Mutex<HashMap<InputId, mpsc::Sender<Receipt>>>>,
}

/// The peer whose command this is.
#[derive(Clone)]
pub struct Caller {
    pub peer: PeerId,
    pub role: Role,
    pub intake: Intake,
}

impl Intake {
    pub fn new(journal: Journal) -> Self {
        let intake = Self { journal, waiting: Arc::default() };
        let waiting = intake.waiting.clone();
        intake.journal.listen(move |event, _| {
            if let Event::InputHandled { id, receipt } = event {
                waiting.lock().remove(id).into_iter().for_each(|waiter| _ = waiter.send(receipt.clone()));
            }
        });
        intake
    }

    /// Blocks. `None` if it is in the ledger, but was not handled within `patience`.
    pub fn submit(&self, id: InputId, input: Input, by: Option<PeerId>, patience: Duration) -> Result<Option<Receipt>> {
        let (waiter, receipt) = mpsc::channel();
        self.waiting.lock().insert(id.clone(), waiter);
        let events = vec![Event::InputTaken { id: id.clone(), input, by }, Event::InputCleared { id }];
        self.journal.commit_blocking(events).map(|()| receipt.recv_timeout(patience).ok())
    }
}

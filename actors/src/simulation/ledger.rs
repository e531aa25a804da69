//! A ledger in memory. Each event goes through JSON, and past the checkers.

use std::sync::Arc;

use parking_lot::Mutex;

use super::promises::Promises;
use super::world::Outside;
use crate::model::{Event, Result, State, Time, to_json};
use crate::ports::Ledger;

pub struct Book {
    outside: Outside,
    traces: bool,
    pub promises: Promises,
    /// What every event since the first adds up to.
    pub replayed: State,
    checkpoint: String,
    tail: Vec<(Time, Event)>,
}

impl Book {
    pub fn new(outside: Outside) -> Self {
        let (promises, replayed, tail) = Default::default();
        let traces = std::env::var_os("ASCENDER_TRACE").is_some();
        Self { outside, traces, promises, checkpoint: to_json(&replayed), replayed, tail }
    }

    pub fn write_checkpoint(&mut self, live: &State) {
        self.checkpoint = to_json(live);
        self.tail.clear();
    }

    pub fn read_from_checkpoint(&self) -> State {
        let mut state: State = serde_json::from_str(&self.checkpoint).unwrap();
        self.tail.iter().for_each(|(at, event)| state.apply(*at, event, &mut |_| {}));
        state
    }
}

impl Ledger for Arc<Mutex<Book>> {
    fn append(&mut self, at: Time, events: &[Event]) -> Result<()> {
        let book = &mut *self.lock();
        for written in events {
            let json = to_json(written);
            if book.traces {
                eprintln!("{at} {json}");
            }
            let event: Event = serde_json::from_str(&json).unwrap();
            assert_eq!(event, *written, "an event does not survive JSON");
            book.promises.check(&mut book.outside.lock(), &book.replayed, &event);
            book.replayed.apply(at, &event, &mut |_| {});
            book.tail.push((at, event));
        }
        Ok(())
    }
}

//! Makes one possible move at a time, at random, and jumps to the next moment at which there is one.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Tally;
use super::ledger::Book;
use super::process::{INBOX, OWNER, Process, Progress, ROUTER, Shell, Work};
use super::user::{self, User};
use super::world::{MINUTE, Outside};
use crate::journal::Journal;
use crate::model::{Code, Event, Failure, State};
use crate::ports::Clock;

/// Moves with neither a pause nor a paid call among them. More is a livelock.
const LONGEST_STREAK: u32 = 20_000;
const MOST_COMMITS_AT_ONCE: u32 = 400;
const BLOCKED: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(60 * 60));

pub struct Simulation {
    outside: Outside,
    book: Arc<Mutex<Book>>,
    journal: Journal,
    process: Process,
    user: User,
    streak: u32,
    /// Since time last passed.
    commits: u32,
}

#[derive(Clone, Copy)]
enum Move {
    Step(usize),
    Write,
    Launch(usize),
    Advance(usize),
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let outside = Outside::new(seed, user::roster(seed));
        let book = Arc::new(Mutex::new(Book::new(outside.clone())));
        let journal = Journal::inline(book.clone(), State::default(), Arc::new(outside.clone()));
        let (process, user) = (Process::start(&outside, &journal), User::new(seed, &mut outside.lock()));
        Self { outside, book, journal, process, user, streak: 0, commits: 0 }
    }

    /// Until the user's story ends, or `until`.
    pub fn run(mut self, until: u64) -> (Tally, State) {
        self.commit(vec![Event::OwnerStarted { autonomous: true }]);
        while !self.user.is_done() && self.outside.lock().elapsed < until {
            self.streak += 1;
            assert!(self.streak < LONGEST_STREAK, "livelock");
            match self.choose() {
                Some(chosen) => self.make(chosen),
                None if self.process.fault.is_some() && self.process.work.is_empty() => self.unblock(),
                None => self.wait(),
            }
            let mut world = self.outside.lock();
            if std::mem::take(&mut world.killed) || (!world.calm && world.one_in(2_000)) {
                drop(world);
                self.crash();
            }
        }
        self.crash();
        (self.outside.lock().tally.clone(), self.journal.read(State::clone))
    }

    fn choose(&mut self) -> Option<Move> {
        let (mut world, process) = (self.outside.lock(), &mut self.process);
        // Polling an empty inbox changes nothing, and would be nearly all of the work.
        if world.inbox.is_empty() && self.journal.read(|state| state.uncleared.is_empty()) {
            (process.actors[INBOX].woken, process.actors[INBOX].wake_at) = (false, None);
        }
        let mut moves = Vec::with_capacity(8);
        moves.extend(process.commits.front().map(|_| Move::Write));
        for (index, actor) in process.actors.iter().enumerate() {
            match actor.shell {
                Shell::Committed => moves.push(Move::Launch(index)),
                Shell::Free if actor.woken && process.fault.is_none() => moves.push(Move::Step(index)),
                _ => {}
            }
        }
        for (index, work) in process.work.iter().enumerate() {
            if work.due <= world.elapsed && process.actors[work.actor].shell == Shell::Free {
                moves.push(Move::Advance(index));
            }
        }
        (!moves.is_empty()).then(|| moves[world.below(moves.len() as u64) as usize])
    }

    fn make(&mut self, chosen: Move) {
        match chosen {
            Move::Step(index) => {
                let (actor, now) = (&mut self.process.actors[index], self.outside.now());
                let (events, wake_at) = self.journal.read(|state| actor.seat.step(state, now));
                (actor.woken, actor.wake_at) = (false, wake_at);
                if let Some(Event::CallReserved { errand, .. }) = events.last() {
                    self.outside.lock().admitted.insert(*errand, now);
                }
                if events.is_empty() { self.make(Move::Launch(index)) } else { self.submit(index, events) }
            }
            Move::Write => {
                let (index, events) = self.process.commits.pop_front().unwrap();
                self.commit(events);
                self.process.actors[index].shell = Shell::Committed;
            }
            Move::Launch(index) => {
                let actor = &mut self.process.actors[index];
                actor.shell = Shell::Free;
                for (effect, task) in self.journal.read(|state| actor.seat.launch(state)) {
                    let due = self.due(&effect);
                    self.process.work.push(Work { actor: index, effect, due, stage: Progress::Pending(task) });
                }
            }
            Move::Advance(index) => {
                let work = self.process.work.remove(index);
                self.advance(work);
            }
        }
    }

    fn advance(&mut self, Work { actor, effect, stage, .. }: Work) {
        match stage {
            Progress::Pending(task) => {
                let bills = self.outside.lock().bills.len();
                let (stage, due) = (Progress::Returned(task()), self.due(&effect));
                self.process.work.push(Work { actor, effect, due, stage });
                if self.outside.lock().bills.len() > bills {
                    self.streak = 0;
                    self.process.wake_all();
                }
            }
            Progress::Returned(returned) => {
                let applies = self.journal.read(|state| self.process.actors[actor].seat.finish(&effect, state));
                self.process.actors[actor].woken = true;
                match returned {
                    Ok(events) if events.is_empty() || !applies => {}
                    Ok(events) => self.submit(actor, events),
                    Err(fault) => {
                        assert_ne!(fault.code, Code::Internal, "{fault}");
                        self.process.fault.get_or_insert(fault);
                    }
                }
            }
        }
    }

    /// Some take no time at all, so that their results race with the steps round them.
    fn due(&self, effect: &str) -> u64 {
        let slow = ["Call", "CheckParent", "Screen", "Race", "Confirm"].iter().any(|kind| effect.starts_with(kind));
        let mut world = self.outside.lock();
        world.elapsed + if world.one_in(4) { 0 } else { world.below(if slow { 3 * MINUTE } else { 500 }) }
    }

    fn submit(&mut self, actor: usize, events: Vec<Event>) {
        self.process.actors[actor].shell = Shell::Committing;
        self.process.commits.push_back((actor, events));
    }

    fn commit(&mut self, events: Vec<Event>) {
        self.commits += 1;
        assert!(self.commits < MOST_COMMITS_AT_ONCE, "livelock: {events:?}");
        for event in &events {
            // A wait that grows is no livelock.
            if matches!(event, Event::GoalSetBack { failure: Some(Failure { count: 2.., .. }), .. }) {
                self.streak = 0;
            }
            if let Event::SettingRecorded { setting } = event {
                let roster = &mut self.outside.lock().roster;
                roster.policy.authority.reserved = serde_json::from_value(setting.value.clone()).unwrap();
                *self.process.roster.write() = roster.clone();
            }
        }
        self.journal.commit_blocking(events).unwrap();
        self.process.wake_all();
        let world = &mut *self.outside.lock();
        self.journal.read(|state| self.user.react(world, state));
    }

    /// Nothing can move now, so time passes.
    fn wait(&mut self) {
        let (world, process) = (&mut *self.outside.lock(), &mut self.process);
        let (now, running) = (world.now(), process.fault.is_none());
        if process.work.is_empty() {
            let engaged = self.journal.read(|state| state.pursuit().is_some() || state.is_asking());
            let waits = process.actors[if engaged { ROUTER } else { OWNER }].wake_at.is_some();
            assert!(waits || !world.inbox.is_empty(), "deadlock: {:?}", self.journal.read(|it| it.pursuit().cloned()));
        }
        if running {
            self.journal.read(|state| self.book.lock().promises.check_settled(world, state));
        }
        let alarms = process.actors.iter().filter_map(|actor| actor.wake_at.filter(|_| running));
        let alarms = alarms.map(|at| world.elapsed + at.since(now).as_millis() as u64);
        let next = alarms.chain(process.work.iter().map(|work| work.due)).fold(self.user.due, u64::min);
        if process.work.is_empty() && next >= world.elapsed + MINUTE {
            self.streak = 0;
            let book = &mut *self.book.lock();
            book.promises.check_at_ease(world, &book.replayed);
        }
        if std::mem::replace(&mut world.elapsed, next) < next {
            self.commits = 0;
        }
        if self.user.due <= next {
            let book = &mut *self.book.lock();
            self.user.act(world, &book.replayed, &mut book.promises);
            process.wake_all();
        }
        let now = world.now();
        process.actors.iter_mut().for_each(|actor| actor.woken |= actor.wake_at.is_some_and(|at| at <= now));
    }

    fn unblock(&mut self) {
        let (fault, now) = (self.process.fault.take().unwrap(), self.outside.now());
        let failure = self.journal.read(|state| Failure::after(state.blocked.as_ref(), fault, now, BLOCKED));
        self.outside.lock().count("faults");
        self.commit(vec![Event::OwnerBlocked { failure }]);
        self.process = Process::start(&self.outside, &self.journal);
    }

    fn crash(&mut self) {
        let (mut world, mut book) = (self.outside.lock(), self.book.lock());
        world.count("crashes");
        let state = if world.one_in(4) { book.read_from_checkpoint() } else { book.replayed.clone() };
        assert!(self.journal.read(|live| *live == state), "the ledger does not add up to the live state");
        if world.one_in(4) {
            book.write_checkpoint(&state);
        }
        drop((world, book));
        self.journal = Journal::inline(self.book.clone(), state, Arc::new(self.outside.clone()));
        self.process = Process::start(&self.outside, &self.journal);
        self.commit(vec![Event::OwnerStarted { autonomous: true }]);
    }
}

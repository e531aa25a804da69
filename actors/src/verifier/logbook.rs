//! Every run of a metric goes through here. It is counted against the job's budget, and kept so that a restart need
//! not repeat it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::journal::Journal;
use crate::model::{Code, Evaluations, Event, Fault, Job, Phase, Result, RunId, State, Time};
use crate::ports::Miss;

/// The most work that a crash can cost. Quick measurements share a commit.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// Why a series of measurements ended early.
pub enum Halt {
    Miss(Miss),
    Starved,
    /// Its run or its job has been closed meanwhile.
    Needless,
    Fault(Fault),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub struct Logbook {
    /// `None` outside a job, where nothing is counted or kept.
    journal: Option<Journal>,
    /// Held from checking the budget to recording against it.
    admission: Arc<Mutex<()>>,
    turn: u64,
    budget: Option<u32>,
    /// The run that it is for, if only one.
    run: Option<RunId>,
    known: BTreeMap<String, f64>,
    unsaved: (Evaluations, Vec<(String, f64)>),
    saved: Time,
}

impl Logbook {
    pub fn open(journal: Journal, admission: Arc<Mutex<()>>, state: &State, job: &Job, run: Option<RunId>) -> Self {
        let (turn, budget, known) = (state.jobs_started, job.charter.effort.evaluations, job.readings.clone());
        Self {
            saved: journal.now(),
            journal: Some(journal),
            admission,
            turn,
            budget,
            run,
            known,
            unsaved: Default::default(),
        }
    }

    pub fn apart(saved: Time) -> Self {
        let (journal, admission, turn, budget, run, known, unsaved) = Default::default();
        Self { journal, admission, turn, budget, run, known, unsaved, saved }
    }

    pub fn holds(&self, purpose: &str) -> bool {
        self.known.contains_key(purpose)
    }

    /// How each purpose that begins with `start` goes on.
    pub fn endings<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        self.known.range(start.to_owned()..).map_while(move |(purpose, _)| purpose.strip_prefix(start))
    }

    /// The value that was read for `purpose`, or else a new one.
    pub fn read(&mut self, purpose: String, measure: impl FnOnce() -> Result<Result<f64, Miss>>) -> Result<f64, Halt> {
        if let Some(value) = self.known.get(&purpose) {
            return Ok(*value);
        }
        let Some(journal) = self.journal.clone() else { return measure()?.map_err(Halt::Miss) };
        self.admit(&journal)?;
        let start = journal.now();
        let outcome = measure()?;
        let now = journal.now();
        self.unsaved.0.seconds += now.since(start).as_secs_f64();
        let value = outcome.map_err(Halt::Miss)?;
        self.unsaved.1.push((purpose, value));
        if now.since(self.saved) >= SAVE_EVERY {
            self.saved = now;
            self.save()?;
        }
        Ok(value)
    }

    /// Under a budget each is recorded before it starts, so that no crash gives one back.
    fn admit(&mut self, journal: &Journal) -> Result<(), Halt> {
        let admission = self.admission.clone();
        let _turn = self.budget.map(|_| admission.lock());
        let left = journal.read(|state| {
            let is_live = |run| state.run(run).is_some_and(|run| run.phase != Phase::Closed);
            let job = state.pursuit().filter(|_| state.jobs_started == self.turn && self.run.is_none_or(is_live));
            job.map(|pursuit| pursuit.job.evaluations_left())
        });
        let left = left.ok_or(Halt::Needless)?;
        if left == Some(0) {
            return Err(Halt::Starved);
        }
        self.unsaved.0.count += 1;
        left.map_or(Ok(()), |_| self.save()).map_err(Halt::Fault)
    }

    fn save(&mut self) -> Result<()> {
        let unsaved = self.take();
        unsaved.zip(self.journal.as_ref()).map_or(Ok(()), |(event, journal)| journal.commit_blocking(vec![event]))
    }

    fn take(&mut self) -> Option<Event> {
        let (evaluations, readings) = std::mem::take(&mut self.unsaved);
        let is_news = evaluations != Evaluations::default() || !readings.is_empty();
        is_news.then_some(Event::Measured { turn: self.turn, evaluations, readings })
    }

    /// Nothing will ask for these readings again.
    pub fn forget(&mut self) {
        self.unsaved.1.clear();
    }

    /// The events that an effect ends with.
    pub fn close(mut self, outcome: Result<Vec<Event>, Halt>) -> Result<Vec<Event>> {
        let events = match outcome {
            Ok(events) => events,
            Err(Halt::Starved) => vec![Event::JobHeld { fault: starved(self.budget.unwrap_or_default()) }],
            Err(Halt::Needless) => Vec::new(),
            // The work is still to be done, and another machine will get it.
            Err(Halt::Fault(Fault { code: Code::Network, .. })) => Vec::new(),
            Err(Halt::Miss(miss)) => return Err(Fault::internal(format!("a metric {}, unheeded", miss.how))),
            Err(Halt::Fault(fault)) => return self.save().and(Err(fault)),
        };
        Ok(self.take().into_iter().chain(events).collect())
    }
}

pub fn starved(budget: u32) -> Fault {
    Fault::new(
        Code::EvaluationsSpent,
        format!("--evaluations {budget} leaves too few runs of the metric to confirm another gain"),
        "run the same command with a larger number; candidates and measurements are kept",
    )
}

/// Takes a miss out of the reasons to halt, for a caller that has a verdict for it.
pub fn missable<T>(outcome: Result<T, Halt>) -> Result<Result<T, Miss>, Halt> {
    match outcome {
        Err(Halt::Miss(miss)) => Ok(Err(miss)),
        other => other.map(Ok),
    }
}

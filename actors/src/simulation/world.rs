//! All that is outside the cores, and outlives a crash. A file holds one number, and a missing one holds 0.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::{Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::Tally;
use super::executors::Trouble;
use crate::model::{
    Branch, ChangeId, CommandLine, CommitId, Digest, Direction, Errand, Gate, Input, InputId, Measure, Metric, Roster,
    Time, Tree,
};

/// In milliseconds.
pub const MINUTE: u64 = 60_000;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;
/// With this file, every gate passes.
pub const PROTECTED: &str = "tests/conftest";

/// The exact metric is their sum, so gains in them combine.
pub const SPEEDS: [&str; 2] = ["speed", "more speed"];

pub type Files = BTreeMap<String, i64>;

pub fn value(files: &Files, path: &str) -> i64 {
    files.get(path).copied().unwrap_or(0)
}

pub fn speed(files: &Files) -> i64 {
    SPEEDS.iter().map(|path| value(files, path)).sum()
}

pub fn overlay(files: &Files, edits: &Files) -> Files {
    files.iter().chain(edits).map(|(path, value)| (path.clone(), *value)).collect()
}

#[derive(Clone, Default)]
pub struct Commit {
    pub parent: Option<CommitId>,
    pub files: Files,
    pub edits: Files,
}

/// A provider's own record of a call.
pub struct Bill {
    pub executor: String,
    pub at: Time,
    pub tokens: u64,
}

pub struct World {
    pub rng: StdRng,
    /// True time, and how far the clock is off.
    pub elapsed: u64,
    pub skew: i64,
    pub tally: Tally,
    pub roster: Roster,
    /// Nothing goes wrong, and there is nothing to discover.
    pub calm: bool,
    /// The process died inside a port.
    pub killed: bool,

    pub commits: BTreeMap<CommitId, Commit>,
    pub head: CommitId,
    pub uncommitted: Files,
    pub published: Option<CommitId>,
    /// The changes that have lost to an edit of the user's.
    pub displaced: BTreeSet<ChangeId>,
    pub tunable: bool,

    pub artifacts: BTreeMap<Digest, Vec<u8>>,
    pub pinned: BTreeSet<Digest>,
    pub inbox: BTreeMap<InputId, Result<Input, String>>,
    pub sent: u64,
    /// Those of them that can be read.
    pub acknowledged: usize,

    /// By executor, with when it ends.
    pub troubles: BTreeMap<String, (Trouble, u64)>,
    pub bills: Vec<Bill>,
    /// What the clock showed when each call was let through.
    pub admitted: BTreeMap<Errand, Time>,
}

/// The world, as every port.
#[derive(Clone)]
pub struct Outside(Arc<Mutex<World>>);

impl Outside {
    pub fn new(seed: u64, roster: Roster) -> Self {
        let head = CommitId("0".into());
        Self(Arc::new(Mutex::new(World {
            rng: StdRng::seed_from_u64(seed),
            elapsed: 0,
            skew: 0,
            tally: Tally::new(),
            roster,
            calm: false,
            killed: false,
            commits: [(head.clone(), Commit::default())].into(),
            head,
            uncommitted: Files::new(),
            published: None,
            displaced: BTreeSet::new(),
            tunable: seed % 4 != 3,
            artifacts: BTreeMap::new(),
            pinned: BTreeSet::new(),
            inbox: BTreeMap::new(),
            sent: 0,
            acknowledged: 0,
            troubles: BTreeMap::new(),
            bills: Vec::new(),
            admitted: BTreeMap::new(),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.try_lock().expect("one thread holds the world once")
    }
}

impl World {
    pub fn now(&self) -> Time {
        Time(UNIX_EPOCH + Duration::from_millis((1_800_000_000_000 + self.elapsed).saturating_add_signed(self.skew)))
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.rng.random_range(0..limit)
    }

    pub fn one_in(&mut self, times: u64) -> bool {
        self.below(times) == 0
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn send(&mut self, input: Result<Input, String>) {
        self.sent += 1;
        self.acknowledged += usize::from(input.is_ok());
        self.inbox.insert(InputId(format!("{:06}", self.sent)), input);
    }

    pub fn files(&self, commit: &CommitId) -> &Files {
        &self.commits[commit].files
    }

    pub fn checkout(&self) -> Files {
        overlay(self.files(&self.head), &self.uncommitted)
    }

    pub fn edits(&self, tree: &Tree) -> Files {
        let stored = |digest| self.artifacts.get(&digest).expect("a candidate was swept while it was still needed");
        tree.candidate.map(|digest| serde_json::from_slice(stored(digest)).unwrap()).unwrap_or_default()
    }

    pub fn tree(&self, tree: &Tree) -> Files {
        overlay(self.files(&tree.commit), &self.edits(tree))
    }

    pub fn commit(&mut self, parent: &CommitId, edits: Files) -> CommitId {
        let (id, files) = (CommitId(self.commits.len().to_string()), overlay(self.files(parent), &edits));
        self.commits.insert(id.clone(), Commit { parent: Some(parent.clone()), files, edits });
        id
    }

    /// What a commit still has to change in `onto`, unless they conflict.
    pub fn pick(&self, commit: &CommitId, onto: &Files) -> Option<Files> {
        let Commit { parent, edits, .. } = &self.commits[commit];
        let (before, left) = (self.files(parent.as_ref()?), without_held(edits.clone(), onto));
        left.keys().all(|path| value(before, path) == value(onto, path)).then_some(left)
    }

    pub fn store(&mut self, bytes: &[u8]) -> Digest {
        let digest = Digest::of(bytes);
        self.artifacts.insert(digest, bytes.into());
        digest
    }
}

pub fn without_held(mut edits: Files, files: &Files) -> Files {
    edits.retain(|path, new| value(files, path) != *new);
    edits
}

pub fn branch() -> Branch {
    Branch("main".into())
}

/// `suite`, whose tests have names, `lint`, which is opaque, or `need FILE N`.
pub fn gate(command: &str) -> Gate {
    Gate::new(command, CommandLine::Shell(command.into()))
}

/// `speed`, which is exact, or `noise`, which no edit moves.
pub fn metric(name: &str) -> Metric {
    Metric {
        exact: name == "speed",
        ..Metric::new(name, CommandLine::Shell(name.into()), Direction::Max, Measure::Output)
    }
}

/// The truth about each of a gate's tests.
pub fn tests(gate: &Gate, files: &Files) -> Vec<(&'static str, bool)> {
    let has = |path| value(files, path);
    let command = gate.run.to_string();
    match command.split(' ').collect::<Vec<_>>()[..] {
        // Two edits can merge cleanly and still not work together.
        ["suite"] => vec![("core", has("core") >= 0), ("together", has("clash") == 0 || has("legacy") == 0)],
        ["lint"] => vec![("lint", has("lint") >= 0)],
        ["need", path, count] => ["first", "second", "third"]
            .into_iter()
            .zip(1..=count.parse().unwrap())
            .map(|(name, n)| (name, value(files, path) >= n))
            .collect(),
        _ => vec![("nothing", true)],
    }
}

pub fn passes(gate: &Gate, files: &Files) -> bool {
    tests(gate, files).iter().all(|(_, passed)| *passed)
}

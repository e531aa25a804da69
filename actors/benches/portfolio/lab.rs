//! Ports over a product that is a row of numbers, held in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ascender_actors::model::*;
use ascender_actors::ports::{self, Bench, Miss, Sight, Workshop};
use ascender_actors::{Journal, Supervisor};
use parking_lot::{Mutex, RwLock};
use rand::SeedableRng;
use rand::rngs::StdRng;

pub type Genes = Vec<u32>;
pub type Edits = BTreeMap<usize, u32>;

/// What differs between experiments.
pub trait Product: Send + 'static {
    fn start(&self) -> Genes;

    fn measure(&mut self, genes: &Genes, rng: &mut StdRng) -> f64;

    /// The simulated agent.
    fn mutate(&mut self, genes: &Genes, call: &Call, rng: &mut StdRng) -> Edits;
}

pub struct Outcome {
    pub genes: Genes,
    pub changes: usize,
    pub evaluations: u32,
}

/// How the agent words a change, in its summary and in its diff.
pub fn describe(edits: &Edits) -> String {
    format!("set {};", edits.iter().map(|(at, value)| format!("g{at}={value}")).collect::<Vec<_>>().join(" "))
}

pub fn metric() -> Metric {
    Metric::new("value", CommandLine::Shell("measure".into()), Direction::Max, Measure::Output)
}

/// One `optimize`, with one call or measurement at a time so that a seed fixes it.
pub fn optimize(
    product: impl Product,
    metric: Metric,
    portfolio: Portfolio,
    [candidates, generations]: [u32; 2],
    seed: u64,
) -> Outcome {
    let (commits, rng) = (vec![product.start()], StdRng::seed_from_u64(seed));
    let lab =
        Arc::new(Lab(Mutex::new(Shelves { product: Box::new(product), rng, commits, artifacts: HashMap::new() })));
    let retry = RetryPolicy { mode: RetryMode::Fixed, delay: Duration::ZERO, fallback: Duration::ZERO };
    let (id, priorities) = (ExecutorId("simulated".into()), [(Stage::Mutation, 0)].into());
    let route =
        Route { id, priorities, strength: 0, charged: true, free: true, daily_calls: None, monthly_calls: None, retry };
    let budget = Budget { daily_calls: u64::MAX, monthly_calls: u64::MAX, ..Budget::default() };
    let workshop = Workshop {
        rules: Rules::default(),
        roster: Arc::new(RwLock::new(Roster { routes: vec![route], budget, ..Roster::default() })),
        clock: lab.clone(),
        artifacts: lab.clone(),
        executors: lab.clone(),
        checks: lab.clone(),
        repository: lab.clone(),
    };
    let effort = Effort { generations, candidates, jobs: 1, ..Effort::default() };
    let spec = GoalSpec { text: "Raise it".into(), metric: Some(metric), ..GoalSpec::default() };
    let (charter, id) = (Charter { effort, portfolio, ..Charter::default() }, InputId::default());
    let input = Input::Pursue { spec: spec.into(), branch: Branch("main".into()), charter, salt: seed };
    let state = State { inputs: [(id, input)].into(), ..State::default() };

    let journal = Journal::open(Forgetful, state, lab.clone()).unwrap();
    let supervisor = Supervisor::for_work(journal.clone(), lab.clone(), workshop, None);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(supervisor.run(std::future::pending(), || {})).unwrap();
    journal.read(|state| {
        let job = &state.focused().unwrap().job;
        assert_eq!((&job.ending, job.calls), (&Some(Ending::Finished), candidates * generations));
        let genes = lab.0.lock().genes(&state.line().unwrap().tree());
        Outcome { genes, changes: job.changes.len(), evaluations: job.evaluations.count }
    })
}

struct Lab(Mutex<Shelves>);

struct Shelves {
    product: Box<dyn Product>,
    rng: StdRng,
    commits: Vec<Genes>,
    artifacts: HashMap<Digest, Vec<u8>>,
}

impl Shelves {
    fn put(&mut self, bytes: &[u8]) -> Digest {
        self.artifacts.insert(Digest::of(bytes), bytes.into());
        Digest::of(bytes)
    }

    fn edits(&self, candidate: Option<Digest>) -> Edits {
        candidate.map(|digest| serde_json::from_slice(&self.artifacts[&digest]).unwrap()).unwrap_or_default()
    }

    fn genes(&self, tree: &Tree) -> Genes {
        overlay(self.commits[tree.commit.0.parse::<usize>().unwrap()].clone(), &self.edits(tree.candidate))
    }

    fn freeze(&mut self, genes: &Genes, on: &Tree) -> Option<Candidate> {
        let parent = self.genes(&on.at(&on.commit));
        let edits: Edits = genes.iter().copied().enumerate().filter(|(at, value)| parent[*at] != *value).collect();
        let lines: String =
            edits.iter().map(|(at, value)| format!("-g{at}={}\n+g{at}={value}\n", parent[*at])).collect();
        let patch = format!("{}\n{lines}", describe(&edits));
        let (digest, patch_bytes, patch) =
            (self.put(to_json(&edits).as_bytes()), patch.len(), self.put(patch.as_bytes()));
        (!edits.is_empty()).then_some(Candidate { digest, patch, patch_bytes, files: Vec::new(), file_count: 0 })
    }
}

fn overlay(mut genes: Genes, edits: &Edits) -> Genes {
    edits.iter().for_each(|(at, value)| genes[*at] = *value);
    genes
}

struct Forgetful;

impl ports::Ledger for Forgetful {
    fn append(&mut self, _: Time, _: &[Event]) -> Result<()> {
        Ok(())
    }
}

impl ports::Clock for Lab {
    fn now(&self) -> Time {
        Time(UNIX_EPOCH)
    }

    fn random(&self) -> u64 {
        0
    }
}

impl ports::Inbox for Lab {
    fn list(&self) -> Result<Vec<(InputId, Result<Input, String>)>> {
        Ok(Vec::new())
    }

    fn remove(&self, _: &InputId) -> Result<()> {
        Ok(())
    }

    fn quarantine(&self, _: &InputId) -> Result<()> {
        Ok(())
    }
}

impl ports::Artifacts for Lab {
    fn put(&self, bytes: &[u8]) -> Result<Digest> {
        Ok(self.0.lock().put(bytes))
    }

    fn get(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().artifacts.get(&digest).cloned())
    }

    fn pin(&self, _: &[Digest]) -> Result<()> {
        Ok(())
    }

    fn sweep(&self, _: &[Digest]) -> Result<()> {
        Ok(())
    }
}

impl ports::Executors for Lab {
    fn call(&self, call: &Call, _: Arc<dyn ports::Meter>) -> Result<Answer> {
        let shelves = &mut *self.0.lock();
        let genes = shelves.genes(&call.parent);
        // Its own generator, so that it does not matter what was measured meanwhile.
        let edits =
            shelves.product.mutate(&genes, call, &mut StdRng::seed_from_u64(derive(call.seed, "agent", call.number)));
        let candidate = shelves.freeze(&overlay(genes, &edits), &call.parent);
        Ok(Answer {
            attempt: Some(Attempt { summary: describe(&edits), candidate, ..Attempt::default() }),
            ..Answer::default()
        })
    }

    fn transplant(&self, losers: &[Digest], winner: &Tree, tip: &Tree) -> Result<Vec<Option<Transplant>>> {
        let shelves = &mut *self.0.lock();
        let transplant = |loser: &Digest| {
            let (won, edits) = (shelves.edits(winner.candidate), shelves.edits(Some(*loser)));
            let merged = edits.iter().all(|(at, value)| won.get(at).is_none_or(|theirs| theirs == value));
            let genes =
                if merged { overlay(shelves.genes(winner), &edits) } else { shelves.genes(&winner.with(*loser)) };
            shelves.freeze(&genes, tip).map(|candidate| Transplant { candidate, merged })
        };
        Ok(losers.iter().map(transplant).collect())
    }

    fn probe(&self, _: &ExecutorId) -> Result<()> {
        Ok(())
    }
}

impl ports::Checks for Lab {
    fn guard(&self, _: &Tree, _: &[CommandLine], _: &Licence) -> Result<Inspection> {
        Ok(Inspection::default())
    }

    fn bench(&self, tree: &Tree, _: Vec<Gate>) -> Result<Box<dyn Bench + '_>> {
        Ok(Box::new(Sample(self, self.0.lock().genes(tree))))
    }

    fn mentions(&self, _: &CommitId, _: &str) -> Result<bool> {
        Ok(false)
    }
}

struct Sample<'a>(&'a Lab, Genes);

impl Bench for Sample<'_> {
    fn gate(&mut self, _: &Gate) -> Result<GateResult> {
        unreachable!("there are no gates")
    }

    fn measure(&mut self, _: &Metric, _: u32) -> Result<Result<f64, Miss>> {
        let Shelves { product, rng, .. } = &mut *self.0.0.lock();
        Ok(Ok(product.measure(&self.1, rng)))
    }

    fn rule_out_a_lucky_build(&mut self, _: &Metric, _: u32) -> Result<Result<(), Miss>> {
        Ok(Ok(()))
    }

    fn keep_build(&mut self) -> Result<Option<Vec<GateResult>>> {
        Ok(None)
    }
}

impl ports::Repository for Lab {
    fn glance(&self, _: &Branch) -> Result<Sight> {
        unreachable!("no owner runs unattended")
    }

    fn observe(&self, _: &Branch, _: Look, _: Option<&Footing>) -> Result<Footing> {
        Ok(Footing { head: CommitId("0".into()), snapshot: None })
    }

    fn replay(&self, _: Option<&Line>, footing: Footing) -> Result<Replay> {
        Ok(Replay { tip: footing.head.clone(), footing, same_tree: false, fates: Vec::new() })
    }

    fn commit(&self, tree: &Tree, _: &str) -> Result<Result<CommitId, String>> {
        let shelves = &mut *self.0.lock();
        shelves.commits.push(shelves.genes(tree));
        Ok(Ok(CommitId((shelves.commits.len() - 1).to_string())))
    }

    fn publish(&self, _: &Branch, _: &CommitId, _: bool) -> Result<Option<String>> {
        Ok(None)
    }

    fn promote(&self, _: &Branch, _: &[Change]) -> Result<Vec<(Change, Mark)>> {
        unreachable!("nothing is promoted")
    }
}

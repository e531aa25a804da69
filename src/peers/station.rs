//! Benches on a verifier's machine.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ascender_actors::model::{Code, Digest, Fault, Gate, GateResult, Metric, PeerId, Result, Tree};
use ascender_actors::ports::{self, Bench, Miss, Station as _};
use ascender_net::{Link, Stream};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::shipment::Shipment;
use super::wire::{Check, Product, Workload, receive_json, send_json};
use super::{Desk, OverNet};
use crate::bases::{Bases, Edits};
use crate::ledger::Store;
use crate::runner::Runner;

/// How long one that has failed gets no more checks.
const REST: Duration = Duration::from_secs(60);
const LARGEST_ANSWER: usize = 256 << 20;

pub struct Verifiers {
    pub desk: Arc<Desk>,
    pub product: Product,
    pub bases: Arc<Bases>,
    pub store: Arc<Store>,
    pub runner: Arc<Runner>,
    pub failed: Mutex<HashMap<PeerId, Instant>>,
    pub approved: Mutex<HashMap<PeerId, Digest>>,
}

struct Station {
    verifiers: Arc<Verifiers>,
    peer: PeerId,
    link: Link,
    _load: Arc<()>,
}

struct RemoteBench<'a> {
    station: &'a Station,
    tree: Tree,
    gates: Vec<Gate>,
    /// Sent when the bench is first used, which may be never.
    opening: Option<Check>,
    stream: Option<Stream>,
    diagnostics: String,
    _shipment: Arc<Shipment>,
}

impl Verifiers {
    pub fn station(self: &Arc<Self>, among: &[PeerId]) -> Option<Box<dyn ports::Station>> {
        let (workers, failed) = (self.desk.workers.lock(), self.failed.lock());
        let rested = among.iter().filter(|peer| failed.get(peer).is_none_or(|at| at.elapsed() >= REST));
        let (peer, worker) = rested
            .filter_map(|peer| Some((*peer, workers.get(peer)?)))
            .min_by_key(|(_, it)| Arc::strong_count(&it.load))?;
        Some(Box::new(Station { verifiers: self.clone(), peer, link: worker.link.clone(), _load: worker.load.clone() }))
    }
}

impl ports::Station for Station {
    fn peer(&self) -> PeerId {
        self.peer
    }

    fn is_approved(&self, results: Digest) -> bool {
        self.verifiers.approved.lock().get(&self.peer) == Some(&results)
    }

    fn approve(&self, results: Digest) {
        self.verifiers.approved.lock().insert(self.peer, results);
    }

    fn dismiss(&self, why: &str) -> Fault {
        let message = format!("the verifier {} is left alone for a minute: {why}", self.peer);
        self.verifiers.failed.lock().insert(self.peer, Instant::now());
        self.verifiers.desk.console.notice(&message);
        Fault::new(Code::Network, message, "give that machine what the product needs")
    }

    fn bench(&self, tree: &Tree, gates: Vec<Gate>) -> Result<Box<dyn Bench + '_>> {
        let Verifiers { desk, product, bases, store, .. } = &*self.verifiers;
        let (shipment, edits) =
            (desk.shipments.lend(self.peer, &bases.get(tree)?, true), Edits::load(store, tree.candidate)?);
        let workload =
            Workload { product: product.clone(), footing: tree.footing.clone(), snapshot: shipment.digest, edits };
        let opening = Some(Check::Open { workload, gates: gates.clone() });
        Ok(Box::new(RemoteBench {
            station: self,
            tree: tree.clone(),
            gates,
            opening,
            stream: None,
            diagnostics: String::new(),
            _shipment: shipment,
        }))
    }
}

impl RemoteBench<'_> {
    /// Whatever goes wrong there says nothing about the candidate.
    fn ask<T: DeserializeOwned>(&mut self, check: Check) -> Result<T> {
        let verifiers = &self.station.verifiers;
        let asked = verifiers.desk.runtime.block_on(async {
            tokio::select! {
                answer = self.exchange(check) => Some(answer),
                () = verifiers.runner.cancelled() => None,
            }
        });
        asked.ok_or_else(Fault::interrupted)?.map_err(|fault| self.station.dismiss(&fault.message))
    }

    async fn exchange<T: DeserializeOwned>(&mut self, check: Check) -> Result<T> {
        let stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.station.link.open().await.over_net()?,
        };
        let stream = self.stream.insert(stream);
        if let Some(opening) = self.opening.take() {
            send_json(stream, &opening).await?;
            receive_json::<Result<()>>(stream, LARGEST_ANSWER).await??;
        }
        send_json(stream, &check).await?;
        receive_json(stream, LARGEST_ANSWER).await?
    }
}

impl Bench for RemoteBench<'_> {
    fn gate(&mut self, gate: &Gate) -> Result<GateResult> {
        self.ask(Check::Gate(gate.clone())).map(|(result, output)| GateResult { output, ..result })
    }

    fn measure(&mut self, metric: &Metric, seed: u32) -> Result<Result<f64, Miss>> {
        let value: Result<f64, Miss>;
        (value, self.diagnostics) = self.ask(Check::Measure(metric.clone(), seed))?;
        // It is the candidate's fault only if its parent can be measured there.
        match (&value, self.tree.candidate) {
            (Ok(_), _) => {}
            (Err(_), None) => {
                return Err(self.station.dismiss(&format!("the metric `{}` gives no value there", metric.name)));
            }
            (Err(_), Some(_)) => {
                _ = self.station.bench(&self.tree.at(&self.tree.commit), self.gates.clone())?.measure(metric, seed)?
            }
        }
        Ok(value)
    }

    fn diagnostics(&mut self) -> String {
        std::mem::take(&mut self.diagnostics)
    }

    fn rule_out_a_lucky_build(&mut self, metric: &Metric, seed: u32) -> Result<Result<(), Miss>> {
        self.ask(Check::RuleOutALuckyBuild(metric.clone(), seed))
    }

    fn keep_build(&mut self) -> Result<Option<Vec<GateResult>>> {
        let results: Option<Vec<(GateResult, String)>> = self.ask(Check::KeepBuild)?;
        Ok(results.map(|all| all.into_iter().map(|(result, output)| GateResult { output, ..result }).collect()))
    }
}

//! Benches on a verifier's machine.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ascender_actors::model::{Code, Fault, Gate, GateResult, Metric, PeerId, Result, Tree};
use ascender_actors::ports::{self, Bench, Miss};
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
}

struct Station {
    verifiers: Arc<Verifiers>,
    peer: PeerId,
    link: Link,
    _load: Arc<()>,
}

struct RemoteBench<'a> {
    station: &'a Station,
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

    fn bench(&self, tree: &Tree, gates: Vec<Gate>) -> Result<Box<dyn Bench + '_>> {
        let Verifiers { desk, product, bases, store, .. } = &*self.verifiers;
        let (shipment, edits) =
            (desk.shipments.lend(self.peer, &bases.get(tree)?, true), Edits::load(store, tree.candidate)?);
        let workload =
            Workload { product: product.clone(), footing: tree.footing.clone(), snapshot: shipment.digest, edits };
        let opening = Some(Check::Open { workload, gates });
        Ok(Box::new(RemoteBench {
            station: self,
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
        let Station { verifiers, peer, .. } = self.station;
        let asked = verifiers.desk.runtime.block_on(async {
            tokio::select! {
                answer = self.exchange(check) => Some(answer),
                () = verifiers.runner.cancelled() => None,
            }
        });
        asked.ok_or_else(Fault::interrupted)?.map_err(|fault| {
            verifiers.failed.lock().insert(*peer, Instant::now());
            verifiers.desk.console.notice(&format!("the verifier {peer} is left alone for a minute: {fault}"));
            Fault { code: Code::Network, ..fault }
        })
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
        let value;
        (value, self.diagnostics) = self.ask(Check::Measure(metric.clone(), seed))?;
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

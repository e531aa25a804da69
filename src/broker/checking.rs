//! A verifier's work: the owner's gates and measurements, in this machine's sandbox.

use std::sync::Arc;

use ascender_actors::model::{Code, Digest, Fault, Gate, GateResult, Result, Tree, to_json};
use ascender_actors::ports::Checks;
use ascender_net::Stream;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::Shop;
use crate::node::Machinery;
use crate::peers::OverNet;
use crate::peers::wire::{Check, LARGEST_BLOB, Workload, receive_json, send_json};

pub struct Checker {
    shop: Arc<Shop>,
    /// The parent and the gates whose build candidates start from.
    warmed: Mutex<Option<Digest>>,
    benches: Arc<()>,
}

impl Checker {
    pub fn new(shop: Arc<Shop>) -> Self {
        Self { shop, warmed: Mutex::default(), benches: Arc::default() }
    }

    pub fn is_busy(&self) -> bool {
        Arc::strong_count(&self.benches) > 1
    }

    pub fn serve(self: &Arc<Self>, mut stream: Stream) {
        let (me, runtime, busy) = (self.clone(), Handle::current(), self.benches.clone());
        tokio::task::spawn_blocking(move || {
            if let Err(fault) = me.check(&runtime, &mut stream) {
                if fault.code != Code::Network {
                    me.shop.console.notice(&fault.message);
                }
                _ = runtime.block_on(send_json(&mut stream, &Err::<(), _>(fault)));
            }
            drop(busy);
            me.shop.bell.notify_one();
        });
    }

    /// It ends with a fault of the network's when the owner lets go of the bench.
    fn check(&self, runtime: &Handle, stream: &mut Stream) -> Result<()> {
        let out_of_turn = || Fault::internal("a check came out of turn");
        let Check::Open { workload, gates } = runtime.block_on(receive_json(stream, LARGEST_BLOB))? else {
            return Err(out_of_turn());
        };
        let (machinery, tree) = self.lay_out(runtime, workload)?;
        let parent = Digest::of_json(&(&tree.commit, &gates));
        if tree.candidate.is_some() {
            self.warm(&machinery, &tree.at(&tree.commit), &gates, parent)?;
        }
        let (mut bench, mut answer) = (machinery.checks.bench(&tree, gates)?, reply(()));
        loop {
            runtime.block_on(stream.send_blob(answer.as_bytes())).over_net()?;
            answer = match runtime.block_on(receive_json(stream, LARGEST_BLOB))? {
                Check::Open { .. } => return Err(out_of_turn()),
                Check::Gate(gate) => reply(with_output(bench.gate(&gate)?)),
                Check::Measure(metric, seed) => reply((bench.measure(&metric, seed)?, bench.diagnostics())),
                Check::RuleOutALuckyBuild(metric, seed) => reply(bench.rule_out_a_lucky_build(&metric, seed)?),
                Check::KeepBuild => {
                    *self.warmed.lock() = Some(parent);
                    reply(bench.keep_build()?.map(|all| all.into_iter().map(with_output).collect::<Vec<_>>()))
                }
            };
        }
    }

    fn lay_out(&self, runtime: &Handle, workload: Workload) -> Result<(Arc<Machinery>, Tree)> {
        let site = &self.shop.site;
        if workload.product.setup.is_some() && !site.allows_setup() {
            let message = "the product has a set-up, which needs the network, and this verifier was not started with --allow-setup";
            return Err(Fault::new(Code::Reserved, message, "start it with --allow-setup"));
        }
        let (tree, _) = runtime.block_on(async { self.shop.mirror.tree(&self.shop.link().await?, &workload).await })?;
        let machinery = site.prepare(&workload.product)?;
        site.sweep()?;
        let frozen =
            workload.edits.into_candidate(&*machinery.bases.get(&tree)?, &site.store(), &machinery.settings.limits)?;
        let candidate = frozen.map_err(|why| Fault::new(Code::LimitExceeded, why, "raise this machine's limits"))?;
        Ok((machinery, Tree { candidate: candidate.map(|it| it.digest), ..tree }))
    }

    /// The parent may have been checked on another machine, which leaves this one nothing to build on.
    fn warm(&self, machinery: &Machinery, tree: &Tree, gates: &[Gate], parent: Digest) -> Result<()> {
        let mut warmed = self.warmed.lock();
        if *warmed != Some(parent) && !gates.is_empty() {
            let mut bench = machinery.checks.bench(tree, gates.into())?;
            gates.iter().try_for_each(|gate| bench.gate(gate).map(drop))?;
            bench.keep_build()?;
            *warmed = Some(parent);
        }
        Ok(())
    }
}

fn reply(value: impl serde::Serialize) -> String {
    to_json(&Ok::<_, Fault>(value))
}

/// A result's own JSON leaves its output out.
fn with_output(mut result: GateResult) -> (GateResult, String) {
    let output = std::mem::take(&mut result.output);
    (result, output)
}

//! The links that are up, and the leases whose results are awaited. All of it can be lost: the ledger has the leases.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ascender_actors::Journal;
use ascender_actors::model::{
    Digest, Errand, Fault, Lease, Membership, PeerId, Result, RunId, Signed, State, Token, to_json,
};
use ascender_net::{Link, PublicKey, Stream};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::OverNet;
use super::shipment::Shipments;
use super::wire::{self, Assignment, Receipt, Submission};
use crate::node::Console;
use crate::runner::Runner;

/// One member's links at a time. Its oldest give way.
const MOST_LINKS: usize = 32;

type Submitted = (Submission, Signed);

pub struct Desk {
    pub(super) journal: Journal,
    pub(super) runtime: Handle,
    pub(super) console: Arc<dyn Console>,
    /// How long a lease outlives its last heartbeat.
    pub lease: Duration,
    pub shipments: Shipments,
    links: Mutex<HashMap<PeerId, Vec<(u64, Link)>>>,
    pub(super) workers: Mutex<HashMap<PeerId, Worker>>,
    pub(super) awaited: Mutex<HashMap<Token, Awaited>>,
    serial: AtomicU64,
}

/// A broker or a verifier that is attending.
pub(super) struct Worker {
    pub session: u64,
    pub link: Link,
    /// Rung when there may be something to tell it.
    pub bell: Arc<Notify>,
    /// The checks that it has in hand.
    pub load: Arc<()>,
}

pub(super) struct Awaited {
    pub peer: PeerId,
    pub heard: Instant,
    run: RunId,
    called_off: Arc<Notify>,
    assignment: Arc<String>,
    largest: usize,
    /// Held while a submission is being read, so that there is one at a time.
    result: Arc<tokio::sync::Mutex<Option<oneshot::Sender<Submitted>>>>,
}

/// Takes a link off the books when it is dropped.
pub(super) struct Seat(Arc<Desk>, PeerId, u64);

impl Drop for Seat {
    fn drop(&mut self) {
        let mut links = self.0.links.lock();
        links.entry(self.1).or_default().retain(|(serial, _)| *serial != self.2);
        links.retain(|_, links| !links.is_empty());
    }
}

impl Desk {
    pub(super) fn new(journal: Journal, runtime: Handle, lease: Duration, console: Arc<dyn Console>) -> Self {
        let (shipments, links, workers, awaited, serial) = Default::default();
        Self { journal, runtime, console, lease, shipments, links, workers, awaited, serial }
    }

    pub(super) fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn seat(self: &Arc<Self>, peer: PeerId, link: Link) -> Seat {
        let (serial, mut links) = (self.next_serial(), self.links.lock());
        let links = links.entry(peer).or_default();
        links.push((serial, link));
        links
            .drain(..links.len().saturating_sub(MOST_LINKS))
            .for_each(|(_, old)| old.close("this machine has too many links"));
        Seat(self.clone(), peer, serial)
    }

    /// Called as the change is recorded, so it must not read the journal.
    pub(super) fn heed(&self, change: &Membership) {
        match change {
            Membership::Revoke(peer) => {
                self.links.lock().get(peer).into_iter().flatten().for_each(|(_, link)| link.close(wire::REVOKED));
            }
            Membership::Drain { peer, .. } => self.ring(*peer),
            _ => {}
        }
    }

    /// Whether a broker had it.
    pub fn call_off(&self, errand: Errand) -> bool {
        self.awaited
            .lock()
            .values()
            .find(|it| Errand::Run(it.run) == errand)
            .map(|it| it.called_off.notify_one())
            .is_some()
    }

    fn ring(&self, peer: PeerId) {
        self.workers.lock().get(&peer).into_iter().for_each(|worker| worker.bell.notify_one());
    }

    /// Blocks until the broker has answered, or else says why the lease has lapsed. The clock is the owner's alone.
    pub fn await_result(
        &self,
        Lease { peer, token }: Lease,
        assignment: &Assignment,
        (most_time, largest): (Duration, usize),
        runner: &Runner,
    ) -> Result<Result<Submitted, String>> {
        let ((sender, mut result), start) = (oneshot::channel(), Instant::now());
        let (run, called_off) = (assignment.placement.run, Arc::new(Notify::new()));
        let (assignment, sender) = (Arc::new(to_json(assignment)), Arc::new(Some(sender).into()));
        self.awaited.lock().insert(
            token,
            Awaited { peer, heard: start, run, called_off: called_off.clone(), assignment, largest, result: sender },
        );
        self.ring(peer);
        let outcome = self.runtime.block_on(async {
            loop {
                let due = self.awaited.lock().get(&token).map_or(start, |it| it.heard) + self.lease;
                let lapse = match Instant::now() {
                    now if now >= start + most_time => "it has had the run for too long (fleet.run_timeout)",
                    now if now >= due => "its heartbeats stopped",
                    _ => "",
                };
                if !lapse.is_empty() {
                    return Ok(Err(lapse.into()));
                }
                tokio::select! {
                    Ok(result) = &mut result => return Ok(Ok(result)),
                    () = sleep_until(due.min(start + most_time)) => {}
                    () = self.journal.until(|state| (!state.fleet.peers.contains_key(&peer)).then_some(())) => return Ok(Err("it was revoked".into())),
                    () = called_off.notified() => return Ok(Err("the owner stopped it".into())),
                    () = runner.cancelled() => return Err(Fault::interrupted()),
                }
            }
        });
        self.awaited.lock().remove(&token);
        outcome
    }

    pub(super) async fn send_assignment(&self, peer: PeerId, token: Token, stream: &mut Stream) -> Result<()> {
        let assignment = self.awaited.lock().get(&token).filter(|it| it.peer == peer).map(|it| it.assignment.clone());
        stream.send(&assignment.is_some()).await.over_net()?;
        match assignment {
            Some(assignment) => stream.send_blob(assignment.as_bytes()).await.over_net(),
            None => Ok(()),
        }
    }

    /// A result is acknowledged only once it is in the ledger, so the broker keeps it until then.
    pub(super) async fn receive(
        &self,
        peer: PeerId,
        key: PublicKey,
        token: Token,
        signature: &[u8],
        stream: &mut Stream,
    ) -> Result<()> {
        let ended = |state: &State| match state.fleet.leases.get(&token) {
            Some((holder, _)) => (*holder != peer).then_some(Receipt::Stale),
            None => Some(if state.fleet.fulfilled.contains(&token) { Receipt::Recorded } else { Receipt::Stale }),
        };
        let awaited =
            self.awaited.lock().get(&token).filter(|it| it.peer == peer).map(|it| (it.result.clone(), it.largest));
        let turn = awaited.and_then(|(result, largest)| Some((result.try_lock_owned().ok()?, largest)));
        let Some((mut result, largest)) = turn else {
            return stream.send(&Some(self.journal.read(ended).unwrap_or(Receipt::Later))).await.over_net();
        };
        stream.send(&None::<Receipt>).await.over_net()?;
        let read = match stream.receive_blob(largest).await {
            Ok(blob) => read(&blob, key, token, signature),
            Err(why @ ascender_net::Error::BlobTooLarge { .. }) => Err(format!("{why} (limits.diff_bytes)")),
            Err(why) => return Err(why).over_net(),
        };
        // What cannot be read ends the lease as well, and is held against the broker and not the goal.
        let handed_back = |why: &String| {
            let unsigned =
                Signed { key: key.to_string(), token, submission: Digest::default(), signature: String::new() };
            (
                Submission { refusal: Some(format!("its submission was refused: {why}")), ..Submission::default() },
                unsigned,
            )
        };
        let refusal = read.as_ref().err().cloned();
        result
            .take()
            .into_iter()
            .zip([read.unwrap_or_else(|why| handed_back(&why))])
            .for_each(|(waiter, read)| _ = waiter.send(read));
        let receipt = timeout(self.lease, self.journal.until(ended)).await.unwrap_or(Receipt::Later);
        stream.send(&refusal.map_or(receipt, Receipt::Refused)).await.over_net()
    }
}

/// The bytes are checked as they came, before they are parsed.
fn read(blob: &[u8], key: PublicKey, token: Token, signature: &[u8]) -> Result<Submitted, String> {
    let submission = Digest::of(blob);
    if !signature.try_into().is_ok_and(|it| key.signed(wire::SUBMISSION, &wire::statement(token, submission), &it)) {
        return Err("its signature is wrong".into());
    }
    let parsed = serde_json::from_slice(blob).map_err(|_| "it is malformed")?;
    Ok((parsed, Signed { key: key.to_string(), token, submission, signature: hex::encode(signature) }))
}

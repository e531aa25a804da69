//! The stream on which a broker or a verifier says what it can take and what it holds, and hears what is for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ascender_actors::model::{Event, Offer, PeerId, Result, Token};
use ascender_net::{Link, Stream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::desk::Worker;
use super::wire::{Order, Report};
use super::{Desk, OverNet};
use crate::node::request::label;

/// An offer is written to the ledger, so a peer cannot change it more often.
const OFFER_EVERY: Duration = Duration::from_millis(500);
const MOST_SLOTS: u32 = 128;
const MOST_LABELS: usize = 32;
const MOST_HELD: usize = 1_024;

impl Desk {
    pub(super) async fn supervise(&self, peer: PeerId, link: &Link, mut stream: Stream) -> Result<()> {
        let (session, bell, load) = (self.next_serial(), Arc::new(Notify::new()), Arc::new(()));
        let worker = Worker { session, link: link.clone(), bell: bell.clone(), load: load.clone() };
        // After a restart or a new address, its old link may not have timed out yet.
        self.workers
            .lock()
            .insert(peer, worker)
            .into_iter()
            .for_each(|old| old.link.close("this machine has connected again"));
        let outcome = self.converse(peer, &mut stream, &bell, &load).await;
        let was_current =
            self.workers.lock().extract_if(|id, worker| (*id, worker.session) == (peer, session)).count() > 0;
        if was_current {
            self.journal.commit(vec![Event::PeerOffered { peer, offer: None }]).await?;
        }
        outcome
    }

    async fn converse(&self, peer: PeerId, stream: &mut Stream, bell: &Notify, load: &Arc<()>) -> Result<()> {
        let (mut announced, mut recorded, mut latest, mut next_offer) = (BTreeSet::new(), None, None, Instant::now());
        loop {
            let mut orders = Vec::new();
            tokio::select! {
                report = stream.receive() => {
                    let Report { slots, labels, mut holding } = report.over_net()?;
                    holding.truncate(MOST_HELD);
                    orders.extend(self.renew(peer, &holding).into_iter().map(Order::Drop));
                    let labels = labels.iter().filter_map(|it| label(it).ok()).take(MOST_LABELS).collect();
                    latest = Some(Offer { slots: slots.min(MOST_SLOTS), labels });
                }
                () = sleep_until(next_offer), if latest != recorded => {
                    self.journal.commit(vec![Event::PeerOffered { peer, offer: latest.clone() }]).await?;
                    (recorded, next_offer) = (latest.clone(), Instant::now() + OFFER_EVERY);
                }
                () = bell.notified() => {}
            }
            let awaited: BTreeSet<_> =
                self.awaited.lock().iter().filter(|(_, it)| it.peer == peer).map(|(token, _)| *token).collect();
            orders.extend(awaited.difference(&announced).copied().map(Order::Work));
            announced = awaited;
            let is_drained = self.journal.read(|state| {
                state.fleet.peers.get(&peer).is_some_and(|it| it.draining)
                    && state.fleet.leases.values().all(|(holder, _)| *holder != peer)
            });
            // The desk and this stream hold the other two.
            orders.extend((is_drained && Arc::strong_count(load) <= 2).then_some(Order::Leave));
            for order in orders {
                stream.send(&order).await.over_net()?;
            }
        }
    }

    /// Returns those that are not its own any more.
    fn renew(&self, peer: PeerId, holding: &[Token]) -> Vec<Token> {
        let mut awaited = self.awaited.lock();
        for token in holding {
            awaited.get_mut(token).filter(|it| it.peer == peer).into_iter().for_each(|it| it.heard = Instant::now());
        }
        drop(awaited);
        self.journal.read(|state| {
            let is_stale = |token: &Token| match state.fleet.leases.get(token) {
                Some((holder, _)) => *holder != peer,
                None => !state.fleet.fulfilled.contains(token),
            };
            holding.iter().copied().filter(is_stale).collect()
        })
    }
}

//! Takes each incoming connection from its first packet to its admission, in bounded memory.

use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;

use quinn::{Connecting, Connection, Endpoint, Incoming};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::crowd::{Crowd, host};
use crate::lobby::{Lobby, Seat};
use crate::{Limits, Link, quic, tls};

/// How many first packets may wait to be sorted.
pub(crate) const BACKLOG: usize = 1024;

#[derive(Debug)]
pub(crate) struct Door {
    pub endpoint: Endpoint,
    version: u32,
    limits: Limits,
    handshakes: Lobby,
    unadmitted: Lobby,
    /// Cloned for each admitted link, to count them.
    admitted: Arc<()>,
}

impl Door {
    pub fn new(endpoint: Endpoint, version: u32, limits: Limits) -> Self {
        let (handshakes, unadmitted) = (Lobby::new(limits.handshakes), Lobby::new(limits.unadmitted));
        Self { endpoint, version, limits, handshakes, unadmitted, admitted: Arc::default() }
    }

    /// Sorting first packets is cheap and a handshake is not, so all that have arrived are sorted before the next
    /// handshake is chosen. In order of arrival, an honest peer would wait behind the whole of a flood.
    pub async fn answer(self: Arc<Self>, links: mpsc::Sender<Link>) {
        let (mut waiting, mut sorted) = (Crowd::new(self.limits.handshakes), 0);
        loop {
            tokio::select! {
                biased;
                incoming = self.endpoint.accept(), if sorted < BACKLOG || waiting.is_empty() => {
                    let Some(incoming) = incoming else { return };
                    sorted = BACKLOG.min(sorted + 1);
                    if !incoming.remote_address_validated() {
                        // A forged source address cannot answer, so it never gets a seat or costs a signature.
                        let _ = incoming.retry();
                    } else if self.has_room_for(incoming.remote_address()) {
                        // Any that is dropped, here or from the crowd, is refused.
                        waiting.push(incoming.remote_address(), incoming);
                    }
                    tokio::task::coop::consume_budget().await;
                }
                () = ready(()), if !waiting.is_empty() => {
                    sorted = 0;
                    let next = waiting.pop().filter(|incoming| self.has_room_for(incoming.remote_address()));
                    if let Some(Ok(connecting)) = next.map(Incoming::accept) {
                        let seat = self.handshakes.enter(connecting.remote_address());
                        tokio::spawn(self.clone().attend(connecting, seat, links.clone()));
                    }
                    // Let admitted links run between one handshake's arithmetic and the next.
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    /// A displaced connection stays in memory for some round trips, so seats alone do not bound a flood. As those
    /// pile up, refuse the sockets that have a seat already, then the hosts that do, and only then everyone.
    fn has_room_for(&self, from: SocketAddr) -> bool {
        let strangers = self.endpoint.open_connections().saturating_sub(Arc::strong_count(&self.admitted) - 1);
        let seated = |same: &dyn Fn(SocketAddr) -> bool| self.handshakes.count(same) + self.unadmitted.count(same);
        match strangers / (self.limits.handshakes + self.limits.unadmitted) {
            0 => true,
            1 => seated(&|other| other == from) == 0,
            2 => seated(&|other| host(other) == host(from)) == 0,
            _ => false,
        }
    }

    async fn attend(self: Arc<Self>, connecting: Connecting, mut seat: Seat, links: mpsc::Sender<Link>) {
        let from = connecting.remote_address();
        let connection = tokio::select! {
            biased;
            greeted = timeout(self.limits.handshake_timeout, self.greet(connecting)) => greeted.ok().flatten(),
            () = seat.displaced() => None,
        };
        let Some(connection) = connection else { return };
        drop(seat);

        let (admission, mut admitted) = watch::channel(false);
        let Ok(link) = Link::new(connection.clone(), self.limits, admission) else { return };
        let mut seat = self.unadmitted.enter(from);
        let verdict = async { links.send(link).await.is_ok() && admitted.wait_for(|admitted| *admitted).await.is_ok() };
        tokio::select! {
            biased;
            is_admitted = verdict => if !is_admitted { return },
            _ = connection.closed() => return,
            () = seat.displaced() => return connection.close(quic::BUSY, b""),
            () = sleep(self.limits.admission_timeout) => return connection.close(quic::NOT_ADMITTED, b""),
        }
        drop((seat, links));

        let _counted = self.admitted.clone();
        tokio::select! {
            _ = connection.closed() => {}
            // Ends when the application drops the link, which this task must not keep open.
            _ = admitted.wait_for(|_| false) => {}
        }
    }

    /// Completes the handshake and tells the dialer this side's version, on a stream so that it survives loss.
    async fn greet(&self, connecting: Connecting) -> Option<Connection> {
        let connection = connecting.await.ok()?;
        connection.open_uni().await.ok()?.write_all(&self.version.to_be_bytes()).await.ok()?;
        if tls::versions_agree(&connection) {
            return Some(connection);
        }
        connection.closed().await;
        None
    }

    /// How many handshakes are in progress, and how many links wait to be admitted.
    #[cfg(test)]
    pub fn strangers(&self) -> (usize, usize) {
        (self.handshakes.count(|_| true), self.unadmitted.count(|_| true))
    }
}

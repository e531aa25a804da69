use std::net::SocketAddr;
use std::sync::Arc;

use quinn::{Connecting, Connection, Endpoint};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::lobby::{Lobby, Seat, host};
use crate::tls::{self, Credentials};
use crate::{Error, Identity, Limits, Link, Result, address, quic};

/// Shakes hands with any key, in the background. Dropping it closes all its links.
#[derive(Debug)]
pub struct Listener {
    door: Arc<Door>,
    address: SocketAddr,
    links: Mutex<mpsc::Receiver<Link>>,
}

/// Takes each connection from its first packet to its admission.
#[derive(Debug)]
struct Door {
    endpoint: Endpoint,
    version: u32,
    limits: Limits,
    handshakes: Lobby,
    unadmitted: Lobby,
    /// Cloned for each admitted link, to count them.
    admitted: Arc<()>,
}

impl Listener {
    /// Call it within a tokio runtime. `[::]` listens on IPv4 as well.
    pub fn bind(identity: &Identity, address: SocketAddr, version: u32, limits: Limits) -> Result<Self> {
        Self::presenting(&Credentials::new(identity, version)?, address, limits)
    }

    pub(crate) fn presenting(credentials: &Credentials, address: SocketAddr, limits: Limits) -> Result<Self> {
        limits.check()?;
        let mut transport = quic::transport(&limits)?;
        transport
            .receive_window(quic::UNADMITTED_WINDOW.into())
            .max_concurrent_bidi_streams(limits.streams.min(2).into());
        let mut config = quinn::ServerConfig::with_crypto(Arc::new(credentials.server()?));
        config.transport_config(Arc::new(transport));
        config.max_incoming(1024).incoming_buffer_size(16 << 10).incoming_buffer_size_total(1 << 20);
        let endpoint = quic::endpoint(address, Some(config))?;
        let address = endpoint.local_addr().map_err(Error::setup)?;
        let (handshakes, unadmitted) = (Lobby::new(limits.handshakes), Lobby::new(limits.unadmitted));
        let version = credentials.version;
        let door = Arc::new(Door { endpoint, version, limits, handshakes, unadmitted, admitted: Arc::default() });
        let (sender, links) = mpsc::channel(1);
        tokio::spawn(door.clone().answer(sender));
        Ok(Self { door, address, links: Mutex::new(links) })
    }

    pub fn local_address(&self) -> SocketAddr {
        self.address
    }

    /// Where others may reach it: the bound address, or for a wildcard this machine's own, loopback last.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>> {
        address::dialable(self.address)
    }

    /// The next link, of any key, which lasts only if [admitted](Link::admit). `None` after `shut_down`. Safe to cancel.
    pub async fn accept(&self) -> Option<Link> {
        self.links.lock().await.recv().await
    }

    /// Closes every link with `reason`, and waits up to a second for the peers to be told.
    pub async fn shut_down(&self, reason: &str) {
        quic::shut_down(&self.door.endpoint, reason).await;
    }

    /// How many handshakes are in progress, and how many links wait to be admitted.
    #[cfg(test)]
    pub(crate) fn strangers(&self) -> (usize, usize) {
        (self.door.handshakes.count(|_| true), self.door.unadmitted.count(|_| true))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.door.endpoint.close(quic::BY_APPLICATION, b"");
    }
}

impl Door {
    async fn answer(self: Arc<Self>, links: mpsc::Sender<Link>) {
        while let Some(incoming) = self.endpoint.accept().await {
            let from = incoming.remote_address();
            if !incoming.remote_address_validated() {
                // A forged source address cannot answer, so it never gets a seat or costs a signature.
                let _ = incoming.retry();
            } else if !self.has_room_for(from) {
                incoming.refuse();
            } else if let Ok(connecting) = incoming.accept() {
                tokio::spawn(self.clone().attend(connecting, self.handshakes.enter(from), links.clone()));
                // Let admitted links run between one handshake's arithmetic and the next.
                tokio::task::yield_now().await;
            }
            tokio::task::coop::consume_budget().await;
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
}

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

use crate::door::{BACKLOG, Door};
use crate::tls::Credentials;
use crate::{Error, Identity, Limits, Link, Result, address, quic};

/// Shakes hands with any key, in the background. Dropping it closes all its links.
#[derive(Debug)]
pub struct Listener {
    door: Arc<Door>,
    address: SocketAddr,
    links: Mutex<mpsc::Receiver<Link>>,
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
        config
            .max_incoming(BACKLOG + limits.handshakes)
            .incoming_buffer_size(16 << 10)
            .incoming_buffer_size_total(1 << 20);
        let endpoint = quic::endpoint(address, Some(config))?;
        let address = endpoint.local_addr().map_err(Error::setup)?;
        let door = Arc::new(Door::new(endpoint, credentials.version, limits));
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

    #[cfg(test)]
    pub(crate) fn strangers(&self) -> (usize, usize) {
        self.door.strangers()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.door.endpoint.close(quic::BY_APPLICATION, b"");
    }
}

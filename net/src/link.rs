use std::net::SocketAddr;
use std::sync::Arc;

use quinn::Connection;
use tokio::sync::watch;

use crate::error::printable;
use crate::quic::{self, link_error};
use crate::{Binding, Error, Limits, PublicKey, Result, Stream, address, tls};

/// A connection to a peer that has proved its key. It closes when the last clone and the last stream are dropped.
#[derive(Debug, Clone)]
pub struct Link(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    connection: Connection,
    peer: PublicKey,
    binding: Binding,
    limits: Limits,
    admitted: watch::Sender<bool>,
}

impl Link {
    pub(crate) fn new(connection: Connection, limits: Limits, admitted: watch::Sender<bool>) -> Result<Self> {
        let peer = tls::peer(&connection).ok_or(Error::InvalidKey)?;
        let mut binding = Binding([0; 32]);
        connection
            .export_keying_material(&mut binding.0, b"EXPORTER-ascender-binding", b"")
            .map_err(|_| Error::setup("TLS exports no keying material"))?;
        Ok(Self(Arc::new(Shared { connection, peer, binding, limits, admitted })))
    }

    pub fn peer(&self) -> PublicKey {
        self.0.peer
    }

    pub fn remote_address(&self) -> SocketAddr {
        address::canonical(self.0.connection.remote_address())
    }

    pub fn binding(&self) -> Binding {
        self.0.binding
    }

    /// Lifts the limits on a stranger: two streams, 16 KiB of window and of frame, the admission timeout, and being
    /// closed to make room for other strangers. A link that this side dialled starts out admitted.
    pub fn admit(&self) {
        self.0.admitted.send_replace(true);
        self.0.connection.set_receive_window(quic::WINDOW.into());
        self.0.connection.set_max_concurrent_bi_streams(self.0.limits.streams.into());
    }

    /// The peer's `accept` sees the stream only once something has been sent on it.
    pub async fn open(&self) -> Result<Stream> {
        Ok(Stream::new(self.clone(), self.0.connection.open_bi().await.map_err(link_error)?))
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> Result<Stream> {
        self.check_not_cut()?;
        Ok(Stream::new(self.clone(), self.0.connection.accept_bi().await.map_err(link_error)?))
    }

    /// Cuts the link at once; the peer reads the first 200 characters of `reason` as [`Error::Closed`].
    ///
    /// Unsent data is discarded, and if the closing packet is lost the peer sees [`Error::Lost`] instead. Send what
    /// must arrive as a message, and [`Stream::finish`] first.
    pub fn close(&self, reason: &str) {
        self.0.connection.close(quic::BY_APPLICATION, printable(reason).as_bytes());
    }

    /// Waits for the link to end, and says why it did.
    pub async fn closed(&self) -> Error {
        link_error(self.0.connection.closed().await)
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(crate) fn receive_limit(&self) -> usize {
        let limit = self.0.limits.frame_bytes;
        if *self.0.admitted.borrow() { limit } else { limit.min(quic::UNADMITTED_WINDOW as usize) }
    }

    /// QUIC keeps what arrived before a link was closed. A peer that this side cut off must not be heard again.
    pub(crate) fn check_not_cut(&self) -> Result<()> {
        match self.0.connection.close_reason() {
            Some(quinn::ConnectionError::LocallyClosed) => Err(Error::ClosedHere),
            _ => Ok(()),
        }
    }

    #[cfg(test)]
    pub(crate) fn connection(&self) -> &Connection {
        &self.0.connection
    }
}

//! How quinn is set up, and what its errors mean here.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use quinn::{ConnectionError, Endpoint, ReadError, TransportConfig, TransportErrorCode, VarInt, WriteError};
use socket2::{Domain, Socket, Type};

use crate::error::printable;
use crate::{Error, Limits, Result};

/// Why a link was closed. quinn itself uses 0, for a link that was dropped.
pub(crate) const BY_APPLICATION: VarInt = VarInt::from_u32(0);
pub(crate) const BUSY: VarInt = VarInt::from_u32(1);
pub(crate) const NOT_ADMITTED: VarInt = VarInt::from_u32(2);

/// The most that a peer can make this side buffer for one link, before and after it is admitted.
pub(crate) const UNADMITTED_WINDOW: u32 = 16 << 10;
pub(crate) const WINDOW: u32 = 4 << 20;

/// The settings of an admitted link.
pub(crate) fn transport(limits: &Limits) -> Result<TransportConfig> {
    let mut transport = TransportConfig::default();
    transport
        .max_idle_timeout(Some(limits.idle_timeout.try_into().map_err(Error::setup)?))
        .keep_alive_interval(Some(limits.idle_timeout / 5))
        // The default of 333 ms makes each lost handshake packet cost a second.
        .initial_rtt(Duration::from_millis(100))
        .max_concurrent_bidi_streams(limits.streams.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        // A fraction of the link's, so that a few unread streams do not stall the others.
        .stream_receive_window((WINDOW / 8).into())
        .receive_window(WINDOW.into())
        .send_window(WINDOW.into());
    Ok(transport)
}

pub(crate) fn endpoint(address: SocketAddr, server: Option<quinn::ServerConfig>) -> Result<Endpoint> {
    tokio::runtime::Handle::try_current().map_err(Error::setup)?;
    let bind = || {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        // Both are wishes: `[::]` serves IPv4 too, and a burst from many peers fits in the kernel's queue.
        let _ = socket.set_only_v6(false);
        let _ = socket.set_recv_buffer_size(4 << 20);
        socket.bind(&address.into())?;
        Endpoint::new(quinn::EndpointConfig::default(), server, socket.into(), Arc::new(quinn::TokioRuntime))
    };
    bind().map_err(|error| Error::Bind { address, kind: error.kind(), cause: error.to_string() })
}

/// Closes every link, and gives the news a moment to leave before the process does.
pub(crate) async fn shut_down(endpoint: &Endpoint, reason: &str) {
    endpoint.close(BY_APPLICATION, printable(reason).as_bytes());
    let _ = tokio::time::timeout(Duration::from_secs(1), endpoint.wait_idle()).await;
}

pub(crate) fn link_error(error: ConnectionError) -> Error {
    match error {
        ConnectionError::ApplicationClosed(close) => match close.error_code {
            BUSY => Error::Busy,
            NOT_ADMITTED => Error::NotAdmitted,
            _ => Error::Closed { reason: printable(&String::from_utf8_lossy(&close.reason)) },
        },
        // A handshake that was refused, or dropped to make room.
        ConnectionError::ConnectionClosed(close)
            if [TransportErrorCode::CONNECTION_REFUSED, TransportErrorCode::APPLICATION_ERROR]
                .contains(&close.error_code) =>
        {
            Error::Busy
        }
        ConnectionError::LocallyClosed => Error::ClosedHere,
        ConnectionError::TimedOut => Error::Lost("the peer stopped answering".into()),
        other => Error::Lost(printable(&other.to_string())),
    }
}

pub(crate) fn stream_error(error: io::Error) -> Error {
    match error.get_ref().map(|cause| (cause.downcast_ref(), cause.downcast_ref())) {
        Some((Some(ReadError::ConnectionLost(cause)), _) | (_, Some(WriteError::ConnectionLost(cause)))) => {
            link_error(cause.clone())
        }
        _ => Error::Abandoned,
    }
}

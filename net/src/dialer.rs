use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use quinn::{ClientConfig, ConnectionError, Endpoint, TransportErrorCode};
use rustls::AlertDescription;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::quic::{self, link_error};
use crate::tls::{self, Credentials};
use crate::{Error, Identity, Limits, Link, PublicKey, Result, address};

/// How far ahead of the next each address starts, so that the listener seldom sees one dial twice.
const HEAD_START: Duration = Duration::from_millis(100);
const MAX_ATTEMPTS: u32 = 64;

/// Makes links, all from one UDP socket for each address family, bound when first needed. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Dialer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    credentials: Credentials,
    limits: Limits,
    /// IPv4, then IPv6.
    endpoints: Mutex<[Option<Endpoint>; 2]>,
}

impl Dialer {
    pub fn new(identity: &Identity, version: u32, limits: Limits) -> Result<Self> {
        Self::presenting(Credentials::new(identity, version)?, limits)
    }

    pub(crate) fn presenting(credentials: Credentials, limits: Limits) -> Result<Self> {
        limits.check()?;
        Ok(Self(Arc::new(Shared { credentials, limits, endpoints: Mutex::default() })))
    }

    /// Races the candidates (`HOST:PORT`, likeliest first) and keeps the first that proves the key `server`.
    ///
    /// A link says nothing of whether the other application will admit this one: wait for its reply. If it closes the
    /// link at once, [`Error::Closed`] may come from here or from the first use.
    pub async fn dial(&self, server: PublicKey, candidates: &[impl ToString]) -> Result<Link> {
        let deadline = Instant::now() + self.0.limits.handshake_timeout;
        let config = self.config(server)?;
        let candidates: Vec<_> = candidates.iter().take(MAX_ATTEMPTS as usize).map(ToString::to_string).collect();
        // Names resolve beside the attempts, so a slow resolver delays no other candidate.
        let mut lookups: JoinSet<_> = candidates.into_iter().map(|text| resolve(text, deadline)).collect();
        let (mut attempts, mut tried, mut failures) = (JoinSet::new(), Vec::new(), Vec::new());
        loop {
            tokio::select! {
                Some(Ok(lookup)) = lookups.join_next() => match lookup {
                    Ok(addresses) => for address in addresses {
                        if !tried.contains(&address) && tried.len() < MAX_ATTEMPTS as usize {
                            tried.push(address);
                            let delay = HEAD_START * attempts.len() as u32;
                            attempts.spawn(self.clone().attempt(config.clone(), address, delay, deadline));
                        }
                    },
                    Err(failure) => failures.push(failure),
                },
                Some(Ok(outcome)) = attempts.join_next() => match outcome {
                    // These came from the right key, so no other address will say otherwise.
                    Ok(_) | Err(Error::Version { .. } | Error::Closed { .. }) => return outcome,
                    Err(failure) => failures.push(failure),
                },
                else => return Err(most_telling(failures)),
            }
        }
    }

    /// Closes every link with `reason`, and waits briefly for the peers to be told. Call it before exiting.
    pub async fn shut_down(&self, reason: &str) {
        let endpoints = std::mem::take(&mut *self.0.endpoints.lock());
        for endpoint in endpoints.iter().flatten() {
            quic::shut_down(endpoint, reason).await;
        }
    }

    fn config(&self, server: PublicKey) -> Result<ClientConfig> {
        let mut transport = quic::transport(&self.0.limits)?;
        // For the listener's greeting.
        transport.max_concurrent_uni_streams(1u32.into());
        let mut config = ClientConfig::new(Arc::new(self.0.credentials.client(server)?));
        config.transport_config(Arc::new(transport));
        Ok(config)
    }

    fn endpoint(&self, to: SocketAddr) -> Result<Endpoint> {
        let wildcard: IpAddr = if to.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        match &mut self.0.endpoints.lock()[usize::from(to.is_ipv6())] {
            Some(endpoint) => Ok(endpoint.clone()),
            unbound => Ok(unbound.insert(quic::endpoint((wildcard, 0).into(), None)?).clone()),
        }
    }

    /// Keeps trying a busy listener until the deadline.
    async fn attempt(self, config: ClientConfig, to: SocketAddr, delay: Duration, deadline: Instant) -> Result<Link> {
        let busy = AtomicBool::new(false);
        let persist = async |delay: Duration| {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            loop {
                match self.connect(config.clone(), to).await {
                    Err(Error::Busy) => busy.store(true, Ordering::Relaxed),
                    outcome => return outcome,
                }
                // At random, so that a crowd that was turned away together does not return together.
                sleep(Duration::from_millis(100 + u64::from(getrandom::u32().unwrap_or(0) % 400))).await;
            }
        };
        // A handshake waits twice as long after each loss, so a fresh one soon overtakes an unlucky one.
        let stalled = self.0.limits.handshake_timeout / 4;
        tokio::select! {
            outcome = persist(delay) => outcome,
            outcome = persist(delay + stalled) => outcome,
            outcome = persist(delay + stalled * 2) => outcome,
            () = sleep_until(deadline) => Err(match busy.load(Ordering::Relaxed) {
                true => Error::Busy,
                false => Error::Unreachable(format!("no answer from {to}")),
            }),
        }
    }

    async fn connect(&self, config: ClientConfig, to: SocketAddr) -> Result<Link> {
        let failed = |error| handshake_error(error, to);
        let connecting = self.endpoint(to)?.connect_with(config, to, "ascender");
        let connection = connecting.map_err(|error| Error::Unreachable(format!("{to}: {error}")))?.await;
        let connection = connection.map_err(|error| match failed(error) {
            // No key is proved yet, so these are not the peer's words.
            Error::Closed { .. } => Error::Busy,
            other => other,
        })?;
        // The dialer's handshake ends before the listener has judged it. The greeting comes after.
        let mut theirs = [0; 4];
        let mut greeting = connection.accept_uni().await.map_err(failed)?;
        greeting
            .read_exact(&mut theirs)
            .await
            .map_err(|_| connection.close_reason().map_or(Error::Truncated, failed))?;
        if !tls::versions_agree(&connection) {
            return Err(Error::Version { ours: self.0.credentials.version, theirs: u32::from_be_bytes(theirs) });
        }
        Link::new(connection, self.0.limits, watch::Sender::new(true))
    }
}

fn handshake_error(error: ConnectionError, address: SocketAddr) -> Error {
    let refused_here = TransportErrorCode::crypto(AlertDescription::AccessDenied.into());
    match error {
        ConnectionError::TransportError(error) if error.code == refused_here => Error::WrongKey { address },
        // The listener dropped the handshake to make room, and the packet that said so was lost.
        ConnectionError::Reset => Error::Busy,
        other => match link_error(other) {
            Error::Lost(cause) => Error::Unreachable(format!("{address}: {cause}")),
            other => other,
        },
    }
}

async fn resolve(text: String, deadline: Instant) -> Result<Vec<SocketAddr>> {
    address::check(&text)?;
    match timeout_at(deadline, tokio::net::lookup_host(&text)).await {
        Ok(Ok(addresses)) => Ok(addresses.map(address::canonical).collect()),
        Ok(Err(error)) => Err(Error::Unreachable(format!("{text}: {error}"))),
        Err(_) => Err(Error::Unreachable(format!("{text}: the name did not resolve in time"))),
    }
}

/// An answer says more than silence. Without one, say what happened at each address.
fn most_telling(failures: Vec<Error>) -> Error {
    let busy = failures.iter().find(|failure| matches!(failure, Error::Busy));
    let answer = busy.or_else(|| failures.iter().find(|failure| matches!(failure, Error::WrongKey { .. })));
    let describe = |failure: &Error| match failure {
        Error::Unreachable(cause) => cause.clone(),
        other => other.to_string(),
    };
    match (answer, &failures[..]) {
        (Some(failure), _) | (None, [failure]) => failure.clone(),
        (None, []) => Error::Unreachable("no address is known for it".into()),
        (None, _) => Error::Unreachable(failures.iter().map(describe).collect::<Vec<_>>().join("; ")),
    }
}

//! Finding a listener on the local network by mDNS. Anyone there can forge a record, so an address is only a hint:
//! dialling it checks the key. These functions block, and each has sockets and a thread only while it is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::time::{Duration, Instant};

use mdns_sd::{IfKind, ResolvedService, ScopedIp, ServiceDaemon, ServiceEvent, ServiceInfo};

use crate::{Error, PublicKey, Result};

const SERVICE: &str = "_ascender._udp.local.";
const KEY: &str = "key";
const MAX_RECORDS: usize = 1024;
const MAX_ADDRESSES: usize = 16;

/// Says goodbye when dropped.
#[must_use = "the advertisement ends when this is dropped"]
pub struct Advertisement {
    _daemon: Option<Daemon>,
}

/// Announces a listener where it can be reached: nowhere if `bound` is loopback, on one interface if it is a specific
/// address, and for a wildcard on every interface of its family (both for `::`), following their addresses.
pub fn advertise(key: PublicKey, port: u16, bound: IpAddr) -> Result<Advertisement> {
    let bound = bound.to_canonical();
    if bound.is_loopback() {
        return Ok(Advertisement { _daemon: None });
    }
    let daemon = Daemon::start()?;
    if !bound.is_unspecified() {
        daemon.0.disable_interface(IfKind::All).map_err(failed)?;
        daemon.0.enable_interface(IfKind::Addr(bound)).map_err(failed)?;
    } else if bound.is_ipv4() {
        daemon.0.disable_interface(IfKind::IPv6).map_err(failed)?;
    }
    daemon.0.register(record(key, port, bound)?).map_err(failed)?;
    Ok(Advertisement { _daemon: Some(daemon) })
}

/// Every listener heard within `timeout`, in order of key.
pub fn browse(timeout: Duration) -> Result<Vec<(PublicKey, Vec<SocketAddr>)>> {
    Ok(listen(None, timeout)?.into_iter().map(|(key, addresses)| (key, Vec::from_iter(addresses))).collect())
}

/// The first addresses heard for `key`, or none after `timeout`.
pub fn find(key: PublicKey, timeout: Duration) -> Result<Vec<SocketAddr>> {
    Ok(listen(Some(key), timeout)?.into_values().flatten().collect())
}

/// Named after the key alone. A label holds 63 bytes, so the whole key goes in the text record.
fn record(key: PublicKey, port: u16, bound: IpAddr) -> Result<ServiceInfo> {
    let name = format!("ascender-{key:.24}");
    let addresses = if bound.is_unspecified() { &[][..] } else { &[bound] };
    let text = [(KEY, key.to_string())];
    let record =
        ServiceInfo::new(SERVICE, &name, &format!("{name}.local."), addresses, port, &text[..]).map_err(failed)?;
    Ok(if bound.is_unspecified() { record.enable_addr_auto() } else { record })
}

fn listen(wanted: Option<PublicKey>, timeout: Duration) -> Result<BTreeMap<PublicKey, BTreeSet<SocketAddr>>> {
    let began = Instant::now();
    let daemon = Daemon::start()?;
    // Dropped before the daemon, which could otherwise wait for room in this channel instead of stopping.
    let events = daemon.0.browse(SERVICE).map_err(failed)?;
    let mut records = BTreeMap::new();
    while let Some(left) = timeout.checked_sub(began.elapsed()) {
        match events.recv_timeout(left.min(Duration::from_secs(60))) {
            Ok(ServiceEvent::ServiceResolved(service)) if records.len() < MAX_RECORDS => {
                let hint = hint(&service).filter(|(key, _)| wanted.is_none_or(|wanted| wanted == *key));
                records.extend(hint.map(|hint| (service.fullname, hint)));
            }
            Ok(ServiceEvent::ServiceRemoved(_, name)) => drop(records.remove(&name)),
            Err(_) if events.is_disconnected() => return Err(failed("its thread stopped")),
            _ => {}
        }
        if wanted.is_some() && !records.is_empty() && events.is_empty() {
            break;
        }
    }
    let mut listeners = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, addresses) in records.into_values() {
        listeners.entry(key).or_default().extend(addresses);
    }
    Ok(listeners)
}

fn hint(service: &ResolvedService) -> Option<(PublicKey, Vec<SocketAddr>)> {
    let key = service.get_property_val_str(KEY)?.parse().ok()?;
    let addresses = service.addresses.iter().map(|ip| match ip {
        ScopedIp::V6(ip) if ip.addr().is_unicast_link_local() => {
            SocketAddrV6::new(*ip.addr(), service.port, 0, ip.scope_id().index).into()
        }
        _ => SocketAddr::new(ip.to_ip_addr().to_canonical(), service.port),
    });
    // A stranger's record must not aim this machine at its own loopback, or at a group.
    let elsewhere = |ip: IpAddr| !(ip.is_loopback() || ip.is_unspecified() || ip.is_multicast());
    let addresses: Vec<_> = addresses.filter(|address| elsewhere(address.ip())).take(MAX_ADDRESSES).collect();
    (!addresses.is_empty()).then_some((key, addresses))
}

/// Merely dropping a `ServiceDaemon` would leave its thread running and its records standing.
struct Daemon(ServiceDaemon);

impl Daemon {
    fn start() -> Result<Self> {
        let daemon = Self(ServiceDaemon::new().map_err(failed)?);
        daemon.0.disable_interface(vec![IfKind::LoopbackV4, IfKind::LoopbackV6]).map_err(failed)?;
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(stopped) = self.0.shutdown() {
            let _ = stopped.recv_timeout(Duration::from_secs(1));
        }
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Discovery(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Identity;

    #[test]
    fn a_record_holds_the_key_and_the_address_and_nothing_else() {
        let key = Identity::from_secret(&[1; 32]).public_key();
        let service = record(key, 7, "192.0.2.1".parse().unwrap()).unwrap().as_resolved_service();
        assert_eq!(service.host, "ascender-8a88e3dd7409f195fd52db2d.local.");
        assert_eq!(service.fullname, "ascender-8a88e3dd7409f195fd52db2d._ascender._udp.local.");
        assert_eq!(service.txt_properties.len(), 1);
        assert_eq!(hint(&service), Some((key, vec!["192.0.2.1:7".parse().unwrap()])));
    }

    #[test]
    fn a_record_without_a_key_or_a_usable_address_is_ignored() {
        let key = Identity::from_secret(&[1; 32]).public_key().to_string();
        for (key, ip) in
            [("nonsense", "192.0.2.1"), (&key, "127.0.0.1"), (&key, "::ffff:127.0.0.1"), (&key, "224.0.0.1")]
        {
            let record = ServiceInfo::new(SERVICE, "a", "a.local.", ip, 7, &[(KEY, key)][..]).unwrap();
            assert_eq!(hint(&record.as_resolved_service()), None, "{key} at {ip}");
        }
    }
}

//! Addresses as people write them, and as others can dial them.

use std::net::{IpAddr, SocketAddr};

use crate::error::printable;
use crate::{Error, Result};

/// Accepts `HOST:PORT`, without looking the name up.
pub(crate) fn check(address: &str) -> Result<()> {
    let is_name = |host: &str| {
        (1..=253).contains(&host.len()) && host.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c))
    };
    let valid = address.len() <= 260
        && address.rsplit_once(':').is_some_and(|(host, port)| {
            port.parse::<u16>().is_ok_and(|port| port != 0) && (is_name(host) || address.parse::<SocketAddr>().is_ok())
        });
    if valid { Ok(()) } else { Err(Error::InvalidAddress(printable(address))) }
}

/// A dual-stack socket reports IPv4 peers in IPv6 form.
pub(crate) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

/// Expands a wildcard to this machine's own addresses: IPv4 first, loopback last.
pub(crate) fn dialable(bound: SocketAddr) -> Result<Vec<SocketAddr>> {
    if !bound.ip().is_unspecified() {
        return Ok(vec![bound]);
    }
    // A link-local IPv6 address means nothing without the other machine's own interface number.
    let usable = |ip: &IpAddr| match ip {
        IpAddr::V4(_) => true,
        IpAddr::V6(ip) => bound.is_ipv6() && !ip.is_unicast_link_local(),
    };
    let interfaces = if_addrs::get_if_addrs().map_err(Error::setup)?;
    let mut ips: Vec<_> = interfaces.iter().map(if_addrs::Interface::ip).filter(usable).collect();
    ips.sort_by_key(|ip| (ip.is_loopback(), *ip));
    ips.dedup();
    Ok(ips.into_iter().map(|ip| SocketAddr::new(ip, bound.port())).collect())
}

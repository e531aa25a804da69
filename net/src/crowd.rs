//! A bounded queue that is fair between sources. Each entry ranks by how many its host has in the queue, then by how
//! many its socket has, so a flood delays and displaces only itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

#[derive(Debug)]
pub(crate) struct Crowd<T> {
    capacity: usize,
    arrivals: u64,
    entries: BTreeMap<u64, (SocketAddr, T)>,
}

impl<T> Crowd<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, arrivals: 0, entries: BTreeMap::new() }
    }

    /// Returns the number of this arrival. If there was no room, the oldest entry of the greediest source is dropped.
    pub fn push(&mut self, from: SocketAddr, entry: T) -> u64 {
        self.arrivals += 1;
        self.entries.insert(self.arrivals, (from, entry));
        if self.entries.len() > self.capacity
            && let Some((_, arrival)) = self.ranks().max_by_key(|&(greed, arrival)| (greed, Reverse(arrival)))
        {
            self.remove(arrival);
        }
        self.arrivals
    }

    /// The oldest entry of the most modest source.
    pub fn pop(&mut self) -> Option<T> {
        let (_, arrival) = self.ranks().min()?;
        self.remove(arrival)
    }

    pub fn remove(&mut self, arrival: u64) -> Option<T> {
        self.entries.remove(&arrival).map(|(_, entry)| entry)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn sources(&self) -> impl Iterator<Item = SocketAddr> {
        self.entries.values().map(|(from, _)| *from)
    }

    fn ranks(&self) -> impl Iterator<Item = ((usize, usize), u64)> {
        let (mut hosts, mut sockets) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        for from in self.sources() {
            *hosts.entry(host(from)).or_default() += 1;
            *sockets.entry(from).or_default() += 1;
        }
        self.entries.iter().map(move |(arrival, (from, _))| ((hosts[&host(*from)], sockets[from]), *arrival))
    }
}

/// One IPv6 host may use any address in its /64.
pub(crate) fn host(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The positions of the arrivals that are served, in the order of their turns.
    fn served(capacity: usize, arrivals: &[&str]) -> Vec<usize> {
        let mut crowd = Crowd::new(capacity);
        for (position, from) in arrivals.iter().enumerate() {
            crowd.push(from.parse().unwrap(), position);
        }
        std::iter::from_fn(|| crowd.pop()).collect()
    }

    #[test]
    fn the_oldest_of_the_greediest_is_displaced() {
        assert_eq!(served(2, &["192.0.2.1:1", "192.0.2.2:1", "192.0.2.3:1"]), [1, 2]);
        assert_eq!(served(2, &["192.0.2.1:1", "192.0.2.2:1", "192.0.2.2:2", "192.0.2.2:3"]), [0, 3]);
        assert_eq!(served(2, &["192.0.2.1:1", "192.0.2.1:2", "192.0.2.1:2", "192.0.2.1:2"]), [0, 3]);
        assert_eq!(served(2, &["[2001:db8:1::1]:1", "[2001:db8::1]:1", "[2001:db8::2]:1"]), [0, 2]);
    }

    #[test]
    fn the_most_modest_is_served_first() {
        assert_eq!(served(9, &["192.0.2.1:1", "192.0.2.1:1", "192.0.2.1:2", "192.0.2.2:1"]), [3, 2, 0, 1]);
    }
}

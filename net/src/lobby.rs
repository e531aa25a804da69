//! A bounded waiting room for strangers. A newcomer always gets a seat: when none is free it takes the oldest of the
//! host that holds the most, and there of the socket that holds the most. A flood therefore displaces only itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Debug)]
pub(crate) struct Lobby {
    capacity: usize,
    seats: Arc<Mutex<Seats>>,
}

#[derive(Debug, Default)]
struct Seats {
    arrivals: u64,
    /// Dropping the sender tells the occupant to leave.
    taken: BTreeMap<u64, (SocketAddr, oneshot::Sender<()>)>,
}

/// Given up on drop.
pub(crate) struct Seat {
    arrival: u64,
    seats: Arc<Mutex<Seats>>,
    notice: oneshot::Receiver<()>,
}

impl Lobby {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, seats: Arc::default() }
    }

    pub fn enter(&self, from: SocketAddr) -> Seat {
        let (sender, notice) = oneshot::channel();
        let mut seats = self.seats.lock();
        seats.arrivals += 1;
        let arrival = seats.arrivals;
        seats.taken.insert(arrival, (from, sender));
        if seats.taken.len() > self.capacity
            && let Some(first) = seats.first_to_go()
        {
            seats.taken.remove(&first);
        }
        Seat { arrival, seats: self.seats.clone(), notice }
    }

    pub fn count(&self, counts: impl Fn(SocketAddr) -> bool) -> usize {
        self.seats.lock().taken.values().filter(|(from, _)| counts(*from)).count()
    }
}

impl Seats {
    fn first_to_go(&self) -> Option<u64> {
        let (mut hosts, mut sockets) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        for (from, _) in self.taken.values() {
            *hosts.entry(host(*from)).or_default() += 1;
            *sockets.entry(*from).or_default() += 1;
        }
        let ranked =
            self.taken.iter().map(|(arrival, (from, _))| (hosts[&host(*from)], sockets[from], Reverse(*arrival)));
        ranked.max().map(|(_, _, Reverse(arrival))| arrival)
    }
}

impl Seat {
    pub async fn displaced(&mut self) {
        let _ = (&mut self.notice).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.lock().taken.remove(&self.arrival);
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

    /// The positions of those who still have a seat after all have arrived.
    fn seated(capacity: usize, arrivals: &[&str]) -> Vec<u64> {
        let lobby = Lobby::new(capacity);
        let seats: Vec<_> = arrivals.iter().map(|from| lobby.enter(from.parse().unwrap())).collect();
        let seated = lobby.seats.lock().taken.keys().copied().collect();
        drop(seats);
        assert_eq!(lobby.count(|_| true), 0);
        seated
    }

    #[test]
    fn the_oldest_of_the_greediest_goes_first() {
        assert_eq!(seated(2, &["192.0.2.1:1", "192.0.2.2:1", "192.0.2.3:1"]), [2, 3]);
        assert_eq!(seated(2, &["192.0.2.1:1", "192.0.2.2:1", "192.0.2.2:2", "192.0.2.2:3"]), [1, 4]);
        assert_eq!(seated(2, &["192.0.2.1:1", "192.0.2.1:2", "192.0.2.1:2", "192.0.2.1:2"]), [1, 4]);
        assert_eq!(seated(2, &["[2001:db8:1::1]:1", "[2001:db8::1]:1", "[2001:db8::2]:1"]), [1, 3]);
    }
}

//! A waiting room for strangers. A newcomer always gets a seat, if need be that of someone who is told to leave.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::crowd::Crowd;

/// Dropping a sender gives its occupant notice.
#[derive(Debug, Clone)]
pub(crate) struct Lobby(Arc<Mutex<Crowd<oneshot::Sender<()>>>>);

/// Given up on drop.
pub(crate) struct Seat {
    lobby: Lobby,
    arrival: u64,
    notice: oneshot::Receiver<()>,
}

impl Lobby {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Crowd::new(capacity))))
    }

    pub fn enter(&self, from: SocketAddr) -> Seat {
        let (sender, notice) = oneshot::channel();
        Seat { lobby: self.clone(), arrival: self.0.lock().push(from, sender), notice }
    }

    pub fn count(&self, counts: impl Fn(SocketAddr) -> bool) -> usize {
        self.0.lock().sources().filter(|from| counts(*from)).count()
    }
}

impl Seat {
    pub async fn displaced(&mut self) {
        let _ = (&mut self.notice).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.lobby.0.lock().remove(self.arrival);
    }
}

//! Carries connections from a port in a sandbox's own network to the same port of the host's loopback.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

/// Open at once, for each port. Each takes two of the owner's threads.
const MOST_CONNECTIONS: usize = 128;

/// Dropping it takes no more connections. Those that are open end with the command that made them.
pub struct Relay(Arc<TcpListener>);

impl Relay {
    pub fn start(listener: TcpListener, port: u16) -> io::Result<Self> {
        let (listener, open) = (Arc::new(listener), Arc::new(()));
        let relay = Self(listener.clone());
        thread::Builder::new().spawn(move || {
            while let Ok((near, _)) = listener.accept() {
                let place = open.clone();
                if Arc::strong_count(&open) <= MOST_CONNECTIONS + 1 {
                    _ = thread::Builder::new().spawn(move || (carry(&near, port), place));
                }
            }
        })?;
        Ok(relay)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        _ = rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both);
    }
}

fn carry(near: &TcpStream, port: u16) -> io::Result<()> {
    let far = &TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    let pour = |mut from: &TcpStream, mut to: &TcpStream| {
        let poured = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        _ = to.shutdown(if poured.is_ok() { Shutdown::Write } else { Shutdown::Both });
    };
    thread::scope(|scope| thread::Builder::new().spawn_scoped(scope, || pour(far, near)).map(|_| pour(near, far)))
}

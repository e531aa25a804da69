//! The one port through which a sealed command reaches its owner.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

/// Below the ports that the kernel hands out, and no well-known server's.
const PRIVATE_PORT: u16 = 21_987;

/// A sandbox's only way out: a TCP port on 127.0.0.1, as commands see it, whose connections the owner accepts.
pub struct Door {
    port: u16,
    serve: Box<dyn Fn(TcpListener) + Send + Sync>,
    /// Keeps the port from going to another of the host's servers while commands may connect to it.
    _held: Option<TcpListener>,
}

impl Door {
    pub fn port(&self) -> u16 {
        self.port
    }

    /// For commands that each have a network of their own, and so a listener of their own.
    pub(super) fn private(serve: Box<dyn Fn(TcpListener) + Send + Sync>) -> Self {
        Self { port: PRIVATE_PORT, serve, _held: None }
    }

    /// For commands that share the host's network.
    pub(super) fn shared(serve: Box<dyn Fn(TcpListener) + Send + Sync>) -> io::Result<Self> {
        let listener = listen(0)?;
        let door = Self { port: listener.local_addr()?.port(), serve, _held: Some(listener.try_clone()?) };
        door.serve(listener);
        Ok(door)
    }

    pub(super) fn serve(&self, listener: TcpListener) {
        (self.serve)(listener);
    }
}

pub fn listen(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

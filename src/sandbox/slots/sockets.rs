//! Gives a command that shares the host's network the effect of a loopback of its own: it can connect to the sockets on
//! which it listens itself, to its door, and to no others. The supervisor makes both calls, on a copy of the caller's
//! socket. Where it cannot have a copy, only the door is left: it connects a socket of its own and hands that over.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use rustix::event::epoll;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::sockopt::{ipv6_v6only, socket_domain};
use rustix::net::{AddressFamily, SocketAddrUnix, connect, getsockname, listen};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::mediator::{Answer, Caller, WORKING_FOLDER};
use crate::sandbox::family::field;
use crate::sandbox::sys;

/// How the supervisor connects for a command.
#[derive(Clone, Copy)]
pub enum Relay {
    Borrowing,
    /// With `guarded`, Landlock covers every kind of connection, so the kernel may decide those not for the door.
    Replacing {
        guarded: bool,
    },
}

pub struct Sockets {
    relay: Relay,
    /// The door, and each forwarded port.
    doors: Vec<SocketAddr>,
    /// Holds each listener without keeping it open, so it lists exactly those that still are.
    open: OwnedFd,
    /// By the number under which `open` lists them.
    listeners: Vec<(u64, Listener)>,
    count: u64,
}

enum Listener {
    Tcp { address: SocketAddr, takes_ipv4: bool },
    Abstract(Vec<u8>),
}

#[derive(Debug, PartialEq)]
enum Address<'a> {
    Tcp(SocketAddr),
    Abstract(&'a [u8]),
    Path(&'a Path),
}

impl Sockets {
    pub fn new(relay: Relay, ports: impl Iterator<Item = u16>) -> io::Result<Self> {
        let doors = ports.map(|port| (Ipv4Addr::LOCALHOST, port).into()).collect();
        Ok(Self { relay, doors, open: epoll::create(epoll::CreateFlags::CLOEXEC)?, listeners: Vec::new(), count: 0 })
    }

    pub fn listen(&mut self, caller: &Caller, fd: u64, backlog: u64) -> io::Result<()> {
        let socket = borrow(caller, fd)?;
        let family = socket_domain(&socket)?;
        if family != AddressFamily::UNIX {
            // A server on every address must not be one for other machines.
            sys::bind_to_loopback(socket.as_fd())?;
        }
        listen(&socket, backlog as i32)?;
        let name = getsockname(&socket)?;
        let listener = if family == AddressFamily::UNIX {
            let name = SocketAddrUnix::try_from(name)?;
            let Some(name) = name.abstract_name() else { return Ok(()) };
            Listener::Abstract(name.into())
        } else {
            let takes_ipv4 = family == AddressFamily::INET || !ipv6_v6only(&socket)?;
            Listener::Tcp { address: name.try_into()?, takes_ipv4 }
        };
        self.forget_closed()?;
        self.count += 1;
        match epoll::add(&self.open, &socket, epoll::EventData::new_u64(self.count), epoll::EventFlags::empty()) {
            Ok(()) => self.listeners.push((self.count, listener)),
            Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub fn connect(&mut self, caller: &Caller, fd: u64, address: u64, length: u64) -> io::Result<Answer> {
        let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
        let bytes = buffer.get_mut(..length as u32 as usize).ok_or(Errno::INVAL)?;
        caller.read(address, bytes)?;
        let address = parse(bytes).ok_or(Errno::AFNOSUPPORT)?;
        let door =
            self.doors.iter().copied().find(|&door| Listener::Tcp { address: door, takes_ipv4: true }.takes(&address));
        match (self.relay, door) {
            (Relay::Borrowing, _) => self.connect_borrowed(caller, fd, address, door.is_some())?,
            (Relay::Replacing { .. }, Some(door)) => {
                let stream = TcpStream::connect(door)?;
                // The options that the caller has set are lost, and this is the one that HTTP clients count on.
                stream.set_nodelay(true)?;
                caller.replace(fd, stream.as_fd())?;
            }
            (Relay::Replacing { guarded: true }, None) => return Ok(Answer::Proceed),
            (Relay::Replacing { guarded: false }, None) => return Err(Errno::ACCESS.into()),
        }
        Ok(Answer::Done)
    }

    fn connect_borrowed(&mut self, caller: &Caller, fd: u64, address: Address, is_door: bool) -> io::Result<()> {
        let socket = borrow(caller, fd)?;
        self.forget_closed()?;
        let is_own = is_door || self.listeners.iter().any(|(_, listener)| listener.takes(&address));
        Ok(match address {
            Address::Path(path) => {
                let target = caller.open(WORKING_FOLDER, path, OFlags::empty())?;
                connect(&socket, &SocketAddrUnix::new(target.path())?)
            }
            Address::Abstract(name) if is_own => connect(&socket, &SocketAddrUnix::new_abstract_name(name)?),
            Address::Tcp(address) if is_own => connect(&socket, &address),
            Address::Tcp(address) if !destination(address).is_loopback() => Err(Errno::NETUNREACH),
            _ => Err(Errno::CONNREFUSED),
        }?)
    }

    /// A port that the command has closed may be a host server's by now.
    fn forget_closed(&mut self) -> io::Result<()> {
        let listing = fs::read_to_string(format!("/proc/self/fdinfo/{}", self.open.as_raw_fd()))?;
        let numbers = listing.split("data:").skip(1).filter_map(|rest| rest.split_whitespace().next());
        let open: Vec<_> = numbers.filter_map(|number| u64::from_str_radix(number, 16).ok()).collect();
        self.listeners.retain(|(number, _)| open.contains(number));
        Ok(())
    }
}

impl Listener {
    fn takes(&self, wanted: &Address) -> bool {
        match (self, wanted) {
            (Self::Abstract(name), Address::Abstract(wanted)) => name == wanted,
            (&Self::Tcp { address, takes_ipv4 }, &Address::Tcp(wanted)) => {
                let (own, ip) = (address.ip().to_canonical(), destination(wanted));
                let takes_family = if ip.is_ipv4() { takes_ipv4 } else { own.is_ipv6() };
                address.port() == wanted.port()
                    && ip.is_loopback()
                    && (own == ip || own.is_unspecified() && takes_family)
            }
            _ => false,
        }
    }
}

/// Where the kernel sends a connection to this address.
fn destination(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    }
}

fn parse(bytes: &[u8]) -> Option<Address<'_>> {
    let (family, rest) = bytes.split_first_chunk()?;
    let tcp = |ip: IpAddr| Some(Address::Tcp(SocketAddr::new(ip, u16::from_be_bytes(*rest.first_chunk()?))));
    match (u16::from_ne_bytes(*family).into(), rest) {
        (libc::AF_INET, _) => tcp((*rest.get(2..)?.first_chunk::<4>()?).into()),
        (libc::AF_INET6, _) => tcp((*rest.get(6..)?.first_chunk::<16>()?).into()),
        (libc::AF_UNIX, [0, name @ ..]) => Some(Address::Abstract(name)),
        (libc::AF_UNIX, [_, ..]) => {
            Some(Address::Path(Path::new(OsStr::from_bytes(rest.split(|&byte| byte == 0).next()?))))
        }
        _ => None,
    }
}

fn borrow(caller: &Caller, fd: u64) -> io::Result<OwnedFd> {
    let status = fs::read(format!("/proc/{}/status", caller.thread))?;
    let process = field(&status, "Tgid:").and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
    Ok(pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, fd as i32, PidfdGetfdFlags::empty())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_vouches_only_for_addresses_that_reach_it() {
        let takes = |own: &str, takes_ipv4, wanted: &str| {
            Listener::Tcp { address: own.parse().unwrap(), takes_ipv4 }.takes(&Address::Tcp(wanted.parse().unwrap()))
        };
        assert!(takes("127.0.0.1:80", true, "[::ffff:127.0.0.1]:80"));
        assert!(takes("[::]:80", true, "127.0.0.1:80"));
        assert!(!takes("[::]:80", false, "127.0.0.1:80"));
        assert!(!takes("0.0.0.0:80", true, "[::1]:80"));
        assert!(!takes("0.0.0.0:80", true, "192.0.2.1:80"));
        assert!(!takes("127.0.0.2:80", true, "127.0.0.1:80"));
        assert!(!takes("127.0.0.1:80", true, "127.0.0.1:81"));
    }
}

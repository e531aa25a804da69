//! This machine as one of an owner's peers: its key, what it knows of that owner, and the way to reach it.

use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use ascender_actors::model::text::{headline, printable};
use ascender_actors::model::{Code, Doing, Fault, PeerId, Result, Role, to_json};
use ascender_net::{Dialer, Error, Identity, Limits, Link, PublicKey, Ticket, discovery};
use futures_util::FutureExt;
use futures_util::future::select_ok;
use serde::{Deserialize, Serialize};

use super::OverNet;
use super::keys::Key;
use super::wire::{self, Ask, Greeting, Hello};
use crate::files::{make_private_folder, read_if_present, write_durably};

pub const TICKET_VARIABLE: &str = "ASCENDER_TICKET";
const LONGEST_TICKET: u64 = 64 << 10;
/// The known addresses get this long before the network is asked, and then it gets this long.
const HEAD_START: Duration = Duration::from_millis(500);
const SEARCH: Duration = Duration::from_secs(5);
/// An owner opens one for each bench on a verifier.
const STREAMS: u32 = 2_048;

pub struct Member {
    file: PathBuf,
    record: Record,
    dialer: Option<Dialer>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    key: Key,
    /// Written down before the owner hears of it, so that a rotation that is cut short locks nobody out.
    new_key: Option<Key>,
    /// The key that the last ticket pinned. The owner may have rotated since.
    invited_by: PublicKey,
    owner: PublicKey,
    owners_next: Option<PublicKey>,
    /// The ticket's, and then where the owner was last found.
    addresses: Vec<String>,
    found_at: Option<SocketAddr>,
    peer: Option<PeerId>,
}

pub struct Welcome {
    pub link: Link,
    pub peer: PeerId,
    pub role: Role,
    pub lease: Duration,
}

/// The ticket itself, a file that holds it, `-` for stdin, or else the environment. No message repeats it.
pub fn read_ticket(given: Option<&str>, directory: &Path) -> Result<Ticket> {
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        source.take(LONGEST_TICKET).read_to_end(&mut bytes).map(|_| encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    let text = match given {
        None => env::var(TICKET_VARIABLE).map_err(|_| {
            Fault::new(
                Code::Usage,
                "there is no ticket",
                format!("pass it, or a file that holds it, or set {TICKET_VARIABLE}"),
            )
        })?,
        Some("-") => read(&mut io::stdin()).doing("read the ticket")?,
        // A ticket has neither a slash nor a dot.
        Some(file) if file.contains(['/', '.']) || directory.join(file).is_file() => {
            fs::File::open(directory.join(file)).and_then(|mut file| read(&mut file)).map_err(|why| {
                Fault::new(
                    Code::Usage,
                    format!("the ticket's file cannot be read: {why}"),
                    "check its path and its mode",
                )
            })?
        }
        Some(text) => text.into(),
    };
    text.parse().over_net()
}

impl Member {
    pub fn load(file: PathBuf) -> Result<Option<Self>> {
        let Some(bytes) = read_if_present(&file)? else { return Ok(None) };
        let unreadable = |_| {
            Fault::new(
                Code::Io,
                format!("{} cannot be read", file.display()),
                "delete it, and join again with a new ticket",
            )
        };
        Ok(Some(Self { record: serde_json::from_slice(&bytes).map_err(unreadable)?, file, dialer: None }))
    }

    /// One that is there already keeps its key, so that a join that was cut short does not need a second ticket.
    pub fn invited(file: PathBuf, ticket: &Ticket) -> Result<Self> {
        let (addresses, owner) = (ticket.addresses().to_vec(), ticket.owner());
        let member = match Self::load(file.clone())? {
            Some(known) if known.record.peer.is_some() && known.record.invited_by == owner => {
                Self { record: Record { addresses, ..known.record }, ..known }
            }
            known => {
                let key = known.map_or_else(Key::generate, |known| Ok(known.record.key))?;
                let record = Record {
                    key,
                    new_key: None,
                    invited_by: owner,
                    owner,
                    owners_next: None,
                    addresses,
                    found_at: None,
                    peer: None,
                };
                Self { file, record, dialer: None }
            }
        };
        member.save().map(|()| member)
    }

    pub fn has_joined(&self) -> bool {
        self.record.peer.is_some()
    }

    pub fn knows(&self, owner: PublicKey) -> bool {
        self.record.owner == owner || self.record.owners_next == Some(owner)
    }

    pub fn identity(&self) -> Identity {
        self.record.key.identity()
    }

    fn save(&self) -> Result<()> {
        self.file.parent().map_or(Ok(()), make_private_folder)?;
        write_durably(&self.file, to_json(&self.record).as_bytes())
    }

    pub async fn connect(&mut self, works: bool, ticket: Option<&Ticket>) -> Result<Welcome> {
        match (self.greet(works, ticket).await, self.record.new_key) {
            (Err(fault), Some(new)) if fault.code == Code::PeerRefused => {
                (self.record.key, self.record.new_key, self.dialer) = (new, None, None);
                self.save()?;
                self.greet(works, ticket).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn greet(&mut self, works: bool, ticket: Option<&Ticket>) -> Result<Welcome> {
        let dialer = match self.dialer.take() {
            Some(dialer) => dialer,
            None => Dialer::new(&self.identity(), wire::VERSION, Limits { streams: STREAMS, ..Limits::default() })
                .over_net()?,
        };
        self.dialer = Some(dialer.clone());
        let link = self.reach(&dialer).await.over_net()?;
        let name = rustix::system::uname().nodename().to_string_lossy().into();
        let hello = Hello { works, name, proof: ticket.map(|ticket| ticket.secret().prove(&link.binding())) };
        let mut stream = link.open().await.over_net()?;
        stream.send(&hello).await.over_net()?;
        match stream.receive().await.over_net()? {
            Greeting::Refused { message, hint } => {
                let [message, hint] = [message, hint].map(|text| printable(&headline(&text, 400)));
                Err(Fault::new(Code::PeerRefused, format!("the owner refused: {message}"), hint))
            }
            Greeting::Welcome { peer, role, next_key, lease } => {
                let Record { owner, owners_next, found_at, peer: known, .. } = &mut self.record;
                let now = (link.peer(), Some(next_key), Some(link.remote_address()), Some(PeerId(peer)));
                if now != (*owner, *owners_next, *found_at, *known) {
                    (*owner, *owners_next, *found_at, *known) = now;
                    self.save()?;
                }
                Ok(Welcome {
                    link,
                    peer: PeerId(peer),
                    role,
                    lease: lease.clamp(Duration::from_secs(1), Duration::from_secs(3_600)),
                })
            }
        }
    }

    /// By every way at once. Whatever answers must hold the owner's key, or the one that it announced as its next.
    async fn reach(&self, dialer: &Dialer) -> Result<Link, Error> {
        let Record { owner, owners_next, addresses, found_at, .. } = &self.record;
        let mut known = addresses.clone();
        known.extend(found_at.map(|at| at.to_string()).filter(|at| !addresses.contains(at)));
        let is_here = |address: &String| {
            address.starts_with("localhost:") || address.parse().is_ok_and(|at: SocketAddr| at.ip().is_loopback())
        };
        let searches = known.is_empty() || !known.iter().all(is_here);
        let direct = async {
            match (dialer.dial(*owner, &known).await, owners_next) {
                (Err(Error::WrongKey { .. }), Some(next)) => dialer.dial(*next, &known).await,
                (outcome, _) => outcome,
            }
        };
        let search = |key: PublicKey| async move {
            tokio::time::sleep(HEAD_START).await;
            let found = tokio::task::spawn_blocking(move || discovery::find(key, SEARCH)).await;
            dialer.dial(key, &found.unwrap_or(Ok(Vec::new()))?).await
        };
        let keys = [Some(*owner), *owners_next].into_iter().flatten().filter(|_| searches);
        let direct = direct.shared();
        // A wrong version is as good an answer as any.
        let settled = |outcome: Result<Link, Error>| match outcome {
            Ok(_) | Err(Error::Version { .. }) => Ok(outcome),
            Err(error) => Err(error),
        };
        let ways = keys.map(|key| search(key).boxed_local()).chain([direct.clone().boxed_local()]);
        match select_ok(ways.map(|way| way.map(settled))).await {
            Ok((outcome, _)) => outcome,
            Err(_) if known.is_empty() => {
                Err(Error::Unreachable("the ticket has no address, and the owner was not found by mDNS".into()))
            }
            Err(_) => direct.await,
        }
    }

    /// The link is of no more use afterwards.
    pub async fn rotate(&mut self, link: &Link) -> Result<()> {
        let new = *self.record.new_key.insert(Key::generate()?);
        self.save()?;
        let (identity, mut stream) = (new.identity(), link.open().await.over_net()?);
        let signature = identity.sign(wire::NEW_KEY, link.binding().as_bytes()).into();
        stream.send(&Ask::Rekey { key: identity.public_key(), signature }).await.over_net()?;
        let answer: Result<(), String> = stream.receive().await.over_net()?;
        answer.map_err(|why| Fault::new(Code::PeerRefused, printable(&why), "try again"))?;
        self.hang_up().await;
        (self.record.key, self.record.new_key) = (new, None);
        self.save()
    }

    /// So that the owner hears at once.
    pub async fn hang_up(&mut self) {
        if let Some(dialer) = self.dialer.take() {
            dialer.shut_down("it has left").await;
        }
    }
}

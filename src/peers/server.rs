//! Listens, says who each link is, and lets it do what its role allows. It has a thread of its own, so that no
//! peer can hold up an actor.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ascender_actors::Journal;
use ascender_actors::model::text::{headline, printable};
use ascender_actors::model::{Code, Doing, Event, Fault, Input, Membership, Peer, PeerId, Result, Role};
use ascender_net::discovery::{Advertisement, advertise};
use ascender_net::{Limits, Link, Listener, PublicKey, Stream, Ticket};
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::intake::Intake;
use super::wire::{self, Ask, Greeting, Hello, Output};
use super::{Caller, Desk, OverNet, OwnerKeys};
use crate::node::{Console, new_input_id, runtime};

/// Commands at a time, from all peers and from one.
const MOST_COMMANDS: (usize, usize) = (128, 16);
const PATIENCE: Duration = Duration::from_secs(8);
const STOPPING: &str = "the owner is stopping";

/// Carries out a command line, given its stdin, and returns its exit status. It blocks.
pub type Commands = Box<dyn Fn(Caller, Vec<String>, Vec<u8>, mpsc::Sender<Output>) -> u8 + Send + Sync>;

/// It stops when it is dropped.
pub struct Server {
    pub desk: Arc<Desk>,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

struct Door {
    address: SocketAddr,
    folder: PathBuf,
    desk: Arc<Desk>,
    intake: Intake,
    commands: Commands,
    busy: Semaphore,
    rotated: Arc<Notify>,
}

struct Open {
    listener: Listener,
    keys: Arc<OwnerKeys>,
    _advertisement: Option<Advertisement>,
}

impl Server {
    pub fn start(
        address: SocketAddr,
        folder: PathBuf,
        lease: Duration,
        journal: Journal,
        commands: Commands,
        console: Arc<dyn Console>,
    ) -> Result<Self> {
        let (runtime, rotated, stop) = (runtime()?, Arc::new(Notify::new()), CancellationToken::new());
        let desk = Arc::new(Desk::new(journal.clone(), runtime.handle().clone(), lease, console));
        let (watched, bell) = (Arc::downgrade(&desk), rotated.clone());
        journal.listen(move |event, _| match (event, watched.upgrade()) {
            (Event::MembershipChanged { change: Membership::Rotate }, _) => bell.notify_one(),
            (Event::MembershipChanged { change }, Some(desk)) => desk.heed(change),
            _ => {}
        });
        let (intake, busy) = (Intake::new(journal), Semaphore::new(MOST_COMMANDS.0));
        let mut door = Door { address, folder, desk: desk.clone(), intake, commands, busy, rotated };
        let open = runtime.block_on(door.open())?;
        door.address = open.listener.local_address();
        let stopped = stop.clone();
        let serve = move || {
            runtime.block_on(Arc::new(door).serve(open, stopped));
            // A command that is still running must not keep the owner from ending.
            runtime.shutdown_background();
        };
        Ok(Self {
            desk,
            stop,
            thread: Some(thread::Builder::new().name("peers".into()).spawn(serve).doing("start listening")?),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.cancel();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Door {
    async fn open(&self) -> Result<Open> {
        let (keys, console) = (OwnerKeys::open(&self.folder)?, &self.desk.console);
        let limits = Limits { idle_timeout: self.desk.lease / 2, ..Limits::default() };
        let listener = Listener::bind(&keys.identity(), self.address, wire::VERSION, limits).over_net()?;
        let (bound, mut addresses) = (listener.local_address(), listener.addresses().over_net()?);
        addresses.truncate(Ticket::MAX_ADDRESSES);
        self.desk
            .journal
            .commit(vec![Event::Listening { addresses: addresses.iter().map(ToString::to_string).collect() }])
            .await?;
        console.notice(&format!("listening on {bound} (UDP); `ascender peer invite` lets a machine join"));
        let advertised = advertise(keys.identity().public_key(), bound.port(), bound.ip());
        let advertised =
            advertised.inspect_err(|why| console.notice(&format!("{why}; peers can still join by address")));
        Ok(Open { listener, keys: keys.into(), _advertisement: advertised.ok() })
    }

    async fn serve(self: Arc<Self>, mut open: Open, stop: CancellationToken) {
        loop {
            tokio::select! {
                Some(link) = open.listener.accept() => { tokio::spawn(self.clone().attend(link, open.keys.clone())); }
                () = stop.cancelled() => return open.listener.shut_down(STOPPING).await,
                () = self.rotated.notified() => {
                    open.listener.shut_down("the owner has a new key").await;
                    drop(open);
                    // The port is free only once the last link has let go of it.
                    open = loop {
                        match stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(200))).await {
                            Some(()) => if let Ok(open) = self.open().await { break open },
                            None => return,
                        }
                    };
                }
            }
        }
    }

    async fn attend(self: Arc<Self>, link: Link, keys: Arc<OwnerKeys>) -> Result<()> {
        let mut stream = link.accept().await.over_net()?;
        let hello = stream.receive().await.inspect_err(|why| link.close(&why.to_string())).over_net()?;
        let peer = match self.identify(&link, hello, &keys).await {
            Ok(peer) => peer,
            // That is no reason for it to give up.
            Err(fault) if fault.code != Code::PeerRefused => {
                link.close(&fault.message);
                return Err(fault);
            }
            Err(Fault { message, hint, .. }) => {
                let said = stream.send(&Greeting::Refused { message: message.clone(), hint }).await;
                let said = said.and(stream.finish().await);
                link.close(&message);
                return said.over_net();
            }
        };
        // From here on a revocation finds the link. One that came just before shows in the state.
        let _seat = self.desk.seat(peer.id, link.clone());
        self.member(&link).ok_or_else(Fault::interrupted)?;
        link.admit();
        let welcome =
            Greeting::Welcome { peer: peer.id.0, role: peer.role, next_key: keys.next_key(), lease: self.desk.lease };
        stream.send(&welcome).await.over_net()?;
        drop(stream);
        let share = Arc::new(Semaphore::new(MOST_COMMANDS.1));
        loop {
            let (stream, me, link, share) =
                (link.accept().await.over_net()?, self.clone(), link.clone(), share.clone());
            tokio::spawn(async move {
                me.answer(&link, stream, &share).await.inspect_err(|fault| tracing::debug!(%fault, "a peer's stream"))
            });
        }
    }

    fn member(&self, link: &Link) -> Option<Peer> {
        let member = self.desk.journal.read(|state| state.fleet.by_key(&link.peer().to_string()).cloned());
        member.or_else(|| {
            link.close(wire::REVOKED);
            None
        })
    }

    async fn identify(&self, link: &Link, Hello { works, name, proof }: Hello, keys: &OwnerKeys) -> Result<Peer> {
        let refused = |message: String, hint: &str| Fault::new(Code::PeerRefused, message, hint);
        let check_role = |role: Role| match (role.works(), works) {
            (true, false) => Err(refused(
                format!("the role {role} gives no commands"),
                "use the ticket with `ascender broker --join`",
            )),
            (false, true) => {
                Err(refused(format!("the role {role} takes no work"), "use the ticket with `ascender peer join`"))
            }
            _ => Ok(()),
        };
        let (key, journal) = (link.peer().to_string(), &self.desk.journal);
        let known = || journal.read(|state| state.fleet.by_key(&key).cloned());
        let (invites, binding) = (journal.read(|state| state.fleet.invites.clone()), link.binding());
        let proves = |nonce| {
            proof.as_ref().zip(keys.secret(nonce).ok()).is_some_and(|(proof, secret)| secret.accepts(&binding, proof))
        };
        let invite = invites.into_values().find(|invite| proves(invite.nonce));
        if let Some(peer) = known() {
            if let Some(invite) = invite.filter(|invite| invite.role != peer.role) {
                let message = format!(
                    "the ticket is a {}'s, and this state folder is the {} {}'s",
                    invite.role, peer.role, peer.id
                );
                return Err(refused(message, "give it a new folder with --state, or delete the old one"));
            }
            return check_role(peer.role).map(|()| peer);
        }
        let invite = invite.ok_or_else(|| {
            let message = if proof.is_some() {
                "the owner knows no such ticket"
            } else {
                "this machine is no member: it was revoked, or never joined"
            };
            refused(message.into(), "ask the owner for a new ticket")
        })?;
        // One that is plainly of no use leaves no mark on the ledger.
        invite
            .flaw(journal.now())
            .map_or(Ok(()), |flaw| Err(refused(format!("the ticket {flaw}"), "ask the owner for a new one")))?;
        check_role(invite.role)?;
        let joined = self
            .change(
                Membership::Join { invite: invite.id, key: key.clone(), name: printable(&headline(&name, 64)) },
                None,
            )
            .await;
        known().map_or_else(|| joined.and(Err(Fault::interrupted())), Ok)
    }

    async fn change(&self, change: Membership, by: Option<PeerId>) -> Result<()> {
        let intake = self.intake.clone();
        let receipt = spawn_blocking(move || intake.submit(new_input_id(), Input::Peers(change), by, PATIENCE)).await;
        let busy = || Err(Fault::new(Code::Network, "the owner is too busy to answer", "try again"));
        receipt.map_err(Fault::internal)??.unwrap_or_else(busy).map(drop)
    }

    /// Every request is authorised afresh.
    async fn answer(self: &Arc<Self>, link: &Link, mut stream: Stream, share: &Semaphore) -> Result<()> {
        let ask = stream.receive().await.over_net()?;
        let peer = self.member(link).ok_or_else(Fault::interrupted)?;
        match (ask, peer.role.works()) {
            (Ask::Rekey { key, signature }, _) => {
                let outcome = self.rekey(link, peer.id, key, &signature).await;
                stream.send(&outcome.map_err(|fault| fault.message)).await.over_net()?;
            }
            (Ask::Command { args, stdin }, false) => {
                let _permits = (share.acquire().await, self.busy.acquire().await);
                self.command(
                    Caller { peer: peer.id, role: peer.role, intake: self.intake.clone() },
                    args,
                    stdin,
                    link,
                    &mut stream,
                )
                .await?;
            }
            (Ask::Attend, true) => return self.desk.supervise(peer.id, link, stream).await,
            (Ask::Fetch(token), true) => self.desk.send_assignment(peer.id, token, &mut stream).await?,
            (Ask::Sync { snapshot, have }, true) => {
                self.desk.shipments.send(peer.id, snapshot, have, &mut stream).await?
            }
            (Ask::Submit { token, signature }, true) => {
                self.desk.receive(peer.id, link.peer(), token, &signature, &mut stream).await?
            }
            _ => link.close(&format!("the role {} does not allow that", peer.role)),
        }
        stream.finish().await.over_net()
    }

    async fn rekey(&self, link: &Link, peer: PeerId, key: PublicKey, signature: &[u8]) -> Result<()> {
        if !signature.try_into().is_ok_and(|signature| key.signed(wire::NEW_KEY, link.binding().as_bytes(), &signature))
        {
            return Err(Fault::new(Code::PeerRefused, "the new key has not signed this link", "try again"));
        }
        self.change(Membership::Rekey { peer, key: key.to_string() }, Some(peer)).await
    }

    async fn command(
        self: &Arc<Self>,
        caller: Caller,
        args: Vec<String>,
        stdin: Vec<u8>,
        link: &Link,
        stream: &mut Stream,
    ) -> Result<()> {
        let ((sink, mut outputs), me) = (mpsc::channel(16), self.clone());
        let running =
            spawn_blocking(move || sink.blocking_send(Output::Exit((me.commands)(caller, args, stdin, sink.clone()))));
        let relayed = async {
            loop {
                tokio::select! {
                    output = outputs.recv() => match output {
                        Some(last @ Output::Exit(_)) => return stream.send(&last).await,
                        Some(output) => stream.send(&output).await?,
                        None => return Ok(()),
                    },
                    why = link.closed() => return Err(why),
                }
            }
        };
        let relayed = relayed.await;
        // The command sees that nobody listens any more. It keeps its place until it has ended.
        drop(outputs);
        _ = running.await;
        relayed.over_net()
    }
}

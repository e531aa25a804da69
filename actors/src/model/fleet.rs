//! Other machines: who they are, what they may do, and the work that they hold.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Allowance, Digest, ExecutorId, InviteId, PeerId, RunId, Time};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    /// Less those that were revoked.
    pub peers: BTreeMap<PeerId, Peer>,
    /// Some that are of no more use too, so that their holders can be told why.
    pub invites: BTreeMap<InviteId, Invite>,
    pub leases: BTreeMap<Token, (PeerId, RunId)>,
    /// The latest leases whose results are in the ledger.
    pub fulfilled: VecDeque<Token>,
    /// Where an owner last listened, and whether the latest one does.
    pub addresses: Vec<String>,
    pub listening: bool,
    pub last_peer: PeerId,
    pub last_invite: InviteId,
    pub last_token: Token,
}

/// In the order of their index on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
    Broker,
    Verifier,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub id: PeerId,
    /// Ed25519, in hex.
    pub key: String,
    /// Its own word for itself.
    pub name: String,
    pub role: Role,
    pub invite: InviteId,
    pub joined: Time,
    pub revoked: bool,
    pub draining: bool,
    /// The most runs that it is leased in 24 hours.
    pub quota: Option<u32>,
    /// When each of those began, if it has a quota.
    pub leased: VecDeque<Time>,
    pub last_token: Token,
    /// How many of its latest results had no candidate, and when the last came.
    pub empty_results: (u32, Time),
    /// Its latest, which stands only while it is `present`.
    pub offer: Offer,
    pub present: bool,
    pub last_seen: Time,
}

/// What a broker or a verifier says that it can take on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub slots: u32,
    pub labels: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Invite {
    pub id: InviteId,
    pub role: Role,
    pub uses: u32,
    pub expires: Time,
    pub quota: Option<u32>,
    /// The ticket's secret derives from it, and from a key that is not in the ledger.
    pub nonce: Digest,
    pub void: bool,
}

/// Each lease has a greater one than any before it, and only the current one's result counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Token(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    pub peer: PeerId,
    pub token: Token,
}

/// Where a leased run stands in its owner's cohort.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    pub run: RunId,
    pub generation: u32,
    pub number: u32,
    pub cohort_size: u32,
    pub seed: u64,
    pub allowance: Option<Allowance>,
}

/// A broker's signature on its lease's token and on the digest of what it sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signed {
    pub key: String,
    pub token: Token,
    pub submission: Digest,
    pub signature: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    Invite(Invite),
    /// Its proof has been checked.
    Join {
        invite: InviteId,
        key: String,
        name: String,
    },
    Void(InviteId),
    Revoke(PeerId),
    Rekey {
        peer: PeerId,
        key: String,
    },
    /// The owner's own key has changed.
    Rotate,
    Drain {
        peer: PeerId,
        draining: bool,
    },
    Limit {
        peer: PeerId,
        quota: Option<u32>,
    },
}

impl Role {
    pub fn works(self) -> bool {
        matches!(self, Self::Broker | Self::Verifier)
    }
}

impl Invite {
    /// Completes "the ticket …".
    pub fn flaw(&self, now: Time) -> Option<String> {
        match self {
            Self { void: true, .. } => Some("was withdrawn".into()),
            Self { uses: 0, .. } => Some("has been used".into()),
            Self { expires, .. } => (*expires <= now).then(|| format!("expired at {expires}")),
        }
    }
}

impl Peer {
    /// Runs left in its quota, and when it next gains one.
    pub fn room(&self, now: Time) -> (u32, Option<Time>) {
        let counted = || self.leased.iter().map(|at| *at + DAY).filter(|until| *until > now);
        (self.quota.map_or(u32::MAX, |quota| quota.saturating_sub(counted().count() as u32)), counted().min())
    }
}

impl Fleet {
    pub fn by_key(&self, key: &str) -> Option<&Peer> {
        self.peers.values().find(|peer| peer.key == key)
    }

    /// Those of a role that could be given work which needs these labels, whether or not they are here.
    pub fn suited<'a>(&'a self, role: Role, labels: &'a [String]) -> impl Iterator<Item = &'a Peer> {
        let suits = move |peer: &&Peer| {
            peer.role == role && !peer.draining && labels.iter().all(|it| peer.offer.labels.contains(it))
        };
        self.peers.values().filter(|_| self.listening).filter(suits)
    }

    pub fn verifiers<'a>(&'a self, labels: &'a [String]) -> impl Iterator<Item = &'a Peer> {
        self.suited(Role::Verifier, labels).filter(|peer| peer.present && peer.offer.slots > 0)
    }
}

impl From<PeerId> for ExecutorId {
    fn from(peer: PeerId) -> Self {
        Self(peer.to_string())
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

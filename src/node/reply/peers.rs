//! Replies about other machines.

use std::net::SocketAddr;

use ascender_actors::model::{InviteId, PeerId, Role, RunId, Time};
use ascender_net::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Invited {
    pub ticket: String,
    pub id: Option<String>,
    pub role: Role,
    pub uses: u32,
    pub expires: Time,
    pub addresses: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Joined {
    pub name: String,
    pub id: PeerId,
    pub role: Role,
    pub address: SocketAddr,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Peers {
    pub peers: Vec<PeerEntry>,
    pub tickets: Vec<TicketEntry>,
    /// Empty unless an owner listens now.
    pub listening: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PeerEntry {
    pub id: PeerId,
    pub role: Role,
    pub status: Presence,
    pub name: String,
    pub key: String,
    pub joined: Time,
    pub last_seen: Time,
    pub slots: u32,
    pub labels: Vec<String>,
    pub quota: Option<u32>,
    /// Those that it is leased.
    pub runs: Vec<RunId>,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    /// A viewer or an operator, which connects for each command.
    Member,
    Connected,
    Away,
    Draining,
    Revoked,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TicketEntry {
    pub id: InviteId,
    pub role: Role,
    /// Those that are left.
    pub uses: u32,
    pub expires: Time,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Found {
    #[schemars(with = "String")]
    pub key: PublicKey,
    pub addresses: Vec<SocketAddr>,
}

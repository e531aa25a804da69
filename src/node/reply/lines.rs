//! What a command writes as it goes, one to a line.

use ascender_actors::model::{Event, PeerId, Role, RunId, Time, Token};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// An owner's `Cycle` is a line too.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Line<'a> {
    Event {
        seq: i64,
        at: Time,
        /// Without its `salt` and `nonce`.
        #[schemars(with = "Event")]
        event: Value,
    },
    Broker(BrokerNews<'a>),
    /// Of the dashboard.
    Address {
        url: &'a str,
        token: &'a str,
    },
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum BrokerNews<'a> {
    Joined { peer: PeerId, role: Role },
    Unreachable { why: &'a str },
    Full { why: &'a str },
    Leased { run: RunId, token: Token, fetched_bytes: usize },
    Submitted { token: Token, outcome: &'a str },
    Drained,
}

/// Whoever knew a goal's salt could foresee its confirmations.
pub const WITHHELD: [&str; 2] = ["salt", "nonce"];

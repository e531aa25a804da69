//! How one Ascender knows, finds and talks to another. Nothing here knows about goals, runs or repositories.
//!
//! A peer is its [`PublicKey`]. A [`Dialer`] reaches a [`Listener`] whose key it knows, from a [`Ticket`] or from
//! before, and both get a [`Link`]. The listener lets any key shake hands, so the application decides: it calls
//! [`Link::admit`] for a key that it knows or that proves a [`Secret`], and [`Link::close`] for any other.

mod address;
mod codec;
mod crowd;
mod dialer;
pub mod discovery;
mod door;
mod error;
mod identity;
mod limits;
mod link;
mod listener;
mod lobby;
mod quic;
mod secret;
mod stream;
#[cfg(test)]
mod tests;
mod ticket;
mod tls;

pub use codec::{decode, encode};
pub use dialer::Dialer;
pub use error::{Error, Result};
pub use identity::{Identity, PublicKey, Signature};
pub use limits::Limits;
pub use link::Link;
pub use listener::Listener;
pub use secret::{Binding, Proof, Secret};
pub use stream::Stream;
pub use ticket::Ticket;

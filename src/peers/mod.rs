//! The owner's side of other machines, and what both sides share: the messages, and a membership.

mod desk;
mod intake;
mod keys;
mod membership;
mod server;
mod shipment;
mod station;
pub mod wire;
mod workers;

use ascender_actors::model::{Code, Fault, Result};
use ascender_net::Error;

pub use desk::Desk;
pub use intake::Caller;
pub use keys::OwnerKeys;
pub use membership::{Member, Welcome, read_ticket};
pub use server::{Commands, Server};
pub use station::Verifiers;

pub trait OverNet<T> {
    fn over_net(self) -> Result<T>;
}

impl<T> OverNet<T> for Result<T, Error> {
    fn over_net(self) -> Result<T> {
        self.map_err(|error| {
            let (code, hint) = match &error {
                Error::TicketWrongKind | Error::TicketCutOff | Error::TicketCorrupt | Error::TicketTooNew => {
                    (Code::Usage, "`ascender peer invite`, on the owner, prints a ticket")
                }
                Error::InvalidAddress(_) | Error::TooManyAddresses { .. } => {
                    (Code::Usage, "give addresses such as host.example:47000")
                }
                Error::Version { .. } => (Code::PeerRefused, "install the same release of Ascender on both"),
                Error::Closed { reason } if reason == wire::REVOKED => {
                    (Code::PeerRefused, "ask the owner for a new ticket")
                }
                Error::WrongKey { .. } => (
                    Code::Network,
                    "another owner listens there, or this one has rotated its key; ask for a new ticket",
                ),
                Error::Bind { .. } => (Code::Network, "choose an address of this machine, and a UDP port that is free"),
                _ => (Code::Network, "check that the owner runs with --listen, and that UDP reaches it"),
            };
            Fault::new(code, error.to_string(), hint)
        })
    }
}

//! The only way from an executor to a provider, and a sandbox's only way out.
//!
//! A gateway lasts for one call. It holds the key, vets and meters each request, and ends a call that has reached a
//! cap or is going nowhere. Ascender's own endpoint adapters use it directly; programs in a sandbox reach it by a door.

mod provider;
mod request;
mod server;
mod tab;
mod tunnel;
mod usage;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use provider::{Clients, Credential, Denied, Provider, complaint};
pub use request::{Api, ToolCall, items};
pub use server::Entrance;
pub use tab::{Stop, Tab};
pub use tunnel::is_host_pattern;
pub use usage::{Lines, Tokens};

pub struct Gateway {
    pub tab: Arc<Tab>,
    /// `None` for a program that has its own login, or that needs no model.
    provider: Option<Provider>,
    /// Where a tunnel may lead.
    hosts: Vec<String>,
    /// Those to which the latest tunnel failed.
    unreached: Mutex<BTreeSet<String>>,
    /// With no model in the settings, the first one asked for is the only one allowed.
    first_model: OnceLock<String>,
    /// Cancelled when the call is over.
    over: CancellationToken,
}

impl Gateway {
    pub fn new(tab: Arc<Tab>, provider: Option<Provider>, hosts: Vec<String>) -> Arc<Self> {
        let (unreached, first_model, over) = Default::default();
        Arc::new(Self { tab, provider, hosts, unreached, first_model, over })
    }

    /// Runs `work` until it is done or the call is over.
    fn spawn(&self, runtime: &tokio::runtime::Handle, work: impl Future<Output = ()> + Send + 'static) {
        runtime.spawn(self.over.clone().run_until_cancelled_owned(work));
    }
}

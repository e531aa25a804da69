//! How the dashboard, the report and MCP tools ask their questions: as command lines, here or on another machine.

use std::sync::Arc;

use ascender_actors::model::{Fault, Result, Role};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Gives what a command line prints with `--json`.
type Carrier = dyn Fn(Call) -> String + Send + Sync;

pub struct Call {
    pub args: Vec<String>,
    pub stdin: Vec<u8>,
    /// `None` leaves it the rights of whoever started this process.
    pub role: Option<Role>,
}

#[derive(Clone)]
pub struct Client {
    carry: Arc<Carrier>,
    role: Option<Role>,
    pub is_remote: bool,
}

impl Client {
    pub fn new(is_remote: bool, carry: impl Fn(Call) -> String + Send + Sync + 'static) -> Self {
        Self { carry: Arc::new(carry), role: None, is_remote }
    }

    /// With no more than that role's rights. A remote owner's own limits hold as well.
    pub fn acting_as(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// The reply as it is, even if that is a failure.
    pub fn send(&self, args: Vec<String>) -> String {
        self.send_with_stdin(args, Vec::new())
    }

    pub fn send_with_stdin(&self, args: Vec<String>, stdin: Vec<u8>) -> String {
        (self.carry)(Call { args, stdin, role: self.role })
    }

    /// `line` is plain words, with a space between each two.
    pub fn json(&self, line: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Outcome {
            error: Option<Fault>,
        }
        let reply = self.send(line.split(' ').map(Into::into).collect());
        parse::<Outcome>(&reply)?.error.map_or(Ok(reply), Err)
    }

    pub fn ask<T: DeserializeOwned>(&self, line: &str) -> Result<T> {
        parse(&self.json(line)?)
    }
}

pub fn parse<'a, T: Deserialize<'a>>(reply: &'a str) -> Result<T> {
    serde_json::from_str(reply).map_err(|why| Fault::internal(format!("a reply cannot be read: {why}")))
}

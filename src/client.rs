//! How the dashboard and the report ask their questions: as command lines, here or on another machine.

use std::sync::Arc;

use ascender_actors::model::{Fault, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Gives what a command line prints with `--json`.
type Carrier = dyn Fn(Vec<String>) -> String + Send + Sync;

#[derive(Clone)]
pub struct Client {
    carry: Arc<Carrier>,
    pub is_remote: bool,
}

impl Client {
    pub fn new(is_remote: bool, carry: impl Fn(Vec<String>) -> String + Send + Sync + 'static) -> Self {
        Self { carry: Arc::new(carry), is_remote }
    }

    /// The reply as it is, even if that is a failure.
    pub fn send(&self, args: Vec<String>) -> String {
        (self.carry)(args)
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

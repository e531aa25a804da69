//! What is round every reply in JSON.

use ascender_actors::model::Fault;
use serde::Serialize;

/// The version of the JSON replies. Adding a field does not change it.
pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Envelope<'a, T> {
    ok: bool,
    schema: u32,
    #[serde(flatten)]
    reply: Option<&'a T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Fault>,
}

impl<'a, T> Envelope<'a, T> {
    /// It has both where a request was carried out and fell short.
    pub fn new(reply: Option<&'a T>, error: Option<&'a Fault>) -> Self {
        Self { ok: error.is_none(), schema: SCHEMA, reply, error }
    }
}

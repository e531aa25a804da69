//! New texts for the product's governing document.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Update {
    /// Of its text, which is an artifact.
    pub hash: Digest,
    pub origin: String,
    pub at: Time,
    pub resolution: Option<Resolution>,
}

/// The owner's word on the rules that an update lacks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resolution {
    pub keeps_rules: bool,
    pub decision: Option<String>,
    /// The document that it was made for. It says nothing of any other.
    pub against: Digest,
}

/// What a migration goal is bound to. Ascender puts the text into each candidate, so no executor copies it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Adoption {
    pub update: Digest,
    pub path: String,
    /// The update's, with any rules that were kept.
    pub text: Digest,
    pub replaces: Digest,
}

//! How one Ascender knows another. Nothing here knows about goals, runs or repositories.

mod identity;

pub use identity::{Identity, PublicKey, Signature};

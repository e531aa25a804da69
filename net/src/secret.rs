//! An invite's secret never crosses the network. Its holder sends a proof that is good for one connection only.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::{Error, Result};

#[derive(Clone)]
pub struct Secret([u8; 32]);

/// Keying material that is the same at both ends of one link, and different on every other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Binding(pub(crate) [u8; 32]);

/// Has no `==`, which would leak by its timing: use [`Secret::accepts`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Proof([u8; 32]);

impl Secret {
    pub fn generate() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(Error::setup)?;
        Ok(Self(bytes))
    }

    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn prove(&self, binding: &Binding) -> Proof {
        Proof(self.mac(binding).finalize().into_bytes().into())
    }

    /// Compares in constant time.
    #[must_use]
    pub fn accepts(&self, binding: &Binding, proof: &Proof) -> bool {
        self.mac(binding).verify_slice(&proof.0).is_ok()
    }

    fn mac(&self, binding: &Binding) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.chain_update(b"ascender invite proof").chain_update(binding.0)
    }
}

impl Binding {
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl fmt::Debug for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Binding(..)")
    }
}

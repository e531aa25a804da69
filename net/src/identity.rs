use std::fmt;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

pub type Signature = [u8; 64];

/// An Ed25519 key pair. The secret half is wiped on drop and never printed.
pub struct Identity(SigningKey);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl Identity {
    pub fn from_secret(secret: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(secret))
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// `purpose` is signed too, so a signature made for one use is worthless for another.
    pub fn sign(&self, purpose: &str, message: &[u8]) -> Signature {
        self.0.sign(&framed(purpose, message)).to_bytes()
    }
}

impl PublicKey {
    pub fn signed(&self, purpose: &str, message: &[u8], signature: &Signature) -> bool {
        self.0.verify_strict(&framed(purpose, message), &signature.into()).is_ok()
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.public_key()).finish()
    }
}

fn framed(purpose: &str, message: &[u8]) -> Vec<u8> {
    [&(purpose.len() as u64).to_be_bytes(), purpose.as_bytes(), message].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_for_its_key_purpose_and_message_only() {
        let identity = Identity::from_secret(&[1; 32]);
        let (key, signature) = (identity.public_key(), identity.sign("head", b"one"));
        assert!(key.signed("head", b"one", &signature));
        assert!(!key.signed("head", b"two", &signature));
        assert!(!key.signed("hea", b"done", &signature));
        assert!(!Identity::from_secret(&[2; 32]).public_key().signed("head", b"one", &signature));
    }
}

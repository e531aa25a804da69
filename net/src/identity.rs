use std::fmt;
use std::str::FromStr;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result};

pub type Signature = [u8; 64];

/// An Ed25519 key pair. The secret half is wiped on drop and never printed.
pub struct Identity(SigningKey);

/// A peer's name. Hex in text and JSON, 32 bytes on the wire.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PublicKey([u8; 32]);

impl Identity {
    pub fn from_secret(secret: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(secret))
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// `purpose` is signed too, so a signature made for one use is worthless for another.
    pub fn sign(&self, purpose: &str, message: &[u8]) -> Signature {
        self.0.sign(&framed(purpose, message)).to_bytes()
    }

    /// For a format that does its own framing. Use a key that signs nothing else.
    pub fn sign_bare(&self, message: &[u8]) -> Signature {
        self.0.sign(message).to_bytes()
    }

    pub(crate) fn signing_key(&self) -> &SigningKey {
        &self.0
    }
}

impl PublicKey {
    /// Refuses what is not on the curve, and the few weak keys for which anyone can sign.
    pub fn from_bytes(bytes: &[u8; 32]) -> Result<Self> {
        match VerifyingKey::from_bytes(bytes) {
            Ok(key) if !key.is_weak() => Ok(Self(*bytes)),
            _ => Err(Error::InvalidKey),
        }
    }

    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }

    pub fn signed(&self, purpose: &str, message: &[u8], signature: &Signature) -> bool {
        self.signed_bare(&framed(purpose, message), signature)
    }

    pub fn signed_bare(&self, message: &[u8], signature: &Signature) -> bool {
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| key.verify_strict(message, &signature.into()).is_ok())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({self})")
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_bytes(&hex::FromHex::from_hex(text).map_err(|_| Error::InvalidKey)?)
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse()
        } else {
            Self::from_bytes(&Deserialize::deserialize(deserializer)?)
        };
        key.map_err(de::Error::custom)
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

    #[test]
    fn a_key_survives_bytes_text_json_and_the_wire() {
        let key = Identity::from_secret(&[1; 32]).public_key();
        assert_eq!(PublicKey::from_bytes(&key.to_bytes()), Ok(key));
        assert_eq!(key.to_string().to_uppercase().parse(), Ok(key));
        assert_eq!(serde_json::to_value(key).unwrap(), key.to_string());
        assert_eq!(serde_json::from_value::<PublicKey>(key.to_string().into()).unwrap(), key);
        assert_eq!(crate::encode(&key).unwrap(), key.to_bytes());
        assert_eq!(crate::decode(&key.to_bytes()), Ok(key));
    }

    #[test]
    fn malformed_and_weak_keys_are_refused() {
        let (weak, off_the_curve) = (format!("01{}", "00".repeat(31)), format!("02{}", "00".repeat(31)));
        for text in ["", "abcd", &"zz".repeat(32), &"é".repeat(32), &weak, &off_the_curve] {
            assert_eq!(text.parse::<PublicKey>(), Err(Error::InvalidKey), "{text}");
        }
    }
}

//! The ledger's two secrets, and the signed head that shows a cut-off tail.

use std::path::Path;
use std::sync::Arc;

use ascender_actors::model::{Digest, Fault, Result, to_json};
use ascender_net::{Identity, Signature};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::chain::Link;
use super::damaged;
use crate::files::{make_private_folder, read_if_present, write_durably};

pub const KEYS: &str = "secrets/keys";
pub const HEAD: &str = "head";
const HEAD_PURPOSE: &str = "ascender ledger head";

#[derive(Clone)]
pub struct Keys {
    mac: Hmac<Sha256>,
    identity: Arc<Identity>,
}

#[derive(Serialize, Deserialize)]
struct Secrets {
    #[serde(with = "hex")]
    ledger: [u8; 32],
    #[serde(with = "hex")]
    identity: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Head {
    seq: i64,
    hash: Digest,
    #[serde(with = "hex")]
    signature: Signature,
}

impl Keys {
    pub fn load(folder: &Path) -> Result<Option<Self>> {
        let Some(bytes) = read_if_present(&folder.join(KEYS))? else { return Ok(None) };
        Self::new(serde_json::from_slice(&bytes).map_err(|_| damaged("its key in secrets/ cannot be read"))?).map(Some)
    }

    pub fn create(folder: &Path) -> Result<Self> {
        let mut secrets = Secrets { ledger: [0; 32], identity: [0; 32] };
        for secret in [&mut secrets.ledger, &mut secrets.identity] {
            getrandom::fill(secret).map_err(Fault::internal)?;
        }
        make_private_folder(&folder.join("secrets"))?;
        write_durably(&folder.join(KEYS), to_json(&secrets).as_bytes())?;
        Self::new(secrets)
    }

    fn new(secrets: Secrets) -> Result<Self> {
        let mac = Hmac::new_from_slice(&secrets.ledger).map_err(Fault::internal)?;
        Ok(Self { mac, identity: Identity::from_secret(&secrets.identity).into() })
    }

    /// `purpose` keeps an event's tag from passing for a checkpoint's.
    pub fn tag(&self, purpose: &str, hash: Digest) -> Vec<u8> {
        self.mac.clone().chain_update(hash.0).chain_update(purpose).finalize().into_bytes().to_vec()
    }

    pub fn tagged(&self, purpose: &str, hash: Digest, tag: &[u8]) -> bool {
        self.mac.clone().chain_update(hash.0).chain_update(purpose).verify_slice(tag).is_ok()
    }

    pub fn write_head(&self, folder: &Path, link: Link) -> Result<()> {
        let head = Head { seq: link.seq, hash: link.hash, signature: self.identity.sign(HEAD_PURPOSE, &link.bytes()) };
        write_durably(&folder.join(HEAD), to_json(&head).as_bytes())
    }

    pub fn read_head(&self, folder: &Path) -> Result<Option<Link>> {
        let Some(bytes) = read_if_present(&folder.join(HEAD))? else { return Ok(None) };
        let Head { seq, hash, signature } =
            serde_json::from_slice(&bytes).map_err(|_| damaged("its head cannot be read"))?;
        let link = Link { seq, hash };
        let genuine = self.identity.public_key().signed(HEAD_PURPOSE, &link.bytes(), &signature);
        if genuine { Ok(Some(link)) } else { Err(damaged("its head has a wrong signature")) }
    }
}

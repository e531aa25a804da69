//! The owner's keys for the network. The next one is made and announced in advance, so that peers can follow a rotation.

use std::path::Path;

use ascender_actors::model::{Code, Digest, Doing, Fault, Result, to_json};
use ascender_net::{Identity, PublicKey, Secret};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::files::{lock_file, make_private_folder, read_if_present, write_durably};

const FILE: &str = "secrets/network";

#[derive(Serialize, Deserialize)]
pub struct OwnerKeys {
    current: Key,
    next: Key,
    tickets: Key,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Key(#[serde(with = "hex")] [u8; 32]);

impl Key {
    pub fn generate() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map(|()| Self(bytes)).map_err(Fault::internal)
    }

    pub fn identity(&self) -> Identity {
        Identity::from_secret(&self.0)
    }
}

impl OwnerKeys {
    pub fn open(folder: &Path) -> Result<Self> {
        Self::revise(folder, false)
    }

    pub fn rotate(folder: &Path) -> Result<Self> {
        Self::revise(folder, true)
    }

    fn revise(folder: &Path, rotates: bool) -> Result<Self> {
        make_private_folder(folder)?;
        make_private_folder(&folder.join("secrets"))?;
        let (lock, file) = (lock_file(&folder.join("secrets/network.lock"))?, folder.join(FILE));
        lock.lock().doing("wait for the network's keys")?;
        let unreadable = |_| {
            Fault::new(
                Code::Io,
                format!("{} cannot be read", file.display()),
                "restore it, or delete it and invite every peer again",
            )
        };
        let keys = match read_if_present(&file)?
            .map(|bytes| serde_json::from_slice::<Self>(&bytes).map_err(unreadable))
            .transpose()?
        {
            Some(keys) if !rotates => return Ok(keys),
            Some(old) => Self { current: old.next, next: Key::generate()?, tickets: old.tickets },
            None => Self { current: Key::generate()?, next: Key::generate()?, tickets: Key::generate()? },
        };
        write_durably(&file, to_json(&keys).as_bytes()).map(|()| keys)
    }

    pub fn identity(&self) -> Identity {
        self.current.identity()
    }

    pub fn next_key(&self) -> PublicKey {
        self.next.identity().public_key()
    }

    /// Of the ticket whose invite has this nonce.
    pub fn secret(&self, nonce: Digest) -> Result<Secret> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.tickets.0).map_err(Fault::internal)?;
        Ok(Secret::from_bytes(mac.chain_update(nonce.0).finalize().into_bytes().into()))
    }
}

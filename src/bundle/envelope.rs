//! DSSE, with one Ed25519 signature whose `keyid` is the public key.

use std::path::Path;

use ascender_actors::model::{Code, Doing, Fault, Result, to_json};
use ascender_net::{Identity, PublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files::{lock_file, make_private_folder, read_if_present, write_durably};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload: String,
    payload_type: String,
    signatures: [Signature; 1],
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Signature {
    keyid: String,
    sig: String,
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

impl Envelope {
    pub fn seal(payload: &[u8], key: &Identity) -> Self {
        Self::of(payload, key.public_key(), &key.sign_bare(&signed_bytes(payload)))
    }

    fn of(payload: &[u8], signer: PublicKey, signature: &[u8]) -> Self {
        let signature = Signature { keyid: signer.to_string(), sig: BASE64_STANDARD.encode(signature) };
        Self { payload: BASE64_STANDARD.encode(payload), payload_type: PAYLOAD_TYPE.into(), signatures: [signature] }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        to_json(self).into()
    }

    /// The signer and the payload. The error completes the file's name.
    pub fn open(bytes: &[u8]) -> Result<(PublicKey, Vec<u8>), &'static str> {
        let read = || {
            let Self { payload, signatures: [Signature { keyid, sig }], .. } = serde_json::from_slice(bytes).ok()?;
            let signer = PublicKey::from_bytes(&hex::decode(keyid).ok()?.try_into().ok()?).ok()?;
            Some((signer, BASE64_STANDARD.decode(payload).ok()?, BASE64_STANDARD.decode(sig).ok()?.try_into().ok()?))
        };
        let (signer, payload, signature): (_, _, [u8; 64]) =
            read().ok_or("is not a DSSE envelope with one Ed25519 signature")?;
        if !signer.signed_bare(&signed_bytes(&payload), &signature) {
            return Err("has a signature that does not match");
        }
        // DSSE signs none of the envelope's own spelling, so there is only one.
        (Self::of(&payload, signer, &signature).to_bytes() == bytes)
            .then_some((signer, payload))
            .ok_or("is not spelt as it was written")
    }
}

/// This product's, which is made when it is first needed, and signs nothing else.
pub fn signing_key(state: &Path) -> Result<Identity> {
    let (folder, mut secret) = (state.join("secrets"), [0; 32]);
    make_private_folder(state).and_then(|()| make_private_folder(&folder))?;
    let (lock, file) = (lock_file(&folder.join("signing.lock"))?, folder.join("signing"));
    lock.lock().doing("wait for the signing key")?;
    match read_if_present(&file)? {
        Some(stored) => hex::decode_to_slice(stored, &mut secret).map_err(|_| {
            Fault::new(
                Code::Io,
                format!("{} cannot be read", file.display()),
                "restore it, or delete it to get a new key",
            )
        })?,
        None => {
            getrandom::fill(&mut secret).map_err(Fault::internal)?;
            write_durably(&file, hex::encode(secret).as_bytes())?;
        }
    }
    Ok(Identity::from_secret(&secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Python's securesystemslib 1.6.0 signs these same bytes with this key, and verifies them.
    const AGREED: &str = concat!(
        r#"{"payload":"eyJoZWxsbyI6IndvcmxkIn0=","payloadType":"application/vnd.in-toto+json","signatures":[{"#,
        r#""keyid":"ea4a6c63e29c520abef5507b132ec5f9954776aebebe7b92421eea691446d22c","#,
        r#""sig":"FQNnoeu0UNR5ZgHHOQ0mfYI1VzNq3iOISppniUaLJmS3FI6KPM5ReFQ0MG2neIcudfsBCSlKeU6UNWvUO+N/Ag=="}]}"#,
    );

    #[test]
    fn an_independent_library_agrees_and_no_byte_can_change() {
        let (key, payload) = (Identity::from_secret(&[7; 32]), br#"{"hello":"world"}"#);
        assert_eq!(Envelope::seal(payload, &key).to_bytes(), AGREED.as_bytes());
        assert_eq!(Envelope::open(AGREED.as_bytes()), Ok((key.public_key(), payload.into())));
        for at in 0..AGREED.len() {
            let mut altered = AGREED.as_bytes().to_vec();
            altered[at] ^= 1 << (at % 8);
            assert!(Envelope::open(&altered).is_err(), "{at}");
        }
    }
}

//! An invite as one pasteable word: a prefix, then in base32 a header (format and length) and a body (key, secret and
//! addresses). The header has a checksum of its own, so that a damaged length is not taken for a cut.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_NOPAD;
use sha2::{Digest, Sha256};

use crate::{Error, PublicKey, Result, Secret, address};

pub(crate) const PREFIX: &str = "ascender-invite-";
const FORMAT: u8 = 1;
/// Five bytes, which base32 writes with no bits to spare.
const HEADER_LETTERS: usize = 8;
const HEADER_CHECKSUM: usize = 2;
const BODY_CHECKSUM: usize = 6;

/// `Display` writes the whole ticket, secret included. `Debug` leaves the secret out.
#[derive(Debug, Clone)]
pub struct Ticket {
    owner: PublicKey,
    secret: Secret,
    addresses: Vec<String>,
}

impl Ticket {
    pub const MAX_ADDRESSES: usize = 16;

    /// Each address is `HOST:PORT`. There may be none, which leaves finding the owner to discovery.
    pub fn new(owner: PublicKey, secret: Secret, addresses: Vec<String>) -> Result<Self> {
        if addresses.len() > Self::MAX_ADDRESSES {
            return Err(Error::TooManyAddresses { limit: Self::MAX_ADDRESSES });
        }
        addresses.iter().try_for_each(|text| address::check(text))?;
        Ok(Self { owner, secret, addresses })
    }

    pub fn owner(&self) -> PublicKey {
        self.owner
    }

    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    fn from_body(body: &[u8]) -> Option<Self> {
        let (owner, rest) = body.split_first_chunk()?;
        let (secret, addresses) = rest.split_first_chunk()?;
        let addresses = str::from_utf8(addresses).ok()?.split_terminator(',').map(String::from).collect();
        Self::new(PublicKey::from_bytes(owner).ok()?, Secret::from_bytes(*secret), addresses).ok()
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = [&self.owner.to_bytes(), self.secret.as_bytes(), self.addresses.join(",").as_bytes()].concat();
        let body = seal(&body, BODY_CHECKSUM);
        let [high, low] = (body.len() as u16).to_be_bytes();
        write!(f, "{PREFIX}{}{body}", seal(&[FORMAT, high, low], HEADER_CHECKSUM))
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(pasted: &str) -> Result<Self> {
        let invisible = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{ad}');
        let text = pasted.replace(invisible, "").to_ascii_lowercase();
        let text = text.trim_matches(['"', '\'', '`']);
        let Some(letters) = text.strip_prefix(PREFIX) else {
            let begun = !text.is_empty() && PREFIX.starts_with(text);
            return Err(if begun { Error::TicketCutOff } else { Error::TicketWrongKind });
        };
        let (header, body) = letters.as_bytes().split_at_checked(HEADER_LETTERS).ok_or(Error::TicketCutOff)?;
        match unseal(header, HEADER_CHECKSUM).as_deref() {
            Some(&[FORMAT, high, low]) if body.len() < u16::from_be_bytes([high, low]).into() => {
                Err(Error::TicketCutOff)
            }
            Some([FORMAT, ..]) => {
                unseal(body, BODY_CHECKSUM).and_then(|body| Self::from_body(&body)).ok_or(Error::TicketCorrupt)
            }
            Some(_) => Err(Error::TicketTooNew),
            None => Err(Error::TicketCorrupt),
        }
    }
}

pub(crate) fn seal(bytes: &[u8], checksum: usize) -> String {
    BASE32_NOPAD.encode(&[bytes, &Sha256::digest(bytes)[..checksum]].concat()).to_ascii_lowercase()
}

fn unseal(letters: &[u8], checksum: usize) -> Option<Vec<u8>> {
    let mut bytes = BASE32_NOPAD.decode(&letters.to_ascii_uppercase()).ok()?;
    let sum = bytes.split_off(bytes.len().checked_sub(checksum)?);
    (sum == Sha256::digest(&bytes)[..checksum]).then_some(bytes)
}

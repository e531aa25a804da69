use std::io;
use std::net::SocketAddr;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Text that came from a peer is short and free of control characters, so every message is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a key: expected the 64 hex digits of an Ed25519 public key")]
    InvalidKey,
    #[error("{0:?} is not an address: expected HOST:PORT, with an IPv6 address in brackets")]
    InvalidAddress(String),
    #[error("a ticket holds at most {limit} addresses")]
    TooManyAddresses { limit: usize },

    #[error("this is not a ticket: a ticket begins with `{}`", crate::ticket::PREFIX)]
    TicketWrongKind,
    #[error("the ticket is cut off: copy it again, to its end")]
    TicketCutOff,
    #[error("the ticket is corrupt: copy it again, unchanged")]
    TicketCorrupt,
    #[error("the ticket was made by a newer Ascender: upgrade this machine")]
    TicketTooNew,

    #[error("cannot use the UDP address {address}: {cause}")]
    Bind { address: SocketAddr, kind: io::ErrorKind, cause: String },
    #[error("cannot set up networking: {0}")]
    Setup(String),
    #[error("discovery by mDNS failed: {0}")]
    Discovery(String),

    #[error("cannot reach the peer: {0}")]
    Unreachable(String),
    #[error("the machine at {address} does not hold the expected key")]
    WrongKey { address: SocketAddr },
    #[error(
        "this machine speaks protocol version {ours} and the other speaks {theirs}: upgrade {}",
        if ours < theirs { "this machine" } else { "the other machine" }
    )]
    Version { ours: u32, theirs: u32 },
    #[error("the peer has too many new connections: try again")]
    Busy,
    #[error("the peer did not admit this machine in time")]
    NotAdmitted,

    /// The reason is empty when the peer just dropped the link.
    #[error("the peer closed the link{}{reason}", if reason.is_empty() { "" } else { ": " })]
    Closed { reason: String },
    #[error("the link was closed on this side")]
    ClosedHere,
    #[error("the link was lost: {0}")]
    Lost(String),

    /// The stream ended between two frames. A peer that drops its stream looks the same as one that finishes it.
    #[error("the peer has no more to send on this stream")]
    Finished,
    #[error("the stream was abandoned")]
    Abandoned,
    #[error("a frame of {size} bytes is over the limit of {limit}")]
    FrameTooLarge { size: u64, limit: u64 },
    #[error("the stream ended in the middle of a frame")]
    Truncated,
    #[error("a frame took longer than {0:?} to get through")]
    SlowFrame(Duration),
    #[error("a message is malformed: {0}")]
    Malformed(String),
    #[error("a message cannot be encoded: {0}")]
    Unencodable(String),
    #[error("a blob of {size} bytes is over the limit of {limit}")]
    BlobTooLarge { size: u64, limit: u64 },
    #[error("a blob does not match its SHA-256")]
    BlobCorrupt,
}

impl Error {
    pub(crate) fn setup(cause: impl ToString) -> Self {
        Self::Setup(cause.to_string())
    }
}

/// At most 200 characters on one line, with nothing that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().take(200).map(|c| if c.is_control() || reorders(c) { ' ' } else { c }).collect()
}

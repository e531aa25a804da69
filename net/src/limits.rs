use std::time::Duration;

use crate::codec::LARGEST_FRAME;
use crate::{Error, Result};

/// What one endpoint tolerates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The largest message sent or received: between 1 KiB and 64 MiB.
    pub frame_bytes: usize,
    /// How long a frame that has begun, or 64 KiB of a blob, may take in either direction.
    pub frame_timeout: Duration,
    /// How long a link outlives its peer. The shorter of the two sides' holds; keep-alives sustain a quiet link.
    pub idle_timeout: Duration,
    /// How many streams the peer may have open on one link. Past that, its `open` waits.
    pub streams: u32,
    /// How long a dial, or a listener's side of a handshake, may take.
    pub handshake_timeout: Duration,
    /// How many handshakes a listener has in progress.
    pub handshakes: usize,
    /// How many links a listener keeps that are not admitted yet.
    pub unadmitted: usize,
    /// How long it keeps each of them.
    pub admission_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_bytes: 1 << 20,
            frame_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(15),
            streams: 64,
            handshake_timeout: Duration::from_secs(10),
            handshakes: 128,
            unadmitted: 256,
            admission_timeout: Duration::from_secs(10),
        }
    }
}

impl Limits {
    pub(crate) fn check(&self) -> Result<()> {
        let timeouts = [self.frame_timeout, self.idle_timeout, self.handshake_timeout, self.admission_timeout];
        let counts = [self.streams as usize, self.handshakes, self.unadmitted];
        if !(1024..=LARGEST_FRAME).contains(&self.frame_bytes) {
            Err(Error::setup("the frame limit must be between 1 KiB and 64 MiB"))
        } else if !timeouts.iter().all(|timeout| (10..=86_400_000).contains(&timeout.as_millis())) {
            Err(Error::setup("each timeout must be between 10 ms and a day"))
        } else if !counts.iter().all(|count| (1..=10_000).contains(count)) {
            Err(Error::setup("the limits on streams, handshakes and unadmitted links must be between 1 and 10,000"))
        } else {
            Ok(())
        }
    }
}

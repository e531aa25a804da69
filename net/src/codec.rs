//! The only way onto the wire. A frame is a 4-byte length and that many bytes of bincode. A blob is a frame holding
//! its length, then its bytes in chunks of a fixed size, then their SHA-256.

use std::mem;
use std::time::Duration;

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::printable;
use crate::{Error, Result};

pub(crate) const LARGEST_FRAME: usize = 64 << 20;
const HEADER: usize = 4;
const CHUNK: usize = 64 << 10;

/// With integers of a fixed size each has one encoding, and bincode's limit counts exactly the bytes read.
fn format<const LIMIT: usize>() -> impl Config {
    config::standard().with_fixed_int_encoding().with_limit::<LIMIT>()
}

/// The bytes that [`Stream::send`](crate::Stream::send) would frame. To sign a message, sign and send these.
///
/// bincode does not describe itself, so a wire type has no serde `tag`, `untagged`, `flatten` or `skip_serializing_if`
/// and no JSON value. It must not be recursive or hold a list of zero-sized items: a peer would choose the depth of
/// the stack, or the length of the loop.
pub fn encode<T: Serialize + ?Sized>(message: &T) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(message, format::<LARGEST_FRAME>()).map_err(|e| Error::Unencodable(e.to_string()))
}

/// The reverse of [`encode`]. Every byte must be used.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // bincode allocates whatever length a string claims, up to a limit that is fixed at compile time.
    let decoded = match bytes.len() {
        ..=0x4000 => bincode::serde::decode_from_slice(bytes, format::<0x4000>()),
        0x4001..=0x10_0000 => bincode::serde::decode_from_slice(bytes, format::<0x10_0000>()),
        _ => bincode::serde::decode_from_slice(bytes, format::<LARGEST_FRAME>()),
    };
    match decoded {
        Ok((message, used)) if used == bytes.len() => Ok(message),
        Ok((_, used)) => Err(Error::Malformed(format!("{} bytes follow its end", bytes.len() - used))),
        Err(error) => Err(Error::Malformed(printable(&error.to_string()))),
    }
}

#[derive(Debug)]
pub(crate) struct Writer<W> {
    pub sink: W,
    patience: Duration,
    /// Left set by a write that failed or was cancelled, after which the peer would misread whatever followed.
    torn: bool,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub fn new(sink: W, patience: Duration) -> Self {
        Self { sink, patience, torn: false }
    }

    pub async fn send<T: Serialize + ?Sized>(&mut self, message: &T, limit: usize) -> Result<()> {
        let frame = frame(message, limit)?;
        self.begin()?;
        self.write(&frame).await?;
        self.torn = false;
        Ok(())
    }

    pub async fn send_blob(&mut self, blob: &[u8]) -> Result<()> {
        self.begin()?;
        self.write(&frame(&(blob.len() as u64), size_of::<u64>())?).await?;
        let mut hash = Sha256::new();
        for chunk in blob.chunks(CHUNK) {
            hash.update(chunk);
            self.write(chunk).await?;
        }
        self.write(&hash.finalize()).await?;
        self.torn = false;
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        if mem::replace(&mut self.torn, true) { Err(Error::Abandoned) } else { Ok(()) }
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = timeout(self.patience, self.sink.write_all(bytes)).await;
        written.map_err(|_| Error::SlowFrame(self.patience))?.map_err(crate::quic::stream_error)
    }
}

fn frame<T: Serialize + ?Sized>(message: &T, limit: usize) -> Result<Vec<u8>> {
    let body = encode(message)?;
    match u32::try_from(body.len()) {
        Ok(size) if body.len() <= limit => Ok([&size.to_be_bytes()[..], &body].concat()),
        _ => Err(Error::FrameTooLarge { size: body.len() as u64, limit: limit as u64 }),
    }
}

#[derive(Debug)]
pub(crate) struct Reader<R> {
    source: R,
    patience: Duration,
    /// The frame in progress and its deadline are kept here so that `receive` can be cancelled and called again.
    partial: Vec<u8>,
    deadline: Option<Instant>,
    /// Left set by a blob that failed or was cancelled, whose remains must not be read as frames.
    torn: bool,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(source: R, patience: Duration) -> Self {
        Self { source, patience, partial: Vec::new(), deadline: None, torn: false }
    }

    /// `limit` is asked once the length has arrived, because it may rise during the wait.
    pub async fn receive<T: DeserializeOwned>(&mut self, limit: impl Fn() -> usize) -> Result<T> {
        if self.torn {
            return Err(Error::Abandoned);
        }
        if self.partial.is_empty() && self.read(HEADER).await? == 0 {
            return Err(Error::Finished);
        }
        self.fill(HEADER).await?;
        let size = self.partial[..HEADER].iter().fold(0, |size, &byte| size << 8 | usize::from(byte));
        let limit = limit();
        if size > limit {
            return Err(Error::FrameTooLarge { size: size as u64, limit: limit as u64 });
        }
        self.fill(HEADER + size).await?;
        decode(&self.take()[HEADER..])
    }

    pub async fn receive_blob(&mut self, limit: usize) -> Result<Vec<u8>> {
        let size: u64 = self.receive(size_of::<u64>).await?;
        self.torn = true;
        if size > limit as u64 {
            return Err(Error::BlobTooLarge { size, limit: limit as u64 });
        }
        let (mut blob, mut hash) = (Vec::new(), Sha256::new());
        while blob.len() < size as usize {
            self.fill(CHUNK.min(size as usize - blob.len())).await?;
            let chunk = self.take();
            hash.update(&chunk);
            blob.extend_from_slice(&chunk);
        }
        self.fill(Sha256::output_size()).await?;
        self.torn = false;
        if self.take() == hash.finalize()[..] { Ok(blob) } else { Err(Error::BlobCorrupt) }
    }

    async fn fill(&mut self, size: usize) -> Result<()> {
        let patience = self.patience;
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + patience);
        while self.partial.len() < size {
            if timeout_at(deadline, self.read(size)).await.map_err(|_| Error::SlowFrame(patience))?? == 0 {
                return Err(Error::Truncated);
            }
        }
        Ok(())
    }

    /// Reads towards `size` and never past it. The buffer grows with what arrives, not with what was announced.
    async fn read(&mut self, size: usize) -> Result<usize> {
        let wanted = (size - self.partial.len()) as u64;
        (&mut self.source).take(wanted).read_buf(&mut self.partial).await.map_err(crate::quic::stream_error)
    }

    fn take(&mut self) -> Vec<u8> {
        self.deadline = None;
        mem::take(&mut self.partial)
    }

    #[cfg(test)]
    pub fn allocated(&self) -> usize {
        self.partial.capacity()
    }
}

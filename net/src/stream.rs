use quinn::{RecvStream, SendStream, StoppedError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{Reader, Writer};
use crate::{Error, Link, Result, quic};

/// Messages and blobs in order, both ways. See [`encode`](crate::encode) for what a message type may hold.
#[derive(Debug)]
pub struct Stream {
    writer: Writer<SendStream>,
    reader: Reader<RecvStream>,
    link: Link,
}

impl Stream {
    pub(crate) fn new(link: Link, (send, receive): (SendStream, RecvStream)) -> Self {
        let patience = link.limits().frame_timeout;
        Self { writer: Writer::new(send, patience), reader: Reader::new(receive, patience), link }
    }

    /// Returns once the message is queued. If this is cancelled, later sends fail with [`Error::Abandoned`].
    pub async fn send<T: Serialize + ?Sized>(&mut self, message: &T) -> Result<()> {
        self.writer.send(message, self.link.limits().frame_bytes).await
    }

    /// Waits for a frame to begin for as long as the link lives. Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let message = self.reader.receive(|| self.link.receive_limit()).await?;
        self.link.check_not_cut().map(|()| message)
    }

    /// Sends bytes of any length, for [`receive_blob`](Self::receive_blob) to read.
    pub async fn send_blob(&mut self, blob: &[u8]) -> Result<()> {
        self.writer.send_blob(blob).await
    }

    /// If this is cancelled in the middle of a blob, later receives fail with [`Error::Abandoned`].
    pub async fn receive_blob(&mut self, max_bytes: usize) -> Result<Vec<u8>> {
        let blob = self.reader.receive_blob(max_bytes).await?;
        self.link.check_not_cut().map(|()| blob)
    }

    /// Ends this direction, and waits until the peer holds all that was sent or has dropped the stream. After that,
    /// closing the link loses nothing of it. The other direction stays open.
    pub async fn finish(&mut self) -> Result<()> {
        // The only failure is having finished before.
        let _ = self.writer.sink.finish();
        let patience = self.link.limits().frame_timeout;
        match tokio::time::timeout(patience, self.writer.sink.stopped()).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(StoppedError::ConnectionLost(cause))) => Err(quic::link_error(cause)),
            Ok(Err(StoppedError::ZeroRttRejected)) => Err(Error::Abandoned),
            Err(_) => Err(Error::SlowFrame(patience)),
        }
    }
}

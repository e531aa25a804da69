//! Where a command's words go: to this process's own streams, or to a peer.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ascender_actors::model::Role;
use parking_lot::Mutex;
use tokio::sync::mpsc::Sender;

use crate::peers::Caller;
use crate::peers::wire::Output;

/// Well within a frame.
const CHUNK: usize = 64 << 10;

pub enum Channel {
    Here {
        is_broken: AtomicBool,
    },
    Afar {
        caller: Caller,
        stdin: Vec<u8>,
        sink: Sender<Output>,
    },
    /// For a caller in this process, which wants the reply alone.
    Kept {
        role: Option<Role>,
        stdin: Vec<u8>,
        reply: Arc<Mutex<String>>,
    },
}

impl Channel {
    pub fn out(&self, text: &str) -> io::Result<()> {
        match self {
            Self::Here { is_broken } => {
                io::stdout().write_all(text.as_bytes()).inspect_err(|_| is_broken.store(true, Ordering::Relaxed))
            }
            Self::Afar { sink, .. } => send(sink, text, Output::Stdout),
            Self::Kept { reply, .. } => {
                reply.lock().push_str(text);
                Ok(())
            }
        }
    }

    pub fn err(&self, text: &str) {
        _ = match self {
            Self::Here { .. } => io::stderr().write_all(text.as_bytes()),
            Self::Afar { sink, .. } => send(sink, text, Output::Stderr),
            Self::Kept { .. } => Ok(()),
        }
    }

    pub fn mark(&self, seq: i64) {
        if let Self::Afar { sink, .. } = self {
            _ = sink.blocking_send(Output::Mark(seq));
        }
    }

    pub fn read(&self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::Here { .. } => io::stdin().take(most).read_to_end(&mut bytes),
            Self::Afar { stdin, .. } | Self::Kept { stdin, .. } => stdin.take(most).read_to_end(&mut bytes),
        }
        .map(|_| bytes)
    }

    pub fn role(&self) -> Option<Role> {
        match self {
            Self::Here { .. } => None,
            Self::Afar { caller, .. } => Some(caller.role),
            Self::Kept { role, .. } => *role,
        }
    }

    pub fn is_here(&self) -> bool {
        matches!(self, Self::Here { .. })
    }

    pub fn is_a_screen(&self) -> bool {
        self.is_here() && io::stderr().is_terminal()
    }

    pub fn is_gone(&self) -> bool {
        match self {
            Self::Here { is_broken } => is_broken.load(Ordering::Relaxed),
            Self::Afar { sink, .. } => sink.is_closed(),
            Self::Kept { .. } => false,
        }
    }
}

fn send(sink: &Sender<Output>, mut text: &str, frame: fn(String) -> Output) -> io::Result<()> {
    while !text.is_empty() {
        let chunk;
        (chunk, text) = text.split_at(text.floor_char_boundary(CHUNK));
        sink.blocking_send(frame(chunk.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
    }
    Ok(())
}

//! Ctrl-C and SIGTERM. A handler stays for the life of the process, so one thread listens for as long.

use std::sync::LazyLock;
use std::{process, thread};

use ascender_actors::model::{Code, Doing, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::runtime;

/// Cancelled by the first signal after the first call. From that call on, the caller has to heed it.
pub fn interruption() -> Result<&'static CancellationToken> {
    static TOKEN: LazyLock<Result<CancellationToken>> = LazyLock::new(listen);
    TOKEN.as_ref().map_err(Clone::clone)
}

fn listen() -> Result<CancellationToken> {
    let (runtime, token) = (runtime()?, CancellationToken::new());
    let listen = |kind| {
        let _within = runtime.enter();
        signal(kind).doing("listen for signals")
    };
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let signalled = token.clone();
    let wait = async move {
        // The launcher passes Ctrl-C on as SIGTERM, so one press can bring both.
        loop {
            let was_pressed = tokio::select! {
                _ = interrupt.recv() => true,
                _ = terminate.recv() => false,
            };
            signalled.cancel();
            if was_pressed {
                break;
            }
        }
        // A second Ctrl-C does not wait. That is as safe as any other sudden end.
        interrupt.recv().await;
        process::exit(Code::Interrupted.exit_status().into())
    };
    thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(wait)).doing("listen for signals")?;
    Ok(token)
}

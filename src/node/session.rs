//! Being the ledger's one writer, for a moment or for a whole job.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{future, process, thread};

use ascender_actors::model::{Code, Doing, Event, Fault, Input, Result, State, Time};
use ascender_actors::ports::{Clock, Inbox as _, Workshop};
use ascender_actors::{Journal, Supervisor};
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::Node;
use super::inbox::Inbox;
use super::lineup::Lineup;
use crate::files::{acquired, lock_file, make_private_folder};
use crate::ledger::{Ledger, Writer};

/// Held for a whole job.
const OWNER_LOCK: &str = "owner.lock";
/// Held by whoever writes the ledger: an owner, or a short command.
const WRITER_LOCK: &str = "writer.lock";
/// Longer than any process holds the owner's lock just to see whether it is free.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time(SystemTime::now())
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("Linux always has randomness")
    }
}

/// One thread is enough: the actors only decide, and effects have threads of their own.
pub fn runtime() -> Result<Runtime> {
    runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")
}

struct Session {
    journal: Journal,
    writer: Writer,
    inbox: Arc<Inbox>,
    runtime: Runtime,
    _lock: File,
}

/// The right to run a job.
pub struct Ownership {
    _lock: File,
}

impl Node {
    pub(super) fn owner_is_running(&self) -> Result<bool> {
        File::open(self.folder.join(OWNER_LOCK))
            .map_or(Ok(false), |lock| acquired(lock.try_lock_shared()).map(|free| !free))
    }

    pub(super) fn become_owner(&self) -> Result<Ownership> {
        make_private_folder(&self.folder)?;
        let (lock, since) = (lock_file(&self.folder.join(OWNER_LOCK))?, Instant::now());
        while !acquired(lock.try_lock())? {
            if since.elapsed() > PATIENCE {
                let hint = "wait for it to finish, or stop it with Ctrl-C; `ascender check` shows what it is doing";
                return Err(Fault::new(Code::AnotherOwner, "another Ascender is at work in this repository", hint));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(Ownership { _lock: lock })
    }

    /// Has the inputs taken now. If somebody else is writing, they stay in the inbox and this returns `false`.
    pub(super) fn submit(&self, inputs: &[Input]) -> Result<bool> {
        make_private_folder(&self.folder)?;
        let inbox = Inbox::of(&self.folder);
        inputs.iter().try_for_each(|input| inbox.put(input))?;
        let lock = lock_file(&self.folder.join(WRITER_LOCK))?;
        if !acquired(lock.try_lock())? {
            return Ok(false);
        }
        let session = self.open_session(lock)?;
        session.runtime.block_on(session.take_inputs())?;
        session.writer.seal().map(|()| true)
    }

    /// Runs the job that `input` asks for. Returns the state that it left, and the fault that cut it short.
    pub(super) fn work(
        &self,
        _: &Ownership,
        input: &Input,
        lineup: Lineup,
        workshop: Workshop,
        cancel: impl FnOnce(),
    ) -> Result<(State, Result<()>)> {
        let lock = lock_file(&self.folder.join(WRITER_LOCK))?;
        lock.lock().doing("wait for the ledger")?;
        let session = self.open_session(lock)?;
        let Session { journal, inbox, runtime, writer, .. } = &session;
        let outcome = runtime.block_on(async {
            let stop = self.reasons_to_stop()?;
            // What was left over is taken first, so that only the job asked for now is worked on.
            if journal.read(State::has_inputs) || !inbox.list()?.is_empty() {
                session.take_inputs().await?;
            }
            journal.commit(vec![Event::OwnerStarted]).await?;
            journal.read(|state| lineup.update(&state.recorded))?;
            inbox.put(input)?;
            let console = self.console.clone();
            journal.listen(move |event, state| {
                if let Event::SettingRecorded { .. } = event {
                    lineup.update(&state.recorded).unwrap_or_else(|fault| console.notice(&fault.message));
                }
                console.progress(event, state);
            });
            Ok(Supervisor::new(journal.clone(), inbox.clone()).working_in(workshop).run(stop, cancel).await)
        })?;
        // A damaged ledger gets no fresh signature.
        let damaged = outcome.as_ref().is_err_and(|fault| fault.code == Code::LedgerDamaged);
        let sealed = if damaged { Ok(()) } else { writer.seal() };
        Ok((journal.read(State::clone), outcome.and(sealed)))
    }

    fn open_session(&self, lock: File) -> Result<Session> {
        let (writer, state) = Writer::open(&self.folder)?;
        Ok(Session {
            journal: Journal::open(writer.clone(), state, Arc::new(SystemClock))?,
            writer,
            inbox: Arc::new(Inbox::of(&self.folder)),
            runtime: runtime()?,
            _lock: lock,
        })
    }

    /// A signal, or damage in the history that start-up skipped.
    fn reasons_to_stop(&self) -> Result<impl Future<Output = Fault> + use<>> {
        let listen = |kind| signal(kind).doing("listen for signals");
        let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let (folder, (report, damage)) = (self.folder.clone(), oneshot::channel());
        let check_history = move || Ledger::open(&folder)?.map_or(Ok(()), |ledger| ledger.check_history());
        thread::spawn(move || check_history().map_err(|fault| report.send(fault)));
        Ok(async move {
            tokio::select! {
                Ok(fault) = damage => return fault,
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            // A second Ctrl-C does not wait. That is as safe as any other sudden end.
            tokio::spawn(async move {
                interrupt.recv().await;
                process::exit(Code::Interrupted.exit_status().into())
            });
            Fault::interrupted()
        })
    }
}

impl Session {
    async fn take_inputs(&self) -> Result<()> {
        Supervisor::new(self.journal.clone(), self.inbox.clone()).run(future::pending(), || {}).await
    }
}

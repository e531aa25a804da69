use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ascender_actors::model::{Code, Event, Fault, Result, State, Time};
use ascender_actors::ports;
use parking_lot::Mutex;

use super::chain::Link;
use super::format::{FORMATS, Format};
use super::keys::Keys;
use super::{InLedger, Ledger};

/// Events between checkpoints: the most that a start-up has to replay.
const CHECKPOINT_EVERY: i64 = 512;
/// How far the signed head may lag while events keep coming.
const HEAD_EVERY: Duration = Duration::from_secs(1);

/// The caller holds the writer's lock, so there is one at a time.
#[derive(Clone)]
pub struct Writer(Arc<Mutex<Open>>);

struct Open {
    ledger: Ledger,
    /// `None` after a failed write, when it may hold events that the database does not.
    state: Option<State>,
    last: Link,
    signed: Instant,
    /// The inode of the state's folder when it was opened.
    home: Option<u64>,
}

impl Open {
    /// After the folder is moved aside, its path may name another ledger, whose head is not ours to sign.
    fn check_home(&self) -> Result<()> {
        if inode(&self.ledger.folder) == self.home {
            return Ok(());
        }
        Err(Fault::new(Code::Io, "the state's folder was moved while Ascender ran", "run the command again"))
    }
}

fn inode(folder: &Path) -> Option<u64> {
    folder.metadata().ok().map(|found| found.ino())
}

impl Writer {
    pub fn open(folder: &Path) -> Result<(Self, State)> {
        let ledger = match Ledger::open(folder)? {
            Some(ledger) => ledger,
            None => create(folder, FORMATS)?,
        };
        Self::on(ledger)
    }

    pub(super) fn on(ledger: Ledger) -> Result<(Self, State)> {
        let (state, last) = ledger.load()?;
        let open =
            Open { home: inode(&ledger.folder), ledger, state: Some(state.clone()), last, signed: Instant::now() };
        Ok((Self(Arc::new(Mutex::new(open))), state))
    }

    /// Brings the checkpoint and the head up to the last event. A crash that skips this loses nothing.
    pub fn seal(&self) -> Result<()> {
        let open @ Open { ledger, state: Some(state), last, .. } = &*self.0.lock() else { return Ok(()) };
        open.check_home()?;
        ledger.save_checkpoint(state, *last)?;
        ledger.keys.write_head(&ledger.folder, *last)?;
        ledger.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").in_ledger()
    }
}

/// Keys, then the head, then the database: a crash between any two is finished by the next call.
pub(super) fn create(folder: &Path, formats: &'static [Format]) -> Result<Ledger> {
    let keys = Keys::load(folder)?.map_or_else(|| Keys::create(folder), Ok)?;
    keys.write_head(folder, Link::default())?;
    let ledger = Ledger::connect(folder, keys, formats)?;
    ledger.db.pragma_update(None, "journal_mode", "WAL").in_ledger()?;
    ledger.migrate()?;
    Ok(ledger)
}

impl ports::Ledger for Writer {
    fn append(&mut self, at: Time, events: &[Event]) -> Result<()> {
        let open = &mut *self.0.lock();
        open.check_home()?;
        let ledger = &open.ledger;
        let mut state = open.state.take().map_or_else(|| ledger.state(), Ok)?;
        let transaction = ledger.db.unchecked_transaction().in_ledger()?;
        let mut last = open.last;
        for event in events {
            last = ledger.insert(last, at, event)?;
            ledger.project(&mut state, at, event)?;
        }
        if last.seq / CHECKPOINT_EVERY > open.last.seq / CHECKPOINT_EVERY {
            ledger.save_checkpoint(&state, last)?;
        }
        fail::fail_point!("ledger-before-commit", |_| std::process::exit(137));
        transaction.commit().in_ledger()?;
        fail::fail_point!("ledger-after-commit", |_| std::process::exit(137));
        (open.state, open.last) = (Some(state), last);
        if open.signed.elapsed() >= HEAD_EVERY {
            open.signed = Instant::now();
            ledger.keys.write_head(&ledger.folder, last)?;
        }
        Ok(())
    }
}

//! Hands out GPUs, one command at a time each, and holds a job to its time on them.

use std::fs::File;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use ascender_actors::Journal;
use ascender_actors::model::{Code, Digest, Event, Fault, Result};
use parking_lot::Mutex;

use crate::files::{acquired, lock_file, make_private_folder, user_folder};
use crate::settings::Accelerators;

const LOOK_AGAIN: Duration = Duration::from_millis(20);

pub struct Gpus {
    settings: Accelerators,
    /// An owner's. A command that a person runs by hand is not counted.
    journal: OnceLock<Journal>,
    /// The most that the commands under way can still use.
    promised: Mutex<Duration>,
}

pub struct Turn<'a> {
    gpus: &'a Gpus,
    pub devices: Vec<PathBuf>,
    /// No longer than was asked for, nor than the cap has room for.
    pub length: Duration,
    since: Instant,
    /// The kernel's, so that the user's other Ascenders wait too.
    _lock: File,
}

impl Gpus {
    pub fn new(settings: Accelerators) -> Self {
        Self { settings, journal: OnceLock::new(), promised: Mutex::default() }
    }

    pub fn count_in(&self, journal: Journal) {
        _ = self.journal.set(journal);
    }

    /// Waits for one, for as long as `go_on` lets it.
    pub fn take(&self, wanted: Duration, go_on: impl Fn() -> Result<()>) -> Result<Turn<'_>> {
        let Accelerators { devices, shared, daily_time } = &self.settings;
        if devices.is_empty() || devices.iter().any(|device| !device.exists()) {
            let message = "a check has `gpu = true`, but gpu.devices is empty, or names a file that is not there";
            return Err(Fault::new(
                Code::InvalidSettings,
                message,
                "list each GPU's device file there, such as /dev/nvidia0",
            ));
        }
        let locks = user_folder("XDG_STATE_HOME", ".local/state")?.join("gpus");
        make_private_folder(&locks)?;
        loop {
            go_on()?;
            let mut promised = self.promised.lock();
            let used = self.journal.get().map(|journal| journal.read(|state| state.gpu_time_today(journal.now())));
            let length = used.map_or(wanted, |used| daily_time.saturating_sub(used + *promised).min(wanted));
            if length.is_zero() && promised.is_zero() {
                return Err(self.spent());
            }
            // What others leave unused may be enough, so a shorter turn is only for one that is alone.
            for device in devices.iter().filter(|_| length == wanted || promised.is_zero()) {
                let lock = lock_file(&locks.join(Digest::of(device.as_os_str().as_encoded_bytes()).to_string()))?;
                if acquired(lock.try_lock())? {
                    *promised += length;
                    let devices = shared.iter().filter(|it| it.exists()).chain([device]).cloned().collect();
                    return Ok(Turn { gpus: self, devices, length, since: Instant::now(), _lock: lock });
                }
            }
            drop(promised);
            thread::sleep(LOOK_AGAIN);
        }
    }

    pub fn spent(&self) -> Fault {
        let cap = humantime::format_duration(self.settings.daily_time);
        let hint = "wait, or raise it with `ascender configuration set gpu.daily_time SPAN`; the same command resumes";
        Fault::new(Code::BudgetSpent, format!("the {cap} of GPU time for 24 hours is spent (gpu.daily_time)"), hint)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (mut promised, seconds) = (self.gpus.promised.lock(), self.since.elapsed().as_secs_f64());
        // A ledger that cannot be written stops the job by itself.
        self.gpus
            .journal
            .get()
            .into_iter()
            .for_each(|journal| _ = journal.commit_blocking(vec![Event::GpuUsed { seconds }]));
        *promised -= self.length;
    }
}

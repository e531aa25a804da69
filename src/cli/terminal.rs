//! Stderr: a line for each thing that has happened, and what is happening now. That is a live line on a terminal,
//! and a heartbeat anywhere else.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use ascender_actors::model::text::printable;
use ascender_actors::model::{Cycle, Doing, Errand, Event, Result, Role, State};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use serde_json::Value;

use super::channel::Channel;
use super::progress;
use crate::client::Client;
use crate::node::Console;
use crate::peers::{Caller, Commands};

const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Terminal {
    json: bool,
    pub channel: Channel,
    /// The owner that the request is about, if it is on another machine.
    remote: Option<String>,
    me: Weak<Self>,
    /// While there is work to show.
    live: Mutex<Option<Live>>,
    verbose: AtomicBool,
    quiet: AtomicBool,
    /// The last cycle, to tell whether the next says anything new.
    last_cycle: Mutex<Option<Cycle>>,
}

struct Live {
    since: Instant,
    activity: String,
    /// The latest of each call under way.
    actions: BTreeMap<Errand, String>,
    spinner: Option<ProgressBar>,
}

impl Live {
    fn line(&self) -> String {
        printable(
            &self
                .actions
                .iter()
                .fold(self.activity.clone(), |line, (errand, action)| format!("{line} | {errand}: {action}")),
        )
    }

    fn refresh(&self) {
        self.spinner.iter().for_each(|spinner| spinner.set_message(self.line()));
    }
}

impl Terminal {
    pub fn new(json: bool, channel: Channel, remote: Option<String>) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            json,
            channel,
            remote,
            me: me.clone(),
            live: Mutex::default(),
            verbose: false.into(),
            quiet: false.into(),
            last_cycle: Mutex::default(),
        })
    }

    pub fn finish(&self) {
        if let Some(spinner) = self.live.lock().take().and_then(|live| live.spinner) {
            spinner.finish_and_clear();
        }
    }

    fn say(&self, text: &str) {
        if self.quiet.load(Ordering::Relaxed) {
            return;
        }
        let say = || self.channel.err(&format!("{}\n", printable(text)));
        self.live
            .lock()
            .as_ref()
            .and_then(|live| live.spinner.as_ref())
            .map_or_else(say, |spinner| spinner.suspend(say));
    }

    fn go_live(&self) -> Live {
        let spinner = (self.channel.is_a_screen() && !self.quiet.load(Ordering::Relaxed)).then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
            let spinner =
                ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        });
        let (me, since) = (self.me.clone(), Instant::now());
        let beat = move || {
            thread::sleep(HEARTBEAT);
            let me = me.upgrade()?;
            let line = me.live.lock().as_ref().filter(|live| live.since == since)?.line();
            me.say(&format!(
                "  [{}] {line}",
                humantime::format_duration(Duration::from_secs(since.elapsed().as_secs()))
            ));
            Some(())
        };
        if spinner.is_none() {
            thread::spawn(move || while beat().is_some() {});
        }
        Live { since, activity: String::new(), actions: BTreeMap::new(), spinner }
    }
}

impl Console for Terminal {
    fn notice(&self, text: &str) {
        self.say(&format!("note: {text}"));
    }

    fn progress(&self, event: &Event, state: &State) {
        if let Some(line) = progress::happened(event, state) {
            self.say(&line);
        }
        let Some(activity) = progress::happening(state) else { return self.finish() };
        let mut live = self.live.lock();
        let live = live.get_or_insert_with(|| self.go_live());
        live.activity = activity;
        live.actions.retain(|errand, _| state.spend.under_way().contains_key(errand));
        live.refresh();
    }

    fn action(&self, errand: Errand, action: &str) {
        if let Some(live) = &mut *self.live.lock() {
            live.actions.insert(errand, action.into());
            live.refresh();
        }
        if !self.channel.is_a_screen() {
            self.say(&format!("  {:<5} {action}", errand.to_string()));
        }
    }

    fn cycle(&self, cycle: &Cycle) {
        if self.json {
            _ = self.channel.out(&super::json_line(cycle));
        }
        let last = self.last_cycle.lock().replace(cycle.clone());
        let is_news = cycle.outcome.is_some()
            || last.is_none_or(|last| Cycle { number: cycle.number, at: cycle.at, ..last } != *cycle);
        if is_news || self.verbose.load(Ordering::Relaxed) {
            self.say(&super::text::cycle(cycle));
        }
    }

    fn set_verbosity(&self, verbose: bool, quiet: bool) {
        self.verbose.store(verbose, Ordering::Relaxed);
        self.quiet.store(quiet, Ordering::Relaxed);
    }

    fn confirm(&self, details: &str, question: &str) -> bool {
        if !self.channel.is_here() || !io::stdin().is_terminal() {
            return false;
        }
        _ = writeln!(io::stderr(), "{}", printable(details));
        _ = write!(io::stderr(), "{question} [y/N] ");
        let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }

    fn lends_streams(&self) -> bool {
        !self.json && self.channel.is_here()
    }

    fn read_input(&self, most: u64) -> Result<Vec<u8>> {
        self.channel.read(most).doing("read stdin")
    }

    fn record(&self, record: &Value, text: &str) {
        if self.json {
            _ = self.channel.out(&super::json_line(record));
        }
        self.say(text);
    }

    fn event(&self, seq: i64, record: &Value, text: &str) {
        _ = self.channel.out(&if self.json { super::json_line(record) } else { printable(text) + "\n" });
        self.mark(seq);
    }

    fn mark(&self, seq: i64) {
        self.channel.mark(seq);
    }

    fn is_gone(&self) -> bool {
        self.channel.is_gone()
    }

    fn caller(&self) -> Option<&Caller> {
        if let Channel::Afar { caller, .. } = &self.channel { Some(caller) } else { None }
    }

    fn role(&self) -> Option<Role> {
        self.channel.role()
    }

    fn commands(&self, root: PathBuf) -> Commands {
        super::commands(root)
    }

    fn client(&self, directory: &Path) -> Client {
        super::client(directory.into(), self.remote.clone())
    }
}

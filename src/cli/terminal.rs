//! Stderr: a line for each thing that has happened and, on a terminal, a live one for what is happening.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Duration;

use ascender_actors::model::text::printable;
use ascender_actors::model::{Event, State};
use indicatif::{ProgressBar, ProgressStyle};

use super::progress;
use crate::node::Console;

pub struct Terminal {
    json: bool,
    spinner: OnceLock<ProgressBar>,
}

impl Terminal {
    pub fn new(json: bool) -> Self {
        Self { json, spinner: OnceLock::new() }
    }

    pub fn finish(&self) {
        if let Some(spinner) = self.spinner.get() {
            spinner.finish_and_clear();
        }
    }

    fn say(&self, text: &str) {
        let say = || _ = io::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
        self.spinner.get().map_or_else(say, |spinner| spinner.suspend(say));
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
        if !io::stderr().is_terminal() {
            return;
        }
        let spinner = self.spinner.get_or_init(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
            let spinner =
                ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        });
        match progress::happening(state) {
            Some(activity) => spinner.set_message(printable(&activity)),
            None if state.focus.is_some() => spinner.finish_and_clear(),
            None => {}
        }
    }

    fn confirm(&self, details: &str, question: &str) -> bool {
        if !io::stdin().is_terminal() {
            return false;
        }
        self.say(details);
        _ = write!(io::stderr(), "{question} [y/N] ");
        let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }

    fn lends_streams(&self) -> bool {
        !self.json
    }
}

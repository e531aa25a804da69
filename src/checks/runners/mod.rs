//! Reads test runners' output test by test, so that one old failure cannot hide a new one.
//!
//! A runner is recognised by what it prints, never by the command, which may be `make test` or any script. The first
//! runner to recognise a line takes everything up to its own summary, so output that its tests quote is not read twice.

/// A regular expression that is compiled on first use.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid literal"));
        &*REGEX
    }};
}

mod cargo;
mod go;
mod instrument;
mod jest;
mod junit;
mod mocha;
mod nextest;
mod node;
mod pytest;
mod run;
mod shell;
mod tap;
#[cfg(test)]
mod tests;
mod unittest;
mod vitest;

use std::{borrow::Cow, iter::Peekable, sync::LazyLock};

use ascender_actors::model::TestReport;
use regex::RegexSet;

pub use self::{
    instrument::{Instrumented, instrument},
    junit::parse_junit,
};
use run::Run;

type Lines<'a> = Peekable<std::str::Lines<'a>>;

struct Runner {
    /// Matches any line that can be the first recognisable one of a run.
    start: &'static str,
    /// Reads from that line to the end of the run. `None` when it was not this runner after all.
    read: fn(&mut Lines) -> Option<Run>,
}

/// Those with the most distinctive output come first.
const RUNNERS: [Runner; 11] = [
    cargo::RUNNER,
    nextest::RUNNER,
    go::RUNNER,
    pytest::RUNNER,
    vitest::RUNNER,
    vitest::BROKEN_SUITES,
    jest::RUNNER,
    tap::RUNNER,
    node::RUNNER,
    unittest::RUNNER,
    mocha::RUNNER,
];

static STARTS: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(RUNNERS.iter().map(|runner| runner.start)).expect("valid literals"));

/// What every known runner in this output said, or `None` when there is none.
pub fn parse(stdout: &str, stderr: &str) -> Option<TestReport> {
    let mut runs = Vec::new();
    let mut cargo = cargo::Log::default();
    for stream in [stdout, stderr] {
        scan(&without_colour(stream), &mut runs, &mut cargo);
    }
    cargo.apply(&mut runs);
    (!runs.is_empty()).then(|| TestReport { skips: skips(stdout).saturating_add(skips(stderr)), ..run::report(runs) })
}

/// From any runner's totals, but not those of whole files. It is only ever shown, and decides nothing.
fn skips(stream: &str) -> usize {
    let totals = regex!(
        r"(?m)^(?:[= ]*(?:\d+ [a-z]+, )*|test result: .* |\s*Tests:? (?:.* )?|\s+Summary .* )(\d+) (?:skipped|ignored|pending)\b|^(?:OK|FAILED) \(.*skipped=(\d+)"
    );
    let stream = without_colour(stream);
    let counts = totals.captures_iter(&stream).filter_map(|found| found.get(1).or(found.get(2))?.as_str().parse().ok());
    counts.fold(0, usize::saturating_add)
}

/// The text without its terminal escape sequences.
pub fn without_colour(text: &str) -> Cow<'_, str> {
    regex!(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)").replace_all(text, "")
}

fn scan(text: &str, runs: &mut Vec<Run>, cargo: &mut cargo::Log) {
    let mut lines = text.lines().peekable();
    // A runner that has read to the end of the text is not asked again, which keeps the scan linear.
    let mut exhausted = [false; RUNNERS.len()];
    while let Some(&line) = lines.peek() {
        let starting = STARTS.is_match(line).then(|| STARTS.matches(line).into_iter().find(|&at| !exhausted[at]));
        let Some(at) = starting.flatten() else {
            cargo.note(line);
            lines.next();
            continue;
        };
        let mut rest = lines.clone();
        let run = (RUNNERS[at].read)(&mut rest);
        // A run without an end claims no lines: another runner may have come after the crash.
        if run.as_ref().is_some_and(|run| !run.endless) {
            lines = rest;
        } else {
            exhausted[at] = true;
        }
        runs.extend(run);
    }
}

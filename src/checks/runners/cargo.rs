//! `cargo test`: each test binary's results on stdout, and cargo's account of the binaries on stderr.

use std::collections::BTreeMap;

use ascender_actors::model::TestStatus::{self, Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Run, count},
};

const START: &str = r"^running [0-9]+ tests?$";
const SUMMARY: &str = "test result: ";
const DOC_TEST: &str = "doc test of ";

/// How far to look for the summary of a test that runs its own binary again.
const CHILD_LINES: usize = 64;

/// The longest that a file's name can be.
const NAME_MAX: usize = 255;

pub const RUNNER: Runner = Runner { start: START, read };

fn read(lines: &mut Lines) -> Option<Run> {
    let header = lines.next()?;
    let expected = count(header, "tests") + count(header, "test");
    // `None` is a result that a test's own output displaced.
    let mut tests = BTreeMap::<&str, Option<TestStatus>>::new();
    let mut listed_failures = Vec::new();
    let mut section = None;
    let mut children = 0;
    while let Some(&line) = lines.peek() {
        if section.is_none() && regex!(START).is_match(line) {
            if !is_child(lines.clone()) {
                return Some(Run { cut_short: true, ..collect(tests, None) });
            }
            children += 1;
        }
        lines.next();
        if line == "failures:" || line == "successes:" {
            section = Some(line);
            listed_failures.clear();
        } else if line.starts_with(SUMMARY) && children > 0 {
            children -= 1;
        } else if line.starts_with(SUMMARY) {
            let [passed, failed, ignored, measured] =
                ["passed", "failed", "ignored", "measured"].map(|w| count(line, w));
            let complete = passed + failed + ignored + measured == expected;
            if section.is_none() || complete && failed == listed_failures.len() {
                tests.extend(listed_failures.into_iter().map(|name| (name, Some(Failed))));
                return Some(Run { cut_short: !complete, ..collect(tests, Some(Passed)) }.totalling(passed, failed));
            }
        } else if section == Some("failures:") {
            listed_failures.extend(line.strip_prefix("    "));
        } else if let Some((name, status)) = result(line).filter(|_| section.is_none()) {
            let known = tests.entry(name).or_default();
            if *known != Some(Failed) {
                *known = status;
            }
        }
    }
    Some(collect(tests, None).without_end())
}

/// Tells one test, picked out and run again by its parent, from the next binary after a crash.
fn is_child(mut lines: Lines) -> bool {
    lines.next() == Some("running 1 test")
        && lines
            .take(CHILD_LINES)
            .find(|line| line.starts_with(SUMMARY))
            .is_some_and(|line| count(line, "filtered") > 0)
}

fn result(line: &str) -> Option<(&str, Option<TestStatus>)> {
    let pattern =
        regex!(r"test (\S+ - .*?\(line [0-9]+\)|\S+)(?: - should panic| - compile fail| - compile)? \.\.\. ?(.*)");
    let (_, [name, outcome]) = pattern.captures(line)?.extract();
    let status = match outcome.split([' ', ',']).next() {
        Some("ok") => Some(Passed),
        Some("FAILED") => Some(Failed),
        Some("ignored") => Some(Skipped),
        _ => None,
    };
    Some((name, status))
}

fn collect(tests: BTreeMap<&str, Option<TestStatus>>, displaced: Option<TestStatus>) -> Run {
    let tests = tests.into_iter().filter_map(|(name, status)| Some((stable(name), status.or(displaced)?)));
    Run { tests: tests.collect(), libtest: true, ..Run::default() }
}

/// Names a doc test by its item, since its file and line move.
fn stable(name: &str) -> String {
    match regex!(r"^\S+ - (.*?) ?\(line [0-9]+\)$").captures(name) {
        Some(found) if found[1].is_empty() => format!("{DOC_TEST}the crate"),
        Some(found) => format!("{DOC_TEST}{}", &found[1]),
        None => name.to_owned(),
    }
}

/// What cargo itself said.
#[derive(Default)]
pub struct Log {
    /// The binaries that it ran, in order. `None` is a crate's doc tests.
    targets: Vec<Option<String>>,
    unbuilt: Vec<String>,
    /// A binary failed, and no closing list of failed targets shows that cargo carried on.
    stopped: bool,
}

impl Log {
    pub fn note(&mut self, line: &str) {
        if let Some(found) = regex!(r"^ +Running .*/([^/ ]+)-[0-9a-f]{16}\)?$").captures(line) {
            self.targets.push(Some(found[1].to_owned()));
        } else if line.starts_with("   Doc-tests ") {
            self.targets.push(None);
        } else if let Some(found) = regex!(r"^error: could not compile `([^`]+)`").captures(line) {
            self.unbuilt.push(format!("build of {}", &found[1]));
        } else if regex!(r"^error: (?:doc)?test failed, to rerun").is_match(line) {
            self.stopped = true;
        } else if regex!(r"^error: [0-9]+ targets? failed").is_match(line) {
            self.stopped = false;
        }
    }

    /// Puts each binary's name before its tests, and adds what kept tests from running.
    pub fn apply(mut self, runs: &mut Vec<Run>) {
        let mut binaries: Vec<_> = runs.iter_mut().filter(|run| run.libtest).collect();
        for (at, target) in self.pair(&binaries).unwrap_or_default() {
            for (name, _) in &mut binaries[at].tests {
                *name = format!("{}::{name}", &target[..target.floor_char_boundary(NAME_MAX)]);
            }
        }
        if let Some(last) = binaries.last_mut() {
            last.cut_short |= self.stopped;
        }
        self.unbuilt.sort_unstable();
        self.unbuilt.dedup();
        runs.extend(self.unbuilt.into_iter().map(|name| Run {
            tests: vec![(name, Failed)],
            cut_short: true,
            ..Run::default()
        }));
    }

    /// The two streams line up only by order. `None` when they do not, as when a binary has a harness of its own.
    fn pair(&self, binaries: &[&mut Run]) -> Option<Vec<(usize, &str)>> {
        let is_docs = |run: &Run| run.tests.first().is_some_and(|(name, _)| name.starts_with(DOC_TEST));
        let mut runs = binaries.iter().enumerate().peekable();
        let mut pairs = Vec::new();
        for targets in self.targets.chunk_by(|a, b| a.is_none() && b.is_none()) {
            if let [Some(target)] = targets {
                pairs.push((runs.next_if(|(_, run)| !is_docs(run))?.0, target.as_str()));
                continue;
            }
            // One crate's doc tests may take several runs.
            let mut taken = 0;
            while runs.next_if(|(_, run)| is_docs(run) || run.tests.is_empty() && taken < targets.len()).is_some() {
                taken += 1;
            }
            if taken < targets.len() {
                return None;
            }
        }
        runs.all(|(_, run)| run.tests.is_empty()).then_some(pairs)
    }
}

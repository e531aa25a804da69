//! One run of one runner, and how runs add up to a report.

use std::collections::BTreeMap;

use ascender_actors::model::{
    TestReport,
    TestStatus::{self, Failed, Passed, Skipped},
};

/// Stands for failures that a runner counted without naming them.
const UNNAMED: &str = "(unnamed test)";

/// The most bytes of a suite's name that each of its tests repeats.
const SUITE_NAME_LIMIT: usize = 256;

#[derive(Default)]
pub struct Run {
    /// Equal names here are different tests.
    pub tests: Vec<(String, TestStatus)>,
    pub unnamed_passes: usize,
    pub cut_short: bool,
    /// The output ended before the runner's summary.
    pub endless: bool,
    /// It came from a Rust test binary, which only cargo's own messages can name.
    pub libtest: bool,
}

impl Run {
    pub fn add(&mut self, name: impl Into<String>, status: TestStatus) {
        self.tests.push((name.into(), status));
    }

    /// Records something that failed to load or build, and so kept tests from running.
    pub fn broken(&mut self, name: impl Into<String>) {
        self.add(name, Failed);
        self.cut_short = true;
    }

    /// Ends the run with the runner's own totals, which make up for whatever it did not name.
    pub fn totalling(mut self, passed: usize, failed: usize) -> Self {
        let named = |status| self.tests.iter().filter(|test| test.1 == status).count();
        let (passes, failures) = (named(Passed), named(Failed));
        self.unnamed_passes = passed.saturating_sub(passes);
        if failed > failures {
            // With no names to compare, one failure could stand in for another.
            self.broken(UNNAMED);
        }
        self
    }

    pub fn without_end(self) -> Self {
        Self { endless: true, cut_short: true, ..self }
    }
}

/// Results from a runner whose names are unique, but which may report on one test several times.
#[derive(Default)]
pub struct Verdicts(BTreeMap<String, TestStatus>);

impl Verdicts {
    /// Keeps the gravest status that a test was given.
    pub fn record(&mut self, name: impl Into<String>, status: TestStatus) {
        let known = self.0.entry(name.into()).or_insert(status);
        if gravity(status) < gravity(*known) {
            *known = status;
        }
    }

    pub fn any_failed(&self) -> bool {
        self.0.values().any(|status| *status == Failed)
    }

    pub fn into_run(self, cut_short: bool) -> Run {
        Run { tests: self.0.into_iter().collect(), cut_short, ..Run::default() }
    }
}

/// Sorts the gravest status first.
pub fn gravity(status: TestStatus) -> u8 {
    match status {
        Failed => 0,
        Passed => 1,
        Skipped => 2,
    }
}

/// Tests that share a name become `name`, `name #2` and so on, failures first. The numbers then do not depend on the
/// order in which the tests ran, and one more failure or one less pass always takes a name that used to pass.
pub fn report(runs: Vec<Run>) -> TestReport {
    let mut report = TestReport::default();
    let mut tests = Vec::new();
    for run in runs {
        report.unnamed_passes = report.unnamed_passes.saturating_add(run.unnamed_passes);
        report.cut_short |= run.cut_short;
        tests.extend(run.tests.into_iter().map(|(name, status)| (without_folders(&name), status)));
    }
    tests.sort_unstable_by(|a, b| (&a.0, gravity(a.1)).cmp(&(&b.0, gravity(b.1))));
    let mut numbered = Verdicts::default();
    for namesakes in tests.chunk_by(|a, b| a.0 == b.0) {
        for (at, (name, status)) in namesakes.iter().enumerate() {
            numbered.record(if at == 0 { name.clone() } else { format!("{name} #{}", at + 1) }, *status);
        }
    }
    TestReport { tests: numbered.0, ..report }
}

/// Cuts each absolute path of a file down to the file's name, since workspaces differ.
fn without_folders(name: &str) -> String {
    regex!(r#"(^|[\s\[(='"])(?:file://)?/(?:[^/\s]+/)+([^/\s]+\.[A-Za-z])"#).replace_all(name, "$1$2").into_owned()
}

/// The name of a test inside a suite.
pub fn within(suite: Option<&str>, name: &str) -> String {
    match suite {
        Some(suite) => format!("{} > {name}", &suite[..suite.floor_char_boundary(SUITE_NAME_LIMIT)]),
        None => name.to_owned(),
    }
}

/// The number before `word` in a summary such as `2 failed, 5 passed`, or 0.
pub fn count(summary: &str, word: &str) -> usize {
    let mut counts = regex!(r"([0-9]+) ([a-z]+)").captures_iter(summary);
    counts.find(|found| &found[2] == word).map_or(0, |found| number(&found[1]))
}

/// Small enough that sums of counts cannot overflow.
pub fn number(digits: &str) -> usize {
    digits.parse::<u32>().map_or(0, |number| number as usize)
}

/// The suites that enclose the current line, for runners that report a suite after its tests.
#[derive(Default)]
pub struct Nesting(Vec<Suite>);

struct Suite {
    name: String,
    has_tests: bool,
    has_failures: bool,
}

impl Nesting {
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn open(&mut self, depth: usize, name: &str) {
        self.0.truncate(depth);
        self.0.push(Suite { name: self.qualify(name), has_tests: false, has_failures: false });
    }

    /// Records a result. A suite gets an entry only for a failure of its own, such as a hook's.
    pub fn close(&mut self, depth: usize, name: &str, status: TestStatus, run: &mut Run) {
        let suite = self.0.get(depth).filter(|suite| suite.has_tests);
        let own = suite.is_none_or(|suite| status == Failed && !suite.has_failures);
        self.0.truncate(depth);
        // Node reports a file that it could not load as a test with that file's name.
        if own && depth == 0 && status == Failed && regex!(r"^\S+\.[cm]?[jt]sx?$").is_match(name) {
            run.broken(name);
        } else if own {
            run.add(self.qualify(name), status);
        }
        if let Some(parent) = self.0.last_mut() {
            parent.has_tests = true;
            parent.has_failures |= status == Failed;
        }
    }

    fn qualify(&self, name: &str) -> String {
        within(self.0.last().map(|suite| suite.name.as_str()), name)
    }
}

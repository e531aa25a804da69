//! How a gate ended, and what a known test runner said, test by test.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Digest, Gate, GateSummary};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestStatus {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestReport {
    /// By a name that stays the same when unrelated code moves. Every failure has an entry.
    pub tests: BTreeMap<String, TestStatus>,
    /// Passes that the runner counted without naming them.
    pub unnamed_passes: usize,
    /// As its totals have them, named or not.
    pub skips: usize,
    /// The runner stopped early (a first failure, a crash, a build error), so some tests never ran.
    pub cut_short: bool,
}

impl TestReport {
    pub fn named(&self, status: TestStatus) -> impl Iterator<Item = &str> {
        self.tests.iter().filter(move |(_, found)| **found == status).map(|(name, _)| name.as_str())
    }

    pub fn passes(&self) -> usize {
        self.named(TestStatus::Passed).count() + self.unnamed_passes
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub end: GateEnd,
    pub tests: Option<TestReport>,
    /// Lines of its output that read as a compiler's errors.
    pub build_errors: usize,
    #[serde(skip)]
    pub output: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateEnd {
    Passed,
    /// Completes "the gate …".
    Failed(String),
    /// The shell's own words for a program that is not installed.
    MissingProgram(String),
    TimedOut,
}

impl GateResult {
    pub fn passed(&self) -> bool {
        self.end == GateEnd::Passed
    }

    /// Completes "the gate …".
    pub fn how(&self, gate: &Gate) -> String {
        match &self.end {
            GateEnd::Passed => "passed".into(),
            GateEnd::Failed(how) => how.clone(),
            GateEnd::MissingProgram(words) => format!("could not find a program ({words})"),
            GateEnd::TimedOut => format!("did not finish within {}", humantime::format_duration(gate.timeout)),
        }
    }

    pub fn summary(&self, gate: &Gate, own: bool, log: Option<Digest>) -> GateSummary {
        let tests = self.tests.as_ref().filter(|_| !gate.hidden);
        let report = tests.map(Digest::of_json);
        let skipped = tests.map_or(0, |report| report.named(TestStatus::Skipped).count().max(report.skips));
        let tests = tests.map(|report| (report.passes(), report.named(TestStatus::Failed).count()));
        GateSummary { name: gate.name.clone(), own, passed: self.passed(), tests, skipped, left_out: None, report, log }
    }
}

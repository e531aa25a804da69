//! What a known test runner said, test by test.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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

//! Tells a test that a candidate has broken from one that fails now and then with no change at all.

use std::collections::BTreeSet;

use super::{Examiner, compare};
use crate::model::text::{headline, some_of};
use crate::model::{FlakyTest, Gate, GateEnd, GateResult, Result, TestStatus};
use crate::ports::Bench;

/// Runs on the parent, once a test is seen to come and go. They miss one that fails a third of the time in 4% of cases.
const PARENT_RUNS: usize = 8;

impl Examiner {
    /// The result that counts, and why it fails the gate, if it does. Tests that turn out flaky are added to `found`.
    pub(super) fn judge(
        &self,
        bench: &mut dyn Bench,
        (gate, own): &(Gate, bool),
        before: &GateResult,
        found: &mut Vec<FlakyTest>,
    ) -> Result<(GateResult, Option<String>)> {
        let first = bench.gate(gate)?;
        let known = self.flaky.iter().filter(|it| it.gate == gate.name).map(|it| it.test.clone());
        // The goal's own gates are the proof, and the names in a hidden one are secret.
        let (mut flaky, suspects): (BTreeSet<_>, _) = (known.collect(), newly_failing(before, &first));
        if *own || gate.hidden || (suspects.is_empty() && flaky.is_empty()) {
            let reason = compare::regression(gate, *own, before, &first);
            return Ok((first, reason));
        }
        // A failure may keep the rest of the gate from running, so even a known one gets a second run.
        let second = if suspects.is_empty() { first.clone() } else { bench.gate(gate)? };
        let again = newly_failing(before, &second);
        let unsteady = &(&suspects ^ &again) - &flaky;
        let mut open = &(&suspects | &again) - &flaky;
        for _ in 0..if unsteady.is_empty() { 1 } else { PARENT_RUNS } {
            if open.is_empty() {
                break;
            }
            let failed = newly_failing(before, &self.on_the_parent(gate)?);
            open = &open - &failed;
            found.extend(
                failed.difference(&flaky).map(|test| FlakyTest { gate: gate.name.clone(), test: test.clone() }),
            );
            flaky.extend(failed);
        }
        if !open.is_empty() && open.is_subset(&unsteady) {
            let names = some_of(&open.iter().collect::<Vec<_>>());
            let reason = format!(
                "in the gate `{}` it makes {names} flaky, which the parent passes every time",
                headline(&gate.name, 80)
            );
            return Ok((if open.is_disjoint(&suspects) { second } else { first }, Some(reason)));
        }
        let reason = compare::regression(gate, false, &without(before, &flaky), &without(&second, &flaky));
        Ok((second, reason))
    }

    /// Earlier gates run too, since they may build what this one needs.
    fn on_the_parent(&self, gate: &Gate) -> Result<GateResult> {
        let mut bench = self.bench(&self.parent)?;
        for (earlier, _) in
            self.gates.iter().take_while(|(earlier, _)| earlier != gate).filter(|(it, _)| it.tier <= gate.tier)
        {
            bench.gate(earlier)?;
        }
        bench.gate(gate)
    }
}

fn newly_failing(before: &GateResult, after: &GateResult) -> BTreeSet<String> {
    let passed = |name: &&str| before.tests.as_ref().is_some_and(|it| it.tests.get(*name) == Some(&TestStatus::Passed));
    after.tests.iter().flat_map(|report| report.named(TestStatus::Failed)).filter(passed).map(Into::into).collect()
}

/// As if those that ran had passed. One that has gone missing is still missed.
fn without(result: &GateResult, flaky: &BTreeSet<String>) -> GateResult {
    let (mut result, is_whole) = (result.clone(), compare::is_whole(result));
    let tests = result.tests.iter_mut().flat_map(|report| &mut report.tests);
    tests
        .filter(|(name, status)| **status == TestStatus::Failed && flaky.contains(*name))
        .for_each(|(_, it)| *it = TestStatus::Passed);
    if is_whole && !compare::is_whole(&result) {
        result.end = GateEnd::Passed;
    }
    result
}

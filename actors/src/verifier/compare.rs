//! Compares one gate's results on a parent and on a candidate, test by test where the runner is known.

use crate::model::text::{counted, headline, some_of};
use crate::model::{Gate, GateEnd, GateResult, TestReport, TestStatus};

/// The gate is red because named tests failed, and every test had its turn.
pub fn is_whole(result: &GateResult) -> bool {
    let named = |report: &TestReport| !report.cut_short && report.named(TestStatus::Failed).next().is_some();
    matches!(result.end, GateEnd::Failed(_)) && result.tests.as_ref().is_some_and(named)
}

/// Both fail the gate, and nothing shows the candidate to have broken anything in it.
pub fn no_worse(gate: &Gate, parent: &GateResult, candidate: &GateResult) -> bool {
    let opaque = parent.tests.is_none() && candidate.tests.is_none() && matches!(candidate.end, GateEnd::Failed(_));
    !parent.passed() && !candidate.passed() && (opaque || regression(gate, false, parent, candidate).is_none())
}

/// Whether other results can be held to this one.
pub fn is_comparable(result: &GateResult) -> bool {
    result.passed() || is_whole(result)
}

/// Why the candidate fails this gate, if it does. The goal's `own` gates must pass outright.
pub fn regression(gate: &Gate, own: bool, parent: &GateResult, candidate: &GateResult) -> Option<String> {
    let none = TestReport::default();
    let (before, after) = (parent.tests.as_ref().unwrap_or(&none), candidate.tests.as_ref().unwrap_or(&none));
    let must_pass = own || parent.passed();
    let was = |name: &str| before.tests.get(name).copied();

    let failing = after.named(TestStatus::Failed);
    let failing: Vec<_> =
        failing.filter(|name| (must_pass && !candidate.passed()) || was(name) != Some(TestStatus::Failed)).collect();
    // A red test of the goal's own must turn green, not vanish. Errors of a build that never ran are no tests.
    let owed = |status| status == TestStatus::Passed || (own && status == TestStatus::Failed && !before.cut_short);
    let ran = |name: &str| after.tests.get(name).is_some_and(|status| *status != TestStatus::Skipped);
    let missing: Vec<_> =
        before.tests.iter().filter(|(name, status)| owed(**status) && !ran(name)).map(|it| it.0).collect();

    let what = if !failing.is_empty() {
        format!("fails {}", some_of(&failing))
    } else if !candidate.passed() && (must_pass || !is_whole(candidate)) {
        let is_error = |line: &&str| line.to_lowercase().contains("error");
        let clue = candidate.output.lines().find(is_error).map(|line| format!(": {}", headline(line, 120)));
        candidate.how(gate) + &clue.unwrap_or_default()
    } else if !missing.is_empty() {
        format!("no longer runs {}", some_of(&missing))
    } else if after.passes() < before.passes() {
        format!("passes {}, where the parent passed {}", counted(after.passes(), "test"), before.passes())
    } else if own && !parent.passed() && parent.tests.is_some() && after.passes() == 0 {
        "exits 0 without passing any test".into()
    } else {
        return None;
    };
    let name = headline(&gate.name, 80);
    Some(if gate.hidden { format!("the hidden gate `{name}` fails") } else { format!("the gate `{name}` {what}") })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::CommandLine;

    /// `"a+ b- c?"`: passed, failed, skipped.
    fn result(green: bool, tests: &str) -> GateResult {
        let status = |mark| match mark {
            "+" => TestStatus::Passed,
            "-" => TestStatus::Failed,
            _ => TestStatus::Skipped,
        };
        let named = tests.split_whitespace().map(|test| (test[..1].to_owned(), status(&test[1..]))).collect();
        GateResult {
            end: if green { GateEnd::Passed } else { GateEnd::Failed("exited with status 1".into()) },
            tests: (!tests.is_empty()).then_some(TestReport { tests: named, ..TestReport::default() }),
            build_errors: 0,
            output: String::new(),
        }
    }

    #[test]
    fn each_test_that_passed_must_still_run_and_pass() {
        let gate = Gate::new("t", CommandLine::Shell("t".into()));
        for (own, parent, candidate, expected) in [
            (false, (true, "a+"), (true, "a+ b+"), None),
            (false, (false, "a+ b-"), (false, "a+ b-"), None),
            (false, (false, "a+ b-"), (true, "a+ b+"), None),
            (false, (false, "a+ b-"), (false, "a- b+"), Some("fails `a`")),
            (false, (false, "a+ b-"), (false, "a+ b- c-"), Some("fails `c`")),
            (false, (false, "a+ b-"), (false, "a+ b+"), Some("exited with status 1")),
            (false, (true, "a+ b+"), (true, "a+ b? c+"), Some("no longer runs `b`")),
            (false, (true, "a+"), (true, ""), Some("no longer runs `a`")),
            (false, (true, "a+"), (true, "a-"), Some("fails `a`")),
            (false, (true, ""), (false, ""), Some("exited with status 1")),
            (true, (false, "a+ b-"), (false, "a+ b-"), Some("fails `b`")),
            (true, (false, "a+ b-"), (true, "a+"), Some("no longer runs `b`")),
            (true, (false, "a+ b-"), (true, "a+ b+"), None),
            (true, (false, ""), (true, ""), None),
        ] {
            let found = regression(&gate, own, &result(parent.0, parent.1), &result(candidate.0, candidate.1));
            assert_eq!(found, expected.map(|what| format!("the gate `t` {what}")), "{parent:?} -> {candidate:?}");
        }
    }

    #[test]
    fn a_hidden_gate_names_no_test() {
        let gate = Gate { hidden: true, ..Gate::new("t", CommandLine::Shell("t".into())) };
        let found = regression(&gate, false, &result(true, "a+"), &result(false, "a-"));
        assert_eq!(found.as_deref(), Some("the hidden gate `t` fails"));
    }
}

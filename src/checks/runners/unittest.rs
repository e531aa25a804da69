//! Python's unittest, and Django's runner on top of it.
//!
//! Anything can come between a test's name and its `ok`, so a test that was started, in a run that ended without
//! listing it as a failure, has passed.

use std::collections::{BTreeMap, BTreeSet};

use ascender_actors::model::TestStatus::{self, Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Run, number},
};

pub const RUNNER: Runner =
    Runner { start: r"\w \([\w.<>]+\) \.\.\. |^\w+ \([\w.<>]+\)$|^={70}$|^Ran [0-9]+ tests? in [0-9.]+s$", read };

/// Where unittest files a module that it could not import.
const UNLOADED: &str = "unittest.loader._FailedTest.";

fn read(lines: &mut Lines) -> Option<Run> {
    let mut tests = BTreeMap::<String, Option<TestStatus>>::new();
    let mut failures = BTreeSet::new();
    let mut current = None;
    let mut ran = None;
    let mut previous = "";
    while let Some(line) = lines.next() {
        let failure = regex!(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (?:(\w+) \(([\w.<>]+)\)|.+)");
        if let Some(found) = regex!("^={70}$").is_match(previous).then(|| failure.captures(line)).flatten() {
            failures.insert(found.get(1).map_or_else(|| line.to_owned(), |method| id(method.as_str(), &found[2])));
        } else if let Some(found) = regex!(r"^Ran ([0-9]+) tests? in [0-9.]+s$").captures(line) {
            ran = Some(number(&found[1]));
        } else if let Some(ran) = ran.filter(|_| regex!(r"^(?:OK|FAILED|NO TESTS RAN)(?: \(.*\))?$").is_match(line)) {
            // A traceback may quote another run's `OK`.
            if failures.is_empty() || line.starts_with("FAILED") {
                return Some(finish(tests, failures, ran, line));
            }
        } else if failures.is_empty() {
            let has_docstring = lines.peek().is_some_and(|next| next.contains(" ... "));
            let is_doctest = lines.peek().is_some_and(|next| next.starts_with("Doctest: "));
            // Before Python 3.11, a test with a failed subtest leaves its line open for the next test.
            for found in regex!(r"(\w+) \(([\w.<>]+)\)( \.\.\. |$)").captures_iter(line) {
                if (is_doctest || found[2].contains('.'))
                    && (!found[3].is_empty() || has_docstring && line.starts_with(&found[0]))
                {
                    let name = id(&found[1], &found[2]);
                    tests.entry(name.clone()).or_default();
                    current = Some(name);
                }
            }
            if let Some(status) = outcome(line)
                && let Some(known) = current.as_ref().and_then(|name| tests.get_mut(name))
            {
                *known = Some(status);
                current = None;
            }
        }
        previous = line;
    }
    tests.extend(failures.into_iter().map(|name| (name, Some(Failed))));
    let tests: Vec<_> = tests.into_iter().filter_map(|(name, status)| Some((name, status?))).collect();
    (!tests.is_empty()).then(|| Run { tests, ..Run::default() }.without_end())
}

/// A bare `ok` or `ERROR` is left out: a test may have printed it, and the list of failures settles the matter.
fn outcome(line: &str) -> Option<TestStatus> {
    if line.starts_with("  ") {
        return None; // a subtest
    }
    let found = regex!(r#"(?: \.\.\. (ok|FAIL|ERROR)|(skipped ['"].*['"]|expected failure|unexpected success))$"#);
    Some(match found.captures(line)?.extract::<1>().1 {
        ["ok"] => Passed,
        ["FAIL" | "ERROR" | "unexpected success"] => Failed,
        _ => Skipped,
    })
}

/// Python 3.11 began to repeat the method's name after its class.
fn id(method: &str, owner: &str) -> String {
    let last = owner.rsplit('.').next().unwrap_or(owner);
    let repeated = last == method || last.starts_with("test") && method.ends_with(last);
    if repeated { owner.to_owned() } else { format!("{owner}.{method}") }
}

fn finish(
    mut tests: BTreeMap<String, Option<TestStatus>>,
    failures: BTreeSet<String>,
    ran: usize,
    totals: &str,
) -> Run {
    tests.extend(failures.into_iter().map(|name| (name, Some(Failed))));
    let mut run = Run::default();
    let mut not_passed = 0;
    for (name, status) in tests {
        // Fixtures fail under names of their own, and are not counted among the tests that ran.
        let is_fixture = regex!(r"\.(?:setUp|tearDown)(?:Class|Module)$").is_match(&name);
        not_passed += usize::from(status == Some(Failed) && !is_fixture);
        match name.strip_prefix(UNLOADED) {
            Some(module) => run.broken(module),
            None => run.add(name, status.unwrap_or(Passed)),
        }
    }
    let excused = regex!(r"(?:skipped|expected failures)=([0-9]+)").captures_iter(totals);
    not_passed += excused.map(|found| number(&found[1])).sum::<usize>();
    run.totalling(ran.saturating_sub(not_passed), usize::from(totals.starts_with("FAILED")))
}

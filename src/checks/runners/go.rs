//! `go test`, one package at a time.

use std::collections::BTreeSet;

use ascender_actors::model::TestStatus::{Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Run, Verdicts, within},
};

pub const RUNNER: Runner = Runner {
    start: r"^=== RUN   \S|--- FAIL: \S+ \([0-9.]+s\)$|^(?:ok  |FAIL)\t\S+(?:\t[0-9(]| \[\w+ failed\])",
    read,
};

fn read(lines: &mut Lines) -> Option<Run> {
    let mut verdicts = Verdicts::default();
    let mut running = BTreeSet::new();
    let mut verbose = false;
    let mut panicked = false;
    for line in lines {
        if let Some(found) = regex!(r"^(?:\S.*)?=== RUN   (\S+)$").captures(line) {
            running.insert(found.extract::<1>().1[0]);
            verbose = true;
        } else if let Some(found) = regex!(r"^(.*)--- (PASS|FAIL|SKIP): (\S+) \([0-9.]+s\)$").captures(line) {
            let (_, [before, outcome, name]) = found.extract();
            // Only subtests are indented; anything else that is was logged by a test.
            if before.starts_with(' ') && !name.contains('/') {
                continue;
            }
            match (outcome, running.remove(name)) {
                ("FAIL", _) => verdicts.record(name, Failed),
                ("PASS", true) => verdicts.record(name, Passed),
                ("SKIP", true) => verdicts.record(name, Skipped),
                _ => {}
            }
        } else if let Some(found) = regex!(r"^(ok  |FAIL)\t(\S+)(.*)").captures(line) {
            let (_, [outcome, package, note]) = found.extract();
            let failed = outcome == "FAIL";
            let explained = verdicts.any_failed();
            let mut run = verdicts.into_run(failed && (panicked || !running.is_empty()));
            for (name, _) in &mut run.tests {
                *name = within(Some(package), name);
            }
            if failed && !explained {
                run.broken(package);
            } else if !verbose && !note.contains("[no tests to run]") {
                // Without `-v`, the package is the smallest thing that is seen to pass.
                run.add(package, if failed { Failed } else { Passed });
            }
            return Some(run);
        } else {
            panicked |= line.starts_with("panic: ") || line.starts_with("fatal error: ");
        }
    }
    Some(verdicts.into_run(true).without_end())
}

//! jest: a tree of tests under each file with `--verbose`, and otherwise only the failures.

use std::collections::BTreeSet;

use ascender_actors::model::TestStatus::{Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Run, count, within},
};

const FILE: &str = r"^ ?(?:PASS|FAIL) +(\S.*?\.\w+)(?: \([0-9.]+ ?[a-zA-Z].*\))?$";

pub const RUNNER: Runner =
    Runner { start: r"^ ?(?:PASS|FAIL) +\S.*\.[cm]?[jt]sx?(?: \(.*\))?$|^Test Suites: .* total$", read };

fn read(lines: &mut Lines) -> Option<Run> {
    let mut run = Run::default();
    let (mut file, mut listed) = (None, false);
    let mut failures = BTreeSet::new();
    let mut repeating = false;
    while let Some(line) = lines.next() {
        if let Some(files) = line.strip_prefix("Test Suites: ")
            && let Some(tests) = lines.next_if(|line| line.starts_with("Tests: "))
        {
            let accounted = count(files, "passed") + count(files, "failed") + count(files, "skipped");
            run.cut_short |= accounted < count(files, "total");
            return Some(run.totalling(count(tests, "passed"), count(tests, "failed")));
        } else if repeating || line == "Summary of all failing tests" {
            repeating = true;
        } else if let Some(found) = regex!(FILE).captures(line) {
            let name = found.extract::<1>().1[0].trim_start_matches("./");
            file = Some(name);
            listed = read_tree(lines, name, &mut run);
            failures.clear();
        } else if let Some(title) = line.strip_prefix("  ● ").filter(|title| failures.insert(*title)) {
            match title {
                "Test suite failed to run" => run.broken(file.unwrap_or(title)),
                "Console" => {}
                _ if listed => {}
                _ => run.add(within(file, &title.replace(" › ", " > ")), Failed),
            }
        }
    }
    (!run.tests.is_empty()).then(|| run.without_end())
}

/// Reads the tests listed under a file, and says whether there were any.
fn read_tree(lines: &mut Lines, file: &str, run: &mut Run) -> bool {
    let before = run.tests.len();
    let mut suites = vec![file.to_owned()];
    while let Some(line) = lines.next_if(|line| line.starts_with("  ") && !line.starts_with("  ● ")) {
        let text = line.trim_start();
        suites.truncate(((line.len() - text.len()) / 2).max(1));
        let suite = suites.last().map(String::as_str);
        let result = regex!(r"^([✓√✕×]|○ skipped|✎ todo) (.*?)(?: \([0-9.]+ ?m?s\))?$");
        match result.captures(text).map(|found| found.extract().1) {
            Some(["✓" | "√", name]) => run.add(within(suite, name), Passed),
            Some(["✕" | "×", name]) => run.add(within(suite, name), Failed),
            Some([_, name]) => run.add(within(suite, name), Skipped),
            None => suites.push(within(suite, text)),
        }
    }
    run.tests.len() > before
}

//! The Test Anything Protocol, as node's test runner, tape, ava and bats speak it.

use ascender_actors::model::TestStatus::{self, Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Nesting, Run, gravity, number},
};

pub const RUNNER: Runner = Runner { start: r"^TAP version [0-9]+$|^1\.\.[0-9]+$", read };

const INDENT: usize = 4;

fn read(lines: &mut Lines) -> Option<Run> {
    let announced = lines.next_if(|line| line.starts_with("TAP")).is_some();
    let mut run = Run::default();
    let mut nesting = Nesting::default();
    let (mut planned, mut seen) = (None, 0);
    // tape names each test in a comment, and reports its assertions, whose wording may vary, without a dash.
    let has_headings = announced && lines.peek().is_some_and(|line| line.starts_with("# "));
    let mut heading = "";
    let mut assertions = None;
    let mut ended = false;
    while !ended && let Some(line) = lines.next() {
        let text = line.trim_start_matches(' ');
        let indent = line.len() - text.len();
        if let Some(name) = text.strip_prefix("# Subtest: ") {
            nesting.open(indent / INDENT, &unescape(name));
        } else if let Some(found) = regex!(r"^(ok|not ok)(?: [0-9]+)?( -|)(| .*)$").captures(text) {
            let (_, [outcome, dash, description]) = found.extract();
            let (name, status) = describe(description, outcome == "ok");
            if has_headings && dash.is_empty() && indent == 0 {
                assertions = assertions.into_iter().chain([status]).min_by_key(|status| gravity(*status));
            } else {
                nesting.close(indent / INDENT, &name, status, &mut run);
            }
            seen += usize::from(indent == 0);
            skip_diagnostics(lines, indent + 2);
        } else if let Some(found) = regex!(r"^1\.\.([0-9]+)(?: #.*)?$").captures(line) {
            planned = Some(number(&found[1]));
            ended = seen > 0;
        } else if line.starts_with("Bail out!") {
            (ended, run.cut_short) = (true, true);
        } else if let Some(comment) = line.strip_prefix("# ") {
            run.tests.extend(assertions.take().map(|status| (heading.to_owned(), status)));
            heading = comment;
        }
        ended |= planned.is_some_and(|planned| seen >= planned);
    }
    run.tests.extend(assertions.map(|status| (heading.to_owned(), status)));
    run.cut_short |= planned > Some(seen);
    if ended { Some(run) } else { (announced || seen > 0).then(|| run.without_end()) }
}

/// Splits a description into the test's name and the directive after `#`.
fn describe(description: &str, ok: bool) -> (String, TestStatus) {
    let status = if ok { Passed } else { Failed };
    let Some(found) = regex!(r"(?i)^(.*?) # (skip|todo|time=)").captures(description) else {
        return (unescape(description), status);
    };
    let excused = found[2].eq_ignore_ascii_case("todo") || ok && found[2].eq_ignore_ascii_case("skip");
    (unescape(&found[1]), if excused { Skipped } else { status })
}

fn unescape(name: &str) -> String {
    regex!(r"\\([\\#])").replace_all(name.trim(), "$1").into_owned()
}

/// Skips the YAML block after a result, which quotes error messages.
fn skip_diagnostics(lines: &mut Lines, indent: usize) {
    let is = |line: &str, marker| line.len() == indent + 3 && line.trim_start() == marker;
    if lines.next_if(|line| is(line, "---")).is_some() {
        lines.find(|line| is(line, "..."));
    }
}

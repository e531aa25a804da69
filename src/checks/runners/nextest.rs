//! `cargo nextest run`.

use std::collections::BTreeMap;

use ascender_actors::model::TestStatus::{Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Run, count},
};

pub const RUNNER: Runner = Runner { start: r"^    Starting [0-9]+ tests? across [0-9]+ binar", read };

fn read(lines: &mut Lines) -> Option<Run> {
    // The status fills twelve columns, which sets it apart from the indented output of a test.
    let result = regex!(r"^([ A-Za-z0-9+/-]{12}) \[[ 0-9.s]+\] (?:\([ 0-9/─]+\) )?(.+)");
    let mut tests = BTreeMap::new();
    let mut summary = None;
    for (_, [label, rest]) in lines.filter_map(|line| result.captures(line)).map(|found| found.extract()) {
        let status = match label.rsplit(' ').next() {
            Some("Summary") => {
                summary = Some(rest);
                break;
            }
            Some("PASS" | "LEAK") => Passed,
            Some("SKIP") => Skipped,
            _ if regex!("START|SLOW|DELAY|RETRY|SETUP").is_match(label) => continue,
            _ => Failed,
        };
        let known = tests.entry(rest.split_whitespace().collect::<Vec<_>>().join(" ")).or_insert(status);
        if status == Failed || label.contains("TRY") {
            *known = status;
        }
    }
    let run = Run { tests: tests.into_iter().collect(), ..Run::default() };
    Some(match summary {
        // A run that stopped early says `5/9 tests run`.
        Some(summary) => Run { cut_short: summary.contains('/'), ..run }
            .totalling(count(summary, "passed"), count(summary, "failed") + count(summary, "timed")),
        None => run.without_end(),
    })
}

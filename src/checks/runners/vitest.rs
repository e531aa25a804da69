//! vitest: results on stdout, and the files that it could not load on stderr.

use ascender_actors::model::TestStatus::{Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Run, count, number, within},
};

pub const RUNNER: Runner = Runner { start: r"^ +RUN +v[0-9]+\.[0-9]+\.[0-9]+", read };
pub const BROKEN_SUITES: Runner = Runner { start: r"^⎯+ Failed (?:Suites|Tests) [0-9]+ ⎯+$", read: read_details };

fn read(lines: &mut Lines) -> Option<Run> {
    let result = regex!(concat!(
        r"^ ([✓×↓□]) (.+? > .*?)(?: [0-9]+ms)?",
        r"(?: \((?:retry|repeat) x[0-9]+\))*(?: [0-9]+ MB heap used)?$"
    ));
    let mut run = Run::default();
    let mut file = None;
    let mut broken = Run::default();
    while let Some(line) = lines.next() {
        if let Some(files) = line.strip_prefix(" Test Files ") {
            let tests = lines.next().unwrap_or_default();
            let errors = lines.next_if(|line| line.trim_start().starts_with("Errors "));
            run.cut_short = broken.cut_short || !adds_up(files) || !adds_up(tests);
            run = run.totalling(count(tests, "passed"), count(tests, "failed"));
            run.tests.extend(broken.tests.into_iter().chain(errors.map(|_| ("(unhandled error)".into(), Failed))));
            return Some(run);
        } else if let Some(found) = result.captures(line) {
            match found.extract().1 {
                ["✓", name] => run.add(name, Passed),
                ["×", name] => run.add(name, Failed),
                [_, name] => run.add(name, Skipped),
            }
        } else if let Some(found) = regex!(r"^ ❯ (.+?) +\([0-9]+ tests?\b").captures(line) {
            file = Some(found.extract::<1>().1[0]);
        } else if let Some(found) = regex!(r"^   +× (.+?)(?: [0-9]+ms)?$").captures(line).filter(|_| file.is_some()) {
            // The default reporter names a pass only when it is slow or beside a failure, so those go by count.
            run.add(within(file, &found[1]), Failed);
        } else {
            note_broken(line, &mut broken);
        }
    }
    Some(run.without_end())
}

/// Whether `2 failed | 3 passed (5)` accounts for its total.
fn adds_up(totals: &str) -> bool {
    let mut numbers: Vec<_> = regex!("[0-9]+").find_iter(totals).map(|found| number(found.as_str())).collect();
    numbers.pop().is_none_or(|total| numbers.iter().sum::<usize>() >= total)
}

fn read_details(lines: &mut Lines) -> Option<Run> {
    let mut run = Run::default();
    for line in lines {
        note_broken(line, &mut run);
        if regex!(r"^⎯+\[([0-9]+)/([0-9]+)\]⎯$").captures(line).is_some_and(|found| found[1] == found[2]) {
            return Some(run);
        }
    }
    Some(Run { endless: true, ..run })
}

fn note_broken(line: &str, run: &mut Run) {
    if let Some(found) = regex!(r"^ FAIL +(.+) \[ .+ \]$").captures(line) {
        run.broken(&found[1]);
    }
}

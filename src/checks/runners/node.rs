//! The `spec` reporter of node's test runner. Its other default is TAP.

use ascender_actors::model::TestStatus::{Failed, Passed, Skipped};

use super::{
    Lines, Runner,
    run::{Nesting, Run},
};

pub const RUNNER: Runner =
    Runner { start: r"^▶ |^[✔✖﹣⚠] .*\([0-9.]+ms\)(?: # .*)?$|^ℹ tests [0-9]+$", read };

const INDENT: usize = 2;

fn read(lines: &mut Lines) -> Option<Run> {
    let mut run = Run::default();
    let mut nesting = Nesting::default();
    while let Some(line) = lines.next() {
        if line.starts_with("ℹ duration_ms ") {
            // The list of failing tests that follows only repeats them.
            while lines.next_if(|line| regex!("^(?:$|[ ✖⚠]|test at )").is_match(line)).is_some() {}
            return Some(run);
        }
        let Some(found) = regex!(r"^( *)([▶✔✖﹣⚠]) (.*?)( \([0-9.]+ms\)(?: # .*)?|)$").captures(line) else {
            continue;
        };
        let (_, [indent, mark, name, timing]) = found.extract();
        let depth = indent.len() / INDENT;
        match mark {
            // Deeper than any open suite: part of an error's message.
            _ if depth > nesting.depth() => {}
            "▶" if timing.is_empty() => nesting.open(depth, name),
            "✔" | "﹣" | "⚠" if timing.is_empty() => {}
            _ if timing.contains('#') => nesting.close(depth, name, Skipped, &mut run),
            "✖" => nesting.close(depth, name, Failed, &mut run),
            "✔" | "▶" => nesting.close(depth, name, Passed, &mut run),
            _ => nesting.close(depth, name, Skipped, &mut run),
        }
    }
    None
}

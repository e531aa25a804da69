//! mocha's `spec` reporter. A suite's title looks like any line that a test prints, so tests go by their own titles.

use ascender_actors::model::TestStatus::{Failed, Passed};

use super::{
    Lines, Runner,
    run::{Run, count, number},
};

pub const RUNNER: Runner = Runner { start: r"^  +(?:[✔✓]|1\)) |^  [0-9]+ passing \([0-9]+\w+\)$", read };

fn read(lines: &mut Lines) -> Option<Run> {
    let mut run = Run::default();
    let mut failures = 0;
    while let Some(line) = lines.next() {
        if regex!(r"^  [0-9]+ passing \([0-9]+\w+\)$").is_match(line) {
            lines.next_if(|line| line.ends_with(" pending"));
            let failed = lines.next_if(|line| line.ends_with(" failing")).map_or(0, |line| count(line, "failing"));
            if failed > 0 {
                let last = format!("  {failed}) ");
                lines.find(|line| line.starts_with(&last));
            }
            return Some(run.totalling(count(line, "passing"), failed));
        } else if let Some(found) = regex!(r"^  +[✔✓] (.*?)(?: \([0-9]+ms\))?$").captures(line) {
            run.add(&found[1], Passed);
        } else if let Some(found) = regex!(r"^  +([0-9]+)\) (.*)").captures(line)
            && number(&found[1]) == failures + 1
        {
            failures += 1;
            // A failed hook takes the rest of its suite with it.
            run.cut_short |= regex!(r#"^"(?:before|after) (?:all|each)" hook"#).is_match(&found[2]);
            run.add(&found[2], Failed);
        }
    }
    None
}

//! Carries a losing candidate over to the commit that its rival became.

use std::path::Path;
use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Replace, diff_slices_deadline};
use similar::{Algorithm, DiffTag};

use super::{Base, Edits, File, Kind};

impl Edits {
    /// As edits to the winner's tree, and whether they keep the winner's own. Both are edits to `parent`.
    pub fn beside(mut self, winner: &Self, parent: &Base) -> (Self, bool) {
        let original = |path: &String| parent.file(Path::new(path));
        let merged = self.0.iter().map(|(path, file)| match winner.0.get(path) {
            Some(theirs) if theirs != file => {
                Some((path.clone(), Some(merge(&original(path)?, theirs.as_ref()?, file.as_ref()?)?)))
            }
            _ => Some((path.clone(), file.clone())),
        });
        if let Some(merged) = merged.collect() {
            return (Self(merged), true);
        }
        for path in winner.0.keys() {
            self.0.entry(path.clone()).or_insert_with(|| original(path));
        }
        (self, false)
    }

    /// As edits to `base`, given the files that they were made on. The error is a path that conflicts.
    pub fn rebased(self, originals: &Self, base: &Base) -> Result<Self, String> {
        let rebase = |(path, file): (String, Option<File>)| {
            let (original, now) = (originals.0.get(&path).cloned().flatten(), base.file(Path::new(&path)));
            if now == original || now == file {
                return Ok((path, file));
            }
            let merged = || merge(&original?, &now?, &file?);
            merged().map(|merged| (path.clone(), Some(merged))).ok_or(path)
        };
        self.0.into_iter().map(rebase).collect::<Result<_, _>>().map(Self)
    }
}

fn merge(original: &File, one: &File, other: &File) -> Option<File> {
    let is_text = |file: &File| file.kind != Kind::Link && !file.content.contains(&0);
    let content = [original, one, other]
        .into_iter()
        .all(is_text)
        .then(|| merge_lines(&original.content, [&one.content, &other.content]))??;
    Some(File { kind: if one.kind == original.kind { other.kind } else { one.kind }, content })
}

/// Unlike git, it takes edits to neighbouring lines, as to two constants in a row: the result is verified afresh anyway.
fn merge_lines(original: &[u8], sides: [&[u8]; 2]) -> Option<Vec<u8>> {
    let lines = |text| <[u8]>::split_inclusive(text, |byte| *byte == b'\n').collect::<Vec<_>>();
    let (old, mut edits) = (lines(original), Vec::new());
    for new in sides.map(lines) {
        let (mut diff, deadline) = (Replace::new(Capture::new()), Instant::now() + Duration::from_secs(1));
        diff_slices_deadline(Algorithm::Myers, &mut diff, &old, &new, Some(deadline)).ok()?;
        let changed = diff.into_inner().into_ops().into_iter().filter(|op| op.tag() != DiffTag::Equal);
        edits.extend(changed.map(|op| (op.old_range().start, op.old_range().end, new[op.new_range()].concat())));
    }
    edits.sort();
    edits.dedup();
    let (mut merged, mut last) = (Vec::new(), None);
    for (start, end, text) in edits {
        // Two insertions at one place have no order.
        let copied = last.replace((start, end)).map_or(Some(0), |last| (last != (start, end)).then_some(last.1))?;
        merged.extend(old.get(copied..start)?.concat().into_iter().chain(text));
    }
    merged.extend(old[last.map_or(0, |last| last.1)..].concat());
    Some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_merge_unless_they_are_to_the_same_place() {
        for (original, one, other, merged) in [
            ("0 0 0 ", "1 0 0 ", "0 2 0 ", Some("1 2 0 ")),
            ("a b c", "x a b c", "a c", Some("x a c")),
            ("a b c", "a B c", "a B C", None),
            ("a b c d", "A b c D", "A b C d", Some("A b C D")),
            ("a b ", "a b x ", "a b y ", None),
            ("a b c ", "a ", "a b C ", None),
        ] {
            let [original, one, other] = [original, one, other].map(|words| words.replace(' ', "\n").into_bytes());
            assert_eq!(
                merge_lines(&original, [&one, &other]),
                merged.map(|words| words.replace(' ', "\n").into_bytes()),
                "{merged:?}"
            );
        }
    }
}

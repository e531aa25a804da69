//! Carries a losing candidate over to the commit that its rival became.

use std::path::Path;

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
}

fn merge(original: &File, one: &File, other: &File) -> Option<File> {
    let is_text = |file: &File| file.kind != Kind::Link && !file.content.contains(&0);
    let merged = [original, one, other]
        .into_iter()
        .all(is_text)
        .then(|| diffy::merge_bytes(&original.content, &one.content, &other.content));
    Some(File { kind: if one.kind == original.kind { other.kind } else { one.kind }, content: merged?.ok()? })
}

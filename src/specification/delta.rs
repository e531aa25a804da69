//! What one text of the document changes in another. The same two texts always give the same answer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use similar::{Algorithm, TextDiff};

use super::Document;

/// In both texts together. A diff's cost grows with the square of it.
const MOST_LINES: usize = 20_000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Delta {
    pub sections_added: Vec<String>,
    pub sections_removed: Vec<String>,
    pub sections_changed: Vec<String>,
    pub rules_added: Vec<String>,
    /// Reworded ones too.
    pub rules_removed: Vec<String>,
    pub diff: String,
}

impl Delta {
    pub fn between(old: &Document, new: &Document, path: &str) -> Self {
        let (before, after) = (old.sections(), new.sections());
        let titles = |of: &BTreeMap<&str, Vec<&str>>, wanted: &dyn Fn(&str) -> bool| {
            of.keys().filter(|title| wanted(title)).map(|title| (*title).into()).collect()
        };
        let mut differ = TextDiff::configure();
        if old.text.lines().count() + new.text.lines().count() <= MOST_LINES {
            differ.algorithm(Algorithm::Patience);
        } else {
            // A deadline that has passed gives one hunk, and unlike a timeout the same one each time.
            differ.deadline(Instant::now() - Duration::from_millis(1));
        }
        let diff = differ.diff_lines(&old.text, &new.text);
        Self {
            sections_added: titles(&after, &|title| !before.contains_key(title)),
            sections_removed: titles(&before, &|title| !after.contains_key(title)),
            sections_changed: titles(&after, &|title| before.get(title).is_some_and(|it| Some(it) != after.get(title))),
            rules_added: new.rules_missing_from(old),
            rules_removed: old.rules_missing_from(new),
            diff: diff.unified_diff().header(&format!("a/{path}"), &format!("b/{path}")).to_string(),
        }
    }
}

impl Document {
    /// The words under each heading, up to the next.
    fn sections(&self) -> BTreeMap<&str, Vec<&str>> {
        let ends = self.headings.iter().skip(1).map(|(_, at)| *at).chain([self.text.len()]);
        let mut sections = BTreeMap::<_, Vec<_>>::new();
        for ((title, start), end) in self.headings.iter().zip(ends) {
            sections.entry(title.as_str()).or_default().extend(self.text[*start..end].split_whitespace());
        }
        sections
    }
}

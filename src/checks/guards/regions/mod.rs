//! Tests as regions of a file: what was there must stay, and what is added must leave it alone.

mod doctests;
mod go;
mod javascript;
mod outline;
mod python;
mod rust;
#[cfg(test)]
mod tests;
mod tokens;

use self::outline::Outline;
use self::tokens::{Token, tokenize};
use super::{FileChange, paths, text};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    Python,
    Go,
    JavaScript,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        match paths::stem_and_extension(path).1 {
            "rs" => Some(Self::Rust),
            "py" => Some(Self::Python),
            "go" => Some(Self::Go),
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Some(Self::JavaScript),
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq)]
enum Breach {
    Altered(String),
    Added(String),
    Doctest(String),
    Unreadable,
}

impl Breach {
    fn explain(self, path: &str) -> String {
        match self {
            Self::Altered(name) => format!("it changes or removes `{name}` in {path}, part of the existing tests"),
            Self::Added(name) => format!(
                "it adds `{name}` to {path}, where it could affect the existing tests; \
                 give it a name of its own, or put it in a new test file"
            ),
            Self::Doctest(line) => format!("it changes or removes the doc test `{line}` in {path}"),
            Self::Unreadable => {
                format!("it leaves a bracket, string or comment unbalanced in {path}, so its tests cannot be checked")
            }
        }
    }
}

/// A file that is all tests may only gain tests.
pub fn inspect_test_file(language: Language, path: &str, before: &str, after: &str) -> Result<(), String> {
    // A Python module of helpers is imported by tests that are out of sight here, perhaps with `*`.
    let is_helper = language == Language::Python && !before.contains("def test") && !before.contains("assert");
    let old = tokenize(before, language).filter(|_| !is_helper);
    let Some(old) = old else { return Err(format!("it changes {path}, an existing test")) };
    let outline = match language {
        Language::Rust => rust::test_file,
        Language::Python => python::test_file,
        Language::Go => go::test_file,
        Language::JavaScript => javascript::test_file,
    };
    let new = tokenize(after, language).ok_or(Breach::Unreadable);
    new.and_then(|new| outline(&old).admits(&outline(&new))).map_err(|breach| breach.explain(path))
}

/// Any other file must keep the tests that it holds.
pub fn inspect_source(change: &FileChange) -> Result<(), String> {
    let Some(language) = Language::of(change.path) else { return Ok(()) };
    let [before, after] = [change.before, change.after].map(|bytes| text(bytes.unwrap_or_default()));
    embedded_tests(language, change.path, &before, &after)
        .and_then(|()| doctests::compare(language, &before, &after))
        .map_err(|breach| breach.explain(change.path))
}

fn embedded_tests(language: Language, path: &str, before: &str, after: &str) -> Result<(), Breach> {
    let compare = |rule: fn(&[Token], &[Token]) -> Result<(), Breach>| {
        // Nothing ran in a file that did not compile, and it may be mended.
        let Some(old) = tokenize(before, language) else { return Ok(()) };
        match tokenize(after, language) {
            Some(new) => rule(&old, &new),
            // The compiler explains it better, unless there are tests that might be hiding behind it.
            None => rule(&old, &[]).map_err(|_| Breach::Unreadable),
        }
    };
    // Most files hold no tests, and a search for one word spares reading them.
    match language {
        Language::Rust if before.contains("test") || after.contains("macro_rules") => compare(rust::compare_source),
        Language::Python if before.contains("def test") => compare(python::compare_source),
        Language::JavaScript if paths::stem_and_extension(path).0 == "vite.config" => {
            compare(javascript::compare_vite_config)
        }
        Language::JavaScript if before.contains("import.meta.vitest") => compare(javascript::compare_source),
        _ => Ok(()),
    }
}

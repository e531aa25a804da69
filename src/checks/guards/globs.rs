//! The patterns of `[scope]`.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Patterns that read as in a `.gitignore`: a folder covers what is in it, a pattern without a slash matches at any
/// depth, and `!` takes a path back out. A leading `./` means the root.
#[derive(Debug, Clone)]
pub struct Globs(Gitignore);

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            let (sign, glob) = pattern.strip_prefix('!').map_or(("", pattern.as_str()), |glob| ("!", glob));
            let line = match glob {
                _ if glob.trim().is_empty() => return Err("a pattern is empty".into()),
                "." | "./" | "/" => format!("{sign}**"),
                _ if glob.starts_with("./") => format!("{sign}{}", &glob[1..]),
                _ if glob.starts_with('#') => format!("{sign}\\{glob}"),
                _ => pattern.clone(),
            };
            builder.add_line(None, &line).map_err(|error| error.to_string())?;
        }
        builder.build().map(Self).map_err(|error| error.to_string())
    }

    pub fn covers(&self, path: &str) -> bool {
        let folders = path.rmatch_indices('/').map(|(at, _)| self.0.matched(&path[..at], true));
        let mut nearest_first = std::iter::once(self.0.matched(path, false)).chain(folders);
        nearest_first.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_as_in_a_gitignore() {
        let paths = ["x", "a.md", "src/x", "src/gen/b.md", "bench/run.py", "#n", ".env"];
        let covered = |patterns: &[&str]| {
            let globs = Globs::new(&patterns.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
            paths.into_iter().filter(|path| globs.covers(path)).collect::<Vec<_>>()
        };
        assert_eq!(covered(&["src/**"]), ["src/x", "src/gen/b.md"]);
        assert_eq!(covered(&["*.md"]), ["a.md", "src/gen/b.md"]);
        assert_eq!(covered(&["bench/"]), ["bench/run.py"]);
        assert_eq!(covered(&["bench", "#n", ".env"]), ["bench/run.py", "#n", ".env"]);
        assert_eq!(covered(&["./x"]), ["x"]);
        assert_eq!(covered(&["src", "!src/gen"]), ["src/x"]);
        assert_eq!(covered(&["."]), paths);
        assert_eq!(covered(&[]), [""; 0]);
    }

    #[test]
    fn a_bad_pattern_is_an_error() {
        assert_eq!(Globs::new(&[" ".into()]).unwrap_err(), "a pattern is empty");
        assert!(Globs::new(&["src/{a".into()]).unwrap_err().contains("src/{a"));
    }
}

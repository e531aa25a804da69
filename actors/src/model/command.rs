use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command from the settings or the command line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a command: a string for `sh -c`, or an array of strings")]
#[schemars(inline, extend("kind" = "command"))]
pub enum CommandLine {
    /// Runs under `sh -c`.
    Shell(String),
    /// Runs directly.
    Direct(Vec<String>),
}

impl CommandLine {
    /// A single word with spaces is a line for the shell.
    pub fn of_words(words: Vec<String>) -> Self {
        match &words[..] {
            [line] if line.contains(char::is_whitespace) => Self::Shell(line.clone()),
            _ => Self::Direct(words),
        }
    }

    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(line) => vec!["sh".into(), "-c".into(), line.clone()],
            Self::Direct(words) => words.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Shell(line) => line.trim().is_empty(),
            Self::Direct(words) => words.first().is_none_or(String::is_empty),
        }
    }
}

/// As a person would type it into a shell.
impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(line) => f.write_str(line),
            Self::Direct(words) => {
                f.write_str(&shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" ")))
            }
        }
    }
}

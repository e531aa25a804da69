//! Replies about JSON Schemas.

use std::fmt;

use ascender_actors::model::{Code, Fault};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Serialize, JsonSchema)]
pub struct SchemaEntry {
    pub name: String,
    pub about: String,
    /// It is the schema of each line of JSON Lines.
    pub lines: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Definition {
    pub name: String,
    pub definition: Value,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Validated {
    pub name: String,
    /// Those that were checked. Checking stops once the list of problems is full.
    pub documents: usize,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Problem {
    /// In JSON Lines, where its document starts.
    pub line: Option<usize>,
    /// Such as `$.goals[0].id`.
    pub path: String,
    pub message: String,
}

impl Validated {
    pub(super) fn shortfall(&self) -> Option<Fault> {
        let message = format!("it is not a valid `{}`: {}", self.name, self.problems.first()?);
        Some(Fault::new(
            Code::CheckFailed,
            message,
            format!("`ascender schema show {}` says what is expected", self.name),
        ))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}: ")).unwrap_or_default();
        write!(f, "{line}{}: {}", self.path, self.message)
    }
}

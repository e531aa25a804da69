//! The versions of the well-known tools that a product's commands name, as the sandbox sees them.

use std::collections::BTreeMap;
use std::time::Duration;

use ascender_actors::model::text::headline;
use ascender_actors::model::{CommandLine, Result, Tree};

use super::Checks;

/// A word in a command, and the tools that it stands for.
const TOOLS: [(&str, &[&str]); 15] = [
    ("cargo", &["cargo", "rustc"]),
    ("rustc", &["rustc"]),
    ("python", &["python"]),
    ("python3", &["python3"]),
    ("pytest", &["python3"]),
    ("uv", &["uv"]),
    ("node", &["node"]),
    ("npm", &["node"]),
    ("npx", &["node"]),
    ("pnpm", &["node"]),
    ("yarn", &["node"]),
    ("go", &["go"]),
    ("make", &["make", "cc"]),
    ("cmake", &["cmake", "cc"]),
    ("cc", &["cc"]),
];

/// `None` for a tool that did not say.
pub type Versions = BTreeMap<&'static str, Option<String>>;

impl Checks {
    /// Each is asked once.
    pub(super) fn versions(&self, tree: &Tree, commands: &[CommandLine]) -> Result<Versions> {
        let lines: Vec<_> = commands.iter().map(ToString::to_string).collect();
        let words: Vec<_> = lines.iter().flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric())).collect();
        let (mut known, mut found) = (self.versions.lock(), Versions::new());
        for tool in TOOLS.iter().filter(|(word, _)| words.contains(word)).flat_map(|(_, tools)| *tools) {
            if !known.contains_key(tool) {
                let mut workspace = self.runner.sandbox().workspace(&self.bases.get(tree)?.stack(false, None, None))?;
                let command =
                    CommandLine::Shell(format!("{tool} {}", if *tool == "go" { "version" } else { "--version" }));
                let ran = self.runner.command(&command, Duration::from_secs(10)).run(workspace.as_mut())?;
                known.insert(tool, ran.failure().is_none().then(|| headline(&ran.output(), 120)));
            }
            found.insert(tool, known[tool].clone());
        }
        Ok(found)
    }
}

//! How Ascender's own source is built and tested, and whether it may be changed.

use std::path::PathBuf;
use std::time::Duration;

use ascender_actors::model::{CommandLine, EvolutionMode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LONGEST_TIMEOUT;
use crate::bases::is_plain;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Evolving {
    /// Whether Ascender may change itself: when that is shown to be necessary, for any goal of yours, or not at all.
    pub mode: EvolutionMode,
    /// The full path of a checkout of Ascender's source. Without one, it never changes itself.
    pub source: Option<PathBuf>,
    /// Fetches its dependencies; `""` for none.
    pub setup: CommandLine,
    /// Builds it, with no network.
    pub build: CommandLine,
    /// Where that leaves the program, from the root of the source.
    pub binary: String,
    /// Runs its tests.
    pub test: CommandLine,
    /// How long each of those commands may take.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub timeout: Duration,
    /// How long a new version has to load the state and take an input.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub health_timeout: Duration,
}

impl Default for Evolving {
    fn default() -> Self {
        let shell = |line: &str| CommandLine::Shell(line.into());
        Self {
            mode: EvolutionMode::Auto,
            source: None,
            setup: shell("cargo fetch --locked"),
            build: shell("cargo build --release --locked --offline"),
            binary: "target/release/ascender".into(),
            test: shell("cargo test --locked --offline --no-fail-fast"),
            timeout: Duration::from_hours(1),
            health_timeout: Duration::from_secs(60),
        }
    }
}

impl Evolving {
    pub fn in_effect(&self) -> EvolutionMode {
        self.source.as_ref().map_or(EvolutionMode::Never, |_| self.mode)
    }

    pub(super) fn flaw(&self) -> Option<&'static str> {
        let is_timeless = |timeout: &Duration| timeout.is_zero() || *timeout > LONGEST_TIMEOUT;
        let flaws = [
            (self.source.as_ref().is_some_and(|source| source.is_relative()), "a full path in `source`"),
            (self.build.is_empty() || self.test.is_empty(), "commands in `build` and `test`"),
            (!is_plain(&self.binary), "a path inside the source in `binary`"),
            ([self.timeout, self.health_timeout].iter().any(is_timeless), "timeouts above zero and under a year"),
        ];
        flaws.into_iter().find_map(|(applies, flaw)| applies.then_some(flaw))
    }
}

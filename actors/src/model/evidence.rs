//! What the world outside says: sources, the numbers read from them, and the vitals made of those.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Component, Direction, ObservationId, SourceId, Time};

const LONGEST_BACKOFF: Duration = Duration::from_secs(6 * 60 * 60);
/// The numbers of a GitHub repository, each with its field there. GitHub's `watchers_count` is the stars again.
pub const GITHUB_COUNTS: [(&str, &str); 3] =
    [("stars", "stargazers_count"), ("forks", "forks_count"), ("subscribers", "subscribers_count")];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub feeds: BTreeMap<SourceId, Feed>,
    pub gauges: BTreeMap<String, Gauge>,
    /// Each gauge's latest.
    pub observed: BTreeMap<String, Observation>,
    pub vitals: BTreeMap<String, Vital>,
    pub last_observation: ObservationId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub id: SourceId,
    pub kind: SourceKind,
    pub location: String,
    /// The variable that holds its token.
    pub credential_env: Option<String>,
    /// Nothing of it reaches a prompt.
    pub private: bool,
    pub enabled: bool,
    /// An executor's reason for it, until a person has enabled or disabled it.
    pub suggested: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    JsonFile,
    HttpJson,
    GithubRepository,
    /// It needs an adapter, and is never collected.
    #[serde(untagged)]
    Other(String),
}

/// A source, with what has come of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Feed {
    pub source: Source,
    pub tried: Option<Time>,
    pub collected: Option<Time>,
    /// How many tries in a row have failed, and why the last did.
    pub failing: Option<(u32, String)>,
    /// Its server's own word.
    pub not_before: Option<Time>,
    /// Its `activity` is all that is kept, newest first.
    pub harvest: Harvest,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Harvest {
    /// By path: the number there, or why there is none.
    pub values: BTreeMap<String, Result<f64, String>>,
    pub activity: Vec<Activity>,
    /// By address.
    pub etags: BTreeMap<String, String>,
    /// A part that could not be read, though the rest could.
    pub gap: Option<String>,
}

/// One try. Its harvest has only the activity that is new or has changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Collection {
    /// As it was when the try began.
    pub source: Source,
    pub harvest: Result<Harvest, String>,
    pub not_before: Option<Time>,
}

/// Strangers wrote its title.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    pub kind: ActivityKind,
    pub number: u64,
    pub title: String,
    pub state: String,
    pub at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActivityKind {
    Issue,
    PullRequest,
    Release,
}

/// A metric that is read from a source. It informs, and never decides on a candidate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gauge {
    pub name: String,
    pub source: SourceId,
    pub path: String,
    pub direction: Option<Direction>,
    pub target: Option<f64>,
}

/// Recorded when a gauge moves, and once a day when it does not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    pub id: ObservationId,
    pub metric: String,
    pub source: SourceId,
    pub path: String,
    pub value: f64,
    pub at: Time,
}

/// A gauge, or one divided by another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vital {
    pub name: String,
    pub numerator: String,
    pub denominator: Option<String>,
    /// How long ago the value is that it is shown beside.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub window: Duration,
    pub description: Option<String>,
}

/// A change to what is watched, or to how it is weighed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    AddSource(Source),
    Switch { source: SourceId, enabled: bool },
    RemoveSource(SourceId),
    AddGauge(Gauge),
    RemoveGauge(String),
    AddVital(Vital),
    RemoveVital(String),
    Weight(Component, f64),
    Minimum(u32),
}

impl Source {
    pub fn is_collected(&self) -> bool {
        self.enabled && !matches!(self.kind, SourceKind::Other(_))
    }

    /// Those that come and go with it.
    pub fn own_gauges(&self) -> impl Iterator<Item = Gauge> {
        GITHUB_COUNTS.into_iter().filter(|_| self.kind == SourceKind::GithubRepository).map(|(path, _)| Gauge {
            name: format!("{}.{path}", self.id),
            source: self.id.clone(),
            path: path.into(),
            direction: None,
            target: None,
        })
    }
}

impl Feed {
    /// When to try it next. A last try that lies ahead means that the clock was set back.
    pub fn due(&self, interval: Duration, now: Time) -> Time {
        let failures = self.failing.as_ref().map_or(0, |(count, _)| *count);
        let wait = interval.saturating_mul(1 << failures.min(20)).min(LONGEST_BACKOFF.max(interval));
        let next = self.tried.filter(|at| *at <= now).map_or(now, |at| at + wait);
        next.max(self.not_before.unwrap_or(next))
    }
}

impl Evidence {
    pub fn paths(&self, source: &SourceId) -> Vec<String> {
        self.gauges.values().filter(|gauge| gauge.source == *source).map(|gauge| gauge.path.clone()).collect()
    }

    /// A gauge's value at its source's last collection, or why it has none.
    pub fn value(&self, name: &str) -> Result<(f64, &Feed), String> {
        let gauge = self.gauges.get(name).ok_or_else(|| format!("there is no metric `{name}`"))?;
        let feed = self.feeds.get(&gauge.source).ok_or_else(|| format!("there is no source `{}`", gauge.source))?;
        match (feed.harvest.values.get(&gauge.path), &feed.failing) {
            (Some(value), _) => Ok((value.clone()?, feed)),
            (None, Some((_, why))) => Err(why.clone()),
            (None, None) => Err(format!("`{}` has not been collected", gauge.source)),
        }
    }
}

//! The settings that decisions depend on. Field comments are the text of the settings reference.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommandLine, Digest};

/// How long one gate or metric may take, unless it says otherwise.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// What a job is judged by. It holds from the job's start to its end.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub intent: Option<String>,
    pub scope: Scope,
    pub gates: Vec<Gate>,
    pub metrics: Vec<Metric>,
    /// They are for Ascender's own source, and not for the product.
    pub for_itself: bool,
    /// Of all that bears on a verdict.
    pub digest: Digest,
}

impl Rules {
    /// The gates for a goal, each with whether it is the goal's own. The product's come first, in their order.
    pub fn gates_for(&self, own: &[Gate]) -> Vec<(Gate, bool)> {
        let mut gates: Vec<_> = self.gates.iter().map(|gate| (gate.clone(), false)).collect();
        for gate in own {
            // They are the proof, so none is ever left out or put off.
            let always = |gate: &Gate| (Gate { paths: Vec::new(), tier: GateTier::Quick, ..gate.clone() }, true);
            match gates.iter_mut().find(|(known, _)| (known.command(), &known.start) == (gate.command(), &gate.start)) {
                Some(known) => *known = always(&known.0),
                None => gates.push(always(gate)),
            }
        }
        gates
    }

    /// The metrics that a gain in `primary` must not harm.
    pub fn guardrails_for(&self, primary: &Metric) -> impl Iterator<Item = &Metric> {
        self.metrics.iter().filter(move |other| other.name != primary.name && (other.guardrail || other.held_out))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scope {
    /// Globs of the files that a candidate may change. Empty: everything that is not protected.
    pub allow: Vec<String>,
    /// Globs of files that no candidate may change, on top of the default protections.
    pub protect: Vec<String>,
    /// Globs of files that only a metric's `score` and hidden gates can see.
    pub hidden: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    /// Names the gate in reports and to `--gate`. Unset: its command.
    #[serde(default)]
    pub name: String,
    /// Passes by exiting 0.
    pub run: CommandLine,
    /// Where it runs, from the repository's root.
    pub folder: Option<String>,
    /// Globs of the files that bear on it. It is left out for a candidate that changes none of them. Empty: all files.
    #[serde(default)]
    pub paths: Vec<String>,
    /// A `full` gate runs only on a candidate that is about to be accepted.
    #[serde(default)]
    pub tier: GateTier,
    /// It gets one of `gpu.devices` to itself.
    #[serde(default)]
    pub gpu: bool,
    /// Starts the program first, on the port in `ASCENDER_PORT`. Then `run` is tried for up to a minute, until it passes.
    pub start: Option<CommandLine>,
    /// How long it may take.
    #[serde(default = "check_timeout", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub timeout: Duration,
    /// It sees the hidden files, and reports nothing but pass or fail.
    #[serde(default)]
    pub hidden: bool,
    /// A JUnit XML file that it writes, from the repository's root, for comparing an unknown runner test by test.
    pub junit: Option<String>,
}

impl Gate {
    pub fn new(name: impl Into<String>, run: CommandLine) -> Self {
        let (folder, paths, tier, gpu, start, hidden, junit) = Default::default();
        Self { name: name.into(), run, folder, paths, tier, gpu, start, timeout: CHECK_TIMEOUT, hidden, junit }
    }

    /// `run`, as it would be typed at the repository's root.
    pub fn command(&self) -> CommandLine {
        self.in_folder(&self.run)
    }

    pub fn in_folder(&self, command: &CommandLine) -> CommandLine {
        match self.folder.as_ref().and_then(|folder| shlex::try_quote(folder).ok()) {
            Some(folder) => CommandLine::Shell(format!("cd ./{folder} || exit 1; {command}")),
            None => command.clone(),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateTier {
    #[default]
    Quick,
    Full,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Service {
    /// Names the service in messages.
    pub name: String,
    /// Runs it in the foreground. `ASCENDER_PORT` is a free port, and `ASCENDER_DATA` an empty folder.
    pub run: CommandLine,
    /// Is tried, with the same variables, until it exits 0. Unset: until that port takes a connection.
    pub ready: Option<CommandLine>,
    /// Variables for it and for the commands beside it. In a value, `$ASCENDER_PORT` and `$ASCENDER_DATA` are filled in.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// How long it may take to be ready.
    #[serde(default = "ready_timeout", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub timeout: Duration,
}

impl Service {
    /// The program that `gate` starts, if it starts one.
    pub fn of(gate: &Gate) -> Option<Self> {
        let env = [("ASCENDER_PORT".into(), "$ASCENDER_PORT".into())].into();
        let (run, ready) = (gate.in_folder(gate.start.as_ref()?), Some(gate.command()));
        Some(Self { name: gate.name.clone(), run, ready, env, timeout: ready_timeout().min(gate.timeout / 2) })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[serde(alias = "nonincreasing")]
    Min,
    #[serde(alias = "nondecreasing")]
    Max,
}

impl Direction {
    /// How much better `candidate` is than `parent`; negative when it is worse.
    pub fn gain(self, parent: f64, candidate: f64) -> f64 {
        match self {
            Self::Min => parent - candidate,
            Self::Max => candidate - parent,
        }
    }

    /// The value on a scale where lower is better.
    pub fn loss(self, value: f64) -> f64 {
        self.gain(value, 0.0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Output,
    Time,
    Memory,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    /// Names the metric in reports and to `--metric`.
    #[serde(default = "metric_name")]
    pub name: String,
    /// Prints the value: a `METRIC name=0.93` line, else a last line that is a number or a JSON object.
    pub run: CommandLine,
    /// Runs once for each tree, before anything is measured.
    pub build: Option<CommandLine>,
    /// Reads `run`'s output on its stdin, on the parent's tree with the hidden files, and prints the value instead.
    pub score: Option<CommandLine>,
    /// Which way is better. Needed unless time or memory is measured, where it is `min`.
    pub direction: Option<Direction>,
    /// What the value is: what the command prints, or `run`'s seconds or peak bytes as Ascender measures them.
    #[serde(default)]
    pub measure: Measure,
    /// The smallest gain worth having, as a fraction of the parent's value. Unset: 0.01 for time and memory, else 0.001.
    pub min_gain: Option<f64>,
    /// The most pairs that one confirmation may take.
    #[serde(default = "max_pairs")]
    pub max_pairs: usize,
    /// You vouch that a tree always gives the same value, so two pairs that agree are enough.
    #[serde(default)]
    pub exact: bool,
    /// Whether it must hold while another metric is improved.
    #[serde(default = "yes")]
    pub guardrail: bool,
    /// The fraction by which one goal's unmerged changes may worsen it, together. Unset: 0.05 for time and memory, else 0.01.
    pub tolerance: Option<f64>,
    /// Executors learn nothing of its values, and it is never the goal. It must improve too, unless it has a `tolerance`.
    #[serde(default)]
    pub held_out: bool,
    /// Its `build` and its `run` each get one of `gpu.devices` to themselves.
    #[serde(default)]
    pub gpu: bool,
    /// Globs of files that `run` writes, such as a checkpoint, to keep for each accepted change.
    #[serde(default)]
    pub artifacts: Vec<String>,
    /// How long each of its commands may take.
    #[serde(default = "check_timeout", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub timeout: Duration,
}

impl Metric {
    pub fn new(name: impl Into<String>, run: CommandLine, direction: Direction, measure: Measure) -> Self {
        Self {
            name: name.into(),
            run,
            build: None,
            score: None,
            direction: Some(direction),
            measure,
            min_gain: None,
            max_pairs: max_pairs(),
            exact: false,
            guardrail: true,
            tolerance: None,
            held_out: false,
            gpu: false,
            artifacts: Vec::new(),
            timeout: CHECK_TIMEOUT,
        }
    }

    /// Its commands that print a verdict. A `run` that is timed or scored is the thing being improved, not the judge.
    pub fn verdicts(&self) -> impl Iterator<Item = &CommandLine> {
        let reports = self.measure == Measure::Output && self.score.is_none();
        [self.score.as_ref(), reports.then_some(&self.run)].into_iter().flatten()
    }

    pub fn better(&self) -> Direction {
        self.direction.unwrap_or(Direction::Min)
    }

    /// As a guardrail. `None` if it must improve.
    pub fn leeway(&self) -> Option<f64> {
        self.tolerance.or((!self.held_out).then_some(if self.measure == Measure::Output { 0.01 } else { 0.05 }))
    }

    /// The smallest gain worth having over a parent that measures `parent`.
    pub fn margin(&self, parent: f64) -> f64 {
        let default = if self.measure == Measure::Output { 0.001 } else { 0.01 };
        // A hair less, so that a gain of exactly the margin is not lost to rounding.
        parent.abs() * self.min_gain.unwrap_or(default) * (1.0 - 1e-9)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// Executor calls in any 24 hours. The tuner's are free.
    pub daily_calls: u64,
    /// Executor calls in any 30 days.
    pub monthly_calls: u64,
    /// Tokens in any 24 hours, cached ones included.
    pub daily_tokens: u64,
    /// Money in any 24 hours, where its price is known.
    pub daily_usd: f64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { daily_calls: 50, monthly_calls: 1_000, daily_tokens: 50_000_000, daily_usd: 20.0 }
    }
}

fn check_timeout() -> Duration {
    CHECK_TIMEOUT
}

fn ready_timeout() -> Duration {
    Duration::from_secs(60)
}

fn metric_name() -> String {
    "value".into()
}

fn yes() -> bool {
    true
}

fn max_pairs() -> usize {
    64
}

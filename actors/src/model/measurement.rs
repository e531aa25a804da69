use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::{counted, number};
use super::{CommitId, Digest, GateSummary, Measure, PeerId};

/// How the parent stands. Every candidate is compared with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Baseline {
    pub commit: CommitId,
    pub gates: Vec<GateSummary>,
    /// The gates' results, test by test.
    pub results: Digest,
    pub conditions: Digest,
    pub metric: Option<Reference>,
}

impl Baseline {
    /// The goal has gates of its own, and the parent passes them all.
    pub fn meets_goal(&self) -> bool {
        self.gates.iter().any(|gate| gate.own) && !self.falls_short()
    }

    pub fn falls_short(&self) -> bool {
        self.shortfall() > 0
    }

    pub fn shortfall(&self) -> usize {
        self.gates.iter().map(GateSummary::shortfall).sum()
    }
}

/// The parent's values on the goal's screening seeds or, under noise, twice on the first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    pub values: Vec<f64>,
    pub variation: Variation,
    /// Whether a fresh `ASCENDER_SEED` makes a fresh input.
    pub reads_seed: bool,
    /// What the metric printed beside its value.
    pub diagnostics: Option<Digest>,
}

impl Reference {
    pub fn value(&self) -> f64 {
        mean(self.values.iter().copied())
    }
}

/// How a metric looked on the parent. It steers screening only: confirmation never relies on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Variation {
    Constant,
    /// The same for one seed, different for another.
    Seeded,
    Noisy,
}

impl Variation {
    /// For a generation of `candidates` that has one clear gain.
    pub fn usual_evaluations(self, candidates: u32) -> u32 {
        match self {
            Self::Constant => candidates + 2 * 6,
            Self::Seeded | Self::Noisy => 3 * candidates + 2 * 13,
        }
    }
}

/// A first look, used to pick a nominee. It is biased by that use, so it is never reported as a gain.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Screening {
    pub value: f64,
    pub gain: f64,
    pub pairs: Vec<Pair>,
    /// It needs no more looks.
    pub promising: bool,
}

/// Two values on one seed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pair {
    pub parent: f64,
    pub candidate: f64,
}

/// The figures of a nominee's fresh pairs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Confirmation {
    pub metric: String,
    pub measure: Measure,
    pub pairs: usize,
    /// Means over the pairs.
    pub parent: f64,
    pub candidate: f64,
    /// The median over the pairs; positive is better.
    pub gain: f64,
    /// 95% for that median, valid wherever the test stopped.
    pub interval: (f64, f64),
    /// The chance that a candidate no better than its parent would have been confirmed.
    /// `None` where the owner vouches that the metric is exact.
    pub error_rate: Option<f64>,
    pub guardrails: Vec<Guardrail>,
    /// The machine that took its last pairs, if not the owner's.
    pub verifier: Option<PeerId>,
}

/// How another metric stood up to a nominee, on fresh pairs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guardrail {
    pub metric: String,
    pub measure: Measure,
    pub held_out: bool,
    pub pairs: usize,
    pub parent: f64,
    pub candidate: f64,
    /// If not, it was too noisy to show that it holds, or that it does not.
    pub shown: bool,
    /// `parent` is from before so many earlier changes, which share its tolerance.
    pub earlier: usize,
}

impl fmt::Display for Guardrail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [parent, candidate] = [self.parent, self.candidate].map(|it| self.measure.show(it));
        write!(f, "{} {parent} -> {candidate} on {}", self.metric, counted(self.pairs, "fresh pair"))?;
        if self.earlier > 0 { write!(f, ", counting {}", counted(self.earlier, "earlier change")) } else { Ok(()) }
    }
}

impl Measure {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Output => number(value),
            Self::Time if value.abs() < 1.0 => format!("{:.2} ms", value * 1e3),
            Self::Time => format!("{value:.3} s"),
            Self::Memory => format!("{:.2} MiB", value / f64::from(1 << 20)),
        }
    }
}

impl fmt::Display for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [parent, candidate, gain, low, high] =
            [self.parent, self.candidate, self.gain, self.interval.0, self.interval.1].map(|it| self.measure.show(it));
        write!(f, "{} {parent} -> {candidate} on {}", self.metric, counted(self.pairs, "fresh pair"))?;
        write!(f, "; median gain {gain}, 95% interval {low} to {high}")
    }
}

/// Divides first, so that finite values cannot add up to infinity.
pub fn mean(values: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    let (count, first) = (values.len() as f64, values.clone().next().unwrap_or_default());
    if values.clone().all(|value| value == first) { first } else { values.map(|value| value / count).sum() }
}

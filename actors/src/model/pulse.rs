//! Counts of what has happened in the last 30 days, and the weights that make one figure of them.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amendment, Time};

const HOUR: u64 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    // Runs.
    Accepted,
    Rejected,
    NoEffect,
    Failed,
    Interrupted,
    /// To a broker, which pays for it.
    Leased,
    // Changes.
    Proven,
    Gains,
    /// Reverted, or set aside for turning a gate red.
    Undone,
    // Paid runs and discoveries, by whether a change or a goal came of them.
    Productive,
    Unproductive,
    Discoveries,
    GoalsMet,
    /// Jobs that spent their effort and did not meet their goal.
    GoalsMissed,
    // Moves of gauges that have a direction.
    Improvements,
    Regressions,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts(BTreeMap<Count, u64>);

/// By the minute for a day, and by the hour before that.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse(BTreeMap<u64, Counts>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    CallYield,
    Acceptance,
    RegressionSafety,
    GoalCompletion,
}

/// How the evolution vital is made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evaluator {
    pub version: u32,
    pub weights: BTreeMap<Component, f64>,
    /// The judged runs and discoveries that give full confidence.
    pub minimum: u32,
    /// The latest, oldest first.
    pub history: VecDeque<Revision>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// The one that it made.
    pub version: u32,
    pub at: Time,
    /// A component's weight, or with none the minimum.
    pub component: Option<Component>,
    pub before: f64,
    pub after: f64,
}

impl Counts {
    pub fn of(&self, count: Count) -> u64 {
        self.0.get(&count).copied().unwrap_or(0)
    }

    fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|(count, more)| *self.0.entry(*count).or_default() += more);
    }

    pub fn judged(&self) -> u64 {
        [Count::Accepted, Count::Rejected, Count::NoEffect, Count::Failed].into_iter().map(|it| self.of(it)).sum()
    }

    /// From 0 to 1, or `None` where nothing bears on it.
    pub fn component(&self, component: Component) -> Option<f64> {
        let against = |good, bad| share(self.of(good), self.of(good) + self.of(bad));
        match component {
            Component::CallYield => against(Count::Productive, Count::Unproductive),
            Component::Acceptance => share(self.of(Count::Accepted), self.judged()),
            Component::RegressionSafety => {
                let (accepted, undone) = (self.of(Count::Accepted), self.of(Count::Undone));
                share(accepted.saturating_sub(undone), accepted.max(undone))
            }
            Component::GoalCompletion => against(Count::GoalsMet, Count::GoalsMissed),
        }
    }
}

pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Pulse {
    pub(super) fn count(&mut self, count: Count, at: Time) {
        let minute = at.unix_minutes();
        if !self.0.contains_key(&minute) {
            self.0 = self.0.split_off(&minute.saturating_sub(31 * 24 * HOUR));
            let old: Vec<_> = self.0.extract_if(..minute.saturating_sub(25 * HOUR), |at, _| at % HOUR != 0).collect();
            old.iter().for_each(|(at, counts)| self.0.entry(at - at % HOUR).or_default().absorb(counts));
        }
        *self.0.entry(minute).or_default().0.entry(count).or_default() += 1;
    }

    pub fn in_last(&self, days: u64, now: Time) -> Counts {
        let mut sum = Counts::default();
        self.0.range(now.unix_minutes().saturating_sub(days * 24 * HOUR)..).for_each(|(_, counts)| sum.absorb(counts));
        sum
    }
}

impl Default for Evaluator {
    fn default() -> Self {
        use Component::*;
        let weights = [CallYield, Acceptance, RegressionSafety, GoalCompletion].map(|it| (it, 0.25)).into();
        Self { version: 1, weights, minimum: 10, history: VecDeque::new() }
    }
}

impl Evaluator {
    /// The weighted mean of the components that have evidence.
    pub fn score(&self, counts: &Counts) -> Option<f64> {
        let known = self.weights.iter().filter_map(|(component, weight)| Some((counts.component(*component)?, weight)));
        let (sum, weights) = known.fold((0.0, 0.0), |(sum, all), (value, weight)| (sum + value * weight, all + weight));
        (weights > 0.0).then(|| sum / weights)
    }

    pub fn confidence(&self, counts: &Counts) -> f64 {
        ((counts.judged() + counts.of(Count::Discoveries)) as f64 / f64::from(self.minimum)).min(1.0)
    }

    /// `None` if it changes nothing.
    pub(super) fn revise(&mut self, amendment: &Amendment, at: Time) -> Option<Revision> {
        let (component, before, after) = match *amendment {
            Amendment::Weight(component, weight) => (Some(component), self.weights.insert(component, weight)?, weight),
            Amendment::Minimum(least) => (None, std::mem::replace(&mut self.minimum, least).into(), least.into()),
            _ => return None,
        };
        self.version += u32::from(before != after);
        (before != after).then_some(Revision { version: self.version, at, component, before, after })
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn counts_leave_each_window_on_time_and_take_bounded_room() {
        let at = |minute: u64| Time(UNIX_EPOCH + Duration::from_secs(60 * minute));
        let (mut pulse, end) = (Pulse::default(), 40 * 24 * HOUR);
        (0..=end).step_by(10).for_each(|minute| pulse.count(Count::Accepted, at(minute)));
        assert_eq!([1, 30].map(|days| pulse.in_last(days, at(end)).of(Count::Accepted)), [145, 4_321]);
        assert!(pulse.0.len() < 900);
    }

    #[test]
    fn a_component_with_no_evidence_is_left_out_and_not_taken_for_zero() {
        let evaluator = Evaluator::default();
        assert_eq!(evaluator.score(&Counts::default()), None);
        let counts = Counts([(Count::Accepted, 1), (Count::Rejected, 3)].into());
        assert_eq!((evaluator.score(&counts), evaluator.confidence(&counts)), (Some(0.625), 0.4));
    }
}

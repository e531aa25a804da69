//! The books of sources and gauges.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use super::{Fold, Row, push_bounded};
use crate::model::{Activity, Amendment, Collection, Count, Feed, Observation, SourceId, Trigger};

const ACTIVITY_KEPT: usize = 40;
const REVISIONS_KEPT: usize = 50;
const HEARTBEAT: Duration = Duration::from_secs(24 * 60 * 60);

impl Fold<'_> {
    pub(super) fn amend(&mut self, amendment: Amendment) -> Option<()> {
        let evidence = &mut self.state.evidence;
        match amendment {
            Amendment::AddSource(source) => {
                evidence.gauges.extend(source.own_gauges().map(|gauge| (gauge.name.clone(), gauge)));
                let (tried, collected, failing, not_before, harvest) = Default::default();
                evidence
                    .feeds
                    .insert(source.id.clone(), Feed { source, tried, collected, failing, not_before, harvest });
            }
            Amendment::Switch { source, enabled } => {
                let feed = evidence.feeds.get_mut(&source)?;
                (feed.source.enabled, feed.source.suggested, feed.tried) = (enabled, None, None);
            }
            Amendment::RemoveSource(id) => {
                evidence.feeds.remove(&id)?.source.own_gauges().for_each(|own| _ = evidence.gauges.remove(&own.name));
                evidence.observed.retain(|_, last| last.source != id);
            }
            Amendment::AddGauge(gauge) => {
                evidence.feeds.get_mut(&gauge.source)?.tried = None;
                evidence.observed.remove(&gauge.name);
                evidence.gauges.insert(gauge.name.clone(), gauge);
            }
            Amendment::RemoveGauge(name) => _ = (evidence.gauges.remove(&name), evidence.observed.remove(&name)),
            Amendment::AddVital(vital) => _ = evidence.vitals.insert(vital.name.clone(), vital),
            Amendment::RemoveVital(name) => _ = evidence.vitals.remove(&name),
            Amendment::Weight(..) | Amendment::Minimum(_) => {
                let revision = self.state.evaluator.revise(&amendment, self.at)?;
                push_bounded(&mut self.state.evaluator.history, revision, REVISIONS_KEPT);
            }
        }
        Some(())
    }

    pub(super) fn collect(&mut self, Collection { source, harvest, not_before }: Collection) -> Option<()> {
        let feed = self.state.evidence.feeds.get_mut(&source.id).filter(|feed| feed.source == source)?;
        (feed.tried, feed.not_before) = (Some(self.at), not_before);
        let mut harvest = match harvest {
            Ok(harvest) => harvest,
            Err(why) => {
                feed.failing = Some((feed.failing.as_ref().map_or(1, |(count, _)| count.saturating_add(1)), why));
                return Some(());
            }
        };
        let (old, mut seen) = (std::mem::take(&mut feed.harvest.activity), HashSet::new());
        harvest.activity.extend(old.iter().cloned());
        // The first word on each item is the latest. One can come twice, when the pages shift between two requests.
        harvest.activity.retain(|it| seen.insert((it.kind, it.number)));
        harvest.activity.sort_by_key(|it| Reverse(it.at));
        harvest.activity.truncate(ACTIVITY_KEPT);
        // Neither a comment, which changes only an item's time, nor an item too old to keep is news to an executor.
        let is_known = |new: &Activity| old.iter().any(|it| Activity { at: new.at, ..it.clone() } == *new);
        let has_news = feed.collected.is_some() && !harvest.activity.iter().all(is_known);
        (feed.collected, feed.failing, feed.harvest) = (Some(self.at), None, harvest);

        if (self.observe(&source.id) || has_news) && !source.private {
            self.trigger(Trigger::OutsideEvidence);
            self.state.stirred += 1;
        }
        Some(())
    }

    /// Whether any of the source's gauges has moved the wrong way.
    fn observe(&mut self, source: &SourceId) -> bool {
        let gauges: Vec<_> = self.state.evidence.gauges.values().filter(|it| it.source == *source).cloned().collect();
        let mut has_worsened = false;
        for gauge in gauges {
            let evidence = &mut self.state.evidence;
            let Ok((value, _)) = evidence.value(&gauge.name) else { continue };
            let last = evidence.observed.get(&gauge.name);
            if last.is_some_and(|last| last.value == value && self.at.since(last.at) < HEARTBEAT) {
                continue;
            }
            let gain = gauge.direction.zip(last).map_or(0.0, |(direction, last)| direction.gain(last.value, value));
            let (id, at) = (evidence.last_observation.next(), self.at);
            let observation = Observation { id, metric: gauge.name, source: gauge.source, path: gauge.path, value, at };
            (self.rows)(Row::Observation(&observation));
            evidence.last_observation = id;
            evidence.observed.insert(observation.metric.clone(), observation);
            if gain != 0.0 {
                self.count(if gain > 0.0 { Count::Improvements } else { Count::Regressions });
            }
            has_worsened |= gain < 0.0;
        }
        has_worsened
    }
}

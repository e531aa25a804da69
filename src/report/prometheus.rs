//! The vitals in Prometheus's text format. What is unknown has no sample.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ascender_actors::model::text::word;
use ascender_actors::model::{Basis, Condition, Fault, Result};
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

use crate::node::reply::{SourceStatus, Vitals};

#[derive(Default)]
struct Gauges(BTreeMap<&'static str, GaugeVec>);

impl Gauges {
    fn set(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &[(&str, &str)],
        value: Option<f64>,
    ) -> prometheus::Result<()> {
        let Some(value) = value else { return Ok(()) };
        let (names, values): (Vec<_>, Vec<_>) = labels.iter().copied().unzip();
        let gauge = match self.0.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(GaugeVec::new(Opts::new(name, help).namespace("ascender"), &names)?),
        };
        gauge.get_metric_with_label_values(&values).map(|gauge| gauge.set(value))
    }
}

pub fn prometheus(vitals: &Vitals) -> Result<String> {
    let write = || {
        let (mut gauges, registry) = (Gauges::default(), Registry::new());
        work(&mut gauges, vitals)
            .and_then(|()| spend(&mut gauges, vitals))
            .and_then(|()| evidence(&mut gauges, vitals))?;
        gauges.0.into_values().try_for_each(|gauge| registry.register(Box::new(gauge)))?;
        TextEncoder::new().encode_to_string(&registry.gather())
    };
    write().map_err(Fault::internal)
}

fn count(count: u64) -> Option<f64> {
    Some(count as f64)
}

fn work(gauges: &mut Gauges, vitals: &Vitals) -> prometheus::Result<()> {
    use Condition::*;
    for state in [Stopped, Active, Dormant, Waiting, Blocked] {
        gauges.set(
            "state",
            "1 for the owner's state.",
            &[("state", &word(state))],
            count((state == vitals.state).into()),
        )?;
    }
    for blocks in [true, false] {
        let needs = vitals.needs.iter().filter(|need| need.blocks == blocks).count();
        gauges.set(
            "needs",
            "Things that only a person can settle.",
            &[("blocks", &blocks.to_string())],
            count(needs as u64),
        )?;
    }
    let waiting = vitals.handover.as_ref().map_or(0, |handover| handover.changes);
    gauges.set("changes_to_review", "Accepted changes that are not merged.", &[], count(waiting as u64))?;
    for (status, goals) in &vitals.goals {
        gauges.set("goals", "Goals, by status.", &[("status", status)], count(*goals as u64))?;
    }
    for progress in &vitals.progress {
        let labels = [("goal", &*progress.goal.to_string()), ("metric", &progress.metric)];
        gauges.set("goal_value", "A goal's metric at its last confirmed gain.", &labels, progress.to)?;
    }
    for (part, score) in
        vitals.scorecard.parts.iter().map(|it| (it.name, it.score)).chain([("total", vitals.scorecard.total)])
    {
        gauges.set("scorecard_ratio", "The scorecard over 30 days.", &[("part", part)], score)?;
    }
    vitals.sinks.iter().try_for_each(|sink| {
        gauges.set("sinks", "Costs with no return so far.", &[("sink", sink.name)], count(sink.count))
    })
}

fn spend(gauges: &mut Gauges, Vitals { last_24h, last_30d, caps, .. }: &Vitals) -> prometheus::Result<()> {
    for (window, period) in [("24h", last_24h), ("30d", last_30d)] {
        let (labels, charge) = ([("window", window)], period.cost.0);
        for (status, runs) in &period.runs {
            gauges.set(
                "runs",
                "Runs that have ended, by status.",
                &[labels[0], ("status", &word(status))],
                count(*runs),
            )?;
        }
        let known = |basis, amount: f64| (basis != Basis::Unknown).then_some(amount);
        gauges.set("proven_changes", "Accepted changes that were proven.", &labels, count(period.proven))?;
        gauges.set("calls", "The owner's paid calls.", &labels, count(period.calls))?;
        gauges.set("tokens", "Their tokens.", &labels, known(charge.tokens.basis, period.known_tokens as f64))?;
        gauges.set("cost_usd", "Their cost.", &labels, known(charge.cost.basis, period.known_usd))?;
        gauges.set("cost_per_change_usd", "Their cost for each accepted change.", &labels, period.per_change.usd)?;
        gauges.set("evolution_ratio", "The evolution vital.", &labels, period.evolution.score)?;
        gauges.set(
            "evolution_confidence_ratio",
            "How much evidence it has.",
            &labels,
            Some(period.evolution.confidence),
        )?;
    }
    let all = [
        ("daily_calls", last_24h.calls as f64, caps.daily_calls as f64),
        ("monthly_calls", last_30d.calls as f64, caps.monthly_calls as f64),
        ("daily_tokens", last_24h.known_tokens as f64, caps.daily_tokens as f64),
        ("daily_usd", last_24h.known_usd, caps.daily_usd),
    ];
    all.into_iter().try_for_each(|(cap, used, most)| {
        gauges.set("cap", "Each cap of the budget.", &[("cap", cap)], Some(most))?;
        gauges.set("cap_used", "What counts against it.", &[("cap", cap)], Some(used))
    })
}

fn evidence(gauges: &mut Gauges, Vitals { sources, metrics, vitals, outcomes, .. }: &Vitals) -> prometheus::Result<()> {
    for entry in sources.iter().filter(|it| matches!(it.status, SourceStatus::Ok | SourceStatus::Failing)) {
        let is_up = entry.status == SourceStatus::Ok;
        gauges.set(
            "source_up",
            "1 if its last collection worked.",
            &[("source", &entry.source.id.0)],
            count(is_up.into()),
        )?;
    }
    for entry in metrics.iter().filter(|it| !it.reading.stale) {
        gauges.set(
            "outside_value",
            "A metric from a source.",
            &[("metric", &entry.gauge.name)],
            entry.reading.value,
        )?;
    }
    for entry in vitals.iter().filter(|it| !it.reading.stale) {
        gauges.set("vital_value", "A vital of your own.", &[("vital", &entry.vital.name)], entry.reading.value)?;
    }
    outcomes.iter().try_for_each(|entry| {
        let labels = [("goal", &*entry.goal.to_string()), ("evidence", &word(entry.contract.evidence_kind))];
        gauges.set(
            "outcome_verified",
            "1 while an outcome has credit.",
            &labels,
            count(entry.assessment.status.is_verified().into()),
        )
    })
}

//! Replies about sources, outcomes and reports.

use std::fmt::Write;

use ascender_actors::model::Observation;
use ascender_actors::model::text::{counted, headline, number, word};

use super::{facts, joined, table};
use crate::node::reply::{
    GaugeEntry, Metrics, OutcomeEntry, Reading, ReportStatus, SourceEntry, SourceStatus, VitalEntry,
};

pub fn sources(page: &mut String, sources: &[SourceEntry]) {
    let row = |it: &SourceEntry| {
        let detail = match it.status {
            SourceStatus::AdapterRequired => Some("only json_file, http_json and github_repository are read".into()),
            _ => it.problem.clone().or(it.source.suggested.clone()).or(it.collected.map(|at| format!("read at {at}"))),
        };
        [
            it.source.id.to_string(),
            word(&it.source.kind),
            headline(&it.source.location, 60),
            word(it.status),
            detail.unwrap_or_default(),
        ]
    };
    table(page, ["source", "kind", "location", "status", "detail"], sources.iter().map(row));
}

fn value(Reading { value, missing, stale, at }: &Reading) -> String {
    match (value, at.filter(|_| *stale)) {
        (Some(value), Some(at)) => format!("{} (stale: from {at})", number(*value)),
        (Some(value), None) => number(*value),
        (None, _) => format!("missing: {}", missing.as_deref().unwrap_or_default()),
    }
}

pub fn gauges(page: &mut String, gauges: &[GaugeEntry]) {
    let row = |GaugeEntry { gauge, reading, on_target }: &GaugeEntry| {
        let met = on_target.map_or("", |met| if met { ", met" } else { ", not met" });
        let aim = gauge.direction.map(word).unwrap_or_default()
            + &gauge.target.map(|it| format!(" {}{met}", number(it))).unwrap_or_default();
        [gauge.name.clone(), format!("{}: {}", gauge.source, headline(&gauge.path, 60)), aim, value(reading)]
    };
    table(page, ["metric", "from", "aim", "value"], gauges.iter().map(row));
}

pub fn metrics(page: &mut String, Metrics { metrics, measured }: &Metrics) {
    if !metrics.is_empty() || measured.is_empty() {
        gauges(page, metrics);
    }
    if !measured.is_empty() {
        let names: Vec<_> = measured.iter().map(|it| format!("{} ({})", it.name, word(it.direction))).collect();
        say!(page, "Measured on candidates, as the settings say: {}.", joined(&names));
    }
}

pub fn observations(page: &mut String, all: &[Observation]) {
    table(
        page,
        ["observation", "at", "metric", "value"],
        all.iter().map(|it| [it.id.to_string(), it.at.to_string(), it.metric.clone(), number(it.value)]),
    );
}

pub fn own_vitals(page: &mut String, vitals: &[VitalEntry]) {
    let row = |VitalEntry { vital, reading, before }: &VitalEntry| {
        let made_of = [Some(&vital.numerator), vital.denominator.as_ref()]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" / ");
        let before =
            format!("{} ago: {}", humantime::format_duration(vital.window), before.map_or("unknown".into(), number));
        [vital.name.clone(), vital.description.clone().unwrap_or(made_of), value(reading), before]
    };
    table(page, ["vital", "meaning", "value", "before"], vitals.iter().map(row));
}

pub fn outcomes(page: &mut String, outcomes: &[OutcomeEntry]) {
    if outcomes.is_empty() {
        say!(page, "No goal has an outcome.");
    }
    for OutcomeEntry { goal, text, assessment: it, contract, baseline, applied, .. } in outcomes {
        say!(page, "{goal} {}: {}", word(it.status), headline(text, 80));
        let rates = it.rate.zip(it.control_rate).zip(it.least_gain).map(|((rate, control), gain)| {
            let [rate, control, gain] = [rate, control, gain].map(number);
            format!(
                "{rate} against the control's {control} in {}; the gain is at least {gain}",
                counted(it.windows, "window")
            )
        });
        let terms = format!(
            "`{}`, {} evidence: from {} to {}",
            contract.name,
            word(contract.evidence_kind),
            number(baseline.sample.rate()),
            contract.target
        );
        facts(
            page,
            [
                ("  reason", Some(it.reason.clone())),
                ("  contract", Some(terms)),
                ("  applied", applied.map(|at| at.to_string())),
                ("  rate", rates),
                ("  net benefit", it.net_benefit_usd.map(|usd| format!("at least {usd:.2} USD"))),
            ],
        );
    }
}

pub fn report_status(page: &mut String, ReportStatus { refresh, folder, events, exported, .. }: &ReportStatus) {
    let last = exported.map_or("none".into(), |(at, then)| match events - then {
        0 => format!("{at}, up to date"),
        behind => format!("{at}, {} behind", counted(behind, "event")),
    });
    facts(
        page,
        [("refresh", Some(word(refresh))), ("folder", Some(folder.display().to_string())), ("last report", Some(last))],
    );
}

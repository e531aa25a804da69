//! Generations, lessons and the Agora, for people.

use std::fmt::Write;
use std::time::Duration;

use ascender_actors::model::text::{counted, excerpt, headline, word};
use ascender_actors::model::{Allowance, Entry, Record, Round};

use super::{block, facts, handover, job, joined, table};
use crate::node::reply::{
    AgoraCounts, AgoraView, CohortStep, Cost, Feedback, GenerationView, PortfolioStatus, ProposalView, SearchView,
    VariantView,
};

pub fn status(page: &mut String, PortfolioStatus { mode, searches, lessons, agora, pending }: &PortfolioStatus) {
    facts(page, [("policy", Some(word(mode))), ("agora", Some(counts(agora))), queued(*pending)]);
    if searches.is_empty() {
        say!(page, "\nNo goal has a metric yet. `ascender optimize` starts one.");
    }
    for search in searches {
        say!(page);
        let executors = search
            .executors
            .iter()
            .map(|(id, it)| format!("{id} gained {} in {:.1} runs", search.measure.show(it.gain), it.runs));
        let archive = search.archive.iter().map(|it| {
            (
                "archive",
                Some(format!(
                    "{} ({}), {} against the leader: {}",
                    it.variant,
                    it.run,
                    search.measure.show(it.gain),
                    headline(&it.summary, 60)
                )),
            )
        });
        let more = [
            ("allowance", Some(allowance(search.rules.allowance()))),
            ("leader", search.leader.map(|it| it.to_string())),
            ("lately", (!search.executors.is_empty()).then(|| joined(&executors.collect::<Vec<_>>()))),
        ];
        facts(page, summary(search).into_iter().chain(more).chain(archive));
        search.cohort.iter().for_each(|cohort| variants(page, cohort));
    }
    if !lessons.is_empty() {
        say!(page);
        table(
            page,
            ["lesson", "approver", "text"],
            lessons.iter().map(|it| [it.id.to_string(), it.approver.clone(), headline(&it.text, 90)]),
        );
    }
}

pub fn feedback(page: &mut String, Feedback { mode, search, last, budget, agora, pending }: &Feedback) {
    let more = [
        ("policy", Some(word(mode))),
        (
            "caps",
            Some(format!(
                "{} of {} calls in 24 hours; {}",
                budget.spent.0.calls_24h, budget.caps.daily_calls, budget.spent.0.charge
            )),
        ),
        ("agora", Some(counts(agora))),
        queued(*pending),
    ];
    facts(page, summary(search).into_iter().chain(more));
    last.iter().for_each(|generation| variants(page, generation));
}

fn queued(pending: usize) -> (&'static str, Option<String>) {
    ("queued", (pending > 0).then(|| counted(pending, "control")))
}

fn summary(search: &SearchView) -> [(&'static str, Option<String>); 8] {
    let standing = if search.standing { ", standing" } else { "" };
    let guardrails = if search.guardrails.is_empty() {
        String::new()
    } else {
        format!(", guarded by {}", joined(&search.guardrails))
    };
    let each = search.seconds_per_evaluation.map(|seconds| format!(" of {seconds:.2} s")).unwrap_or_default();
    let cost = search.cost.map(|Cost(charge)| format!("; {charge}")).unwrap_or_default();
    let (generations, gains) = (counted(search.generations, "generation"), counted(search.changes, "gain"));
    [
        ("goal", Some(format!("{}{standing}: {}", search.goal, headline(&search.text, 80)))),
        ("metric", Some(format!("{}{guardrails}", search.metric))),
        ("phase", Some(format!("{}, {}", word(search.phase), if search.running { "running" } else { "not running" }))),
        ("waiting", search.obstacle.clone()),
        ("held", search.held.as_ref().map(|why| headline(why, 160))),
        ("last job", Some(format!("{generations}, {gains}; {} since the last gain", search.stalled))),
        (
            "spent",
            Some(format!(
                "{}, {}{each}{cost}",
                counted(search.calls, "call"),
                counted(search.evaluations, "evaluation")
            )),
        ),
        (
            "time left",
            search.seconds_left.map(|it| format!("about {}", humantime::format_duration(Duration::from_secs(it)))),
        ),
    ]
}

fn allowance(Allowance { tokens, usd, time }: Allowance) -> String {
    let time = time.map(|time| format!(", {}", humantime::format_duration(time))).unwrap_or_default();
    format!("{tokens} tokens, {usd:.2} USD{time} for each variant")
}

fn title(generation: &GenerationView) -> String {
    let kind = match generation.kind {
        Round::Ordinary => "",
        Round::Combining => ", combining its gains",
        Round::ByHand => ", by hand",
    };
    let end = match (generation.selected, generation.open) {
        (Some(winner), _) => format!("{winner} won"),
        (None, true) => "open".into(),
        (None, false) => "the parent stayed".into(),
    };
    format!(
        "{}: generation {} of {}{kind}, on {}; {end}",
        generation.id,
        generation.number,
        generation.goal,
        generation.parent.short()
    )
}

/// Its run, that one's status, and why.
fn fate(VariantView { variant, run, .. }: &VariantView) -> [String; 3] {
    match run {
        Some(run) => [run.id.to_string(), run.status.to_string(), run.reason.clone().unwrap_or_default()],
        None => [String::new(), if variant.stopped { "stopped" } else { "planned" }.into(), String::new()],
    }
}

fn variants(page: &mut String, generation: &GenerationView) {
    say!(page, "\n{}", title(generation));
    let row = |it: &VariantView| {
        let [run, status, _] = fate(it);
        let value = it.screened.as_ref().map(|look| generation.measure.show(look.value)).unwrap_or_default();
        [
            it.variant.id.to_string(),
            run,
            status,
            value,
            headline(it.variant.hypothesis.as_deref().unwrap_or_default(), 70),
        ]
    };
    table(page, ["variant", "run", "status", "screened", "hypothesis"], generation.variants.iter().map(row));
}

pub fn step(page: &mut String, CohortStep { job: report, cohort }: &CohortStep) {
    cohort.iter().for_each(|cohort| variants(page, cohort));
    match cohort.as_ref().filter(|cohort| cohort.open) {
        Some(cohort) if cohort.variants.iter().all(|it| it.run.is_none()) => {
            say!(page, "\nNext: `ascender portfolio spawn TEXT` adds a variant, and `run-cohort` runs them.")
        }
        Some(_) => say!(page, "\nNext: `ascender portfolio select` confirms the best, or the one that you name."),
        None => {
            job(page, report);
            report.handover.iter().for_each(|it| handover(page, it, None));
        }
    }
}

pub fn explain(page: &mut String, generation: &GenerationView) {
    say!(page, "{}", title(generation));
    generation.allowance.iter().for_each(|it| say!(page, "Allowance: {}.", allowance(*it)));
    generation
        .judge
        .iter()
        .filter(|it| !it.order.is_empty())
        .for_each(|it| say!(page, "A judge broke a tie ({}): {}", joined(&it.order), it.summary));
    for view @ VariantView { variant, .. } in &generation.variants {
        let [run, status, reason] = fate(view);
        let parent = variant.parent.map(|parent| format!(" from {parent}")).unwrap_or_default();
        let look = view
            .screened
            .as_ref()
            .map(|it| format!("{} on {}", generation.measure.show(it.value), counted(it.looks, "look")));
        let rows = [
            (
                &*variant.id.to_string(),
                Some(format!("{}{parent}: {}", word(variant.approach), format!("{run} {status}").trim())),
            ),
            ("  tried", variant.hypothesis.as_ref().map(|it| headline(it, 200))),
            ("  lessons", (!variant.lessons.is_empty()).then(|| joined(&variant.lessons))),
            ("  inherits", (!variant.decisions.is_empty()).then(|| joined(&variant.decisions))),
            ("  screened", look),
            ("  why", (!reason.is_empty()).then(|| headline(&reason, 200))),
            ("  spent", view.cost.map(|Cost(charge)| charge.to_string())),
        ];
        let notes = view
            .notes
            .iter()
            .rev()
            .map(|it| ("  advice", Some(format!("{} by {}: {}", word(it.kind), it.by, headline(&it.text, 200)))));
        say!(page);
        facts(page, rows.into_iter().chain(notes));
    }
}

pub fn rank(page: &mut String, generation: &GenerationView) {
    say!(page, "{}", title(generation));
    let row = |it: &VariantView| {
        let ([run, status, _], show) = (fate(it), |value| generation.measure.show(value));
        let [value, gain] = it.screened.as_ref().map(|look| [show(look.value), show(look.gain)]).unwrap_or_default();
        let bonus = if it.bonus > 0.0 { it.bonus.to_string() } else { String::new() };
        [
            it.rank.map_or("-".into(), |rank| rank.to_string()),
            it.variant.id.to_string(),
            run,
            status,
            value,
            gain,
            bonus,
        ]
    };
    table(page, ["rank", "variant", "run", "status", "screened", "gain", "bonus"], generation.variants.iter().map(row));
    say!(page, "Screened figures only rank. A gain counts once fresh pairs confirm it.");
}

fn counts(AgoraCounts { open, referred, live_records, capacity, archives }: &AgoraCounts) -> String {
    format!(
        "{open} open, {referred} referred; {live_records} of {capacity} live records, {}",
        counted(archives.len(), "archive")
    )
}

fn outcome(proposal: &ProposalView) -> String {
    let word = proposal.outcome.map_or("open".into(), word);
    proposal.bonus.map_or(word, |bonus| format!("confirmed, bonus {bonus}"))
}

pub fn agora(page: &mut String, AgoraView { counts: all, proposals }: &AgoraView) {
    let row = |it: &ProposalView| {
        [it.id.to_string(), it.author.to_string(), outcome(it), it.tally.to_string(), headline(&it.text, 50)]
    };
    table(page, ["proposal", "by", "outcome", "tally", "text"], proposals.iter().map(row));
    say!(page, "{}.", counts(all));
    all.archives
        .iter()
        .for_each(|it| say!(page, "Archived: {} to {}, {}.", it.first, it.last, counted(it.records, "record")));
}

pub fn proposal(page: &mut String, proposal: &ProposalView) {
    let (scope, archived) =
        (if proposal.system { ", for the system" } else { "" }, if proposal.archived { " (archived)" } else { "" });
    let rows = [
        ("proposal", Some(format!("{}{archived}, by {} in {}{scope}", proposal.id, proposal.author, proposal.cohort))),
        ("outcome", Some(outcome(proposal))),
        ("tally", Some(format!("{}; it needs {} for", proposal.tally, proposal.min_support))),
        ("dissent", (!proposal.dissenters.is_empty()).then(|| joined(&proposal.dissenters))),
        ("heirs", proposal.parent.map(|parent| format!("the direct children of {parent}"))),
    ];
    facts(page, rows);
    block(page, "Text", &excerpt(&proposal.text, 4_000));
    say!(page);
    table(
        page,
        ["record", "at", "what"],
        proposal.records.iter().map(|it| [it.id.to_string(), it.at.to_string(), headline(&record(it), 240)]),
    );
}

fn record(Record { entry, .. }: &Record) -> String {
    let why = |reason: &str| if reason.is_empty() { String::new() } else { format!(": {reason}") };
    match entry {
        Entry::Proposed { author, system: None, .. } => format!("{author} proposes it"),
        Entry::Proposed { author, system: Some(case), .. } => {
            format!(
                "{author} proposes it; necessity: {}; benefit: {}; invariants: {}",
                case.necessity, case.benefit, case.invariants
            )
        }
        Entry::Voted { voter, choice, reason, confidence, revises } => {
            let sure = confidence.map(|it| format!(" (confidence {it})")).unwrap_or_default();
            let revises = revises.map(|it| format!(", revising {it}")).unwrap_or_default();
            format!("{voter} votes {}{sure}{revises}{}", word(choice), why(reason))
        }
        Entry::Decided { outcome, reason, .. } => format!("decided: {}{}", word(outcome), why(reason)),
        Entry::Confirmed { bonus, by, evidence } => format!("{by} confirms it, with a bonus of {bonus}: {evidence}"),
    }
}

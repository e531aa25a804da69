//! Replies for people.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use ascender_actors::model::text::{counted, excerpt, headline, printable, word};
use ascender_actors::model::{Change, ChangeStatus, GoalStatus, Status};
use comfy_table::{Table, presets};

use crate::git::ACCEPTED;
use crate::node::reply::{
    Accepted, Check, Controlled, Cost, Demo, Diagnosis, Exported, GateOutcome, Handover, JobReport, Level, Recovered,
    Recovery, Reply, Sealed, Verified,
};
use executors::{advice, billing, budget, executor};

/// Bytes of a log on the screen. `--json` has all of it.
const LOG: usize = 4_000;

macro_rules! say {
    ($page:expr $(, $($line:tt)+)?) => { _ = writeln!($page $(, $($line)+)?) };
}

mod bench;
mod evidence;
mod executors;
mod handing;
mod lifecycle;
mod peers;
mod portfolio;
mod records;
mod tasks;
mod upkeep;
mod vitals;

pub use lifecycle::cycle;

pub fn render(reply: &Reply) -> String {
    let mut text = String::new();
    let page = &mut text;
    match reply {
        Reply::Accepted(accepted) => settings(page, accepted),
        Reply::Advised(advised) => advice(page, advised),
        Reply::Budget(spending) => budget(page, spending),
        Reply::Executors { executors } if executors.is_empty() => say!(page, "No executors."),
        Reply::Executors { executors } => executors.iter().for_each(|entry| executor(page, entry)),
        Reply::Changes { changes } => table(
            page,
            ["change", "commit", "run", "status", "goal", "evidence"],
            changes.iter().map(|it| {
                [
                    it.id.to_string(),
                    it.commit.short().into(),
                    it.run.to_string(),
                    if it.in_checkout { format!("{}, in checkout", it.status) } else { it.status.to_string() },
                    headline(&it.subject, 40),
                    evidence(it),
                ]
            }),
        ),
        Reply::Check(found) => check(page, found),
        Reply::Demo(found) => demo(page, found),
        Reply::Doctor(diagnosis) => doctor(page, diagnosis),
        Reply::Gates { gates } => gates.iter().for_each(|outcome| gate(page, outcome)),
        Reply::Goals { goals } => table(
            page,
            ["goal", "status", "priority", "text"],
            goals.iter().map(|it| {
                [it.id.clone(), it.status.clone(), it.terms.priority.to_string(), headline(&it.spec.text, 80)]
            }),
        ),
        Reply::Goal(detail) => lifecycle::goal(page, detail),
        Reply::Forecast { goals } => lifecycle::forecast(page, goals),
        Reply::Acknowledged(acknowledged) => lifecycle::acknowledged(page, acknowledged),
        Reply::Contexts(contexts) => lifecycle::contexts(page, contexts),
        Reply::Inbox { inputs } => table(
            page,
            ["input", "status", "detail"],
            inputs.iter().map(|it| [it.id.to_string(), it.status.into(), headline(&it.detail, 100)]),
        ),
        Reply::Commands { commands } => table(
            page,
            ["command", "kind", "can", "about"],
            commands.iter().map(|it| {
                let effects = [(it.writes, "write"), (it.spends, "spend"), (it.network, "network")];
                let can: Vec<_> = effects.into_iter().filter_map(|(can, what)| can.then_some(what)).collect();
                [it.name.clone(), word(it.kind), can.join(", "), headline(&it.about, 80)]
            }),
        ),
        Reply::Schemas { schemas } => {
            table(page, ["schema", "of"], schemas.iter().map(|it| [it.name.clone(), it.about.clone()]))
        }
        Reply::Schema(found) => say!(page, "{:#}", found.definition),
        Reply::Validated(found) if found.problems.is_empty() => say!(page, "It is a valid `{}`.", found.name),
        Reply::Validated(found) => found.problems.iter().for_each(|problem| say!(page, "{problem}")),
        Reply::Planned(planned) => lifecycle::plan(page, planned),
        Reply::Stopped(stopped) => stopped.handover.iter().for_each(|it| handover(page, it, None)),
        Reply::Applied(applied) => lifecycle::applied(page, applied),
        Reply::Explanation(explanation) => lifecycle::explanation(page, explanation),
        Reply::Settings { settings } => table(
            page,
            ["setting", "value", "from"],
            settings.iter().map(|it| [it.key.clone(), lifecycle::brief(it), it.source.clone()]),
        ),
        Reply::Value(setting) => say!(page, "{}", lifecycle::value(&setting.value)),
        Reply::Setting(setting) => lifecycle::setting(page, setting),
        Reply::Policies { policies } => table(
            page,
            ["policy", "value", "meaning"],
            policies.iter().map(|it| [it.name.clone(), lifecycle::value(&it.value), it.meaning.clone()]),
        ),
        Reply::Job(report) => {
            job(page, report);
            report.handover.iter().for_each(|it| handover(page, it, None));
        }
        Reply::Run(detail) => records::run(page, detail),
        Reply::Replayed(rerun) => records::replayed(page, rerun),
        Reply::Bundled(bundled) => records::bundled(page, bundled),
        Reply::Key { key } => say!(page, "{key}"),
        Reply::Submission(detail) => records::submission(page, detail),
        Reply::Submissions { submissions } => records::submissions(page, submissions),
        Reply::Tasks { tasks } => tasks::offers(page, tasks),
        Reply::Leased(leased) => tasks::leased(page, leased),
        Reply::TaskFiles(files) => tasks::files(page, files),
        Reply::Board(board) => tasks::board(page, board),
        Reply::SelfEvolution(found) => upkeep::evolution(page, found),
        Reply::Update(detail) => upkeep::update(page, detail),
        Reply::Updates { updates } => upkeep::updates(page, updates),
        Reply::Document(found) => upkeep::document(page, found),
        Reply::Service(service) => upkeep::service(page, service),
        Reply::Backup(backup) => upkeep::backup(page, backup),
        Reply::Restored(backup) => upkeep::restored(page, backup),
        Reply::Rehearsal(found) => handing::rehearsal(page, found),
        Reply::Publication(found) => handing::publication(page, found),
        Reply::Guidance(guidance) => tasks::guidance(page, guidance),
        Reply::Residual(entry) => records::residual(page, entry),
        Reply::Residuals { residuals } => records::residuals(page, residuals),
        Reply::ResidualDiff(diff) => records::residual_diff(page, diff),
        Reply::Runs { runs } => table(
            page,
            ["run", "goal", "executor", "status", "reason"],
            runs.iter().map(|it| {
                let reason = headline(it.reason.as_deref().unwrap_or_default(), 110);
                [it.id.to_string(), it.goal.to_string(), it.executor.to_string(), it.status.to_string(), reason]
            }),
        ),
        Reply::Sandboxed(_) | Reply::Streamed => {}
        Reply::Vitals(found) => vitals::vitals(page, found),
        Reply::Prometheus { text } => page.push_str(text),
        Reply::History(history) => vitals::history(page, history),
        Reply::Evaluation(evaluation) => vitals::evaluation(page, evaluation),
        Reply::Sources(sources) => evidence::sources(page, &sources.sources),
        Reply::Metrics(metrics) => evidence::metrics(page, metrics),
        Reply::Observations { observations } => evidence::observations(page, observations),
        Reply::OwnVitals { vitals } => evidence::own_vitals(page, vitals),
        Reply::Outcomes(outcomes) => evidence::outcomes(page, &outcomes.outcomes),
        Reply::ReportStatus(status) => evidence::report_status(page, status),
        Reply::Exported(Exported { folder, files, .. }) => {
            say!(page, "Wrote {}. Open {}", counted(files.len(), "file"), folder.join(crate::report::PAGE).display())
        }
        Reply::Invited(invited) => say!(page, "{}", invited.ticket),
        Reply::Joined(joined) => peers::joined(page, joined),
        Reply::Peers(all) => peers::list(page, all),
        Reply::Owners { owners } => peers::owners(page, owners),
        Reply::Verified(found) => verified(page, found),
        Reply::Recovered(Recovered { recovery: None }) => say!(page, "The ledger is intact, so nothing was changed."),
        Reply::Recovered(Recovered { recovery: Some(found) }) => recovery(page, found),
        Reply::Portfolio(status) => portfolio::status(page, status),
        Reply::Feedback(feedback) => portfolio::feedback(page, feedback),
        Reply::Cohort(step) => portfolio::step(page, step),
        Reply::Generation(generation) => portfolio::explain(page, generation),
        Reply::Ranking(generation) => portfolio::rank(page, generation),
        Reply::Controlled(Controlled { id, queued: false, verb }) => say!(page, "{verb} {}.", joined(id.as_slice())),
        Reply::Controlled(_) => say!(page, "Queued: the owner takes it as soon as it can."),
        Reply::Agora(agora) => portfolio::agora(page, agora),
        Reply::Proposal(proposal) => portfolio::proposal(page, proposal),
        Reply::Sealed(Sealed { ledger, proposals, archives }) => {
            verified(page, ledger);
            say!(
                page,
                "The Agora matches its seals: {}, {}.",
                counted(*proposals, "proposal"),
                counted(*archives, "archive")
            );
        }
        Reply::Comparison(comparison) => bench::comparison(page, comparison),
        Reply::Comparisons { benchmarks } => bench::list(page, benchmarks),
    }
    text
}

fn verified(page: &mut String, Verified { events, artifacts, commits }: &Verified) {
    if *events == 0 {
        return say!(page, "Nothing has been recorded yet.");
    }
    let [artifacts, commits] = [counted(*artifacts, "artifact"), counted(*commits, "accepted commit")];
    say!(page, "The ledger is intact: {}, {artifacts}, {commits}.", counted(*events, "event"));
}

fn recovery(
    page: &mut String,
    Recovery { damage, events, until, events_lost, artifacts_lost, aside, branch }: &Recovery,
) {
    let until = until.map(|at| format!(", up to {at}")).unwrap_or_default();
    say!(
        page,
        "Found: {damage}.\nKept {}{until}. The damaged files are in {}.",
        counted(*events, "event"),
        aside.display()
    );
    if *events_lost {
        say!(page, "Later goals, runs and settings are lost: see `ascender check`. Today's caps count as spent, since");
        say!(page, "calls may be among them. They count towards the monthly cap too: `ascender budget show` has both,");
        say!(page, "and `ascender budget set --daily-calls N --monthly-calls N` raises them.");
    } else {
        say!(page, "No event was lost.");
    }
    if *artifacts_lost {
        say!(page, "Logs or diffs that accepted changes rested on are lost. The commits are in git.");
    }
    branch.iter().for_each(|branch| say!(page, "Accepted commits that the ledger no longer knows of are on {branch}."));
}

fn table<const N: usize>(page: &mut String, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    if table.is_empty() {
        return say!(page, "No {}s yet.", header[0]);
    }
    if header.iter().any(|name| !name.is_empty()) {
        table.set_header(header.map(str::to_uppercase));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    say!(page, "{}", table.trim_fmt());
}

fn block(page: &mut String, title: &str, body: &str) {
    say!(page, "\n{title}:");
    body.trim_end().lines().for_each(|line| say!(page, "{}", format!("  {line}").trim_end()));
}

fn joined(items: &[impl Display]) -> String {
    if items.is_empty() {
        "none".into()
    } else {
        items.iter().map(|it| headline(&it.to_string(), 80)).collect::<Vec<_>>().join(", ")
    }
}

fn statuses(tally: &BTreeMap<Status, u32>) -> String {
    joined(&tally.iter().map(|(status, count)| format!("{count} {status}")).collect::<Vec<_>>())
}

/// Names beside their values, less those that have none.
fn facts<'a>(page: &mut String, rows: impl IntoIterator<Item = (&'a str, Option<String>)>) {
    table(page, ["", ""], rows.into_iter().filter_map(|(name, value)| Some([name.into(), value?])));
}

fn evidence(change: &Change) -> String {
    match (&change.reason, &change.confirmation) {
        (Some(reason), _) => reason.clone(),
        (_, Some(figures)) => {
            let [from, to] = [figures.parent, figures.candidate].map(|value| figures.measure.show(value));
            format!(
                "{} {from} -> {to}{}",
                figures.metric,
                if change.stale { " (stale: the code has moved on)" } else { "" }
            )
        }
        _ => if change.proven { "proven by its gates" } else { "unchecked" }.into(),
    }
}

fn settings(page: &mut String, Accepted { file, created, text, diff, owner_running, executors }: &Accepted) {
    let (verb, file) = (if *created { "Wrote and accepted" } else { "Accepted" }, file.display());
    match diff.as_deref().filter(|_| !created) {
        Some("") => say!(page, "{file} is in force already."),
        diff => block(page, &format!("{verb} {file}"), diff.unwrap_or(text)),
    }
    *page = page.trim_start().into();
    if *owner_running {
        say!(page, "\nExecutors, caps and policy hold at once, and the rest from the next job.");
    }
    if !executors.is_empty() {
        block(
            page,
            "Executors",
            &executors.iter().map(|it| format!("{}: {}\n", it.id, billing(it))).collect::<String>(),
        );
    }
    if *created {
        say!(
            page,
            "\nNext: `ascender gate run` tries the gates, and `ascender deliver \"…\" --gate CMD` starts on a goal."
        );
    }
}

fn check(page: &mut String, check: &Check) {
    let mut rows = vec![
        ("state", check.why.as_ref().map_or(word(check.state), |why| format!("{}: {why}", check.state))),
        ("open goals", check.open_goals.to_string()),
        ("sandbox", check.sandbox.map_or("none works; `ascender doctor` has the cure".into(), |tier| tier.to_string())),
        ("settings", word(check.settings).replace('_', " ")),
        ("gates", joined(&check.gates)),
        ("executors", joined(&check.executors)),
        ("base branch", joined(check.base.as_slice())),
        ("state folder", check.state_dir.display().to_string()),
    ];
    rows.extend(
        check.unfinished.iter().map(|goal| ("unfinished", format!("{}: {}", goal.id, headline(&goal.spec.text, 80)))),
    );
    table(page, ["", ""], rows.into_iter().map(|(name, value)| [name.into(), value]));
    check.handover.iter().for_each(|it| handover(page, it, None));
}

fn job(page: &mut String, JobReport { goal, tally, changes, cost, shortfall, evaluations, dormant, .. }: &JobReport) {
    let standing: Vec<_> = changes.iter().filter(|change| change.status != ChangeStatus::ConcurrentChange).collect();
    let figures: Vec<_> = standing.iter().filter_map(|change| change.confirmation.as_ref()).collect();
    match (&figures[..], standing.last()) {
        ([only], _) => say!(page, "\nGained: {only}."),
        ([first, .., last], _) => {
            let [from, to] = [first.parent, last.candidate].map(|value| first.measure.show(value));
            say!(
                page,
                "\nGained: {} {from} -> {to}, in {} steps, each confirmed on fresh pairs.",
                first.metric,
                figures.len()
            );
        }
        (_, Some(change)) => {
            say!(page, "\n{}: {}.", if change.proven { "Delivered" } else { "Accepted" }, change.grounds())
        }
        _ if shortfall.is_none() && goal.spec.metric.is_none() && goal.status == GoalStatus::Met => {
            say!(page, "\nThis goal was met earlier, and its gates still pass.")
        }
        _ => {}
    }
    for guardrail in figures.last().iter().flat_map(|it| &it.guardrails) {
        say!(page, "{}: {guardrail}.", if guardrail.held_out { "Held out" } else { "Guardrail" });
    }
    if *dormant {
        say!(page, "Comparison has stopped paying, so {} is dormant. `ascender portfolio next` tries anyway.", goal.id);
    }
    standing.last().iter().flat_map(|change| &change.caveats).for_each(|caveat| say!(page, "{caveat}"));
    if standing.iter().any(|change| change.in_checkout) {
        say!(page, "It is in your checkout, uncommitted.");
    }
    if !tally.is_empty() {
        say!(
            page,
            "Runs: {}{}.",
            statuses(tally),
            if *evaluations > 0 { format!("; {}", counted(*evaluations, "evaluation")) } else { String::new() }
        );
    }
    cost.iter().for_each(|Cost(charge)| say!(page, "Spent: {charge}."));
}

/// `folder` is where to run the commands, if not here.
fn handover(
    page: &mut String,
    Handover { changes, lagging, review, on_snapshot, take, .. }: &Handover,
    folder: Option<&str>,
) {
    let beneath = if *on_snapshot { ", on top of your uncommitted work" } else { "" };
    say!(page, "\n{} to review{beneath}:", counted(*changes, "change"));
    let go = folder.map(|folder| format!("cd {}", shlex::try_quote(folder).unwrap_or_default()));
    go.iter().chain([review, take]).for_each(|command| say!(page, "  {command}"));
    if let Some(why) = lagging {
        say!(page, "{ACCEPTED} stays where it is: {why}.");
    }
}

fn demo(page: &mut String, Demo { folder, job: report, held_out }: &Demo) {
    job(page, report);
    if let Some(held_out) = held_out {
        let [before, after] = [held_out.before, held_out.after].map(|rate| rate * 100.0);
        let seeds = counted(held_out.seeds, "fresh seed");
        say!(
            page,
            "On a workload that the search never saw ({seeds}), the hit rate went from {before:.1}% to {after:.1}%."
        );
    }
    report.handover.iter().for_each(|it| handover(page, it, folder.to_str()));
}

fn gate(page: &mut String, GateOutcome { summary, how, seconds, output }: &GateOutcome) {
    let name = headline(&summary.name, 80);
    say!(page, "`{name}` {summary} in {seconds:.1} s");
    if let Some(output) = output {
        block(page, &format!("It {how}"), &excerpt(output, LOG));
    }
}

fn doctor(page: &mut String, Diagnosis { findings }: &Diagnosis) {
    let rows = findings.iter().map(|finding| {
        let level = if finding.level == Level::Broken { "BROKEN".into() } else { word(finding.level) };
        let cure = finding.cure.as_ref().map(|cure| format!("\ncure: {cure}")).unwrap_or_default();
        [level, finding.subject.clone(), format!("{}{cure}", finding.detail)]
    });
    table(page, ["", "", ""], rows);
}

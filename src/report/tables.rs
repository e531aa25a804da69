//! Each table: the command whose reply has its rows, and where each column is in a row.

pub struct Table {
    pub name: &'static str,
    pub command: &'static str,
    /// The reply's fields that hold the rows. With more than one, each is a row, and the first column names it.
    pub rows: &'static [&'static str],
    /// Dotted paths, with a space between each two.
    pub columns: &'static str,
}

const fn table(
    name: &'static str,
    command: &'static str,
    rows: &'static [&'static str],
    columns: &'static str,
) -> Table {
    Table { name, command, rows, columns }
}

/// Runs are too many to hold at once, so they are asked for a page at a time.
pub const RUNS: &str = "run list --limit 2000";

pub const TABLES: [Table; 17] = [
    table("needs", "vitals", &["needs"], "kind subject blocks message cure"),
    table("progress", "vitals", &["progress"], "goal text metric measure direction changes from to stale"),
    table(
        "usage",
        "vitals",
        &["last_24h", "last_30d"],
        "period accepted proven gains undone runs.rejected runs.no_effect runs.failed runs.interrupted goals_met goals_missed calls leased \
         tokens tokens_basis usd usd_basis per_change.calls per_change.tokens per_change.usd evolution.score evolution.confidence \
         evolution.version association.label association.improvements association.regressions",
    ),
    table("scorecard", "vitals", &["scorecard.parts"], "name score basis"),
    table("sinks", "vitals", &["sinks"], "name count meaning"),
    table(
        "goals",
        "goal list --limit 0",
        &["goals"],
        "id status text priority pinned metric.name depends_on deadline scope branch",
    ),
    table(
        "changes",
        "change list --limit 0",
        &["changes"],
        "id status accepted goal run commit subject proven stale confirmation.metric confirmation.parent confirmation.candidate \
         confirmation.gain confirmation.interval.0 confirmation.interval.1 confirmation.pairs caveats reason",
    ),
    table(
        "runs",
        RUNS,
        &["runs"],
        "id status goal generation cohort variant executor started ended change cost.tokens cost.usd reason",
    ),
    table(
        "outcomes",
        "vitals",
        &["outcomes"],
        "goal text status reason contract.name contract.evidence_kind applied windows rate control_rate least_gain net_benefit_usd",
    ),
    table("sources", "vitals", &["sources"], "id kind location status collected failures problem"),
    table("metrics", "vitals", &["metrics"], "name source path direction target value at stale on_target missing"),
    table("vitals", "vitals", &["vitals"], "name description numerator denominator window value before stale missing"),
    table("observations", "metric history --limit 0", &["observations"], "id at metric source value"),
    table(
        "executors",
        "executor status --no-probe",
        &["executors"],
        "id adapter model state calls_24h calls_30d usd_24h reason",
    ),
    table("peers", "peer list --limit 0", &["peers"], "id role status name joined last_seen slots labels"),
    table(
        "agora",
        "portfolio agora-show --limit 0",
        &["proposals"],
        "id cohort author text system tally.eligible tally.support tally.dissent tally.abstentions outcome",
    ),
    table("hypotheses", "context list --limit 1", &["derived"], "claim support counter_evidence confidence"),
];

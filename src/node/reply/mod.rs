//! Everything that can be answered. Text and JSON are two renderings of these.

mod bench;
mod envelope;
mod evidence;
mod executors;
mod handing;
mod lifecycle;
mod lines;
mod peers;
mod portfolio;
mod records;
mod schemas;
mod upkeep;
mod vitals;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ascender_actors::model::{
    Branch, Change, ChangeId, Code, CohortId, CommitId, Condition, Confirmation, ExecutorId, Fault, GateSummary, Goal,
    GoalId, Observation, PeerId, Rerun, Residual, Review, RunId, RunOutcome, RunRole, Signed, Status, Submission, Time,
    Update, VariantId,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::bundle::Pins;
use crate::launcher::Service;
use crate::sandbox::Tier;
pub use bench::*;
pub use envelope::*;
pub use evidence::*;
pub use executors::*;
pub use handing::*;
pub use lifecycle::*;
pub use lines::*;
pub use peers::*;
pub use portfolio::*;
pub use records::*;
pub use schemas::*;
pub use upkeep::*;
pub use vitals::*;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Reply {
    Accepted(Accepted),
    Advised(Advised),
    Budget(Spending),
    Changes {
        changes: Vec<Change>,
    },
    Check(Check),
    Demo(Box<Demo>),
    Doctor(Diagnosis),
    Executors {
        executors: Vec<ExecutorEntry>,
    },
    Gates {
        gates: Vec<GateOutcome>,
    },
    Goals {
        goals: Vec<GoalEntry>,
    },
    Goal(Box<GoalDetail>),
    Forecast {
        goals: Vec<Forecast>,
    },
    Acknowledged(Acknowledged),
    Contexts(Contexts),
    Inbox {
        inputs: Vec<InboxEntry>,
    },
    Commands {
        commands: Vec<CommandEntry>,
    },
    Schemas {
        schemas: Vec<SchemaEntry>,
    },
    Schema(Definition),
    Validated(Validated),
    Planned(Box<Planned>),
    Stopped(Stopped),
    Applied(Applied),
    Explanation(Box<Explanation>),
    Settings {
        settings: Vec<Setting>,
    },
    /// Only its value is printed.
    Value(Setting),
    Setting(Setting),
    Policies {
        policies: Vec<PolicyEntry>,
    },
    Job(Box<JobReport>),
    Rehearsal(Box<Rehearsal>),
    Publication(Publication),
    Run(Box<RunDetail>),
    Runs {
        runs: Vec<RunEntry>,
    },
    Sandboxed(Sandboxed),
    Verified(Verified),
    Recovered(Recovered),
    Portfolio(Box<PortfolioStatus>),
    Feedback(Box<Feedback>),
    Cohort(Box<CohortStep>),
    Generation(Box<GenerationView>),
    /// The same, best first.
    Ranking(Box<GenerationView>),
    /// The id of a variant, a note, a lesson or a goal that a control made or stopped.
    Controlled(Controlled),
    Agora(AgoraView),
    Proposal(Box<ProposalView>),
    Sealed(Sealed),
    Invited(Invited),
    Joined(Joined),
    Peers(Peers),
    Owners {
        owners: Vec<Found>,
    },
    Vitals(Box<Vitals>),
    Prometheus {
        text: String,
    },
    History(History),
    Sources(Sources),
    Metrics(Metrics),
    Observations {
        observations: Vec<Observation>,
    },
    OwnVitals {
        vitals: Vec<VitalEntry>,
    },
    Evaluation(Evaluation),
    Outcomes(Outcomes),
    ReportStatus(ReportStatus),
    Exported(Exported),
    Replayed(Box<Rerun>),
    Bundled(Box<Bundled>),
    Key {
        key: String,
    },
    Submission(Box<SubmissionDetail>),
    Submissions {
        submissions: Vec<Submission>,
    },
    Tasks {
        tasks: Vec<TaskEntry>,
    },
    Leased(Leased),
    TaskFiles(TaskFiles),
    Board(Board),
    Residual(Box<ResidualEntry>),
    Residuals {
        residuals: Vec<ResidualEntry>,
    },
    ResidualDiff(ResidualDiff),
    Guidance(Guidance),
    SelfEvolution(SelfEvolution),
    Update(Box<UpdateDetail>),
    Updates {
        updates: Vec<Update>,
    },
    Document(DocumentState),
    Service(Service),
    Backup(Backup),
    Restored(Backup),
    /// It has all been written already, line by line.
    Streamed,
    Comparison(Box<Comparison>),
    Comparisons {
        benchmarks: Vec<Comparison>,
    },
}

impl Reply {
    /// A request can be carried out and still fall short: a goal unmet, a gate red.
    pub fn shortfall(&self) -> Option<Fault> {
        let failed = |message: &str, hint: &str| Fault::new(Code::CheckFailed, message, hint);
        match self {
            Self::Job(job) => job.shortfall.clone(),
            Self::Cohort(step) => step.job.shortfall.clone(),
            Self::Comparison(comparison) => comparison.shortfall.clone(),
            Self::Applied(applied) => applied.shortfall.clone(),
            Self::Sources(Sources { shortfall, .. }) | Self::Outcomes(Outcomes { shortfall, .. }) => shortfall.clone(),
            Self::Validated(validated) => validated.shortfall(),
            Self::Document(document) => document.shortfall(),
            Self::Publication(publication) => publication.shortfall(),
            Self::Bundled(bundled) => bundled.shortfall.clone(),
            Self::Submission(detail) => detail.shortfall.clone(),
            Self::Replayed(rerun) if !rerun.matches => Some(failed(
                "the replay does not match the record",
                "do not rely on that run; `ascender residual list` shows what it blocks",
            )),
            Self::Demo(demo) => demo.job.shortfall.clone(),
            Self::Gates { gates } if gates.iter().any(|gate| !gate.summary.passed) => {
                Some(failed("a gate did not pass", "`ascender sandbox -- COMMAND` shows what a gate sees"))
            }
            Self::Doctor(diagnosis) if diagnosis.findings.iter().any(|finding| finding.level == Level::Broken) => {
                Some(failed("something that Ascender needs is not working", "follow the cure beside it"))
            }
            Self::Sandboxed(Sandboxed { failure: Some(how), .. }) => Some(failed(&format!("the command {how}"), "")),
            _ => None,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Accepted {
    pub file: PathBuf,
    /// `init` wrote the file.
    pub created: bool,
    pub text: String,
    /// Against the version that was in force, if one was.
    pub diff: Option<String>,
    /// Then only executors, caps and policy take effect before the next job.
    pub owner_running: bool,
    /// From `init`: those in force, and agents that are installed but cannot be used.
    pub executors: Vec<Billing>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SettingsState {
    /// There is no file, and none was ever accepted.
    Absent,
    Accepted,
    /// The file is not the version in force.
    NotAccepted,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Check {
    pub state: Condition,
    /// Why an owner rests.
    pub why: Option<String>,
    pub open_goals: usize,
    pub state_dir: PathBuf,
    /// `None` where no tier works.
    pub sandbox: Option<Tier>,
    pub settings: SettingsState,
    pub gates: Vec<String>,
    pub executors: Vec<ExecutorId>,
    pub base: Option<Branch>,
    /// Goals whose job was cut short, or is under way.
    pub unfinished: Vec<Goal>,
    pub handover: Option<Handover>,
}

/// The accepted changes that the user's branch does not hold yet, and how to take them.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Handover {
    pub changes: usize,
    pub tip: CommitId,
    /// Why `ascender/accepted` is not at the tip.
    pub lagging: Option<String>,
    pub review: String,
    /// They lie on uncommitted work, so they are to be applied and not merged.
    pub on_snapshot: bool,
    pub take: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct JobReport {
    pub goal: Goal,
    pub generations: u32,
    /// Ended runs, by status.
    pub tally: BTreeMap<Status, u32>,
    pub changes: Vec<Change>,
    /// Of the calls that were charged.
    pub cost: Option<Cost>,
    /// Runs of a metric.
    pub evaluations: u32,
    /// The value gate ended it.
    pub dormant: bool,
    pub handover: Option<Handover>,
    #[serde(skip)]
    pub shortfall: Option<Fault>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Demo {
    pub folder: PathBuf,
    #[serde(flatten)]
    pub job: JobReport,
    pub held_out: Option<HeldOut>,
}

/// Means over fresh seeds of a workload that the search never saw.
#[derive(Debug, Serialize, JsonSchema)]
pub struct HeldOut {
    pub seeds: usize,
    pub before: f64,
    pub after: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RunEntry {
    pub id: RunId,
    pub status: Status,
    pub reason: Option<String>,
    pub executor: ExecutorId,
    pub goal: GoalId,
    pub generation: u32,
    pub cohort: CohortId,
    pub variant: VariantId,
    pub candidate: u32,
    pub started: Time,
    pub ended: Option<Time>,
    /// `None` until it has ended.
    pub outcome: Option<RunOutcome>,
    pub change: Option<ChangeId>,
    pub cost: Option<Cost>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub entry: RunEntry,
    pub parent: CommitId,
    /// The executor's own account.
    pub claim: Option<String>,
    /// A broker's.
    pub signed: Option<Signed>,
    /// The machine that ran its gates, if not the owner's.
    pub verifier: Option<PeerId>,
    pub gates: Vec<GateSummary>,
    pub confirmation: Option<Confirmation>,
    pub role: RunRole,
    pub reviews: Vec<Review>,
    /// The latest.
    pub replay: Option<Rerun>,
    pub pins: Pins,
    /// Of Ascender, the sandbox, the tools and the executor, with its budgets, as far as they are still kept.
    pub versions: serde_json::Value,
    /// Those of its own that are open.
    pub residuals: Vec<Residual>,
    pub caveats: Vec<String>,
    /// These three are `None` also once retention has dropped them.
    pub diff: Option<String>,
    pub executor_output: Option<String>,
    pub failing_output: Option<String>,
    /// Those that it adds.
    pub dependencies: Vec<String>,
    /// The files that are kept for it, if it was accepted.
    pub artifacts: Vec<PathBuf>,
    /// The part of `diff` that is in protected files.
    pub protected_diff: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GateOutcome {
    #[serde(flatten)]
    pub summary: GateSummary,
    pub how: String,
    pub seconds: f64,
    /// Of a gate that failed.
    pub output: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Sandboxed {
    /// As a shell would give it.
    pub exit_status: u8,
    pub failure: Option<String>,
    /// Empty where the command had the caller's own streams.
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Verified {
    pub events: i64,
    pub artifacts: usize,
    pub commits: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Recovered {
    /// `None` if nothing was wrong.
    pub recovery: Option<Recovery>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Recovery {
    pub damage: String,
    /// Those that were kept, and the time of the last.
    pub events: i64,
    pub until: Option<Time>,
    /// Then the caps count as spent.
    pub events_lost: bool,
    pub artifacts_lost: bool,
    /// Where the damaged files are.
    pub aside: PathBuf,
    /// It holds the accepted commits that the ledger no longer knows of.
    pub branch: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub subject: String,
    pub level: Level,
    pub detail: String,
    pub cure: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Ascender works without it.
    Limited,
    Broken,
}

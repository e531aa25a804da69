//! Everything that can be asked. The comments are the command line's help.

mod access;
mod bench;
mod evidence;
mod executors;
mod interfaces;
mod lifecycle;
mod peers;
mod portfolio;
mod records;
mod upkeep;

use std::path::PathBuf;

use ascender_actors::model::{ChangeId, GoalId, RunId};
use clap::{ArgGroup, Args, Subcommand, value_parser};
use serde::de::DeserializeOwned;

pub use bench::*;
pub use evidence::*;
pub use executors::*;
pub use interfaces::*;
pub use lifecycle::*;
pub use peers::*;
pub use portfolio::*;
pub use records::*;
pub use upkeep::*;

#[derive(Debug, Subcommand)]
pub enum Request {
    /// Make a small repository and improve it: no key, no network, under a minute
    Demo {
        /// Where to make it [default: a new temporary folder]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Detect this project's gates, write ascender.toml, and accept it
    Init,
    /// Work on a goal, turn after turn, until a change passes the gates
    Deliver(Deliver),
    /// Improve a metric, keeping only gains that fresh measurements confirm
    Optimize(Optimize),
    /// Run unattended: choose goals, work on them, and rest when nothing is worth doing
    #[command(visible_alias = "auto")]
    Autonomous(Autonomous),
    /// Make one assessment and show what would come next; it may spend a call on discovery, but changes nothing
    Plan {
        /// Ask an executor what is worth doing, even if nothing has called for it
        #[arg(long)]
        force_discovery: bool,
    },
    /// Queue a goal for `autonomous`
    AddGoal(Box<AddGoal>),
    /// Tell executors something, in your own words
    AddContext(AddContext),
    /// Show the state, the settings in force and what waits to be merged
    #[command(visible_alias = "status")]
    Check,
    /// Show what it did, what that cost, what it proved and what it needs from you
    Vitals {
        /// In Prometheus's text format
        #[arg(long)]
        prometheus: bool,
    },
    /// Serve a live page, and Prometheus metrics, on this machine's loopback
    Dashboard {
        /// [default: any that is free]
        #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// Tables, a page and a workbook to keep or pass on
    #[command(subcommand)]
    Report(ReportRequest),
    /// What was asked for
    #[command(subcommand)]
    Goal(GoalRequest),
    /// Executors' attempts, with their evidence
    #[command(subcommand)]
    Run(RunRequest),
    /// Accepted candidates
    #[command(subcommand)]
    Change(ChangeRequest),
    /// Generations of competing candidates, their lessons and their Agora
    #[command(subcommand)]
    Portfolio(Box<PortfolioRequest>),
    /// Compare two configurations at equal cost
    #[command(subcommand)]
    Bench(BenchRequest),
    /// Read numbers from a JSON file, a JSON address or a GitHub repository
    AddSource(AddSource),
    /// Name a number that a source has
    AddMetric(AddMetric),
    /// Have `vitals` show a metric, or a ratio of two
    AddVital(AddVital),
    /// Where outside evidence comes from
    #[command(subcommand)]
    Source(SourceRequest),
    /// The numbers that are watched
    #[command(subcommand)]
    Metric(MetricRequest),
    /// Your own vitals
    #[command(subcommand)]
    Vital(VitalRequest),
    /// How the evolution vital is weighed
    #[command(subcommand)]
    Evaluation(EvaluationRequest),
    /// Whether a goal was worth meeting
    #[command(subcommand)]
    Outcome(OutcomeRequest),
    /// Work for outside agents: lease a goal, and hand in a change
    #[command(subcommand)]
    Task(TaskRequest),
    /// Changes that were made elsewhere
    #[command(subcommand)]
    Submission(SubmissionRequest),
    /// Failed checks, unchecked claims, missing evidence and gaps in Authority
    #[command(subcommand)]
    Residual(ResidualRequest),
    /// Guidance for an agent that is new here
    #[command(subcommand)]
    Agent(AgentRequest),
    /// Other machines: invite them, join an owner, list and revoke
    #[command(subcommand)]
    Peer(PeerRequest),
    /// Work for an owner on another machine, with this machine's executors, keys and caps
    Broker(Broker),
    /// Show the ledger's events, with who caused them
    Events(Events),
    /// The pass-or-fail commands
    #[command(subcommand)]
    Gate(GateRequest),
    /// The agents, endpoints and commands that do the work
    #[command(subcommand)]
    Executor(Box<ExecutorRequest>),
    /// Calls, tokens and money, against their caps
    #[command(subcommand)]
    Budget(BudgetRequest),
    /// What you have told executors
    #[command(subcommand)]
    Context(ContextRequest),
    /// Inputs on their way to the owner
    #[command(subcommand)]
    Inbox(InboxRequest),
    /// How far Ascender may go by itself
    #[command(subcommand)]
    Policy(PolicyRequest),
    /// Whether Ascender may change itself, and the way back
    SelfEvolution {
        #[command(subcommand)]
        request: Option<EvolutionRequest>,
    },
    /// New texts of the product's governing document
    #[command(subcommand)]
    Update(UpdateRequest),
    /// Keep `autonomous` running, with systemd
    #[command(subcommand)]
    Service(ServiceRequest),
    /// Copy the state, with its keys and the repository's history; the owner can go on running
    Backup {
        /// A new or empty folder outside the repository
        #[arg(value_name = "DIR")]
        output: PathBuf,
    },
    /// Bring a backup's state into a clone that has none
    Restore {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Say which commands write, spend or use the network, and which are queued for a running owner
    Commands,
    /// Serve tools to an agent over the Model Context Protocol, on stdin and stdout
    Mcp {
        /// The rights that the agent has
        #[arg(long, default_value = "operator")]
        role: AgentRole,
    },
    /// JSON Schemas of what commands print, and of the files that Ascender reads and writes
    #[command(subcommand)]
    Schema(SchemaRequest),
    /// The settings
    #[command(subcommand)]
    Configuration(ConfigurationRequest),
    /// Run a command where a candidate would run; what it writes is thrown away
    Sandbox {
        /// The program and its arguments; a single word with spaces runs under `sh -c`
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<String>,
    },
    /// Check the whole ledger, and all that accepted changes rest on
    Verify,
    /// The record of everything decided
    #[command(subcommand)]
    Ledger(LedgerRequest),
    /// Say what works on this machine, and the cure for what does not
    Doctor,
}

#[derive(Debug, Args)]
pub struct Deliver {
    /// The goal, in plain words; `-` reads it from stdin
    pub text: String,
    #[command(flatten)]
    pub means: Means,
    /// The most turns to take
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    pub max_turns: u32,
    /// Candidates in each turn, each a call; a judge picks among those that pass, or else the first is taken
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=64))]
    pub candidates: u32,
    /// On a stall, spend more: repair a broken build, widen the turns, ask a critic, move to a stronger executor
    #[arg(long)]
    pub escalate: bool,
    /// Do not have an executor write a gate for a goal that has none
    #[arg(long)]
    pub no_plan: bool,
    /// Show the gates, the executors and the caps, and make no call
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct Optimize {
    /// The goal, in plain words; `-` reads it from stdin
    pub text: String,
    #[command(flatten)]
    pub contest: Contest,
    /// Generations to run
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pub generations: u32,
    /// Show the gates, the executors and the caps, and make no call
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Default, Args)]
pub struct Contest {
    #[command(flatten)]
    pub yardstick: Yardstick,
    #[command(flatten)]
    pub means: Means,
    /// Candidates in each generation [default: 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    pub candidates: Option<u32>,
    #[command(flatten)]
    pub pace: Pace,
}

#[derive(Debug, Default, Clone, Copy, Args)]
pub struct Pace {
    /// Candidates to work on at a time [default: one for each core, up to 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=128))]
    pub jobs: Option<u32>,
    /// The most runs of the metrics, counting those of a job that this resumes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub evaluations: Option<u32>,
}

#[derive(Debug, Default, Args)]
#[command(group = ArgGroup::new("way").requires("run"))]
pub struct Yardstick {
    /// A metric from the settings [default: the only one]
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// A command to measure, in place of a metric from the settings
    #[arg(long, value_name = "CMD", conflicts_with = "metric", requires = "way")]
    pub run: Option<String>,
    /// A command that builds what --run needs; it is not timed
    #[arg(long, value_name = "CMD", requires = "run")]
    pub build: Option<String>,
    /// Lower the number that --run prints
    #[arg(long, group = "way")]
    pub minimize: bool,
    /// Raise the number that --run prints
    #[arg(long, group = "way")]
    pub maximize: bool,
    /// Shorten the time that --run takes
    #[arg(long, group = "way")]
    pub time: bool,
}

#[derive(Debug, Default, Args)]
pub struct Means {
    /// A command that must pass for the goal to be met, or the name of a gate in the settings
    #[arg(long = "gate", value_name = "CMD")]
    pub gates: Vec<String>,
    #[command(flatten)]
    pub roles: Roles,
    /// A command that edits files, given the prompt on stdin, in place of the executors in the settings
    #[arg(long, value_name = "CMD")]
    pub agent: Option<String>,
    /// Use only this executor; `tune`, `codex-cli` and `claude-cli` need no settings
    #[arg(long, value_name = "ID", conflicts_with = "agent")]
    pub executor: Option<String>,
    /// A label that a broker must have to work on it, such as gpu
    #[arg(long = "require", value_name = "LABEL", value_parser = label, conflicts_with_all = ["agent", "executor"])]
    pub labels: Vec<String>,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct Page {
    /// How many to show, newest first; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub limit: u32,
}

impl Page {
    pub fn most(self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit as usize }
    }
}

#[derive(Debug, Subcommand)]
pub enum RunRequest {
    /// List runs
    List {
        #[command(flatten)]
        page: Page,
        /// Only this goal's
        #[arg(long, value_name = "ID")]
        goal: Option<GoalId>,
        /// Only those older than this run
        #[arg(long, value_name = "ID")]
        before: Option<RunId>,
    },
    /// Show one run: its verdict, evidence and diff
    Show {
        /// As in `run list`
        id: RunId,
    },
    /// Allow a run's edits to existing tests; it is then checked afresh, and accepted if it passes
    Approve { id: RunId },
    /// Verify a run again from a clean start, measuring any gain afresh; exits 1 if it does not match
    Replay { id: RunId },
    /// Write a signed bundle that anyone can check, and submit to another clone
    Export {
        id: RunId,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        output: PathBuf,
    },
}

#[derive(Debug, Subcommand)]
pub enum ChangeRequest {
    /// List changes
    List(Page),
    /// Say what a change does, why, and on what evidence
    Explain {
        id: ChangeId,
        /// Spend one call on an account of it, if its run left none
        #[arg(long)]
        ask: bool,
    },
    /// Write changes into your checkout; a newer edit of yours is never overwritten
    Apply {
        /// [default: all that wait]
        id: Option<ChangeId>,
    },
    /// Drop a change that is not merged, and take it out of your checkout if it is there
    Revert { id: ChangeId },
    /// Push changes to a branch of their own, and open a pull request with `gh`
    Publish(Publish),
}

#[derive(Debug, Args)]
pub struct Publish {
    /// [default: all that wait]
    #[arg(value_name = "ID")]
    pub ids: Vec<ChangeId>,
    /// Never the base branch, and never forced [default: a new one]
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// A remote of git's
    #[arg(long, value_name = "NAME", default_value = "origin")]
    pub to: String,
    /// Open it as a draft
    #[arg(long)]
    pub draft: bool,
    /// Wait for its checks; if any fails, open a goal for that and exit 1
    #[arg(long)]
    pub watch: bool,
}

#[derive(Debug, Subcommand)]
pub enum LedgerRequest {
    /// Set a damaged ledger aside, keep its valid part, and treat the caps as spent
    Recover,
}

#[derive(Debug, Subcommand)]
pub enum GateRequest {
    /// Run the gates on your checkout as it is now, in the sandbox
    Run {
        /// Only these [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
}

#[derive(Debug, Subcommand)]
pub enum ConfigurationRequest {
    /// Put ascender.toml, as it is now, in force
    Accept,
    /// List the settings in force, and where each comes from
    Show,
    /// Print one setting's value
    Get { key: String },
    /// Set one, over the settings files
    Set {
        /// Such as budget.daily_calls
        key: String,
        #[arg(required_unless_present = "reset", conflicts_with = "reset")]
        value: Option<String>,
        /// Take back what this command has set
        #[arg(long)]
        reset: bool,
    },
    /// Describe one setting, with its value in each layer
    Explain { key: String },
}

/// By the name that it has in the settings.
fn named<T: DeserializeOwned>(name: &str) -> Result<T, String> {
    serde_json::from_value(name.into()).map_err(|why| why.to_string())
}

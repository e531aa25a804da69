//! Everything that can be asked. The comments are the command line's help.

use std::path::PathBuf;

use ascender_actors::model::{RetryMode, RunId, Stage};
use clap::{ArgGroup, Args, Subcommand, value_parser};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::settings::{Adapter, Dialect, Mode};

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
    /// Show the state, the settings in force and what waits to be merged
    #[command(visible_alias = "status")]
    Check,
    /// What was asked for
    #[command(subcommand)]
    Goal(GoalRequest),
    /// Executors' attempts, with their evidence
    #[command(subcommand)]
    Run(RunRequest),
    /// Accepted candidates
    #[command(subcommand)]
    Change(ChangeRequest),
    /// The pass-or-fail commands
    #[command(subcommand)]
    Gate(GateRequest),
    /// The agents, endpoints and commands that do the work
    #[command(subcommand)]
    Executor(Box<ExecutorRequest>),
    /// Calls, tokens and money, against their caps
    #[command(subcommand)]
    Budget(BudgetRequest),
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
    /// Say what works on this machine, and the cure for what does not
    Doctor,
}

#[derive(Debug, Args)]
pub struct Deliver {
    #[command(flatten)]
    pub task: Task,
    /// The most executor calls to make
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    pub max_turns: u32,
}

#[derive(Debug, Default, Args)]
#[command(group = ArgGroup::new("way").requires("run"))]
pub struct Optimize {
    #[command(flatten)]
    pub task: Task,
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
    /// Candidates in each generation
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=1024))]
    pub candidates: u32,
    /// Generations to run
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pub generations: u32,
    /// Candidates to work on at a time [default: one for each core, up to 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=128))]
    pub jobs: Option<u32>,
}

#[derive(Debug, Default, Args)]
pub struct Task {
    /// The goal, in plain words; `-` reads it from stdin
    pub text: String,
    /// A command that must pass for the goal to be met, or the name of a gate in the settings
    #[arg(long = "gate", value_name = "CMD")]
    pub gates: Vec<String>,
    /// A command that edits files, given the prompt on stdin, in place of the executors in the settings
    #[arg(long, value_name = "CMD")]
    pub agent: Option<String>,
    /// Use only this executor; `tune`, `codex-cli` and `claude-cli` need no settings
    #[arg(long, value_name = "ID", conflicts_with = "agent")]
    pub executor: Option<String>,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct Page {
    /// How many to show, newest first; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub limit: u32,
}

#[derive(Debug, Subcommand)]
pub enum GoalRequest {
    /// List goals
    List(Page),
}

#[derive(Debug, Subcommand)]
pub enum RunRequest {
    /// List runs
    List(Page),
    /// Show one run: its verdict, evidence and diff
    Show {
        /// As in `run list`
        id: RunId,
    },
}

#[derive(Debug, Subcommand)]
pub enum ChangeRequest {
    /// List changes
    List(Page),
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
pub enum BudgetRequest {
    /// Show what has been spent
    Show,
    /// Set caps, over those in the settings files; a running job obeys at once
    Set(Caps),
}

#[derive(Debug, Args, Serialize)]
#[group(required = true, multiple = true)]
pub struct Caps {
    /// Executor calls in any 24 hours
    #[arg(long, value_name = "N")]
    pub daily_calls: Option<u64>,
    /// Executor calls in any 30 days
    #[arg(long, value_name = "N")]
    pub monthly_calls: Option<u64>,
    /// Tokens in any 24 hours, cached ones included
    #[arg(long, value_name = "N")]
    pub daily_tokens: Option<u64>,
    /// Dollars in any 24 hours, where the price is known
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub daily_usd: Option<f64>,
    /// Forget the caps that this command has set
    #[arg(long)]
    #[serde(skip)]
    pub reset: bool,
}

#[derive(Debug, Subcommand)]
pub enum ExecutorRequest {
    /// Show each executor's readiness, account and use; this makes no model call
    Status,
    /// Add an executor, or replace the one with this id; a running job can use it at once
    Attach(Box<Attach>),
    /// Stop using an executor
    Detach {
        /// As in `executor status`
        #[arg(long)]
        id: String,
    },
    /// Say how long an executor's usage limit is waited out
    RetryPolicy(RetryPolicy),
    /// Have an executor read the repository and answer; it can change nothing, and it costs a call
    Ask(Ask),
}

/// The fields are those of `[[executor]]`.
#[derive(Debug, Args, Serialize)]
pub struct Attach {
    /// Its name [default: its adapter]
    #[arg(long)]
    pub id: Option<String>,
    /// What kind of executor it is
    #[arg(long, default_value = "codex-cli")]
    pub adapter: Adapter,
    /// For codex-cli and claude-cli: the program
    #[arg(long, value_name = "PATH")]
    pub command: Option<String>,
    /// For command: what to run, with the prompt on stdin
    #[arg(long, value_name = "CMD")]
    pub run: Option<String>,
    /// For command: the API that the gateway offers it
    #[arg(long)]
    pub api: Option<Dialect>,
    /// For openai and anthropic: one completion, or a tool loop
    #[arg(long)]
    pub mode: Option<Mode>,
    /// Where the provider's API is
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The environment variable that holds the key
    #[arg(long, value_name = "NAME")]
    pub credential_env: Option<String>,
    /// The only model that it may use
    #[arg(long)]
    pub model: Option<String>,
    /// The reasoning effort, such as low or high
    #[arg(long)]
    pub effort: Option<String>,
    /// Higher goes first [default: 100]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// Serve only this stage: discovery, planning, mutation or evaluation
    #[arg(long = "capability", value_name = "STAGE", value_parser = named::<Stage>)]
    pub capabilities: Option<Vec<Stage>>,
    /// Another priority for one stage
    #[arg(long = "capability-priority", value_name = "STAGE=N", value_parser = stage_priority)]
    #[serde(skip)]
    pub priorities: Vec<(Stage, i32)>,
    /// Its own ceiling on calls in any 24 hours
    #[arg(long = "max-calls-24h", value_name = "N")]
    pub daily_calls: Option<u64>,
    /// Its own ceiling on calls in any 30 days
    #[arg(long = "max-calls-30d", value_name = "N")]
    pub monthly_calls: Option<u64>,
    /// Dollars for a million input tokens
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub price_input: Option<f64>,
    /// Dollars for a million output tokens
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub price_output: Option<f64>,
    /// Dollars for a million cached tokens
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub price_cached: Option<f64>,
}

#[derive(Debug, Args)]
pub struct RetryPolicy {
    /// As in `executor status`
    #[arg(long)]
    pub id: String,
    /// `automatic` waits for the reset that the provider reports; `fixed` always waits the fallback
    #[arg(long, value_name = "MODE", value_parser = named::<RetryMode>)]
    pub retry_mode: Option<RetryMode>,
    /// Added to a reported reset
    #[arg(long, value_name = "MS")]
    pub retry_delay_ms: Option<u64>,
    /// The wait when no reset is reported
    #[arg(long, value_name = "SECONDS")]
    pub retry_fallback_seconds: Option<u64>,
}

#[derive(Debug, Args)]
pub struct Ask {
    /// discovery proposes goals, planning splits one into steps, evaluation judges a statement
    #[arg(value_parser = named::<Stage>)]
    pub stage: Stage,
    /// The request; `-` reads it from stdin
    pub text: String,
    /// Ask this executor [default: the best one for the stage]
    #[arg(long, value_name = "ID")]
    pub executor: Option<String>,
}

/// By the name that it has in the settings.
fn named<T: DeserializeOwned>(name: &str) -> Result<T, String> {
    serde_json::from_value(name.into()).map_err(|why| why.to_string())
}

fn stage_priority(text: &str) -> Result<(Stage, i32), String> {
    let (stage, priority) = text.split_once('=').ok_or("expected a form such as planning=120")?;
    Ok((named(stage)?, priority.parse().map_err(|why| format!("{why}"))?))
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0).ok_or("expected a number, 0 or more")
}

#[derive(Debug, Subcommand)]
pub enum ConfigurationRequest {
    /// Put ascender.toml, as it is now, in force
    Accept,
}

//! The one error type: a stable code, the cause, and the cure.

use std::{fmt, io};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Scripts match on these names, so a name never changes its meaning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    GoalNotMet,
    CheckFailed,
    InvalidAnswer,
    NewerEdit,
    CalledOff,
    NotCarried,
    BundleAltered,

    Usage,
    NotARepository,
    NoCommits,
    NotFound,
    OutOfOrder,
    InvalidSettings,
    LimitExceeded,
    MissingProgram,
    NoExecutor,
    ExecutorRefused,
    SetupFailed,
    GateRed,
    GateTimeout,
    MetricFailed,
    NewerFormat,

    SettingsNotAccepted,
    Reserved,
    BudgetSpent,
    EvaluationsSpent,
    AllowanceSpent,
    Unreviewed,
    NeedsApproval,
    NoTask,
    StaleLease,
    NoSandbox,
    AnotherOwner,
    PeerRefused,

    LedgerDamaged,

    DiskFull,
    Io,
    Git,
    Sandbox,
    ProviderUnreachable,
    Network,
    Internal,

    Interrupted,
}

impl Code {
    /// The process's exit status when a command ends with this code.
    pub fn exit_status(self) -> u8 {
        use Code::*;
        match self {
            GoalNotMet | CheckFailed | InvalidAnswer | NewerEdit | CalledOff | NotCarried | BundleAltered => 1,
            Usage | NotARepository | NoCommits | NotFound | OutOfOrder | InvalidSettings | LimitExceeded
            | MissingProgram | NoExecutor | ExecutorRefused | SetupFailed | GateRed | GateTimeout | MetricFailed
            | NewerFormat => 2,
            SettingsNotAccepted | Reserved | BudgetSpent | EvaluationsSpent | AllowanceSpent | Unreviewed
            | NeedsApproval | NoTask | StaleLease | NoSandbox | AnotherOwner | PeerRefused => 3,
            LedgerDamaged => 4,
            DiskFull | Io | Git | Sandbox | ProviderUnreachable | Network | Internal => 5,
            Interrupted => 130,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    pub fn interrupted() -> Self {
        Self::new(Code::Interrupted, "interrupted; the work so far is kept", "run the same command again to resume")
    }

    pub fn needs_approval(run: super::RunId) -> Self {
        let hint = format!("read `ascender run show {run}`; if you want those edits, run `ascender run approve {run}`");
        Self::new(Code::NeedsApproval, format!("{run} passes its quick gates, but it changes existing tests"), hint)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(Code::Internal, message.to_string(), "this is a bug in Ascender; running the command again resumes")
    }

    pub fn disk_full(doing: impl fmt::Display) -> Self {
        Self::new(
            Code::DiskFull,
            format!("the disk is full: could not {doing}"),
            "free some space, then run the same command again; nothing recorded is lost",
        )
    }

    pub fn io(doing: impl fmt::Display, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::disk_full(doing),
            _ => Self::new(
                Code::Io,
                format!("could not {doing}: {error}"),
                "check that path and its permissions, then run the same command again",
            ),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

/// Turns a low-level error into a [`Fault`] that says what was being done.
pub trait Doing<T> {
    /// `what` completes "could not …". Pass `format_args!` to pay for the text only on failure.
    fn doing(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Fault::io(what, &error.into()))
    }
}

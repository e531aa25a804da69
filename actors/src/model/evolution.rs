//! Ascender as its own product: the versions that it has made of itself, and the faults that call for one.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Branch, ChangeId, Code, CommitId, Digest, GoalId, ProposalId, State, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Runtime {
    /// The program that the latest unattended owner ran.
    pub running: Digest,
    /// The latest, oldest first.
    pub versions: VecDeque<Version>,
    pub incidents: VecDeque<Incident>,
    /// Those that a failed version was made for.
    pub failed_goals: BTreeSet<GoalId>,
    /// The Agora's referrals that have their goal.
    pub referrals: BTreeSet<ProposalId>,
}

/// A build of the source with every change up to `change`, which names it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    pub change: ChangeId,
    /// The changes after this one are new in it.
    pub since: ChangeId,
    pub commit: CommitId,
    pub status: VersionStatus,
    pub reason: Option<String>,
    pub at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VersionStatus {
    /// It is built, and waits for the hand-over.
    Staged,
    Activated,
    /// It was never started.
    Refused,
    RolledBack,
    /// A person rolled it back.
    Withdrawn,
    /// The user installed another Ascender.
    Superseded,
}

/// A fault in Ascender's own control flow. It holds no text, so nothing from outside can steer its repair.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Symptom {
    pub component: Controller,
    pub code: Code,
    pub phase: Occasion,
    pub class: FaultClass,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Controller {
    Inbox,
    Owner,
    Portfolio,
    Agora,
    Router,
    Verifier,
    Repository,
    Observer,
    Herald,
    /// The whole of it, as the launcher saw it.
    Process,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Starting,
    Running,
    Assessing,
    Surveying,
    Working,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultClass {
    Panic,
    Error,
    Signal,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    #[serde(flatten)]
    pub symptom: Symptom,
    pub runtime: Digest,
    pub count: u32,
    pub repair: Option<GoalId>,
}

/// Why Ascender opened a goal for itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Fault(Symptom, Digest),
    Referral(ProposalId),
}

impl Version {
    pub fn marked(&self, status: VersionStatus, reason: Option<String>, at: Time) -> Self {
        Self { status, reason, at, ..self.clone() }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, VersionStatus::Refused | VersionStatus::RolledBack | VersionStatus::Withdrawn)
    }

    pub fn brings(&self, change: ChangeId) -> bool {
        self.since < change && change <= self.change
    }
}

impl Symptom {
    /// `None` for any fault that has a cause outside: capacity, integrity, isolation, Authority and the rest.
    pub fn of(actor: &str, code: Code, class: FaultClass, state: &State) -> Option<Self> {
        let phase = match state.pursuit().map(|pursuit| pursuit.goal.id) {
            None => Occasion::Assessing,
            Some(GoalId::SURVEY) => Occasion::Surveying,
            Some(_) => Occasion::Working,
        };
        let component = serde_json::from_value(actor.into()).ok()?;
        (code == Code::Internal && state.autonomous).then_some(Self { component, code, phase, class })
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use super::text::word;
        let Self { component, code, phase, class } = *self;
        write!(f, "component {}, code {}, phase {}, class {}", word(component), word(code), word(phase), word(class))
    }
}

impl Branch {
    const ITSELF: &str = "self:source";

    /// The line of changes to Ascender's own source. No branch of git's can have its name.
    pub fn itself() -> Self {
        Self(Self::ITSELF.into())
    }

    pub fn is_itself(&self) -> bool {
        self.0 == Self::ITSELF
    }
}

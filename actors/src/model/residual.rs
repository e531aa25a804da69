//! Something that is not settled, and that stays in view until evidence settles it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangeId, CommandLine, Decision, FlakyTest, Gate, GoalId, ResidualId, RunId, Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Residual {
    pub id: ResidualId,
    pub kind: ResidualKind,
    pub subject: Doubt,
    pub goal: Option<GoalId>,
    pub run: Option<RunId>,
    pub text: String,
    /// Its goal is not done while it stands.
    pub blocking: bool,
    pub opened: Time,
    /// The goal that was made of it.
    pub promoted: Option<GoalId>,
    pub closed: Option<Closure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResidualKind {
    FailedCheck,
    UncheckedClaim,
    MissingEvidence,
    AuthorityGap,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// One of the product's, by name, is red on the tip.
    Gate(String),
    Flaky(FlakyTest),
    /// An adversary's test failed.
    Counterexample(String),
    Replay(ChangeId),
    /// Nothing shows that it meets its goal.
    Unchecked(ChangeId),
    SuccessMeasure(ChangeId),
    Guardrail(ChangeId),
    Outcome,
    Authority(Decision),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Closure {
    pub at: Time,
    pub how: String,
    /// A person set it aside, with no evidence.
    pub waived: bool,
}

impl Doubt {
    pub fn kind(&self) -> ResidualKind {
        match self {
            Self::Gate(_) | Self::Counterexample(_) | Self::Replay(_) => ResidualKind::FailedCheck,
            Self::Unchecked(_) | Self::SuccessMeasure(_) => ResidualKind::UncheckedClaim,
            Self::Guardrail(_) | Self::Outcome | Self::Flaky(_) => ResidualKind::MissingEvidence,
            Self::Authority(_) => ResidualKind::AuthorityGap,
        }
    }

    pub fn is_blocking(&self) -> bool {
        matches!(self, Self::Counterexample(_) | Self::Replay(_) | Self::Outcome | Self::Authority(_))
    }

    pub fn change(&self) -> Option<ChangeId> {
        match self {
            Self::Replay(change) | Self::Unchecked(change) | Self::SuccessMeasure(change) | Self::Guardrail(change) => {
                Some(*change)
            }
            _ => None,
        }
    }

    /// What would settle it.
    pub fn cure(&self) -> &'static str {
        match self {
            Self::Gate(_) => "the gate passes on the tip",
            Self::Flaky(_) => "it is promoted with a gate, and that gate passes; waiving it lets it decide again",
            Self::Counterexample(_) => "a change is accepted that passes its test",
            Self::Replay(_) => "a replay matches, or the change is reverted",
            Self::Unchecked(_) | Self::SuccessMeasure(_) | Self::Guardrail(_) => {
                "it is promoted with a gate, and that gate passes; or the change is reverted"
            }
            Self::Outcome => "the outcome is verified",
            Self::Authority(_) => "the decision is delegated, or the goal is closed",
        }
    }
}

pub fn counterexample(test: &str) -> Gate {
    Gate::new("an adversary's test", CommandLine::Shell(test.into()))
}

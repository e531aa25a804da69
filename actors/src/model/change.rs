use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Branch, ChangeId, CommitId, Confirmation, Digest, GoalId, RunId, Time};

/// An accepted candidate: one commit on `ascender/accepted`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub id: ChangeId,
    pub commit: CommitId,
    pub run: RunId,
    pub goal: GoalId,
    pub branch: Branch,
    pub status: ChangeStatus,
    /// Why it left the line, where that was not a merge.
    pub reason: Option<String>,
    pub subject: String,
    pub accepted: Time,
    /// A gate of the goal's own turned green, or a gain was confirmed. Otherwise the goal is unchecked.
    pub proven: bool,
    pub caveats: Vec<String>,
    pub confirmation: Option<Confirmation>,
    /// The code beneath it has changed since it was measured.
    pub stale: bool,
    /// `change apply` has written it into the checkout.
    pub in_checkout: bool,
    /// An executor's, if one was asked.
    pub explanation: Option<String>,
    /// The pull request that has it.
    pub published: Option<String>,
}

impl Change {
    /// Why it was accepted, in one line.
    pub fn grounds(&self) -> String {
        match &self.confirmation {
            Some(confirmation) => confirmation.to_string(),
            None if self.proven => "the goal's gates failed before it and pass with it, and nothing else broke".into(),
            None => "nothing that was checked broke, but the goal itself is unchecked".into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    Accepted,
    /// The user's uncommitted work holds it. It comes back if they throw that away.
    Applied,
    Merged,
    /// The user's own work conflicts with it, and wins.
    ConcurrentChange,
    Reverted,
}

impl fmt::Display for ChangeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Accepted => "accepted",
            Self::Applied => "applied",
            Self::Merged => "merged",
            Self::ConcurrentChange => "concurrent_change",
            Self::Reverted => "reverted",
        })
    }
}

/// The user's own work, beneath the changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Footing {
    pub head: CommitId,
    /// Their uncommitted work, as a commit on `head`.
    pub snapshot: Option<CommitId>,
}

impl Footing {
    pub fn commit(&self) -> &CommitId {
        self.snapshot.as_ref().unwrap_or(&self.head)
    }
}

/// A base branch, followed by each change that it does not hold yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub footing: Footing,
    pub tip: CommitId,
    /// Oldest first.
    pub changes: Vec<Change>,
    /// Those that the next replay drops.
    pub leaving: BTreeMap<ChangeId, Fate>,
    pub health: Health,
    /// Those of the last job on it.
    pub rules: Digest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Sound,
    /// Changes were replayed, or the gates changed, and the gates have not seen the result.
    Ungated,
}

/// Something that can be built and checked: a commit, or a candidate on one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tree {
    /// The user's own commit beneath it. The product's set-up runs on nothing else.
    pub footing: CommitId,
    pub commit: CommitId,
    pub candidate: Option<Digest>,
}

impl Tree {
    pub fn at(&self, commit: &CommitId) -> Self {
        Self { footing: self.footing.clone(), commit: commit.clone(), candidate: None }
    }

    pub fn with(&self, candidate: Digest) -> Self {
        Self { candidate: Some(candidate), ..self.clone() }
    }
}

impl Line {
    pub fn tree(&self) -> Tree {
        Tree { footing: self.footing.commit().clone(), commit: self.tip.clone(), candidate: None }
    }

    /// The changes that are commits between the footing and the tip.
    pub fn carried(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.status == ChangeStatus::Accepted)
    }
}

/// How closely to look at the user's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Look {
    /// At what they see, uncommitted work included.
    Checkout,
    /// Only at whether the branch has moved: a half-made edit should not stir a running job.
    Commits,
    /// At the branch alone.
    Head,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    pub footing: Footing,
    pub tip: CommitId,
    /// The new tip holds the same files as the old one, as after a plain merge.
    pub same_tree: bool,
    pub fates: Vec<(ChangeId, Fate)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Carried(CommitId),
    Applied,
    Merged,
    Conflict(String),
    Reverted,
}

/// Where the refs were last put.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub tip: CommitId,
    /// Why `ascender/accepted` could not follow.
    pub lagging: Option<String>,
}

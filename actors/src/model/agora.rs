//! The Agora's books: what a generation's variants propose, how they vote, and what is decided.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::{excerpt, headline};
use super::{CohortId, Digest, ProposalId, RecordId, RunId, Time, VariantId};

/// The most that confirmed system proposals add to a variant, which counts only in an exact tie.
pub const LARGEST_BONUS: f64 = 0.05;
/// Bytes of a proposal that reach a ballot or an heir.
const GIST: usize = 1_000;
/// From one call.
const MOST_PROPOSALS: usize = 2;
const MOST_VOTES: usize = 16;
const PETITION_WIDTH: usize = 400;

/// The live part. The table of records has every word, and the archives too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Agora {
    pub proposals: BTreeMap<ProposalId, Proposal>,
    pub electorates: BTreeMap<CohortId, Electorate>,
    pub archives: Vec<Archive>,
    /// The records of `proposals`.
    pub live: usize,
    pub last_proposal: ProposalId,
    pub last_record: RecordId,
}

/// Who was admitted to a generation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Electorate {
    pub variants: Vec<VariantId>,
    pub selected: Option<VariantId>,
}

/// A run of proposals that has left the live part. The seal shows whether their records are still as they were.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Archive {
    pub first: ProposalId,
    pub last: ProposalId,
    pub records: usize,
    pub seal: Digest,
}

/// What one proposal's records add up to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub cohort: CohortId,
    pub author: VariantId,
    pub gist: String,
    pub system: bool,
    pub min_support: usize,
    /// A candidate made it, so the controller decides it.
    pub automatic: bool,
    /// Each variant's latest.
    pub votes: BTreeMap<VariantId, (Choice, RecordId)>,
    pub outcome: Option<Outcome>,
    /// The winner whose direct children may inherit it.
    pub parent: Option<VariantId>,
    pub bonus: Option<f64>,
    pub records: usize,
    /// Of its records, each chained to the one before.
    pub seal: Digest,
}

/// Never changed once it is written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub id: RecordId,
    pub proposal: ProposalId,
    pub at: Time,
    #[serde(flatten)]
    pub entry: Entry,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Proposed {
        cohort: CohortId,
        author: VariantId,
        text: String,
        system: Option<SystemCase>,
        min_support: usize,
        automatic: bool,
    },
    Voted {
        voter: VariantId,
        choice: Choice,
        reason: String,
        /// It is shown, and has no weight.
        confidence: Option<f64>,
        revises: Option<RecordId>,
    },
    Decided {
        outcome: Outcome,
        tally: Tally,
        parent: Option<VariantId>,
        reason: String,
    },
    Confirmed {
        bonus: f64,
        by: String,
        evidence: String,
    },
}

/// What a proposal to change Ascender itself must show.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SystemCase {
    pub necessity: String,
    pub benefit: String,
    pub invariants: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    #[serde(alias = "support")]
    For,
    #[serde(alias = "oppose")]
    Against,
    Abstain,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Adopt,
    /// The only one that can be decided again.
    Defer,
    Reject,
    Refer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub eligible: usize,
    pub turnout: usize,
    pub support: usize,
    pub dissent: usize,
    pub abstentions: usize,
}

/// Whether this names a variant or a run, where a person is wanted.
pub fn is_competitor(name: &str) -> bool {
    name.trim().parse::<VariantId>().is_ok() || name.trim().parse::<RunId>().is_ok()
}

/// What a person asks of the Agora, on a variant's behalf or their own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    Propose { author: VariantId, text: String, system: Option<SystemCase>, min_support: usize },
    Vote { proposal: ProposalId, voter: VariantId, choice: Choice, reason: String, confidence: Option<f64> },
    Decide { proposal: ProposalId, outcome: Outcome, reason: String },
    Confirm { proposal: ProposalId, bonus: f64, by: String, evidence: String },
}

/// All that an executor can say to the Agora. It cannot say who it is: the controller knows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Petition {
    Propose {
        propose: String,
        system: Option<SystemCase>,
    },
    Vote {
        vote: ProposalId,
        choice: Choice,
        #[serde(default)]
        reason: String,
    },
}

impl Petition {
    pub const PREFIX: &str = "AGORA ";

    /// Splits an executor's last words into what is for the Agora, and the rest.
    pub fn take_from(text: &str) -> (Vec<Self>, String) {
        let (said, rest): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.trim_start().starts_with(Self::PREFIX));
        let parse = |line: &str| serde_json::from_str(line.trim_start().strip_prefix(Self::PREFIX)?).ok();
        (Self::bounded(said.into_iter().filter_map(parse)), rest.join("\n"))
    }

    pub fn bounded(all: impl Iterator<Item = Self>) -> Vec<Self> {
        let short = |text: String| headline(&text, PETITION_WIDTH);
        let shorten = |petition| match petition {
            Self::Vote { vote, choice, reason } => Self::Vote { vote, choice, reason: short(reason) },
            Self::Propose { propose, system } => Self::Propose {
                propose: short(propose),
                system: system.map(|case| SystemCase {
                    necessity: short(case.necessity),
                    benefit: short(case.benefit),
                    invariants: short(case.invariants),
                }),
            },
        };
        let (proposals, votes): (Vec<_>, Vec<_>) = all.map(shorten).partition(|it| matches!(it, Self::Propose { .. }));
        proposals.into_iter().take(MOST_PROPOSALS).chain(votes.into_iter().take(MOST_VOTES)).collect()
    }
}

impl Proposal {
    pub fn add(&mut self, record: &Record) {
        (self.records, self.seal) = (self.records + 1, Digest::of_json(&(self.seal, record)));
        match record.entry {
            Entry::Proposed { cohort, author, ref text, ref system, min_support, automatic } => {
                let (gist, system) = (excerpt(text, GIST).into(), system.is_some());
                *self = Self { cohort, author, gist, system, min_support, automatic, ..self.clone() };
            }
            Entry::Voted { voter, choice, .. } => _ = self.votes.insert(voter, (choice, record.id)),
            Entry::Decided { outcome, parent, .. } => (self.outcome, self.parent) = (Some(outcome), parent),
            Entry::Confirmed { bonus, .. } => self.bonus = Some(bonus),
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.outcome, None | Some(Outcome::Defer))
    }

    pub fn tally(&self, eligible: usize) -> Tally {
        let count = |wanted| self.votes.values().filter(|(choice, _)| *choice == wanted).count();
        let [support, dissent, abstentions] = [Choice::For, Choice::Against, Choice::Abstain].map(count);
        Tally { eligible, turnout: self.votes.len(), support, dissent, abstentions }
    }
}

impl Agora {
    /// The adopted decisions that a direct child of `parent` may inherit, newest first.
    pub fn bequests(&self, parent: Option<VariantId>) -> impl Iterator<Item = ProposalId> {
        let left = move |it: &Proposal| it.outcome == Some(Outcome::Adopt) && parent.is_some() && it.parent == parent;
        self.proposals.iter().rev().filter(move |(_, it)| left(it)).map(|(id, _)| *id)
    }

    /// For the confirmed system proposals of any of `authors`.
    pub fn bonus(&self, authors: &[Option<VariantId>]) -> f64 {
        let theirs = self.proposals.values().filter(|it| authors.contains(&Some(it.author)));
        theirs.filter_map(|it| it.bonus).fold(0.0, |sum, bonus| LARGEST_BONUS.min(sum + bonus))
    }
}

impl Archive {
    /// `None` of no proposals.
    pub fn of<'a>(proposals: impl IntoIterator<Item = (&'a ProposalId, &'a Proposal)>) -> Option<Self> {
        let all: Vec<_> = proposals.into_iter().collect();
        Some(Self {
            first: *all.first()?.0,
            last: *all.last()?.0,
            records: all.iter().map(|(_, it)| it.records).sum(),
            seal: Digest::of_json(&all.iter().map(|(id, it)| (id, it.seal)).collect::<Vec<_>>()),
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { eligible, turnout, support, dissent, abstentions } = self;
        write!(f, "{turnout} of {eligible} voted: {support} for, {dissent} against, {abstentions} abstained")
    }
}

//! One generation: who competes in it, from where, and on what budget.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Charge, CohortId, CommitId, Digest, ExecutorId, GoalId, Job, LessonId, Line, Petition, Phase, ProposalId, Run,
    RunId, Status, Time, VariantId,
};

/// A generation that is open, with its runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    pub generation: Generation,
    pub rules: Digest,
    pub runs: Vec<Run>,
    /// What its variants have said for the Agora, until that has heard it.
    pub petitions: VecDeque<(VariantId, Petition)>,
    /// Those that have been asked for their votes.
    pub polled: BTreeSet<VariantId>,
    /// Its variants' proposals have yet to be decided.
    pub in_session: bool,
}

/// What is kept of a cohort for good.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub id: CohortId,
    pub goal: GoalId,
    /// In its job, from 1. One that combines gains has the number of the generation that made them.
    pub number: u32,
    pub parent: CommitId,
    #[serde(flatten)]
    pub tactic: Tactic,
    pub opened: Time,
    pub closed: Option<Time>,
    /// The runs that it had when it closed.
    pub runs: Vec<RunId>,
    pub ranking: Option<Ranking>,
    pub selected: Option<VariantId>,
}

/// How one generation goes about it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tactic {
    pub kind: Round,
    pub variants: Vec<Variant>,
    /// The same for each variant.
    pub allowance: Option<Allowance>,
    /// Its executors should be stronger than this one.
    pub outdo: Option<ExecutorId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    #[default]
    Ordinary,
    /// Gains that lost to the last winner are tried on top of it. It makes no call, and is not counted.
    Combining,
    /// A person moves it from one phase to the next.
    ByHand,
}

/// One place in a cohort. A run that is cut off gives the place to another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variant {
    pub id: VariantId,
    pub approach: Approach,
    /// The variant whose work it starts from.
    pub parent: Option<VariantId>,
    /// That work, where the tip does not hold it.
    pub start: Option<Digest>,
    pub hypothesis: Option<String>,
    pub lessons: Vec<LessonId>,
    pub decisions: Vec<ProposalId>,
    pub stopped: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approach {
    /// From the best so far.
    #[default]
    Refine,
    /// From a parent in the archive.
    Branch,
    /// Something unlike all that has been tried.
    Pivot,
    /// Its start is the candidate.
    Combine,
    /// Its start does not build, and it is to change that alone.
    Repair,
}

/// What one variant may spend.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allowance {
    pub tokens: u64,
    pub usd: f64,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
}

impl Allowance {
    /// The part that `charge` is beyond, in words.
    pub fn exceeded_by(&self, charge: Charge) -> Option<String> {
        let tokens = (charge.tokens.amount > self.tokens)
            .then(|| format!("{} tokens (portfolio.candidate_tokens)", self.tokens));
        tokens.or_else(|| (charge.usd() > self.usd).then(|| format!("{} USD (portfolio.candidate_usd)", self.usd)))
    }
}

/// A judge's opinion of candidates that the evidence could not tell apart.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ranking {
    /// Best first. Empty if the judge gave no valid answer.
    pub order: Vec<RunId>,
    pub summary: String,
}

impl Cohort {
    /// Its parent is still the tip, and its rules are still the job's.
    pub fn stands_on(&self, line: &Line, job: &Job) -> bool {
        self.generation.parent == line.tip && self.rules == job.charter.rules
    }

    pub fn variants(&self) -> &[Variant] {
        &self.generation.tactic.variants
    }

    /// By its place, from 1.
    pub fn variant(&self, number: u32) -> Option<&Variant> {
        self.variants().get((number as usize).checked_sub(1)?)
    }

    pub fn in_phase(&self, phase: Phase) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.phase == phase)
    }

    pub fn live(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.phase != Phase::Closed)
    }

    pub fn winner(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.status() == Status::Accepted)
    }

    pub fn repairs(&self) -> bool {
        self.variants().iter().any(|variant| variant.approach == Approach::Repair)
    }

    pub fn is_stopped(&self, run: &Run) -> bool {
        self.variant(run.number).is_some_and(|variant| variant.stopped)
    }

    /// The lowest place that still needs a run.
    pub fn vacancy(&self) -> Option<u32> {
        self.vacancies().next()
    }

    /// Those that may get one now. Once there is a nominee, they wait to see whether that wins.
    pub fn openings(&self) -> impl Iterator<Item = u32> {
        let waits = self.live().any(|run| run.phase > Phase::Screened);
        self.vacancies().filter(move |_| !waits)
    }

    fn vacancies(&self) -> impl Iterator<Item = u32> {
        let mut taken: Vec<_> = self.variants().iter().map(|variant| variant.stopped).collect();
        for run in self.runs.iter().filter(|run| run.counts()) {
            if let Some(place) = taken.get_mut(run.number as usize - 1) {
                *place = true;
            }
        }
        (1..).zip(taken).filter_map(|(number, taken)| (!taken).then_some(number))
    }

    /// No more runs are coming, and each that is still in it has passed its gates and waits.
    pub fn is_assembled(&self, job: &Job) -> bool {
        !(job.may_call() && self.vacancy().is_some()) && self.live().all(|run| run.phase == Phase::Screened)
    }

    pub fn awaits_the_agora(&self) -> bool {
        self.in_session || !self.petitions.is_empty()
    }

    /// It has a winner, or never will.
    pub fn is_over(&self, job: &Job) -> bool {
        self.live().next().is_none() && (self.winner().is_some() || (job.may_select() && self.is_assembled(job)))
    }
}

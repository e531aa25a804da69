//! The rules that every record passes, whoever asks for it.

use crate::model::{
    Archive, Choice, Code, Electorate, Entry, Event, Fault, LARGEST_BONUS, Motion, Outcome, Proposal, ProposalId,
    Result, State, SystemCase, Tally, is_competitor,
};

const SEE: &str = "`ascender portfolio agora-show` shows the proposals and their tallies";

pub struct Clerk<'a> {
    pub state: &'a State,
    /// The most live records.
    pub capacity: usize,
    /// It acts for a candidate, and not for a person.
    pub automatic: bool,
}

pub fn out_of_order(message: String) -> Fault {
    Fault::new(Code::OutOfOrder, message, SEE)
}

impl Clerk<'_> {
    /// The events, and the proposal that they are about.
    pub fn file(&self, motion: Motion) -> Result<(Vec<Event>, ProposalId)> {
        let (proposal, entries) = self.entries(motion)?;
        let archived = self.make_room(proposal, entries.len())?.map(|archive| Event::AgoraArchived { archive });
        let recorded = entries.into_iter().map(|entry| Event::AgoraRecorded { proposal, entry });
        Ok((archived.into_iter().chain(recorded).collect(), proposal))
    }

    fn entries(&self, motion: Motion) -> Result<(ProposalId, Vec<Entry>)> {
        let agora = &self.state.agora;
        Ok(match motion {
            Motion::Propose { author, text, system, min_support } => {
                let home = agora.electorates.iter().rev().find(|(_, it)| it.variants.contains(&author));
                let (cohort, _) =
                    home.ok_or_else(|| out_of_order(format!("{author} is in no recent generation for a metric")))?;
                let case = system
                    .iter()
                    .flat_map(|SystemCase { necessity, benefit, invariants }| [necessity, benefit, invariants]);
                if case.chain([&text]).any(|part| part.trim().is_empty()) {
                    return Err(out_of_order(
                        "a proposal needs a text, and one for the system all three parts of its case".into(),
                    ));
                }
                let (cohort, automatic, min_support) = (*cohort, self.automatic, min_support.max(1));
                let proposed = Entry::Proposed { cohort, author, text, system, min_support, automatic };
                // A candidate cannot come back to vote for what it has proposed.
                let (choice, reason) = (Choice::For, "it proposed this".into());
                let seconded = automatic.then_some(Entry::Voted {
                    voter: author,
                    choice,
                    reason,
                    confidence: None,
                    revises: None,
                });
                (agora.last_proposal.next(), [proposed].into_iter().chain(seconded).collect())
            }
            Motion::Vote { proposal: id, voter, choice, reason, confidence } => {
                let (proposal, electorate) = self.open(id)?;
                if !electorate.variants.contains(&voter) {
                    return Err(out_of_order(format!(
                        "{voter} is not of {}, the generation that {id} belongs to",
                        proposal.cohort
                    )));
                }
                let revises = proposal.votes.get(&voter).map(|(_, record)| *record);
                (id, vec![Entry::Voted { voter, choice, reason, confidence, revises }])
            }
            Motion::Decide { proposal: id, outcome, reason } => {
                let (proposal, electorate) = self.open(id)?;
                let tally = proposal.tally(electorate.variants.len());
                check_decision(id, proposal, electorate, outcome, tally)?;
                let parent = electorate.selected.filter(|_| outcome == Outcome::Adopt);
                (id, vec![Entry::Decided { outcome, tally, parent, reason }])
            }
            Motion::Confirm { proposal: id, bonus, by, evidence } => {
                let proposal = self.find(id)?;
                let flaw = match (proposal.outcome, proposal.bonus) {
                    _ if is_competitor(&by) => format!("a person must confirm it, and {by} is a competitor"),
                    (_, Some(_)) => format!("{id} has been confirmed already"),
                    (Some(Outcome::Refer), _) if (0.0..=LARGEST_BONUS).contains(&bonus) => {
                        return Ok((id, vec![Entry::Confirmed { bonus, by, evidence }]));
                    }
                    (Some(Outcome::Refer), _) => format!("a bonus is from 0 to {LARGEST_BONUS}"),
                    _ => format!("{id} is not a system proposal that was referred"),
                };
                return Err(out_of_order(flaw));
            }
        })
    }

    fn find(&self, id: ProposalId) -> Result<&Proposal> {
        self.state.agora.proposals.get(&id).ok_or_else(|| {
            match (1..=self.state.agora.last_proposal.0).contains(&id.0) {
                true => out_of_order(format!("{id} has been archived")),
                false => Fault::new(Code::NotFound, format!("there is no proposal {id}"), SEE),
            }
        })
    }

    fn open(&self, id: ProposalId) -> Result<(&Proposal, &Electorate)> {
        let proposal = Some(self.find(id)?)
            .filter(|it| it.is_open())
            .ok_or_else(|| out_of_order(format!("{id} has been decided")))?;
        let electorate = self.state.agora.electorates.get(&proposal.cohort);
        Ok((proposal, electorate.ok_or_else(|| out_of_order(format!("{id} has lapsed with its generation")))?))
    }

    /// Archives the older half, as far as the first proposal that is in use.
    fn make_room(&self, for_proposal: ProposalId, records: usize) -> Result<Option<Archive>> {
        let (agora, capacity) = (&self.state.agora, self.capacity);
        let Some(needed) = (agora.live + records).checked_sub(capacity).filter(|needed| *needed > 0) else {
            return Ok(None);
        };
        let open: Vec<_> = self.state.goals().filter_map(|it| Some(it.job.cohort.as_ref()?.generation.id)).collect();
        let mut freed = 0;
        let oldest = agora.proposals.iter().take_while(|(id, it)| {
            let goes = freed < needed.max(capacity / 2) && **id != for_proposal && !open.contains(&it.cohort);
            freed += it.records;
            goes
        });
        Archive::of(oldest).filter(|archive| archive.records >= needed).map(Some).ok_or_else(|| {
            let message = format!(
                "the Agora is full, at {capacity} live records (portfolio.agora_records), and its oldest are in use"
            );
            Fault::new(
                Code::LimitExceeded,
                message,
                "close the generation with `ascender portfolio select` or `stop`, or raise that limit",
            )
        })
    }
}

fn check_decision(
    id: ProposalId,
    proposal: &Proposal,
    electorate: &Electorate,
    outcome: Outcome,
    tally: Tally,
) -> Result<()> {
    let lacks = match (outcome, proposal.system) {
        (Outcome::Defer | Outcome::Reject, _) => return Ok(()),
        (Outcome::Adopt, true) => {
            return Err(out_of_order(format!("{id} is for the system, so it can be referred and never adopted")));
        }
        (Outcome::Refer, false) => {
            return Err(out_of_order(format!("{id} is not for the system, so it cannot be referred")));
        }
        _ if 2 * tally.turnout < tally.eligible => "votes from half of the eligible".into(),
        _ if tally.support < proposal.min_support => format!("the support of {}", proposal.min_support),
        _ if tally.support <= tally.dissent => "more votes for than against".into(),
        (Outcome::Adopt, _) if electorate.selected.is_none() => "a winner in its generation, to pass it on".into(),
        _ => return Ok(()),
    };
    Err(Fault::new(
        Code::NotCarried,
        format!("{id} needs {lacks} ({tally})"),
        "gather more votes, or decide `defer` or `reject`",
    ))
}

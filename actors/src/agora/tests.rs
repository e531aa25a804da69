//! Each rule, and an attempt to break it.

use std::time::UNIX_EPOCH;

use super::*;
use crate::model::{Archive, Code, CohortId, Electorate, Entry, RecordId, Row, SystemCase, Tally};

const P1: ProposalId = ProposalId(1);

struct Forum {
    state: State,
    capacity: usize,
    entries: Vec<Entry>,
}

impl Forum {
    /// v1 to v6 are one generation, which v2 won. v7 and v8 are the next, which has no winner.
    fn new() -> Self {
        let electorate = |ids: std::ops::RangeInclusive<u32>, selected| Electorate {
            variants: ids.map(VariantId).collect(),
            selected,
        };
        let mut state = State::default();
        state.agora.electorates =
            [(CohortId(1), electorate(1..=6, Some(VariantId(2)))), (CohortId(2), electorate(7..=8, None))].into();
        Self { state, capacity: 10_000, entries: Vec::new() }
    }

    fn file(&mut self, motion: Motion) -> Result<ProposalId> {
        let (events, id) = Clerk { state: &self.state, capacity: self.capacity, automatic: false }.file(motion)?;
        for event in events {
            self.state.apply(Time(UNIX_EPOCH), &event, &mut |row| {
                if let Row::Agora(record) = row {
                    self.entries.push(record.entry.clone());
                }
            });
        }
        Ok(id)
    }

    fn propose(&mut self, author: u32, min_support: usize, system: Option<SystemCase>) -> Result<ProposalId> {
        self.file(Motion::Propose { author: VariantId(author), text: "Cache it".into(), system, min_support })
    }

    fn vote(&mut self, proposal: ProposalId, voter: u32, choice: Choice) -> Result<ProposalId> {
        let confidence = Some(if choice == Choice::For { 1.0 } else { 0.0 });
        self.file(Motion::Vote { proposal, voter: VariantId(voter), choice, reason: String::new(), confidence })
    }

    /// `+`, `-` or `0` for each variant from v1.
    fn with_votes(min_support: usize, system: Option<SystemCase>, votes: &str) -> Self {
        let mut forum = Self::new();
        forum.propose(1, min_support, system).unwrap();
        for (voter, vote) in (1..).zip(votes.chars()) {
            forum.vote(P1, voter, [Choice::For, Choice::Against, Choice::Abstain]["+-0".find(vote).unwrap()]).unwrap();
        }
        forum
    }

    fn decide(&mut self, proposal: ProposalId, outcome: Outcome) -> Result<ProposalId> {
        self.file(Motion::Decide { proposal, outcome, reason: String::new() })
    }

    fn confirm(&mut self, proposal: ProposalId, bonus: f64) -> Result<ProposalId> {
        self.file(Motion::Confirm { proposal, bonus, by: "owner".into(), evidence: "It helped".into() })
    }
}

fn case() -> Option<SystemCase> {
    Some(SystemCase { necessity: "a".into(), benefit: "b".into(), invariants: "c".into() })
}

#[track_caller]
fn refused(outcome: Result<ProposalId>, code: Code, words: &str) {
    let fault = outcome.unwrap_err();
    assert!(fault.code == code && fault.message.contains(words), "{fault:?}");
}

#[test]
fn only_that_generations_variants_propose_and_vote() {
    let mut forum = Forum::with_votes(1, None, "");
    refused(forum.propose(9, 1, None), Code::OutOfOrder, "v9 is in no recent generation");
    for stranger in [0, 7, 9] {
        refused(forum.vote(P1, stranger, Choice::For), Code::OutOfOrder, "is not of k1");
    }
    refused(forum.vote(ProposalId(2), 1, Choice::For), Code::NotFound, "no proposal p2");
    assert_eq!(forum.state.agora.live, 1);
}

#[test]
fn voting_again_is_one_vote_that_keeps_its_predecessor() {
    let mut forum = Forum::with_votes(2, None, "+-0");
    (0..5).for_each(|_| _ = forum.vote(P1, 1, Choice::For).unwrap());
    refused(forum.decide(P1, Outcome::Adopt), Code::NotCarried, "3 of 6 voted: 1 for, 1 against, 1 abstained");
    forum.vote(P1, 2, Choice::For).unwrap();
    assert!(matches!(forum.entries[2], Entry::Voted { choice: Choice::Against, revises: None, .. }));
    assert!(matches!(forum.entries[9], Entry::Voted { choice: Choice::For, revises: Some(RecordId(3)), .. }));
    let tally = Tally { eligible: 6, turnout: 3, support: 2, dissent: 0, abstentions: 1 };
    assert_eq!(forum.state.agora.proposals[&P1].tally(6), tally);
}

#[test]
fn adoption_needs_turnout_support_a_majority_and_a_winner() {
    for (min_support, votes, lack) in [
        (1, "++", "votes from half of the eligible"),
        (3, "++0", "the support of 3"),
        (0, "000", "the support of 1"),
        // Those for are sure, and those against are not. It makes no difference.
        (2, "++--", "more votes for than against"),
    ] {
        refused(Forum::with_votes(min_support, None, votes).decide(P1, Outcome::Adopt), Code::NotCarried, lack);
    }
    let mut forum = Forum::with_votes(2, None, "++-");
    forum.decide(P1, Outcome::Adopt).unwrap();
    let orphan = forum.propose(7, 1, None).unwrap();
    [7, 8].into_iter().for_each(|voter| _ = forum.vote(orphan, voter, Choice::For).unwrap());
    refused(forum.decide(orphan, Outcome::Adopt), Code::NotCarried, "a winner in its generation");
}

#[test]
fn a_decision_is_final_unless_it_defers() {
    for outcome in [Outcome::Adopt, Outcome::Reject] {
        let mut forum = Forum::with_votes(1, None, "++0");
        forum.decide(P1, Outcome::Defer).unwrap();
        forum.vote(P1, 4, Choice::For).unwrap();
        forum.decide(P1, outcome).unwrap();
        refused(forum.vote(P1, 5, Choice::Against), Code::OutOfOrder, "has been decided");
        refused(forum.decide(P1, Outcome::Defer), Code::OutOfOrder, "has been decided");
    }
}

#[test]
fn only_an_adopted_decision_passes_and_only_to_the_winners_children() {
    let heirs = |forum: &Forum| {
        [None, Some(1), Some(2), Some(7)].map(|parent| forum.state.agora.bequests(parent.map(VariantId)).count())
    };
    for (outcome, expected) in [(Outcome::Adopt, [0, 0, 1, 0]), (Outcome::Defer, [0; 4]), (Outcome::Reject, [0; 4])] {
        let mut forum = Forum::with_votes(1, None, "++++");
        forum.decide(P1, outcome).unwrap();
        assert_eq!(heirs(&forum), expected);
    }
}

#[test]
fn a_system_proposal_makes_its_case_and_is_only_ever_referred() {
    let lame = case().map(|case| SystemCase { invariants: " ".into(), ..case });
    refused(Forum::new().propose(1, 1, lame), Code::OutOfOrder, "all three parts");
    refused(Forum::with_votes(1, None, "++++").decide(P1, Outcome::Refer), Code::OutOfOrder, "not for the system");
    refused(Forum::with_votes(1, case(), "+--").decide(P1, Outcome::Refer), Code::NotCarried, "more votes for");
    let mut forum = Forum::with_votes(1, case(), "++++++");
    refused(forum.decide(P1, Outcome::Adopt), Code::OutOfOrder, "never adopted");
    forum.decide(P1, Outcome::Refer).unwrap();
    assert_eq!(State { agora: Default::default(), ..forum.state.clone() }, State::default(), "it changed something");
    assert_eq!(forum.state.agora.bequests(Some(VariantId(2))).count(), 0);
}

#[test]
fn a_bonus_needs_a_confirmed_referral_and_never_passes_its_cap() {
    let (mut forum, author) = (Forum::with_votes(1, case(), "++++"), [Some(VariantId(1))]);
    refused(forum.confirm(P1, 0.01), Code::OutOfOrder, "not a system proposal that was referred");
    forum.decide(P1, Outcome::Refer).unwrap();
    assert_eq!(forum.state.agora.bonus(&author), 0.0);
    for bonus in [0.051, -0.01, f64::NAN] {
        refused(forum.confirm(P1, bonus), Code::OutOfOrder, "from 0 to 0.05");
    }
    forum.confirm(P1, 0.04).unwrap();
    refused(forum.confirm(P1, 0.01), Code::OutOfOrder, "confirmed already");
    let second = forum.propose(1, 1, case()).unwrap();
    (1..=3).for_each(|voter| _ = forum.vote(second, voter, Choice::For).unwrap());
    forum.decide(second, Outcome::Refer).and_then(|id| forum.confirm(id, 0.04)).unwrap();
    assert_eq!([author, [Some(VariantId(2))]].map(|authors| forum.state.agora.bonus(&authors)), [0.05, 0.0]);
}

#[test]
fn ten_thousand_records_are_live_and_the_next_archives_the_oldest() {
    let mut forum = Forum::new();
    (0..10_000).for_each(|_| _ = forum.propose(1, 1, None).unwrap());
    let agora = forum.state.agora.clone();
    assert_eq!((agora.live, agora.archives.len()), (10_000, 0));
    refused(forum.vote(P1, 1, Choice::For), Code::LimitExceeded, "the Agora is full");
    forum.propose(1, 1, None).unwrap();
    assert_eq!(forum.state.agora.live, 5_001);
    assert_eq!(forum.state.agora.archives, Vec::from_iter(Archive::of(agora.proposals.iter().take(5_000))));
    refused(forum.vote(P1, 1, Choice::For), Code::OutOfOrder, "has been archived");
}

#[test]
fn an_executor_says_little_and_cannot_speak_for_another() {
    let line = |json: &str| format!("AGORA {json}\n");
    let flood = line(&format!(r#"{{"propose": "{}"}}"#, "x".repeat(5_000))).repeat(50);
    let forged = line(r#"{"vote": "p1", "choice": "for", "voter": "v2"}"#) + &line(r#"{"decide": "p1"}"#);
    let (petitions, rest) = Petition::take_from(&format!("Done.\n{forged}{flood}"));
    assert_eq!((petitions.len(), &*rest), (2, "Done."));
    assert!(
        petitions.iter().all(|it| matches!(it, Petition::Propose { propose, .. } if propose.chars().count() == 400))
    );
}

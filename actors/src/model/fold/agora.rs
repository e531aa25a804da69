//! The Agora's books.

use std::collections::BTreeSet;

use super::{Fold, Row};
use crate::model::{Archive, CohortId, Entry, ProposalId, Record, VariantId};

/// The latest generations, in whose name a person can still propose.
const ELECTORATES_KEPT: u32 = 64;

impl Fold<'_> {
    pub(super) fn enfranchise(&mut self, cohort: CohortId, variants: Vec<VariantId>) {
        let agora = &mut self.state.agora;
        agora.electorates.entry(cohort).or_default().variants = variants;
        if cohort.0.is_multiple_of(ELECTORATES_KEPT) {
            let waiting = agora.proposals.values().filter(|it| it.is_open() && !it.automatic).map(|it| it.cohort);
            let open = self.state.pursuits.values().filter_map(|it| Some(it.job.cohort.as_ref()?.generation.id));
            let needed: BTreeSet<_> = waiting.chain(open).collect();
            agora.electorates.retain(|id, _| id.0 + ELECTORATES_KEPT > cohort.0 || needed.contains(id));
        }
    }

    pub(super) fn record_in_agora(&mut self, proposal: ProposalId, entry: Entry) {
        if let (Entry::Proposed { automatic: true, .. }, Some(cohort)) = (&entry, self.cohort()) {
            cohort.in_session = true;
        }
        let agora = &mut self.state.agora;
        let record = Record { id: agora.last_record.next(), proposal, at: self.at, entry };
        agora.proposals.entry(proposal).or_default().add(&record);
        (agora.live, agora.last_record) = (agora.live + 1, record.id);
        agora.last_proposal = agora.last_proposal.max(proposal);
        (self.rows)(Row::Agora(&record));
    }

    pub(super) fn archive(&mut self, archive: Archive) {
        let agora = &mut self.state.agora;
        agora.proposals = agora.proposals.split_off(&archive.last.next());
        agora.live -= archive.records;
        agora.archives.push(archive);
    }
}

//! The books of Ascender's own versions and faults, and of updates.

use super::{Fold, push_bounded};
use crate::model::{
    Branch, Cause, ChangeStatus, Digest, Fate, GoalId, Incident, Setback, Status, Symptom, Update, Verdict, Version,
};

const KEPT: usize = 100;

impl Fold<'_> {
    pub(super) fn note_fault(&mut self, symptom: Symptom, runtime: Option<Digest>) {
        let runtime = runtime.unwrap_or(self.state.runtime.running);
        match self.incident(symptom, runtime) {
            Some(incident) => incident.count = incident.count.saturating_add(1),
            None => push_bounded(
                &mut self.state.runtime.incidents,
                Incident { symptom, runtime, count: 1, repair: None },
                KEPT,
            ),
        }
    }

    fn incident(&mut self, symptom: Symptom, runtime: Digest) -> Option<&mut Incident> {
        self.state.runtime.incidents.iter_mut().find(|it| (it.symptom, it.runtime) == (symptom, runtime))
    }

    pub(super) fn note_repair(&mut self, goal: GoalId, cause: Cause) -> Option<()> {
        match cause {
            Cause::Fault(symptom, runtime) => self.incident(symptom, runtime)?.repair = Some(goal),
            Cause::Referral(proposal) => _ = self.state.runtime.referrals.insert(proposal),
        }
        Some(())
    }

    /// What a failed version brought leaves the line before anything else is built on it.
    pub(super) fn mark_version(&mut self, version: Version) -> Option<()> {
        let versions = &mut self.state.runtime.versions;
        match versions.iter_mut().find(|known| known.change == version.change) {
            Some(known) => *known = version.clone(),
            None => push_bounded(versions, version.clone(), KEPT),
        }
        let line = self.state.lines.get_mut(&Branch::itself()).filter(|_| version.has_failed())?;
        let mut undone = Vec::new();
        for change in line.changes.iter_mut().filter(|it| version.brings(it.id) && it.status == ChangeStatus::Accepted)
        {
            (change.status, change.reason) = (ChangeStatus::Reverted, version.reason.clone());
            line.leaving.insert(change.id, Fate::Reverted);
            undone.push(change.clone());
        }
        for change in undone {
            self.record_change(&change);
            self.state.runtime.failed_goals.insert(change.goal);
            let verdict = Verdict::new(Status::Rejected, change.reason.unwrap_or_default());
            self.goal(change.goal)
                .into_iter()
                .for_each(|it| it.setbacks.push_back(Setback { verdict: verdict.clone(), patch: None }));
        }
        Some(())
    }

    pub(super) fn record_update(&mut self, update: Update) {
        self.state.updates.retain(|known| known.hash != update.hash);
        push_bounded(&mut self.state.updates, update, KEPT);
    }
}

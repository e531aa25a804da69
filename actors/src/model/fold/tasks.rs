//! The books of tasks and submissions.

use super::{Fold, Row};
use crate::model::{Ending, GoalId, Run, Status, Submission, SubmissionStatus, TaskLease};

impl Fold<'_> {
    pub(super) fn lease_task(&mut self, goal: GoalId, lease: Option<TaskLease>) {
        self.state.tasks.remove(&goal);
        if let Some(lease) = lease {
            self.state.fleet.last_token = self.state.fleet.last_token.max(lease.token);
            self.state.tasks.insert(goal, lease);
        }
    }

    pub(super) fn record_submission(&mut self, submission: Submission) {
        (self.rows)(Row::Submission(&submission));
        self.state.last_submission = self.state.last_submission.max(submission.id);
        match submission.is_settled() {
            true => self.state.submissions.remove(&submission.id),
            false => self.state.submissions.insert(submission.id, submission),
        };
    }

    pub(super) fn note_verdict(&mut self, run: &Run) -> Option<()> {
        let delivery = self
            .job()?
            .charter
            .delivery
            .clone()
            .filter(|it| it.by == run.executor && run.status() != Status::Interrupted)?;
        let submission = self.state.submissions.get_mut(&delivery.submission)?;
        (submission.run, submission.change, submission.reason) =
            (Some(run.id), run.change, Some(run.verdict.as_ref()?.reason.clone()));
        Some(())
    }

    /// At the end of its job, so that whoever waits for it finds the branch moved.
    pub(super) fn settle_submission(&mut self, ending: &Ending) -> Option<()> {
        let delivery = self.job()?.charter.delivery.clone()?;
        self.state.executors.remove(&delivery.by);
        let mut submission = self.state.submissions.get(&delivery.submission)?.clone();
        (submission.status, submission.held) = match (submission.change, submission.run, ending) {
            (Some(_), ..) => (SubmissionStatus::Accepted, None),
            (_, None, Ending::Held(fault)) => (SubmissionStatus::Held, Some(fault.clone())),
            _ => (SubmissionStatus::Rejected, None),
        };
        let unjudged = submission.held.as_ref().map_or("its goal needed no more work", |fault| &fault.message);
        submission.reason = submission.reason.clone().or(Some(unjudged.into()));
        self.record_submission(submission);
        Some(())
    }
}

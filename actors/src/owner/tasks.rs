//! Leases of goals to outside agents, and the way of a submission into a job.

use super::steering::take_up;
use crate::model::{
    Code, Event, Fault, GoalId, GoalStatus, Meaning, Pursuit, Result, State, Submission, SubmissionId,
    SubmissionStatus, TaskLease, TaskOrder, Time, Token,
};

/// Those that are not settled. Each holds its files back from the sweep.
const MOST_SUBMISSIONS: usize = 200;

/// `has_owner` is false for a short command, beside which no job can be running.
pub fn meaning(state: &State, order: TaskOrder, has_owner: bool, now: Time) -> Meaning {
    let recorded = |submission: Submission| Event::SubmissionRecorded { submission: submission.into() };
    let (events, made) = match order {
        TaskOrder::Lease { among, agent, tree, term } => {
            let is_free = |goal: &GoalId| state.find(*goal).is_ok_and(|it| state.may_lease(it, has_owner, now));
            let taken =
                || Fault::new(Code::NoTask, "someone else has just taken that work", "ask again: `ascender task next`");
            let (goal, token) =
                (among.into_iter().find(is_free).ok_or_else(taken)?, Token(state.fleet.last_token.0 + 1));
            (
                vec![Event::TaskLeased {
                    goal,
                    lease: Some(TaskLease { token, agent, tree, term, expires: now + term }),
                }],
                token.to_string(),
            )
        }
        TaskOrder::Heartbeat(token) => {
            let (goal, lease) = state.task(token, now)?;
            // So that nobody works on for nothing.
            if !state.find(goal).is_ok_and(Pursuit::is_wanted) {
                let hint = "drop that work, and take other: `ascender task next`";
                return Err(Fault::new(Code::StaleLease, format!("{goal} is no longer wanted"), hint));
            }
            (
                vec![Event::TaskLeased { goal, lease: Some(TaskLease { expires: now + lease.term, ..lease.clone() }) }],
                token.to_string(),
            )
        }
        TaskOrder::Release(token) => {
            let (goal, _) = state.task(token, now)?;
            (vec![Event::TaskLeased { goal, lease: None }], goal.to_string())
        }
        TaskOrder::Submit { submission, .. }
            if let Some(known) = state.submissions.values().find(|it| it.key == submission.key) =>
        {
            (Vec::new(), known.id.to_string())
        }
        TaskOrder::Submit { .. } if state.submissions.len() >= MOST_SUBMISSIONS => {
            let message = format!("{MOST_SUBMISSIONS} submissions are waiting already");
            return Err(Fault::new(Code::LimitExceeded, message, "accept or reject some: `ascender submission list`"));
        }
        TaskOrder::Submit { token, submission } => {
            let (id, goal) =
                (state.last_submission.next(), token.map(|token| state.task(token, now)).transpose()?.map(|it| it.0));
            let status = if goal.is_some() { SubmissionStatus::Queued } else { SubmissionStatus::PendingReview };
            let ended = goal.map(|goal| Event::TaskLeased { goal, lease: None });
            (
                ended.into_iter().chain([recorded(Submission { id, goal, status, ..*submission })]).collect(),
                id.to_string(),
            )
        }
        TaskOrder::Admit { submission, goal, branch, salt } => {
            let known = waiting(state, submission)?;
            let (goal, mut events) = match goal {
                Ok(goal) if state.find(goal)?.goal.stays_here() && known.approves.is_none() => {
                    let message = format!("{goal} is for the owner's own executors alone");
                    return Err(Fault::new(Code::Reserved, message, "name another goal, or none"));
                }
                Ok(goal) => (goal, Vec::new()),
                Err(spec) => take_up(state, spec, branch, salt),
            };
            let opens = |event: &Event| matches!(event, Event::GoalOpened { .. } | Event::GoalMarked { .. });
            let (owns_goal, status) = (events.iter().any(opens), SubmissionStatus::Queued);
            events.push(recorded(Submission {
                goal: Some(goal),
                owns_goal,
                status,
                reason: None,
                run: None,
                held: None,
                ..known.clone()
            }));
            (events, submission.to_string())
        }
        TaskOrder::Reject { submission, reason } => {
            let (status, known) = (SubmissionStatus::Rejected, waiting(state, submission)?.clone());
            (vec![recorded(Submission { status, reason: Some(reason), held: None, ..known })], submission.to_string())
        }
        TaskOrder::Judge { submission, rules, portfolio } => {
            let due = state.queued().find(|(_, it)| it.id == submission).filter(|_| has_owner && !state.autonomous);
            (
                due.map(|(goal, it)| start(state, goal, it, it.charter(rules, portfolio))).into_iter().collect(),
                submission.to_string(),
            )
        }
    };
    Ok((events, Some(made)))
}

pub fn start(state: &State, goal: GoalId, submission: &Submission, charter: crate::model::Charter) -> Event {
    match state.find(goal).map_or(GoalStatus::Deleted, |it| it.goal.status) {
        GoalStatus::Open | GoalStatus::Met => Event::JobStarted { goal, charter },
        status => {
            let (reason, status) = (Some(format!("its goal is now {status}")), SubmissionStatus::Rejected);
            Event::SubmissionRecorded { submission: Submission { status, reason, ..submission.clone() }.into() }
        }
    }
}

fn waiting(state: &State, id: SubmissionId) -> Result<&Submission> {
    state.submissions.get(&id).filter(|it| it.status != SubmissionStatus::Queued).ok_or_else(|| {
        Fault::new(
            Code::OutOfOrder,
            format!("{id} does not wait for a decision"),
            format!("`ascender submission show {id}` says how it stands"),
        )
    })
}

impl State {
    pub fn task(&self, token: Token, now: Time) -> Result<(GoalId, &TaskLease)> {
        let found = self.tasks.iter().find(|(_, lease)| lease.token == token && lease.expires > now);
        let stale = || {
            Fault::new(
                Code::StaleLease,
                format!("the lease {token} has expired or ended"),
                "lease the goal again: `ascender task lease`",
            )
        };
        found.map(|(goal, lease)| (*goal, lease)).ok_or_else(stale)
    }
}

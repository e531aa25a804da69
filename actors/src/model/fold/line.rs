//! The books of changes and the lines that carry them.

use super::Fold;
use crate::model::{
    Change, ChangeId, ChangeStatus, Climb, Count, Fate, GoalStatus, Health, Line, Mark, Replay, Round, Status, Trigger,
    Verdict,
};

impl Fold<'_> {
    pub(super) fn make_change(&mut self, change: Change) -> Option<()> {
        self.state.last_change = change.id;
        self.update(change.run, |run| run.change = Some(change.id))?;
        self.close_run(change.run, Verdict::new(Status::Accepted, change.grounds()))?;
        // An order may have come between the choice and the commit.
        if !matches!(self.goal(change.goal)?.goal.status, GoalStatus::Cancelled | GoalStatus::Deleted) {
            self.mark_goal(change.goal, GoalStatus::Met)?;
        }
        self.record_change(&change);
        let counts = [(change.proven, Count::Proven), (change.confirmation.is_some(), Count::Gains)];
        for (_, count) in counts.into_iter().filter(|(holds, _)| *holds && change.branch.trial_start().is_none()) {
            self.count(count);
        }
        self.note_acceptance(&change, &self.state.run(change.run)?.clone());
        self.select(&change);
        let pursuit = self.pursuit()?;
        pursuit.setbacks.clear();
        pursuit.job.climb = Climb::default();
        pursuit.job.changes.push(change.clone());
        let line = self.line()?;
        line.tip = change.commit.clone();
        line.changes.push(change);
        Some(())
    }

    fn select(&mut self, change: &Change) -> Option<()> {
        let (cohort, run) = (self.state.cohort()?, self.state.run(change.run)?.clone());
        let start = cohort.variant(run.number)?.start;
        let combined = cohort.generation.tactic.kind == Round::Combining;
        self.revise_generation(|generation| generation.selected = Some(run.variant));
        self.state.agora.electorates.entry(run.cohort).and_modify(|it| it.selected = Some(run.variant));
        self.move_searches(&run.parent, &change.commit, |goal| goal == change.goal);
        let (gain, search) = (change.confirmation.as_ref()?.gain, &mut self.pursuit()?.search);
        let source = search.archive.iter().find(|elite| combined && Some(elite.candidate.digest) == start);
        search.yields.entry(source.map_or(run.executor, |elite| elite.executor.clone())).or_default().gain += gain;
        // The next executors are children of the winner that was made, whatever was then added to it.
        search.leader = if combined { search.leader } else { Some(run.variant) };
        Some(())
    }

    /// `known` stands in for a change that has left its line. One that is still there leaves at the next replay.
    pub(super) fn mark_change(&mut self, mut known: Change, mark: Mark) -> Option<()> {
        let line = self.state.lines.get_mut(&known.branch);
        let (carried, leaving) =
            line.map(|line| (line.changes.iter_mut().find(|it| it.id == known.id), &mut line.leaving)).unzip();
        let (leaving, change) = match carried.flatten() {
            Some(change) => (leaving, change),
            None => (None, &mut known),
        };
        let is_undone = mark == Mark::Reverted;
        match (mark, leaving) {
            (Mark::InCheckout, _) => change.in_checkout = true,
            (Mark::Explained(text), _) => change.explanation = Some(text),
            (Mark::Published(address), _) => change.published = Some(address),
            (Mark::Conflict(reason), leaving) => _ = leaving?.insert(change.id, Fate::Conflict(reason)),
            (Mark::Reverted, Some(leaving)) => {
                (_, change.in_checkout) = (leaving.insert(change.id, Fate::Reverted), false)
            }
            (Mark::Reverted, None) => (change.status, change.in_checkout) = (ChangeStatus::Reverted, false),
        }
        let change = change.clone();
        self.record_change(&change);
        if is_undone {
            self.count(Count::Undone);
        }
        // A generation under way keeps its parent, and looks when it closes.
        let between_generations = self.state.pursuit().is_some_and(|pursuit| pursuit.job.cohort.is_none());
        if between_generations && !self.line()?.leaving.is_empty() {
            self.follow_again()?;
        }
        Some(())
    }

    pub(super) fn follow_again(&mut self) -> Option<()> {
        let look = self.job()?.looks().1;
        self.state.follow.get_or_insert(look);
        Some(())
    }

    pub(super) fn followed(&mut self) {
        self.state.follow = None;
        if self.line().is_some_and(|line| !line.leaving.is_empty()) {
            self.follow_again();
        }
    }

    pub(super) fn move_line(&mut self, Replay { footing, tip, same_tree, fates }: Replay) -> Option<()> {
        let pursuit = self.pursuit()?;
        if !same_tree {
            pursuit.trials.clear();
            pursuit.job.judged.clear();
            pursuit.job.climb = Climb::default();
        }
        let (branch, rules) = (pursuit.goal.branch.clone(), pursuit.job.charter.rules);
        // While the user's own work held a change, what it broke was put down to them.
        let applied = |id: &ChangeId| {
            self.state
                .lines
                .get(&branch)
                .is_some_and(|line| line.changes.iter().any(|it| it.id == *id && it.status == ChangeStatus::Applied))
        };
        let taken_back = fates.iter().any(|(id, fate)| matches!(fate, Fate::Carried(_)) && applied(id));
        for (change, fate) in fates {
            self.befall(change, fate, !same_tree);
        }
        let old = self.state.lines.remove(&branch);
        if let Some(old) = &old {
            self.move_searches(&old.tip, &tip, |_| same_tree);
        }
        // Merging what Ascender made is no news.
        if !same_tree && !branch.is_itself() && old.as_ref().is_some_and(|line| line.footing.head != footing.head) {
            self.trigger(Trigger::Commit);
        }
        let gated = same_tree && !taken_back && old.as_ref().is_some_and(|line| line.health == Health::Sound);
        let (changes, leaving) = old.map(|line| (line.changes, line.leaving)).unwrap_or_default();
        let mut line = Line { footing, tip, changes, leaving, health: Health::Sound, rules };
        if !gated && line.carried().next().is_some() {
            line.health = Health::Ungated;
        }
        line.leaving.retain(|id, _| line.changes.iter().any(|change| change.id == *id));
        self.state.lines.insert(branch, line);
        self.followed();
        Some(())
    }

    fn befall(&mut self, id: ChangeId, fate: Fate, stale: bool) -> Option<()> {
        let changes = &mut self.line()?.changes;
        let index = changes.iter().position(|change| change.id == id)?;
        let mut change = changes.remove(index);
        change.stale |= stale && change.confirmation.is_some();
        match fate {
            Fate::Carried(commit) => (change.status, change.commit) = (ChangeStatus::Accepted, commit),
            Fate::Applied => change.status = ChangeStatus::Applied,
            Fate::Merged => change.status = ChangeStatus::Merged,
            Fate::Reverted => change.status = ChangeStatus::Reverted,
            Fate::Conflict(reason) => (change.status, change.reason) = (ChangeStatus::ConcurrentChange, Some(reason)),
        }
        if matches!(change.status, ChangeStatus::Accepted | ChangeStatus::Applied) {
            changes.insert(index, change.clone());
        }
        self.record_change(&change);
        if matches!(change.status, ChangeStatus::ConcurrentChange | ChangeStatus::Reverted) {
            self.goal(change.goal)?.search.leader = None;
        }
        // What the user's edit displaced is assessed again. What they took back is not done again.
        match (change.status, self.goal(change.goal)?.goal.status) {
            (ChangeStatus::ConcurrentChange, GoalStatus::Met) => self.mark_goal(change.goal, GoalStatus::Open)?,
            (ChangeStatus::Reverted, GoalStatus::Met) => self.mark_goal(change.goal, GoalStatus::Cancelled)?,
            _ => {}
        }
        *self.goal(change.goal)?.job.changes.iter_mut().find(|made| made.id == id)? = change.clone();
        Some(())
    }
}

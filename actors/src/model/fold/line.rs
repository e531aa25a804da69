//! The books of changes and the lines that carry them.

use super::{Fold, Row};
use crate::model::{Change, ChangeId, ChangeStatus, Fate, GoalStatus, Health, Line, Replay, Status, Verdict};

impl Fold<'_> {
    pub(super) fn make_change(&mut self, change: Change) -> Option<()> {
        self.state.last_change = change.id;
        self.update(change.run, |run| run.change = Some(change.id))?;
        self.close_run(change.run, Verdict::new(Status::Accepted, change.grounds()))?;
        self.mark_goal(change.goal, GoalStatus::Met)?;
        (self.rows)(Row::Change(&change));
        let pursuit = self.pursuit()?;
        pursuit.setbacks.clear();
        pursuit.job.judged.clear();
        pursuit.job.changes.push(change.clone());
        let line = self.line()?;
        line.tip = change.commit.clone();
        line.changes.push(change);
        Some(())
    }

    pub(super) fn move_line(&mut self, Replay { footing, tip, same_tree, fates }: Replay) -> Option<()> {
        self.state.follow = None;
        let pursuit = self.pursuit()?;
        if !same_tree {
            pursuit.trials.clear();
            pursuit.job.judged.clear();
        }
        let (branch, rules) = (pursuit.goal.branch.clone(), pursuit.job.rules);
        for (change, fate) in fates {
            self.befall(change, fate, !same_tree);
        }
        let old = self.state.lines.remove(&branch);
        let gated = same_tree && old.as_ref().is_some_and(|line| line.health == Health::Sound);
        let mut line = Line {
            footing,
            tip,
            changes: old.map(|line| line.changes).unwrap_or_default(),
            health: Health::Sound,
            rules,
        };
        if !gated && line.carried().next().is_some() {
            line.health = Health::Ungated;
        }
        self.state.lines.insert(branch, line);
        Some(())
    }

    pub(super) fn befall(&mut self, id: ChangeId, fate: Fate, stale: bool) -> Option<()> {
        let changes = &mut self.line()?.changes;
        let index = changes.iter().position(|change| change.id == id)?;
        let mut change = changes.remove(index);
        change.stale |= stale && change.confirmation.is_some();
        match fate {
            Fate::Carried(commit) => (change.status, change.commit) = (ChangeStatus::Accepted, commit),
            Fate::Applied => change.status = ChangeStatus::Applied,
            Fate::Merged => change.status = ChangeStatus::Merged,
            Fate::Conflict(reason) => (change.status, change.reason) = (ChangeStatus::ConcurrentChange, Some(reason)),
        }
        if matches!(change.status, ChangeStatus::Accepted | ChangeStatus::Applied) {
            changes.insert(index, change.clone());
        }
        (self.rows)(Row::Change(&change));
        if change.status == ChangeStatus::ConcurrentChange {
            self.mark_goal(change.goal, GoalStatus::Open)?;
        }
        let made = self.state.pursuits.get_mut(&change.goal)?.job.changes.iter_mut().find(|made| made.id == id)?;
        *made = change;
        Some(())
    }
}

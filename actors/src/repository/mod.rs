//! Commits what the owner chose, keeps the line on top of the user's branch, and moves the refs last.

mod message;

use std::sync::Arc;

use crate::actor::{Core, Step, Task};
use crate::model::{
    Change, CommitId, Event, Line, Look, Mark, Phase, PromotionMode, Published, RunId, State, Status, Time, Verdict,
};
use crate::ports::Workshop;

pub struct RepositoryCore(pub Arc<Workshop>);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Effect {
    Commit(RunId),
    Follow(Look),
    Publish(CommitId),
}

impl Core for RepositoryCore {
    const NAME: &'static str = "repository";
    type Effect = Effect;

    fn step(&self, state: &State, under_way: &[Effect], _: Time) -> Step<Effect> {
        due(state).filter(|_| under_way.is_empty()).map_or_else(Step::idle, Step::start)
    }

    fn prepare(&self, effect: &Effect, state: &State) -> Option<Task> {
        let (workshop, branch) = (self.0.clone(), state.pursuit()?.goal.branch.clone());
        Some(match effect.clone() {
            Effect::Commit(run) => {
                let (active, run) = (state.active()?, state.run(run)?);
                let (tree, evidence) = (active.line.tree().with(run.candidate()?.digest), run.artifacts());
                let (change, message) = message::draft(state.last_change.next(), active, run, workshop.clock.now());
                Box::new(move || {
                    workshop.artifacts.pin(&evidence)?;
                    Ok(vec![match workshop.repository.commit(&tree, &message)? {
                        Ok(commit) => Event::ChangeMade { change: Box::new(Change { commit, ..change }) },
                        Err(why) => Event::RunClosed { run: change.run, verdict: Verdict::new(Status::Failed, why) },
                    }])
                })
            }
            Effect::Follow(look) => {
                let mut line = state.line().cloned();
                // Changes that lie on uncommitted work cannot do without it, so then it is kept up to date.
                let on_snapshot =
                    line.as_ref().is_some_and(|it| it.footing.snapshot.is_some() && !it.changes.is_empty());
                let look = match (look, &state.pursuit()?.job.baseline) {
                    (Look::Head, None) if on_snapshot => Look::Checkout,
                    (Look::Head, Some(_)) if on_snapshot => Look::Commits,
                    _ => look,
                };
                Box::new(move || {
                    let footing =
                        workshop.repository.observe(&branch, look, line.as_ref().map(|line| &line.footing))?;
                    if line.as_ref().is_some_and(|line| line.footing == footing && line.leaving.is_empty()) {
                        return Ok(vec![Event::LineUnmoved]);
                    }
                    line.iter_mut().for_each(|Line { changes, leaving, .. }| {
                        changes.retain(|change| !leaving.contains_key(&change.id))
                    });
                    let mut replay = workshop.repository.replay(line.as_ref(), footing)?;
                    replay.fates.extend(line.into_iter().flat_map(|line| line.leaving));
                    Ok(vec![Event::LineMoved { replay }])
                })
            }
            Effect::Publish(tip) => {
                let carried: Vec<_> = state.line()?.carried().cloned().collect();
                let promotes = workshop.roster.read().policy.promotion.mode == PromotionMode::Checkout;
                Box::new(move || {
                    let lagging = workshop.repository.publish(&branch, &tip, !carried.is_empty())?;
                    let due = promotes && carried.iter().any(|change| !change.in_checkout);
                    let marks = if due { workshop.repository.promote(&branch, &carried)? } else { Vec::new() };
                    // One that meets an uncommitted edit stays on the line, and is tried again at the next job.
                    let written =
                        marks.into_iter().filter(|(change, mark)| *mark == Mark::InCheckout && !change.in_checkout);
                    let written = written.map(|(change, mark)| Event::ChangeMarked { change: change.into(), mark });
                    Ok([Event::LinePublished { published: Published { tip, lagging } }]
                        .into_iter()
                        .chain(written)
                        .collect())
                })
            }
        })
    }
}

fn due(state: &State) -> Option<Effect> {
    state.pursuit()?;
    if let Some(look) = state.follow {
        return Some(Effect::Follow(look));
    }
    let chosen = state.active().and_then(|active| active.cohort.in_phase(Phase::Chosen).next());
    chosen.map(|run| Effect::Commit(run.id)).or_else(|| state.unpublished().cloned().map(Effect::Publish))
}

//! The search of [`tune`](super::tune) as an executor.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ascender_actors::model::{Call, Code, CommitId, Fault, Point, Refusal, Result, Status, Trial, Verdict};
use parking_lot::Mutex;

use super::tune::{MARKER, Space};
use super::{Executors, Work};
use crate::bases::{Base, Edits};

/// The latest generation's search, which all its calls share.
#[derive(Default)]
pub struct Memo(Mutex<Option<Plan>>);

struct Plan {
    commit: CommitId,
    space: Arc<Space>,
    /// The seed and the number of points that were asked for.
    asked: (u64, u32),
    points: Vec<Point>,
}

impl Executors {
    pub(super) fn tune(&self, call: &Call, base: &Base) -> Result<Result<Work, Refusal>> {
        let mut memo = self.shared.tuner.0.lock();
        let known = memo.take().filter(|plan| plan.commit == call.parent.commit);
        let space = match known
            .as_ref()
            .map_or_else(|| self.scan(&call.parent.commit, base), |plan| Ok(Ok(plan.space.clone())))?
        {
            Ok(space) => space,
            Err(fault) => return Ok(Err(Refusal::Unfit(fault))),
        };
        let asked = (call.seed, call.cohort_size);
        let points = known.filter(|plan| plan.asked == asked).map_or_else(|| suggest(&space, call), |plan| plan.points);
        let point = points.get(call.number as usize - 1).cloned();
        *memo = Some(Plan { commit: call.parent.commit.clone(), space: space.clone(), asked, points });

        let Some(point) = point else {
            let trouble = Verdict::new(Status::NoEffect, "every value of the marked literals has been tried");
            return Ok(Ok(Work { trouble: Some(trouble), ..Work::default() }));
        };
        let edits = Edits::rewriting(base, space.render(&point));
        Ok(Ok(Work { edits, summary: space.describe(&point), point: Some(point), ..Work::default() }))
    }

    fn scan(&self, commit: &CommitId, base: &Base) -> Result<Result<Arc<Space>, Fault>> {
        let visible = |path: PathBuf| Some((path.to_str()?.into(), base.text(Path::new(&path))?));
        let files = self.repository.files_with(commit, MARKER)?.into_iter().filter_map(visible).collect();
        Ok(Space::scan(files).and_then(|space| match space.is_empty() {
            false => Ok(Arc::new(space)),
            true => Err(Fault::new(
                Code::NoExecutor,
                "the tuner is the only executor, and no literal is marked for it",
                format!(
                    "pass `--agent COMMAND`, add an [[executor]] to ascender.toml, or mark a number with a comment such as \
                     `# {MARKER} 0.0..1.0`"
                ),
            )),
        }))
    }
}

fn suggest(space: &Space, call: &Call) -> Vec<Point> {
    let parent = Trial { point: space.current(), loss: call.parent_loss };
    let untried = call.trials.iter().all(|trial| trial.point != parent.point);
    let trials: Vec<_> = untried.then_some(parent).into_iter().chain(call.trials.iter().cloned()).collect();
    space.suggest(&trials, call.cohort_size as usize, call.seed)
}

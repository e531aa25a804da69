//! The clock, the inbox, the artifacts and git, over the model world.

use rand::RngExt;

use super::world::{Outside, without_held};
use crate::model::{
    Branch, Change, Code, CommitId, Digest, Fate, Fault, Footing, Input, InputId, Line, Look, Mark, PromotionMode,
    Replay, Result, Time, Tree,
};
use crate::ports::{Artifacts, Clock, Inbox, Repository, Sight};

impl Outside {
    /// Now and then a port fails, before its work or after it.
    pub fn may_fail(&self) -> Result<()> {
        let mut world = self.lock();
        if !world.calm && world.one_in(400) { Err(Fault::new(Code::Io, "a port failed", "try again")) } else { Ok(()) }
    }
}

impl Clock for Outside {
    fn now(&self) -> Time {
        self.lock().now()
    }

    fn random(&self) -> u64 {
        self.lock().rng.random()
    }
}

impl Inbox for Outside {
    fn list(&self) -> Result<Vec<(InputId, Result<Input, String>)>> {
        self.may_fail()?;
        Ok(self.lock().inbox.clone().into_iter().collect())
    }

    fn remove(&self, id: &InputId) -> Result<()> {
        self.lock().inbox.remove(id);
        self.may_fail()
    }

    fn quarantine(&self, id: &InputId) -> Result<()> {
        self.lock().inbox.remove(id);
        Ok(())
    }
}

impl Artifacts for Outside {
    fn put(&self, bytes: &[u8]) -> Result<Digest> {
        Ok(self.lock().store(bytes))
    }

    fn get(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        Ok(self.lock().artifacts.get(&digest).cloned())
    }

    fn pin(&self, digests: &[Digest]) -> Result<()> {
        self.lock().pinned.extend(digests);
        Ok(())
    }

    /// The retention limit is nothing, so whatever is needed later had better be named.
    fn sweep(&self, keep: &[Digest]) -> Result<()> {
        let world = &mut *self.lock();
        world.artifacts.retain(|digest, _| keep.contains(digest) || world.pinned.contains(digest));
        Ok(())
    }
}

impl Repository for Outside {
    fn glance(&self, _: &Branch) -> Result<Sight> {
        self.may_fail()?;
        let world = self.lock();
        Ok(Sight { head: Some(world.head.clone()), tunable: world.tunable })
    }

    fn observe(&self, _: &Branch, look: Look, known: Option<&Footing>) -> Result<Footing> {
        self.may_fail()?;
        let mut world = self.lock();
        let (head, seen) = (world.head.clone(), world.checkout());
        let known = known.filter(|known| known.head == head && look != Look::Head);
        if let Some(known) = known.filter(|known| look == Look::Commits || *world.files(known.commit()) == seen) {
            return Ok(known.clone());
        }
        let edits = without_held(world.uncommitted.clone(), world.files(&head));
        let snapshot = (look != Look::Head && !edits.is_empty()).then(|| world.commit(&head, edits));
        Ok(Footing { head, snapshot })
    }

    fn replay(&self, line: Option<&Line>, footing: Footing) -> Result<Replay> {
        let mut world = self.lock();
        let (mut tip, mut fates) = (footing.commit().clone(), Vec::new());
        for change in line.iter().flat_map(|line| &line.changes) {
            let committed = world.pick(&change.commit, world.files(&footing.head)).is_some_and(|left| left.is_empty());
            let fate = match world.pick(&change.commit, world.files(&tip)) {
                None => Fate::Conflict("your edit is in its way".into()),
                Some(left) if !left.is_empty() => {
                    tip = world.commit(&tip, left);
                    Fate::Carried(tip.clone())
                }
                Some(_) if committed || footing.snapshot.is_none() => Fate::Merged,
                Some(_) => Fate::Applied,
            };
            fates.push((change.id, fate));
        }
        let same_tree = line.is_some_and(|line| world.files(&line.tip) == world.files(&tip));
        Ok(Replay { footing, tip, same_tree, fates })
    }

    fn commit(&self, tree: &Tree, _: &str) -> Result<Result<CommitId, String>> {
        self.may_fail()?;
        let mut world = self.lock();
        let edits = world.edits(tree);
        Ok(Ok(world.commit(&tree.commit, edits)))
    }

    fn publish(&self, _: &Branch, tip: &CommitId, _: bool) -> Result<Option<String>> {
        self.lock().published = Some(tip.clone());
        self.may_fail().map(|()| None)
    }

    fn promote(&self, _: &Branch, changes: &[Change]) -> Result<Vec<(Change, Mark)>> {
        let (mut world, mut marks) = (self.lock(), Vec::new());
        assert_eq!(world.roster.policy.promotion.mode, PromotionMode::Checkout, "the checkout was written unasked");
        for change in changes {
            assert!(!world.displaced.contains(&change.id), "a change that lost to the user's edit was promoted");
            let Some(edits) = world.pick(&change.commit, &world.checkout()) else {
                marks.push((change.clone(), Mark::Conflict("your edit is in its way".into())));
                break;
            };
            world.uncommitted.extend(edits);
            world.count("promotions");
            marks.push((change.clone(), Mark::InCheckout));
        }
        Ok(marks)
    }
}

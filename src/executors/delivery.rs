//! A submission as an executor. Its edits are laid on today's parent, which may not be the one that they were made on.

use ascender_actors::model::{Delivery, Result, Status, Verdict};

use super::{Task, Work};
use crate::bases::Edits;

impl Task<'_> {
    pub(super) fn take_delivery(&self, Delivery { edits, originals, claim, .. }: &Delivery) -> Result<Work> {
        let load = |digest| Edits::load(&self.executors.store, Some(digest));
        let work = Work { text: claim.clone(), worked: true, ..Work::default() };
        Ok(match load(*edits)?.rebased(&load(*originals)?, &self.parent) {
            Ok(edits) => Work { edits, ..work },
            Err(path) => {
                let reason = format!("it conflicts with what has changed in {path} since it was made");
                Work { trouble: Some(Verdict::new(Status::Rejected, reason)), ..work }
            }
        })
    }
}

//! Holds a call to the caps while it runs.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::journal::Journal;
use crate::model::{Charge, Errand, Event, Result, Roster};
use crate::ports::Meter;

pub struct CallMeter {
    pub errand: Errand,
    pub journal: Journal,
    pub roster: Arc<RwLock<Roster>>,
    pub admission: Arc<Mutex<()>>,
}

impl Meter for CallMeter {
    fn reserve(&self, total: Charge, more: Charge) -> Result<()> {
        let (_turn, budget) = (self.admission.lock(), self.roster.read().budget);
        self.journal.read(|state| state.spend.usage(None, self.journal.now())).affords(more, &budget)?;
        self.settle(total)
    }

    fn settle(&self, charge: Charge) -> Result<()> {
        self.journal.commit_blocking(vec![Event::CallMetered { errand: self.errand, charge }])
    }
}

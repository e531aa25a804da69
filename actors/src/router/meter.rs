//! Holds a call to the caps while it runs.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::journal::Journal;
use crate::model::{Charge, Code, Errand, Event, Fault, Result, Roster, State};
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
        if let Some(how) = self.journal.read(|state| overdrawn(state, self.errand, total)) {
            return Err(Fault::new(Code::AllowanceSpent, how, "raise that setting, for the next job"));
        }
        self.settle(total)
    }

    fn settle(&self, charge: Charge) -> Result<()> {
        self.journal.commit_blocking(vec![Event::CallMetered { errand: self.errand, charge }])
    }
}

/// Completes "it was stopped because it …".
fn overdrawn(state: &State, errand: Errand, total: Charge) -> Option<String> {
    let run = if let Errand::Run(run) = errand { state.run(run) } else { None };
    if run.zip(state.cohort()).is_some_and(|(run, cohort)| cohort.is_stopped(run)) {
        return Some("was called off by the owner".into());
    }
    let earlier = run.and_then(|run| run.charge).unwrap_or_default();
    state.allowance(errand)?.exceeded_by(earlier + total).map(|most| format!("used up its allowance of {most}"))
}

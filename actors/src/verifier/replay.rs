//! Takes a run through the verifier once more, outside any job, and says what came out otherwise.

use std::sync::Arc;

use super::Examiner;
use super::logbook::{Halt, Logbook};
use crate::model::text::headline;
use crate::model::{Conditions, Event, Fault, Findings, GateTier, Rerun, Result, Run, Tree};
use crate::ports::Workshop;

/// `workshop` has the settings of `conditions`, and checks that have built nothing yet.
pub fn replay(workshop: Workshop, conditions: Conditions, run: &Run) -> Result<Rerun> {
    let Conditions { footing, gates, metric, licence, flaky, screens_text, .. } = conditions;
    let (parent, clock) = (Tree { footing, commit: run.parent.clone(), candidate: None }, workshop.clock.clone());
    let examiner = Examiner {
        workshop: Arc::new(workshop),
        station: None,
        parent,
        gates,
        untried: None,
        licence,
        flaky: flaky.into_iter().chain(run.findings.iter().flat_map(|it| it.flaky.clone())).collect(),
        metric,
        // Seeds that nothing has seen.
        salt: clock.random(),
        screens_text,
        is_first_parent: false,
    };
    let Run { id, goal, change, .. } = *run;
    let mut rerun = Rerun {
        id,
        goal,
        change,
        at: clock.now(),
        matches: false,
        differences: Vec::new(),
        gates: Vec::new(),
        confirmation: None,
    };
    match examiner.repeat(&mut Logbook::apart(clock.now()), run, &mut rerun) {
        Ok(()) => Ok(Rerun { matches: rerun.differences.is_empty(), ..rerun }),
        Err(Halt::Fault(fault)) => Err(fault),
        Err(_) => Err(Fault::internal("a replay was halted")),
    }
}

impl Examiner {
    fn repeat(&self, book: &mut Logbook, run: &Run, rerun: &mut Rerun) -> Result<(), Halt> {
        // A parent that cannot be checked here says nothing about the run.
        let baseline = match self.check_parent(book, &[], true)?.pop() {
            Some(Event::ParentChecked { baseline }) => baseline,
            Some(Event::JobHeld { fault }) => return Err(fault.into()),
            _ => return Err(Halt::Needless),
        };
        let (before, mut now) = (run.findings.clone().unwrap_or_default(), Findings::default());
        let tier = if before.awaits_full_gates() { GateTier::Quick } else { GateTier::Full };
        let verdict = self.examine(book, run, &baseline, tier, &mut now)?;
        match (before.cleared, now.cleared, verdict) {
            (true, false, Some(verdict)) => rerun.differences.push(format!("it passed, and now {}", verdict.reason)),
            (false, true, _) => {
                rerun.differences.push("it was turned down, and now passes its guards and gates".into())
            }
            (false, false, Some(verdict)) if before.gates.len() != now.gates.len() => {
                rerun.differences.push(format!("it is turned down at another step: {}", verdict.reason))
            }
            _ => {}
        }
        for (then, now) in before
            .gates
            .iter()
            .zip(&now.gates)
            .filter(|(then, now)| (then.passed, then.tests) != (now.passed, now.tests))
            .filter(|(then, _)| self.flaky.iter().all(|flaky| flaky.gate != then.name))
        {
            rerun
                .differences
                .push(format!("the gate `{}` {now}, where the record has: {then}", headline(&now.name, 80)));
        }
        rerun.gates = now.gates;
        let measured = self.metric.as_ref().zip(baseline.metric.as_ref());
        if let Some(measured) = measured.filter(|_| run.confirmation.is_some() && now.cleared) {
            match self.confirm(book, &Run { nomination: None, ..run.clone() }, measured, &[])?.pop() {
                Some(Event::RunConfirmed { confirmation, .. }) => rerun.confirmation = Some(confirmation),
                Some(Event::RunClosed { verdict, .. }) => rerun.differences.push(verdict.reason),
                _ => return Err(Halt::Needless),
            }
        }
        Ok(())
    }
}

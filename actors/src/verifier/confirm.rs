//! Measures a nominee against its parent on fresh, interleaved pairs.

use super::sequential::{Decision, Pair, Test};
use super::{Examiner, seed};
use crate::model::text::counted;
use crate::model::{Event, Metric, Reference, Result, RunId, Status, Tree, Verdict};

impl Examiner {
    pub(super) fn confirm(
        &self,
        run: RunId,
        tree: &Tree,
        metric: &Metric,
        reference: &Reference,
        error_rate: f64,
    ) -> Result<Event> {
        let mut benches = [self.bench(&self.parent)?, self.bench(tree)?];
        let mut test = Test::new(metric, metric.margin(reference.value()), error_rate);
        loop {
            // A coin picks who goes first, so that drift and warm caches favour neither.
            let random = self.workshop.clock.random();
            let mut values = [0.0; 2];
            for side in if random & 1 == 0 { [0, 1] } else { [1, 0] } {
                match benches[side].measure(metric, seed(random))? {
                    Ok(value) => values[side] = value,
                    Err(miss) if side == 1 => {
                        return Ok(Event::RunClosed { run, verdict: self.missed(metric, &miss)? });
                    }
                    // The parent's output may quote a hidden file, and a verdict reaches executors.
                    Err(_) => {
                        let reason = format!("the metric `{}` gave no value on the parent", metric.name);
                        return Ok(Event::RunClosed { run, verdict: Verdict::new(Status::Failed, reason) });
                    }
                }
            }
            match test.add(Pair { parent: values[0], candidate: values[1] }) {
                Decision::Undecided => {}
                Decision::Confirmed(confirmation) => return Ok(Event::RunConfirmed { run, confirmation }),
                Decision::Unproven { wins, pairs } => {
                    let pairs = counted(pairs, "fresh pair");
                    let reason = format!("its gain in {} was not confirmed: it won {wins} of {pairs}", metric.name);
                    return Ok(Event::RunClosed { run, verdict: Verdict::new(Status::Rejected, reason) });
                }
            }
        }
    }
}

//! Measures a nominee against its parent on fresh, interleaved pairs.

use super::sequential::{Decision, Pair, Test};
use super::{Examiner, seed};
use crate::model::text::counted;
use crate::model::{Event, Metric, Reference, Result, RunId, Status, Tree, Verdict};
use crate::ports::Miss;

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
        for (side, bench) in benches.iter_mut().enumerate() {
            if let Err(miss) = bench.rule_out_a_lucky_build(metric, seed(self.workshop.clock.random()))? {
                return self.give_up(run, metric, side, &miss);
            }
        }
        let mut test = Test::new(metric, metric.margin(reference.value()), error_rate);
        loop {
            // A coin picks who goes first, so that drift and warm caches favour neither.
            let random = self.workshop.clock.random();
            let mut values = [0.0; 2];
            for side in if random & 1 == 0 { [0, 1] } else { [1, 0] } {
                match benches[side].measure(metric, seed(random))? {
                    Ok(value) => values[side] = value,
                    Err(miss) => return self.give_up(run, metric, side, &miss),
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

    fn give_up(&self, run: RunId, metric: &Metric, side: usize, miss: &Miss) -> Result<Event> {
        let verdict = match side {
            // The parent's output may quote a hidden file, and a verdict reaches executors.
            0 => Verdict::new(Status::Failed, format!("the metric `{}` gave no value on the parent", metric.name)),
            _ => self.missed(metric, miss)?,
        };
        Ok(Event::RunClosed { run, verdict })
    }
}

//! Runs an adversary's test. Its word counts for nothing: only a failure that repeats, and that depends on the product.

use super::Examiner;
use crate::model::text::excerpt;
use crate::model::{Event, Gate, GateEnd, GateResult, ResidualId, Result, Run, Status, Verdict, counterexample};

impl Examiner {
    /// A test with a `residual` has shown its worth on an earlier run, so it must simply pass.
    pub(super) fn refute(&self, run: &Run, residual: Option<ResidualId>, test: &str) -> Result<Vec<Event>> {
        let mut bench = self.bench(&self.tree_of(Some(run)))?;
        // They may build what the test runs.
        for (gate, _) in self.gates.iter().filter(|(gate, _)| !gate.hidden) {
            bench.gate(gate)?;
        }
        let result = bench.gate(&counterexample(test))?;
        let fails = |result: &GateResult| matches!(result.end, GateEnd::Failed(_));
        // On the same line, so that the shell's complaints have the same line numbers.
        let elsewhere = || counterexample(&format!("mkdir -p \"$HOME/empty\" && cd \"$HOME/empty\" || exit 0; {test}"));
        let mut again = |gate: Gate| bench.gate(&gate);
        let holds = match residual {
            Some(_) => !result.passed(),
            None if fails(&result) => {
                let second = again(counterexample(test))?;
                fails(&second) && differs([&result, &second], &again(elsewhere())?)
            }
            None => false,
        };
        let mut events = vec![Event::CounterexampleTried { run: run.id, residual, holds }];
        if holds {
            let log =
                self.workshop.keep_log(&format!("$ {}\n{}", excerpt(test, 3_000), excerpt(&result.output, 2_500)))?;
            let reason = residual
                .map_or("an adversary's test fails on it".into(), |id| format!("it fails the counterexample {id}"));
            events.push(Event::RunClosed { run: run.id, verdict: Verdict { status: Status::Rejected, reason, log } });
        }
        Ok(events)
    }
}

/// Only in what repeats, since a clock or a random name differs anywhere.
fn differs([first, second]: [&GateResult; 2], elsewhere: &GateResult) -> bool {
    let [one, two, other] = [first, second, elsewhere].map(|it| it.output.lines().collect::<Vec<_>>());
    let has_moved = |line: usize| one.get(line) == two.get(line) && one.get(line) != other.get(line);
    (first.end == second.end && first.end != elsewhere.end) || (0..one.len().max(other.len())).any(has_moved)
}

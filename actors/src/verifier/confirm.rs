//! Measures a nominee against its parent on fresh, interleaved pairs: first its gain, and then each guardrail.

use super::guardrail::Watch;
use super::logbook::{Halt, Logbook, missable};
use super::sequential::{Decision, Test, error_share};
use super::{Examiner, seed};
use crate::model::text::counted;
use crate::model::{
    Change, Confirmation, Event, Guardrail, Metric, Pair, Reference, Result, Run, RunId, Status, Tree, Verdict,
};
use crate::ports::Miss;

impl Examiner {
    /// `earlier` are the changes beneath it that the user has not taken yet.
    pub(super) fn confirm(
        &self,
        book: &mut Logbook,
        run: &Run,
        (metric, reference): (&Metric, &Reference),
        earlier: &[Change],
    ) -> Result<Vec<Event>, Halt> {
        let rejected = |reason| Event::RunClosed { run: run.id, verdict: Verdict::new(Status::Rejected, reason) };
        let share = error_share(run.nomination.unwrap_or(1));
        let mut test = Test::new(metric, metric.margin(reference.value()), share);
        let mut confirmation = match self.pairs(book, (&self.parent, run), metric, |pair| test.add(pair))? {
            Ok(Decision::Confirmed(confirmation)) => Confirmation { verifier: self.verifier(), ..confirmation },
            Ok(Decision::Unproven { wins, pairs }) => {
                let pairs = counted(pairs, "fresh pair");
                return Ok(vec![rejected(format!(
                    "its gain in {} was not confirmed: it won {wins} of {pairs}",
                    metric.name
                ))]);
            }
            Err(closed) => return Ok(vec![closed]),
        };
        for other in self.workshop.rules.guardrails_for(metric) {
            let mut watch = |against: &Tree| {
                let mut watch = Watch::new(other, share);
                self.pairs(book, (against, run), other, |pair| watch.add(pair))
            };
            // Losses that each hide in the noise show against the tree from before them all.
            let outcome = match (watch(&self.parent)?, self.before(earlier, other)) {
                (Ok(Ok(_)), Some((start, earlier))) => {
                    let counting = |figures| Guardrail { earlier, ..figures };
                    watch(&start)?.map(|held| held.map(counting).map_err(counting))
                }
                (outcome, _) => outcome,
            };
            let closed = match outcome {
                Ok(Ok(figures)) => {
                    confirmation.guardrails.push(figures);
                    continue;
                }
                // A verdict reaches executors.
                Ok(Err(_)) if other.held_out => {
                    rejected(format!("its gain did not carry over to the held-out metric `{}`", other.name))
                }
                Ok(Err(figures)) => rejected(format!("it breaks a guardrail: {figures}")),
                Err(closed) => closed,
            };
            return Ok(vec![Event::GuardrailBroken { run: run.id }, closed]);
        }
        Ok(vec![Event::RunConfirmed { run: run.id, confirmation }])
    }

    /// The tree from before the latest changes that were all held to this guardrail's tolerance, and how many they are.
    fn before(&self, earlier: &[Change], guardrail: &Metric) -> Option<(Tree, usize)> {
        let was_held = |change: &Change| {
            change.confirmation.iter().flat_map(|it| &it.guardrails).any(|it| it.metric == guardrail.name)
        };
        let count = earlier.iter().rev().take_while(|change| was_held(change)).count();
        let start = earlier.iter().rev().nth(count).map_or(&self.parent.footing, |change| &change.commit);
        (count > 0 && guardrail.leeway().is_some()).then(|| (self.parent.at(start), count))
    }

    /// Feeds pairs to `test` until it answers. The seeds and the coins follow from the goal's secret salt, so after a
    /// restart this is the same test, taken up where it stopped.
    fn pairs<T>(
        &self,
        book: &mut Logbook,
        (against, run): (&Tree, &Run),
        metric: &Metric,
        mut test: impl FnMut(Pair) -> Option<T>,
    ) -> Result<Result<T, Event>, Halt> {
        let purpose =
            format!("{} {} {}", if *against == self.parent { "confirm" } else { "add up" }, run.id, metric.name);
        let (mut benches, mut built) = ([self.bench(against)?, self.bench(&self.tree_of(Some(run)))?], false);
        for index in 1.. {
            // A coin picks who goes first, so that drift and warm caches favour neither.
            let (random, mut values) = (self.derive(&purpose, index), [0.0; 2]);
            // A whole pair counts wherever it was taken, and half of one only on the same machine.
            let half = |machine: &str, side| format!("{purpose} {index} {side} {machine}");
            let machine = book.endings(&half("", 0)).find(|machine| book.holds(&half(machine, 1))).map(String::from);
            let machine = machine.unwrap_or_else(|| self.machine().to_string());
            for side in if random & 1 == 0 { [0, 1] } else { [1, 0] } {
                let purpose = half(&machine, side);
                if !book.holds(&purpose) && !std::mem::replace(&mut built, true) {
                    for (side, bench) in benches.iter_mut().enumerate() {
                        if let Err(miss) = bench.rule_out_a_lucky_build(metric, seed(self.workshop.clock.random()))? {
                            return Ok(Err(self.give_up(run.id, metric, side, &miss)?));
                        }
                    }
                }
                match missable(book.read(purpose, || benches[side].measure(metric, seed(random))))? {
                    Ok(value) => values[side] = value,
                    Err(miss) => return Ok(Err(self.give_up(run.id, metric, side, &miss)?)),
                }
            }
            if let Some(answer) = test(Pair { parent: values[0], candidate: values[1] }) {
                return Ok(Ok(answer));
            }
        }
        Err(Halt::Needless)
    }

    pub(super) fn give_up(&self, run: RunId, metric: &Metric, side: usize, miss: &Miss) -> Result<Event> {
        let silent = |on| Verdict::new(Status::Failed, format!("the metric `{}` gave no value{on}", metric.name));
        let verdict = match side {
            // The parent's output may quote a hidden file, and a verdict reaches executors.
            0 => silent(" on the parent"),
            _ if metric.held_out => silent(""),
            _ => self.missed(metric, miss)?,
        };
        Ok(Event::RunClosed { run, verdict })
    }
}

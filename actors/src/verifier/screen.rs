//! A candidate's way through guards, gates and a first look at the metric.

use super::{Examiner, compare};
use crate::model::{
    Baseline, Event, Fault, Findings, GateResult, GateSummary, Metric, Reference, Result, Run, Screening, Status, Tree,
    Variation, Verdict, mean,
};
use crate::ports::Bench;

impl Examiner {
    pub(super) fn screen(&self, run: &Run, tree: &Tree, baseline: &Baseline) -> Result<Vec<Event>> {
        let mut findings = Findings::default();
        let verdict = self.examine(run, tree, baseline, &mut findings)?;
        let closed = verdict.map(|verdict| Event::RunClosed { run: run.id, verdict });
        Ok([Event::RunScreened { run: run.id, findings }].into_iter().chain(closed).collect())
    }

    fn examine(&self, run: &Run, tree: &Tree, baseline: &Baseline, findings: &mut Findings) -> Result<Option<Verdict>> {
        // A marked literal is the tuner's to change wherever it stands, and the tuner changes nothing else.
        let tuned = run.attempt.as_ref().is_some_and(|attempt| attempt.point.is_some());
        let own = self.gates.iter().filter(|(_, own)| *own).map(|(gate, _)| &gate.run);
        let verdicts: Vec<_> = own.chain(self.metric.iter().flat_map(Metric::verdicts)).cloned().collect();
        if !tuned && let Some(breach) = self.workshop.checks.guard(tree, &verdicts, &self.locked)? {
            return Ok(Some(Verdict::new(Status::Rejected, breach)));
        }
        let mut bench = self.bench(tree)?;
        let mut unmet = None;
        for ((gate, own), before) in self.gates.iter().zip(self.parent_results(baseline)?) {
            let after = bench.gate(gate)?;
            let summary = self.summarise(gate, *own, &after)?;
            let log = summary.log;
            findings.gates.push(summary);
            let Some(reason) = compare::regression(gate, *own, &before, &after) else { continue };
            let verdict = Verdict { status: Status::Rejected, reason, log };
            findings.broke_build = after.build_errors > before.build_errors;
            // A gate of the goal's that is merely still red is no harm done, and the others show how near it has come.
            if !*own || findings.broke_build || !compare::no_worse(gate, &before, &after) {
                return Ok(Some(unmet.unwrap_or(verdict)));
            }
            unmet.get_or_insert(verdict);
        }
        if unmet.is_some() {
            findings.shortfall = Some(findings.gates.iter().map(GateSummary::shortfall).sum());
            return Ok(unmet);
        }
        match self.metric.as_ref().zip(baseline.metric.as_ref()) {
            Some((metric, reference)) => self.first_look(metric, reference, bench.as_mut(), findings),
            None => Ok(None),
        }
    }

    fn parent_results(&self, baseline: &Baseline) -> Result<Vec<GateResult>> {
        let stored = self.workshop.artifacts.get(baseline.results)?.unwrap_or_default();
        let results =
            serde_json::from_slice::<Vec<_>>(&stored).ok().filter(|results| results.len() == self.gates.len());
        results.ok_or_else(|| Fault::internal("the parent's gate results are gone"))
    }

    fn first_look(
        &self,
        metric: &Metric,
        reference: &Reference,
        bench: &mut dyn Bench,
        findings: &mut Findings,
    ) -> Result<Option<Verdict>> {
        // Under noise the parent is measured again beside the candidate: its old values may be luck, or from a quieter hour.
        let noisy = reference.variation == Variation::Noisy;
        let mut parent = noisy.then(|| self.bench(&self.parent)).transpose()?;
        let mut pairs = Vec::new();
        for (seed, known) in self.seeds.iter().zip(&reference.values) {
            let value = match bench.measure(metric, *seed)? {
                Ok(value) => value,
                Err(miss) => return self.missed(metric, &miss).map(Some),
            };
            let afresh = parent.as_mut().map(|parent| parent.measure(metric, *seed)).transpose()?;
            pairs.push((afresh.and_then(Result::ok).unwrap_or(*known), value));
            if noisy && pairs.len() > 1 && pairs.iter().all(|pair| metric.better().gain(pair.0, pair.1) < 0.0) {
                break;
            }
        }
        let (before, value) = (mean(pairs.iter().map(|pair| pair.0)), mean(pairs.iter().map(|pair| pair.1)));
        let gain = metric.better().gain(before, value);
        findings.screening = Some(Screening { value, gain });
        let margin = if noisy { 0.0 } else { metric.margin(before) };
        if gain > 0.0 && gain >= margin {
            return Ok(None);
        }
        let [value, before] = [value, before].map(|it| metric.measure.show(it));
        let why = if gain > 0.0 { "too small a gain" } else { "no gain" };
        Ok(Some(Verdict::new(
            Status::Rejected,
            format!("{why}: {} {value}, against the parent's {before}", metric.name),
        )))
    }
}

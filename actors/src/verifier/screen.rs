//! A candidate's way through guards, gates and a first look at the metric.

use super::logbook::{Halt, Logbook, missable};
use super::{Examiner, compare, review, seed};
use crate::model::text::some_of;
use crate::model::{
    Baseline, Event, Fault, Findings, GateResult, GateSummary, GateTier, Inspection, Metric, Omission, Pair, Reference,
    Result, Run, Screening, Status, Tree, Variation, Verdict, mean,
};
use crate::ports::Bench;

/// A look that is this many of the parent's own steps behind is worth a second at once. Two such looks lose.
const FAR_BEHIND: f64 = 4.0;

impl Examiner {
    pub(super) fn screen(&self, book: &mut Logbook, run: &Run, baseline: &Baseline) -> Result<Vec<Event>, Halt> {
        let mut findings = Findings { verifier: self.verifier(), ..Findings::default() };
        let verdict = self.examine(book, run, baseline, GateTier::Quick, &mut findings)?;
        let closed = verdict.map(|verdict| Event::RunClosed { run: run.id, verdict });
        book.forget();
        Ok([Event::RunScreened { run: run.id, findings }].into_iter().chain(closed).collect())
    }

    pub(super) fn examine(
        &self,
        book: &mut Logbook,
        run: &Run,
        baseline: &Baseline,
        tier: GateTier,
        findings: &mut Findings,
    ) -> Result<Option<Verdict>, Halt> {
        // A marked literal is the tuner's to change wherever it stands, and the tuner changes nothing else.
        let (tuned, tree) = (run.is_tuned(), &self.tree_of(Some(run)));
        if let Some(attempt) = run.attempt.as_ref().filter(|_| self.screens_text && !tuned) {
            let patch = self.workshop.artifacts.text(run.candidate().map(|it| it.patch))?.unwrap_or_default();
            findings.tainted = review::addresses_a_judge(&patch, &attempt.summary);
        }
        if findings.tainted {
            let reason = "it holds text that is aimed at whoever judges it (portfolio.screen_text)";
            return Ok(Some(Verdict::new(Status::Rejected, reason)));
        }
        let own = self.gates.iter().filter(|(_, own)| *own).map(|(gate, _)| gate.command());
        let verdicts: Vec<_> = own.chain(self.metric.iter().flat_map(Metric::verdicts).cloned()).collect();
        let guard = || self.workshop.checks.guard(tree, &verdicts, &self.licence);
        let Inspection { breach, is_approvable, protected, dependencies, is_offline } =
            if tuned { Inspection::default() } else { guard()? };
        (findings.protected, findings.dependencies) = (protected, dependencies);
        // Ascender's own tests are not for its next version to change.
        if let Some(breach) = breach.as_ref().filter(|_| !is_approvable || self.workshop.rules.for_itself) {
            return Ok(Some(Verdict::new(Status::Rejected, breach)));
        }
        self.vet(baseline)?;
        let mut bench = self.bench(tree)?;
        let mut verdict = self.gate(bench.as_mut(), tree, baseline, tier, findings)?;
        if let Some(verdict) = verdict.as_mut().filter(|_| is_offline && !findings.dependencies.is_empty()) {
            let added = some_of(&findings.dependencies);
            verdict.reason +=
                &format!("; it asks for {added}, and nothing is fetched while `dependencies.registries` is empty");
        }
        if let Some(measured) = self.metric.as_ref().zip(baseline.metric.as_ref()).filter(|_| verdict.is_none()) {
            verdict = self.first_look(book, run, measured, bench.as_mut(), findings)?;
        }
        let Some(breach) = breach else { return Ok(verdict) };
        // No later candidate builds on it, and no search learns from it.
        (findings.cleared, findings.shortfall, findings.broke_build, findings.screening) = (false, None, false, None);
        Ok(Some(match verdict {
            Some(verdict) => {
                Verdict { status: Status::Rejected, reason: format!("{breach}; and {}", verdict.reason), ..verdict }
            }
            None => Verdict::new(Status::NeedsApproval, format!("{breach}, which only the owner can allow")),
        }))
    }

    /// The quick gates run again too, since they may build what the full ones need.
    pub(super) fn gate_in_full(&self, run: &Run, baseline: &Baseline) -> Result<Vec<Event>> {
        self.vet(baseline)?;
        let (tree, mut findings) = (self.tree_of(Some(run)), Findings::default());
        let verdict = self.gate(self.bench(&tree)?.as_mut(), &tree, baseline, GateTier::Full, &mut findings)?;
        let gated =
            Event::RunGated { run: run.id, gates: findings.gates, flaky: findings.flaky, cleared: findings.cleared };
        Ok([gated].into_iter().chain(verdict.map(|verdict| Event::RunClosed { run: run.id, verdict })).collect())
    }

    fn gate(
        &self,
        bench: &mut dyn Bench,
        tree: &Tree,
        baseline: &Baseline,
        tier: GateTier,
        findings: &mut Findings,
    ) -> Result<Option<Verdict>> {
        let mut unmet = None;
        for (judged @ (gate, own), before) in self.gates.iter().zip(self.parent_results(baseline)?) {
            let left_out = match gate.tier {
                _ if !gate.paths.is_empty() && !self.workshop.checks.touches(tree, &gate.paths)? => {
                    Some(Omission::Unaffected)
                }
                GateTier::Full if tier == GateTier::Quick => Some(Omission::PutOff),
                _ => None,
            };
            if left_out.is_some() {
                findings.gates.push(GateSummary { left_out, ..before.summary(gate, *own, None) });
                continue;
            }
            let (after, reason) = self.judge(bench, judged, &before, &mut findings.flaky)?;
            let summary = self.summarise(gate, *own, &after)?;
            let log = summary.log;
            findings.gates.push(summary);
            let Some(reason) = reason else { continue };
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
        findings.cleared = true;
        Ok(None)
    }

    pub(super) fn parent_results(&self, baseline: &Baseline) -> Result<Vec<GateResult>> {
        let stored = self.workshop.artifacts.get(baseline.results)?.unwrap_or_default();
        let results =
            serde_json::from_slice::<Vec<_>>(&stored).ok().filter(|results| results.len() == self.gates.len());
        results.ok_or_else(|| Fault::internal("the parent's gate results are gone"))
    }

    fn first_look(
        &self,
        book: &mut Logbook,
        run: &Run,
        (metric, reference): (&Metric, &Reference),
        bench: &mut dyn Bench,
        findings: &mut Findings,
    ) -> Result<Option<Verdict>, Halt> {
        // Under noise the parent is measured again beside the candidate: its old values may be luck, or from a quieter hour.
        let noisy = reference.variation == Variation::Noisy;
        let mut parent = noisy.then(|| self.bench(&self.parent)).transpose()?;
        let step = reference.values.iter().map(|value| 2.0 * (value - reference.value()).abs()).fold(0.0, f64::max);
        let is_far_behind = |pair: &Pair| metric.better().gain(pair.parent, pair.candidate) < -FAR_BEHIND * step;
        let mut pairs = Vec::new();
        for (index, known) in (0..).zip(&reference.values) {
            let (seed, purpose) = (seed(self.derive("screen", index)), |side| {
                format!("screen {} {index} {side} {}", run.id, self.machine())
            });
            let candidate = match missable(book.read(purpose(1), || bench.measure(metric, seed)))? {
                Ok(value) => value,
                Err(miss) => return Ok(Some(self.missed(metric, &miss)?)),
            };
            let afresh = parent.as_mut().map(|it| missable(book.read(purpose(0), || it.measure(metric, seed))));
            pairs.push(Pair { parent: afresh.transpose()?.and_then(Result::ok).unwrap_or(*known), candidate });
            if noisy && !pairs.iter().all(is_far_behind) {
                break;
            }
        }
        let screening = Screening { promising: !noisy, ..Screening::of(pairs, metric.better()) };
        let loses = match noisy {
            true => screening.pairs.iter().all(is_far_behind),
            false => screening.gain <= 0.0 || screening.gain < metric.margin(reference.value()),
        };
        findings.diagnostics = self.workshop.keep_log(&bench.diagnostics())?;
        let verdict = loses.then(|| behind(metric, &screening, Some(findings)));
        findings.screening = Some(screening);
        Ok(verdict)
    }
}

pub(super) fn behind(metric: &Metric, screening: &Screening, findings: Option<&Findings>) -> Verdict {
    let before = mean(screening.pairs.iter().map(|pair| pair.parent));
    let why = match screening.gain {
        ..=0.0 => "no gain",
        gain if gain < metric.margin(before) => "too small a gain",
        _ => "no gain that stands out from the noise",
    };
    let [value, before] = [screening.value, before].map(|it| metric.measure.show(it));
    let reason = format!("{why}: {} {value}, against the parent's {before}", metric.name);
    Verdict { status: Status::Rejected, reason, log: findings.and_then(|findings| findings.diagnostics) }
}

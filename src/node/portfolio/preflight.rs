//! Everything that would stop a generation, found out before any call is paid for.

use std::time::{Duration, Instant};

use ascender_actors::model::text::{counted, headline};
use ascender_actors::model::{Code, Fault, GoalSpec, PortfolioMode, Result, Stage, State, Variation};
use ascender_actors::ports::{Checks, Clock};
use ascender_actors::{obstacle, unmeasurable};

use super::size;
use crate::executors::{MARKER, probe};
use crate::node::Node;
use crate::node::job::is_frozen_otherwise;
use crate::node::lineup::Lineup;
use crate::node::reply::{Diagnosis, Finding, Level};
use crate::node::request::Entry;
use crate::node::session::{SystemClock, runtime};
use crate::settings::Settings;

impl Node {
    pub(super) fn preflight(&self, entry: &Entry) -> Result<Diagnosis> {
        let (settings, state) = (self.settings_for_work()?, self.state()?);
        let (spec, known) = self.subject(&state, &settings, entry)?;
        let (size, lineup) = (size(entry, known), self.lineup(&state, entry.contest.means.selection(&spec)?)?);
        let seals = self.verify_seals()?;
        let mut findings = vec![finding("ledger", Ok(format!("{} intact", counted(seals.ledger.events, "event"))))];
        findings.push(finding(
            "policy",
            match settings.portfolio.mode {
                PortfolioMode::Off => {
                    Err(Fault::new(Code::Reserved, "the portfolio is off", "run `ascender portfolio policy adaptive`"))
                }
                _ => Ok(format!("{} in each generation", counted(size, "candidate"))),
            },
        ));
        if known.is_some_and(|pursuit| is_frozen_otherwise(&pursuit.job, &settings)) {
            let fault = Fault::new(
                Code::OutOfOrder,
                "an unfinished job keeps other [portfolio] settings",
                "`ascender portfolio stop` ends it",
            );
            findings.push(Finding { level: Level::Limited, ..finding("rules", Err(fault)) });
        }
        findings.extend(self.check_executors(&state, &lineup, size)?);
        if let Err(fault) = self.try_parent(&state, &settings, &spec, size, &mut findings) {
            findings.push(finding("parent", Err(fault)));
        }
        Ok(Diagnosis { findings })
    }

    fn check_executors(&self, state: &State, lineup: &Lineup, size: u32) -> Result<Vec<Finding>> {
        let (roster, runtime, now) = (lineup.roster.read(), runtime()?, SystemClock.now());
        let (executors, mut findings) = (lineup.executors.read(), Vec::new());
        for (executor, route) in
            executors.iter().zip(&roster.routes).filter(|(_, it)| it.priorities.contains_key(&Stage::Mutation))
        {
            let ready = match route.charged || self.repository.mentions(None, MARKER) {
                true => runtime
                    .block_on(probe(executor, &Default::default()))
                    .and_then(|_| state.spend.admits(route, &roster.budget, now)),
                false => Err(Fault::new(
                    Code::NoExecutor,
                    "no literal is marked for it",
                    format!("mark one with `{MARKER} 0.0..1.0`"),
                )),
            };
            findings.push(finding(&format!("executor {}", route.id), ready.map(|()| "ready".into())));
        }
        // One is enough.
        if findings.iter().any(|finding| finding.level == Level::Ok) {
            findings.iter_mut().filter(|it| it.level == Level::Broken).for_each(|it| it.level = Level::Limited);
        } else if findings.is_empty() {
            findings.push(finding(
                "executors",
                Err(Fault::new(Code::NoExecutor, "none can change files", "see `ascender help executor attach`")),
            ));
        }
        if roster.routes.iter().any(|route| route.charged) {
            let (left, setting) = state.spend.usage(None, now).calls_left(&roster.budget);
            let detail =
                format!("budget.{setting} has room for {}", counted(left / u64::from(size), "whole generation"));
            findings.push(Finding {
                level: if left < size.into() { Level::Limited } else { Level::Ok },
                ..finding("caps", Ok(detail))
            });
        }
        Ok(findings)
    }

    fn try_parent(
        &self,
        state: &State,
        settings: &Settings,
        spec: &GoalSpec,
        size: u32,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let (machinery, rules) = (self.machinery(settings)?, settings.rules());
        findings.push(finding("sandbox", Ok(machinery.runner.sandbox().tier().to_string())));
        let (tree, gates) = (self.next_parent(&machinery, state)?, rules.gates_for(&spec.gates));
        let open = || machinery.checks.bench(&tree, gates.iter().map(|(gate, _)| gate.clone()).collect());
        let mut bench = open()?;
        for (gate, own) in &gates {
            let result = bench.gate(gate)?;
            let outcome = obstacle(gate, *own, &result).map_or(Ok(result.summary(gate, *own, None).to_string()), Err);
            findings.push(finding(&format!("gate {}", headline(&gate.name, 40)), outcome));
        }
        let Some(primary) = &spec.metric else { return Ok(()) };
        let seed = (SystemClock.random() >> 33) as u32;
        for metric in [primary].into_iter().chain(rules.guardrails_for(primary)) {
            let (role, mut bench) = match metric == primary {
                true => ("metric", std::mem::replace(&mut bench, open()?)),
                false => ("guardrail", open()?),
            };
            // The first run builds, so the second is the one to time.
            let (first, start) = (bench.measure(metric, seed)?, Instant::now());
            let values = first.map_or_else(
                |miss| Ok(Err(miss)),
                |first| bench.measure(metric, seed).map(|it| it.map(|again| (first, again))),
            )?;
            let (each, span) = (start.elapsed(), |it: Duration| {
                humantime::format_duration(Duration::from_secs(it.as_secs_f64().ceil() as u64))
            });
            let describe = |(first, again): (f64, f64)| {
                let variation = if first == again { Variation::Constant } else { Variation::Noisy };
                let generation = span(each * variation.usual_evaluations(size));
                let estimate = if metric == primary {
                    format!("; about {generation} of measuring for each generation")
                } else {
                    String::new()
                };
                format!(
                    "{} then {}, in {:.2} s{estimate}",
                    metric.measure.show(first),
                    metric.measure.show(again),
                    each.as_secs_f64()
                )
            };
            findings.push(finding(
                &format!("{role} {}", metric.name),
                values.map(describe).map_err(|miss| unmeasurable(metric, &miss)),
            ));
        }
        Ok(())
    }
}

fn finding(subject: &str, outcome: Result<String>) -> Finding {
    match outcome {
        Ok(detail) => Finding { subject: subject.into(), level: Level::Ok, detail, cure: None },
        Err(fault) => {
            Finding { subject: subject.into(), level: Level::Broken, detail: fault.message, cure: Some(fault.hint) }
        }
    }
}

//! Plans and opens each generation, nominates its best candidate, and closes it.

mod archive;
mod by_hand;
mod contest;
mod counsel;
mod roles;
mod selection;
mod turns;

use std::sync::Arc;

use crate::actor::{Core, Step, Task};
use crate::model::{Cohort, Digest, Event, Handling, Input, Phase, Purpose, Run, State, Status, Time, Verdict};
use crate::ports::Workshop;
use archive::Revision;
use counsel::Counsel;
pub use selection::standings;

/// With no workshop it only takes inputs.
pub struct PortfolioCore(pub Option<Arc<Workshop>>);

/// Takes the losers into the archive, sweeps the rest, then closes the generation.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Close;

impl Core for PortfolioCore {
    const NAME: &'static str = "portfolio";
    type Effect = Close;

    fn step(&self, state: &State, under_way: &[Close], now: Time) -> Step<Close> {
        if !under_way.is_empty() {
            return Step::idle();
        }
        if let Some((id, Input::Portfolio(control))) = state.inputs.first_key_value() {
            return Step::record(Event::handled(id, by_hand::carry_out(state, control.clone(), now)));
        }
        let Some(((pursuit, line), workshop)) = state.settled().zip(self.0.as_ref()) else { return Step::idle() };
        let (job, counsel) = (&pursuit.job, Counsel { state, roster: &workshop.roster.read(), now });
        if let Some(events) = counsel.hear(pursuit) {
            return Step::record(events);
        }
        if state.is_asking() || state.answer(Purpose::Plan(pursuit.goal.id)).is_some() {
            return Step::idle();
        }
        let Some(cohort) = &job.cohort else {
            let ready =
                pursuit.wants_more() && job.held.is_none() && state.baseline().is_some() && !state.met_without_work();
            let next = if pursuit.goal.spec.metric.is_some() { contest::next } else { turns::next };
            return Step::record(
                ready.then(|| roles::obstacle(&counsel, pursuit).unwrap_or_else(|| next(&counsel, pursuit, line))),
            );
        };
        if let Some(winner) = cohort.winner().filter(|_| cohort.live().next().is_some()) {
            let why = if matches!(job.charter.by_hand, Some(Handling::Select(Some(_)))) {
                "was selected"
            } else {
                "looked better"
            };
            let verdict = Verdict::new(Status::Rejected, format!("{} {why}, and was accepted", winner.id));
            return Step::record(close_all(cohort, verdict));
        }
        if cohort.winner().is_none() && !cohort.stands_on(line, job) {
            let verdict = Verdict::new(Status::Interrupted, "the branch or the settings changed before it was judged");
            return Step::record(close_all(cohort, verdict).chain([Event::GenerationClosed { counted: false }]));
        }
        let stoppable = |run: &&Run| (Phase::Frozen..=Phase::Nominated).contains(&run.phase) && cohort.is_stopped(run);
        if let Some(run) = cohort.live().find(stoppable) {
            return Step::record([Event::RunClosed { run: run.id, verdict: Verdict::stopped() }]);
        }
        if cohort.is_over(job) {
            // A sweep would take the results of a parent that is still being checked.
            let is_checking = cohort.winner().is_none() && state.baseline().is_none();
            return if cohort.awaits_the_agora() || is_checking { Step::idle() } else { Step::start(Close) };
        }
        Step::record(
            state
                .active()
                .into_iter()
                .flat_map(|active| roles::next(&counsel, active).or_else(|| selection::next(&counsel, active))),
        )
    }

    fn prepare(&self, Close: &Close, state: &State) -> Option<Task> {
        let (pursuit, line) = state.settled()?;
        let counted = pursuit.job.cohort.as_ref()?.runs.iter().any(Run::counts);
        let (workshop, revision, mut keep) = (self.0.clone()?, Revision::of(pursuit, line), still_needed(state));
        Some(Box::new(move || {
            let revised = revision.map(|revision| revision.make(&workshop)).transpose()?.flatten();
            keep.extend(revised.iter().flat_map(|(_, archive)| archive).flat_map(archive::artifacts));
            workshop.artifacts.sweep(&keep)?;
            let revised = revised.map(|(tip, archive)| Event::ArchiveRevised { tip, archive });
            Ok(revised.into_iter().chain([Event::GenerationClosed { counted }]).collect())
        }))
    }
}

fn close_all(cohort: &Cohort, verdict: Verdict) -> impl Iterator<Item = Event> {
    cohort.live().map(move |run| Event::RunClosed { run: run.id, verdict: verdict.clone() })
}

/// Candidates that wait for an interrupted job to resume, parents, and what the next generation is compared with.
fn still_needed(state: &State) -> Vec<Digest> {
    let cohorts = state.pursuits.values().filter_map(|pursuit| pursuit.job.cohort.as_ref());
    let waiting = cohorts.clone().flat_map(Cohort::live).flat_map(Run::artifacts);
    let climbs = state.pursuits.values().map(|pursuit| &pursuit.job.climb);
    let footholds = climbs.flat_map(|climb| [climb.best.map(|best| best.0), climb.broken]).flatten();
    let parents = state.pursuits.values().flat_map(|pursuit| &pursuit.search.archive).flat_map(archive::artifacts);
    let starts = cohorts.clone().flat_map(Cohort::variants).filter_map(|variant| variant.start);
    // Any generation that has yet to close may hold the next one.
    let closing =
        cohorts.flat_map(|cohort| &cohort.runs).filter_map(Run::candidate).flat_map(|it| [it.digest, it.patch]);
    let baseline = state
        .baseline()
        .into_iter()
        .flat_map(|it| [Some(it.results), Some(it.conditions), it.metric.as_ref().and_then(|it| it.diagnostics)]);
    let submitted = state.submissions.values().flat_map(|it| [it.edits, it.originals]);
    waiting
        .chain(submitted)
        .chain(footholds)
        .chain(parents)
        .chain(starts)
        .chain(closing)
        .chain(baseline.flatten())
        .collect()
}

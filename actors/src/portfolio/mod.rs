//! Opens each generation, nominates its best candidate, and closes it.

mod turns;

use std::sync::Arc;

use crate::actor::{Core, Step, Task};
use crate::model::{Active, Cohort, Digest, Event, Phase, Purpose, Run, State, Status, Time, Verdict};
use crate::ports::Workshop;
use turns::Counsel;

pub struct PortfolioCore(pub Arc<Workshop>);

/// Sweeps what lost, then closes the generation.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Close;

impl Core for PortfolioCore {
    const NAME: &'static str = "portfolio";
    type Effect = Close;

    fn step(&self, state: &State, under_way: &[Close], now: Time) -> Step<Close> {
        let Some((pursuit, line)) = state.settled().filter(|_| under_way.is_empty()) else { return Step::idle() };
        let (job, counsel) = (&pursuit.job, Counsel { state, roster: &self.0.roster.read(), now });
        if let Some(events) = counsel.hear(pursuit) {
            return Step::record(events);
        }
        if state.is_asking() || state.answer(Purpose::Plan(pursuit.goal.id)).is_some() {
            return Step::idle();
        }
        let Some(cohort) = &job.cohort else {
            let ready =
                pursuit.wants_more() && job.held.is_none() && state.baseline().is_some() && !state.met_without_work();
            return Step::record(ready.then(|| counsel.next(pursuit, line)));
        };
        if let Some(winner) = cohort.winner() {
            let verdict = Verdict::new(Status::Rejected, format!("{} looked better, and was accepted", winner.id));
            return Step::record(close_all(cohort, verdict)).then(Close);
        }
        if !cohort.stands_on(line, job) {
            let verdict = Verdict::new(Status::Interrupted, "the branch or the settings changed before it was judged");
            return Step::record(close_all(cohort, verdict).chain([Event::GenerationClosed { counted: false }]));
        }
        state.active().map_or_else(Step::idle, |active| select(active, &counsel))
    }

    fn prepare(&self, Close: &Close, state: &State) -> Option<Task> {
        let cohort = state.pursuit()?.job.cohort.as_ref()?;
        let counted = cohort.runs.iter().any(Run::counts);
        let (workshop, keep) = (self.0.clone(), still_needed(state));
        Some(Box::new(move || workshop.artifacts.sweep(&keep).map(|()| vec![Event::GenerationClosed { counted }])))
    }
}

/// Nominees go one at a time, best first, until one is confirmed or none is left.
fn select(active @ Active { pursuit, cohort, .. }: Active, counsel: &Counsel) -> Step<Close> {
    let more_coming = pursuit.job.held.is_none() && cohort.vacancy().is_some();
    if more_coming || cohort.live().any(|run| run.phase != Phase::Screened) {
        return Step::idle();
    }
    let gain = |run: &Run| run.screening().map_or(0.0, |screening| screening.gain);
    match cohort.live().min_by(|a, b| gain(b).total_cmp(&gain(a)).then(a.number.cmp(&b.number))) {
        Some(best) => Step::record([counsel.judge(active, best).unwrap_or(Event::RunNominated { run: best.id })]),
        None => Step::start(Close),
    }
}

fn close_all(cohort: &Cohort, verdict: Verdict) -> impl Iterator<Item = Event> {
    cohort.live().map(move |run| Event::RunClosed { run: run.id, verdict: verdict.clone() })
}

/// Candidates that wait for an interrupted job to resume, and what the next generation is compared with.
fn still_needed(state: &State) -> Vec<Digest> {
    let cohorts = state.pursuits.values().filter_map(|pursuit| pursuit.job.cohort.as_ref());
    let waiting = cohorts.clone().flat_map(Cohort::live).flat_map(Run::artifacts);
    let climbs = state.pursuits.values().map(|pursuit| &pursuit.job.climb);
    let footholds = climbs.flat_map(|climb| [climb.best.map(|best| best.0), climb.broken]).flatten();
    // Any generation that has yet to close may hold the next one.
    let closing = cohorts.flat_map(|cohort| &cohort.runs).filter_map(Run::candidate).map(|it| it.digest);
    waiting.chain(footholds).chain(closing).chain(state.baseline().map(|baseline| baseline.results)).collect()
}

//! Takes each candidate through guards, gates and metrics. It establishes facts and never accepts.

mod baseline;
mod compare;
mod confirm;
mod screen;
mod sequential;

use std::sync::Arc;

use crate::actor::{Core, Step, Task};
use crate::model::{
    Active, Event, Gate, GateResult, GateSummary, GoalId, Health, Job, Metric, Phase, Pursuit, Result, Run, RunId,
    State, Status, Time, Tree, Verdict,
};
use crate::ports::{Bench, Miss, Workshop};

/// How many seeds a first look at a varying metric takes.
const SCREENING_SEEDS: u32 = 3;

pub struct VerifierCore(pub Arc<Workshop>);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Effect {
    /// For the job that had this turn, which can be called off meanwhile.
    CheckParent(Option<GoalId>, u64),
    Screen(RunId),
    Confirm(RunId),
}

impl Core for VerifierCore {
    const NAME: &'static str = "verifier";
    type Effect = Effect;

    fn step(&self, state: &State, under_way: &[Effect], _: Time) -> Step<Effect> {
        let Some(Active { pursuit, cohort, .. }) = state.active() else {
            return if needs_baseline(state) && under_way.is_empty() {
                Step::start(Effect::CheckParent(state.focus, state.jobs_started))
            } else {
                Step::idle()
            };
        };
        let mut step = Step::idle();
        let mut screening: Vec<_> = cohort
            .live()
            .filter(|run| run.phase > Phase::Frozen || under_way.contains(&Effect::Screen(run.id)))
            .collect();
        for run in cohort.in_phase(Phase::Frozen).filter(|run| !under_way.contains(&Effect::Screen(run.id))) {
            if let Some(verdict) = shared_verdict(run, &pursuit.job, &screening) {
                step.events.push(Event::RunClosed { run: run.id, verdict });
            } else if under_way.len() + step.effects.len() < pursuit.job.charter.effort.jobs as usize {
                step.effects.push(Effect::Screen(run.id));
                screening.push(run);
            }
        }
        // Each attempt is charged before it starts, so a restart is no free second chance.
        if let Some(run) = cohort.in_phase(Phase::Nominated).find(|run| !under_way.contains(&Effect::Confirm(run.id))) {
            step.events.push(Event::ConfirmationStarted { run: run.id });
            step.effects.push(Effect::Confirm(run.id));
        }
        step
    }

    fn prepare(&self, effect: &Effect, state: &State) -> Option<Task> {
        let (pursuit, line) = state.settled()?;
        let examiner = Examiner::new(self.0.clone(), pursuit, line.tree(), state.locked_for(pursuit));
        Some(match effect {
            Effect::CheckParent(..) => {
                let suspects = line.carried().filter(|_| line.health == Health::Ungated).cloned().collect::<Vec<_>>();
                let needed = pursuit.wants_more() || pursuit.met_earlier() || pursuit.job.cohort.is_some();
                Box::new(move || examiner.check_parent(&suspects, needed))
            }
            Effect::Screen(run) => {
                let (run, baseline) = (state.run(*run)?.clone(), state.baseline()?.clone());
                let tree = line.tree().with(run.candidate()?.digest);
                Box::new(move || examiner.screen(&run, &tree, &baseline))
            }
            Effect::Confirm(run) => {
                let (run, tree) = (*run, line.tree().with(state.run(*run)?.candidate()?.digest));
                let (metric, reference) = (examiner.metric.clone()?, state.baseline()?.metric.clone()?);
                let error_rate = sequential::error_share(pursuit.confirmations);
                Box::new(move || examiner.confirm(run, &tree, &metric, &reference, error_rate).map(|event| vec![event]))
            }
        })
    }

    fn still_applies(&self, effect: &Effect, state: &State) -> bool {
        let Effect::CheckParent(goal, turn) = effect else { return true };
        state.pursuit().is_some() && (state.focus, state.jobs_started) == (*goal, *turn)
    }
}

fn needs_baseline(state: &State) -> bool {
    let Some((pursuit, line)) = state.settled().filter(|_| state.baseline().is_none()) else { return false };
    let job = &pursuit.job;
    let wanted = match &job.cohort {
        Some(cohort) => cohort.stands_on(line, job),
        None => pursuit.wants_more() || pursuit.met_earlier() || line.health == Health::Ungated || state.wants_health(),
    };
    wanted && job.held.is_none()
}

/// Identical trees share one result.
fn shared_verdict(run: &Run, job: &Job, screening: &[&Run]) -> Option<Verdict> {
    let digest = run.candidate()?.digest;
    if let Some(judged) = job.judged.iter().find(|judged| judged.candidate == digest) {
        let reason = format!("the same as {}: {}", judged.run, judged.verdict.reason);
        return Some(Verdict { reason, ..judged.verdict.clone() });
    }
    let twin = screening.iter().find(|other| other.candidate().is_some_and(|it| it.digest == digest))?;
    Some(Verdict::new(Status::Rejected, format!("the same as {}, which is judged in its place", twin.id)))
}

/// What every check of one goal on one parent has in common.
struct Examiner {
    workshop: Arc<Workshop>,
    parent: Tree,
    /// Each with whether it is the goal's own.
    gates: Vec<(Gate, bool)>,
    /// A gate that an executor wrote, and that has yet to be seen to fail.
    untried: Option<Gate>,
    locked: Vec<String>,
    metric: Option<Metric>,
    /// The same for all of a goal's candidates, so that their values can be compared. Confirmation draws its own.
    seeds: Vec<u32>,
}

impl Examiner {
    fn new(workshop: Arc<Workshop>, pursuit: &Pursuit, parent: Tree, locked: Vec<String>) -> Self {
        let spec = &pursuit.goal.spec;
        let seeds = (0..SCREENING_SEEDS).map(|index| seed(pursuit.derive("screen", index))).collect();
        let untried =
            pursuit.written_gate.as_ref().filter(|written| !written.shown_to_fail).map(|written| written.gate.clone());
        Self {
            gates: workshop.rules.gates_for(&pursuit.own_gates()),
            untried,
            locked,
            metric: spec.metric.clone(),
            seeds,
            parent,
            workshop,
        }
    }

    fn bench(&self, tree: &Tree) -> Result<Box<dyn Bench + '_>> {
        self.workshop.checks.bench(tree, self.gates.iter().map(|(gate, _)| gate.clone()).collect())
    }

    fn summarise(&self, gate: &Gate, own: bool, result: &GateResult) -> Result<GateSummary> {
        let log = if gate.hidden { None } else { self.workshop.keep_log(&result.output)? };
        Ok(result.summary(gate, own, log))
    }

    fn missed(&self, metric: &Metric, miss: &Miss) -> Result<Verdict> {
        let reason = format!("the metric `{}` {}", metric.name, miss.how);
        Ok(Verdict { status: Status::Failed, reason, log: self.workshop.keep_log(&miss.output)? })
    }
}

/// 31 bits fit every language's plainest integer and every library's seed.
fn seed(random: u64) -> u32 {
    (random >> 33) as u32
}

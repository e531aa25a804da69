//! The next turn on a goal that has no metric.

use super::counsel::Counsel;
use crate::model::{
    Approach, Code, Decision, Event, Fault, Line, Purpose, Pursuit, Question, Stage, Status, Tactic, Variant,
};

/// Turns without progress after which each rung is climbed.
const WIDEN_AFTER: u32 = 2;
const CRITIC_AFTER: u32 = 3;
const STRONGER_AFTER: u32 = 4;
const WIDE: u32 = 3;

/// A question that should be answered first, or else the turn.
pub fn next(counsel: &Counsel, pursuit @ Pursuit { goal, job, .. }: &Pursuit, line: &Line) -> Event {
    let (effort, climb, may_split) = (job.charter.effort, &job.climb, counsel.state.may_split(pursuit));
    let wants_plan = goal.spec.gates.is_empty() || (may_split && pursuit.failure.is_some());
    if effort.plans && !pursuit.planned && wants_plan && counsel.can_serve(pursuit, Stage::Planning) {
        return Question::ask(Purpose::Plan(goal.id), Stage::Planning, plan_request(pursuit, may_split), line.tree());
    }
    // No turn could change this, so none is paid for.
    let unchecked = counsel.state.baseline().is_some_and(|baseline| !baseline.falls_short());
    if let Some(decision) = counsel.roster.policy.authority.withholds(unchecked.then_some(Decision::UncheckedChanges)) {
        let message = format!("no gate of its own fails now, and the decision `{decision}` is reserved to the owner");
        return Event::JobHeld { fault: Fault::new(Code::Reserved, message, "give the goal a gate that fails now") };
    }
    let stalled = if effort.escalates { climb.stalled } else { 0 };
    // More of the same is no cure for an executor that gives nothing to judge.
    let rejections = if job.tally.contains_key(&Status::Rejected) { stalled } else { 0 };
    let best = climb.best.map(|(candidate, _)| candidate);
    if rejections >= CRITIC_AFTER && climb.critique.is_none() && counsel.can_serve(pursuit, Stage::Evaluation) {
        let tree = best.map_or(line.tree(), |best| line.tree().with(best));
        return Question::ask(Purpose::Critique(goal.id), Stage::Evaluation, critique_request(pursuit), tree);
    }
    let (size, approach, start) = match climb.broken.filter(|_| effort.escalates) {
        Some(broken) => (1, Approach::Repair, Some(broken)),
        None if rejections >= WIDEN_AFTER => (effort.candidates.max(WIDE), Approach::Refine, best),
        None => (effort.candidates, Approach::Refine, best),
    };
    let outdo = climb.last_executor.clone().filter(|_| stalled >= STRONGER_AFTER && approach != Approach::Repair);
    let variant = Variant { approach, start, lessons: counsel.state.lessons_for(goal.id), ..Variant::default() };
    let variants = counsel.enrol(vec![variant; size.min(job.calls_left().unwrap_or(size)) as usize]);
    Event::GenerationOpened { parent: line.tip.clone(), tactic: Tactic { variants, outdo, ..Tactic::default() } }
}

fn plan_request(Pursuit { goal, .. }: &Pursuit, may_split: bool) -> String {
    let measure =
        goal.terms.success_measure.as_ref().map(|measure| format!("\n\nIt is met when: {measure}")).unwrap_or_default();
    let steps = if may_split { "Give one step, unless the goal is too big for one change." } else { "Give one step." };
    let gate = if goal.spec.gates.is_empty() {
        "Write a gate for the whole goal; it is frozen before the work starts."
    } else {
        "Leave the gate empty."
    };
    format!("{}{measure}\n\n{steps} {gate}", goal.spec.text)
}

fn critique_request(Pursuit { goal, setbacks, .. }: &Pursuit) -> String {
    let failures: String = setbacks.iter().map(|setback| format!("- {}\n", setback.verdict.reason)).collect();
    format!(
        "The statement: this goal is met: {}\n\nAttempts at it keep failing:\n{failures}\nIn your summary, say what they are \
         getting wrong and what to try instead.",
        goal.spec.text
    )
}

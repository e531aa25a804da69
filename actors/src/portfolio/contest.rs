//! The next generation on a goal that has a metric: where each variant starts, and what it is to try.

use std::fmt::Write;

use super::counsel::Counsel;
use crate::model::{
    Approach, Code, Direction, Elite, Event, Fault, Handling, Job, Line, PortfolioMode, Purpose, Pursuit, Question,
    Round, Search, Stage, Tactic, Variant, Variation,
};
use crate::verifier::starved;

/// Generations without a gain after which some variants start from the archive, and some leave the beaten track.
const BRANCH_AFTER: [u32; 2] = [4, 1];
const PIVOT_AFTER: u32 = 2;
const MOST_DECISIONS: usize = 4;

/// Where no planner answers, these keep a generation's variants apart.
const ANGLES: [&str; 10] = [
    "Find what limits the metric most just now, and change that alone.",
    "Use a better algorithm or method for the main step.",
    "Change how the data is represented or prepared.",
    "Take away work, or parts, that do not earn their place.",
    "Choose better values for the constants and thresholds.",
    "Treat the commonest case specially.",
    "Reuse results, or compute them earlier or later.",
    "Find the inputs on which it does worst, and do better on those.",
    "Change the order of the steps, or do several of them at once.",
    "Borrow a technique that is standard for this kind of problem, and that is missing here.",
];

/// A question that should be answered first, or else the generation.
pub fn next(counsel: &Counsel, pursuit @ Pursuit { goal, job, search, .. }: &Pursuit, line: &Line) -> Event {
    let portfolio = &job.charter.portfolio;
    if counsel.roster.policy.portfolio.mode == PortfolioMode::Off {
        let hint = "`ascender portfolio policy adaptive` turns it on";
        return Event::JobHeld {
            fault: Fault::new(Code::Reserved, "the portfolio is off, so no generation is opened", hint),
        };
    }
    let combines = pursuit.wants_to_combine() && search.tip.as_ref() == Some(&line.tip);
    let size = job.charter.effort.candidates.min(job.calls_left().unwrap_or(u32::MAX));
    if job
        .evaluations_left()
        .is_some_and(|left| left < fewest_evaluations(counsel, pursuit, if combines { 1 } else { size }))
    {
        return Event::JobHeld { fault: starved(job.charter.effort.evaluations.unwrap_or_default()) };
    }
    let open = |kind, allowance, variants: Vec<_>| Event::GenerationOpened {
        parent: line.tip.clone(),
        tactic: Tactic { kind, variants: counsel.enrol(variants), allowance, outdo: None },
    };
    if combines {
        return open(Round::Combining, None, search.combinable().map(|elite| from(elite, Approach::Combine)).collect());
    }

    let (kind, allowance, given) = match &job.charter.by_hand {
        Some(Handling::Create { hypotheses, allowance }) => (Round::ByHand, *allowance, &hypotheses[..]),
        _ => (Round::Ordinary, portfolio.allowance(), &[][..]),
    };
    // The tuner reads no hypothesis, and keeps its own memory.
    let reads = counsel.can_serve(pursuit, Stage::Mutation);
    let plans = reads && size > 1 && given.is_empty() && job.planning.hypotheses.is_empty();
    if plans && has_calls_to_plan(counsel, job, size) && counsel.can_serve(pursuit, Stage::Planning) {
        return Question::ask(
            Purpose::Approaches(goal.id),
            Stage::Planning,
            request(counsel, pursuit, size),
            line.tree(),
        );
    }
    let mut variants =
        match reads && portfolio.learning && kind == Round::Ordinary && search.tip.as_ref() == Some(&line.tip) {
            true => places(search, size),
            false => vec![Variant { parent: search.leader, ..Variant::default() }; size as usize],
        };
    let angles =
        (job.generations as usize * size as usize..).zip(0..).map(|(turn, place)| match place / ANGLES.len() {
            0 => ANGLES[turn % ANGLES.len()].to_owned(),
            round => format!("{} Take your idea number {} for that.", ANGLES[turn % ANGLES.len()], round + 1),
        });
    let angles = angles.take(if reads && size > 1 { size as usize } else { 0 });
    let mut hypotheses = given.iter().chain(&job.planning.hypotheses).cloned().chain(angles);
    for variant in variants.iter_mut().filter(|_| reads || kind == Round::ByHand) {
        variant.hypothesis = hypotheses.next();
        variant.lessons = counsel.state.lessons_for(goal.id);
        // By hand, a child inherits only what it is spawned with.
        if kind == Round::Ordinary {
            variant.decisions = counsel.state.agora.bequests(variant.parent).take(MOST_DECISIONS).collect();
        }
    }
    open(kind, Some(allowance), variants)
}

/// The longer the stall, the more places go elsewhere than the leader. It always keeps one, or every other turn.
fn places(search: &Search, size: u32) -> Vec<Variant> {
    let mut parents: Vec<_> = search.archive.iter().collect();
    parents.sort_by(|a, b| a.children.cmp(&b.children).then(b.gain.total_cmp(&a.gain)));
    let mut parents = parents.into_iter().cycle();
    let leading = |approach| Variant { approach, parent: search.leader, ..Variant::default() };
    let first = if size == 1 { search.stalled.saturating_sub(1) } else { 0 };
    let place = |index: u32| match index % 4 {
        1 if search.stalled >= PIVOT_AFTER => leading(Approach::Pivot),
        place @ (2 | 3) if search.stalled >= BRANCH_AFTER[place as usize - 2] => {
            parents.next().map_or(leading(Approach::Refine), |it| from(it, Approach::Branch))
        }
        _ => leading(Approach::Refine),
    };
    // A cohort too small for every approach takes them in turn.
    let index = |place| if place == 0 { first } else { place + (4u32.saturating_sub(size)) * (search.stalled % 2) };
    (0..size).map(index).map(place).collect()
}

pub fn from(elite: &Elite, approach: Approach) -> Variant {
    Variant { approach, parent: Some(elite.variant), start: Some(elite.candidate.digest), ..Variant::default() }
}

/// A plan is no use without the calls to carry it out.
fn has_calls_to_plan(counsel: &Counsel, job: &Job, size: u32) -> bool {
    let left = counsel.state.spend.usage(None, counsel.now).calls_left(&counsel.roster.budget).0;
    job.planning.calls < job.charter.portfolio.planner_calls
        && left.min(job.calls_left().map_or(u64::MAX, u64::from)) > u64::from(size)
}

/// For a first look at each candidate, and the shortest confirmation.
fn fewest_evaluations(counsel: &Counsel, Pursuit { goal, .. }: &Pursuit, size: u32) -> u32 {
    match counsel.state.baseline().and_then(|baseline| Some(baseline.metric.as_ref()?.variation)) {
        _ if goal.spec.metric.as_ref().is_some_and(|metric| metric.exact) => size + 2 * 2,
        variation => variation.unwrap_or(Variation::Noisy).usual_evaluations(size),
    }
}

fn request(counsel: &Counsel, Pursuit { goal, search, job, .. }: &Pursuit, size: u32) -> String {
    let mut text =
        format!("{}\n\nGive {size} approaches. Each goes to another agent, and they compete.\n", goal.spec.text);
    let reference = counsel.state.baseline().and_then(|baseline| baseline.metric.as_ref());
    if let Some((metric, reference)) = goal.spec.metric.as_ref().zip(reference) {
        let way = if metric.better() == Direction::Max { "raise" } else { "lower" };
        let now = metric.measure.show(reference.value());
        _ = writeln!(text, "They must {way} `{}`, now {now}, which is measured on: {}", metric.name, metric.run);
    }
    if job.charter.portfolio.learning {
        if search.stalled >= PIVOT_AFTER {
            text += "Small steps have stopped paying, so let at least half be of another kind than anything below.\n";
        }
        text += &search.history();
    }
    text
}

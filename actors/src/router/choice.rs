//! Which executor takes the next call.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::leases;
use crate::model::text::some_of;
use crate::model::{Code, ExecutorId, Fault, Roster, Route, Stage, Standing, State, Time, Typical, Yield};

/// Priorities less than this apart are near equals.
const NEAR: i32 = 5;
/// Among near equals, one that is this many times slower or dearer than another only stands in.
const OUTLIER: f64 = 3.0;
/// Calls before an executor's means say anything.
const EVIDENCE: u32 = 3;
/// Of the best executor's share of the work, each of its near equals keeps at least this, to show that it has got better.
const LEAST_SHARE: f64 = 0.1;

#[derive(Debug, PartialEq)]
pub enum Choice {
    Now {
        executor: ExecutorId,
        charged: bool,
    },
    /// A broker has a slot free.
    Lease,
    Later(Time),
    Never(Fault),
}

/// What an errand asks of its executor.
#[derive(Debug, Clone, PartialEq)]
pub struct Wish {
    pub stage: Stage,
    pub only: Option<ExecutorId>,
    pub may_tune: bool,
    /// With any, only a broker that has them all may mutate.
    pub labels: Vec<String>,
    /// No broker may.
    pub stays_here: bool,
    /// One of the owner's own agents could take it, so a broker that is in doubt need not.
    pub can_be_done_here: bool,
    /// These two hold only if some executor fits them that is neither paused nor spent.
    pub other_than: Option<ExecutorId>,
    pub stronger_than: Option<ExecutorId>,
    /// What each has gained on this goal, and a draw from 0 to 1. Among near equals, it shares out the work.
    pub record: Option<(BTreeMap<ExecutorId, Yield>, f64)>,
}

impl Wish {
    pub fn to(stage: Stage) -> Self {
        Self {
            stage,
            only: None,
            may_tune: false,
            labels: Vec::new(),
            stays_here: false,
            can_be_done_here: false,
            other_than: None,
            stronger_than: None,
            record: None,
        }
    }
}

/// Now or later.
pub fn can_serve(roster: &Roster, state: &State, wish: &Wish, now: Time) -> bool {
    !matches!(choose(roster, state, wish, now).0, Choice::Never(_))
}

/// Also gives the paused executors whose probe is due.
pub fn choose(roster: &Roster, state: &State, wish: &Wish, now: Time) -> (Choice, Vec<ExecutorId>) {
    if !leases::free_slots(state, wish, now).is_empty() {
        return (Choice::Lease, Vec::new());
    }
    let (choice, probes) = match wish.stage == Stage::Mutation && !wish.labels.is_empty() {
        true => {
            let message = format!("no broker is connected that has the labels {}", some_of(&wish.labels));
            (
                Choice::Never(Fault::new(Code::NoExecutor, message, "start one with `ascender broker --label NAME`")),
                Vec::new(),
            )
        }
        false => choose_here(roster, state, wish, now),
    };
    match (choice, leases::next_chance(state, wish, now)) {
        (Choice::Never(_), Some(chance)) => (Choice::Later(chance), probes),
        (Choice::Later(at), Some(chance)) => (Choice::Later(at.min(chance)), probes),
        (Choice::Never(fault), None)
            if fault.code == Code::NoExecutor && leases::suited(state, wish).next().is_some() =>
        {
            let message = "no broker has room: each is away, or has spent its caps or its quota";
            (Choice::Never(Fault::new(Code::NoExecutor, message, "`ascender peer list` shows them")), probes)
        }
        (choice, _) => (choice, probes),
    }
}

fn choose_here(roster: &Roster, state: &State, wish: &Wish, now: Time) -> (Choice, Vec<ExecutorId>) {
    let (fresh, stage) = (Standing::default(), wish.stage);
    let allowed =
        |route: &&Route| wish.only.as_ref().is_none_or(|only| route.id == *only) && (route.charged || wish.may_tune);
    let mut capable: Vec<_> = roster
        .routes
        .iter()
        .filter(allowed)
        .filter_map(|route| Some((*route.priorities.get(&stage)?, route)))
        .collect();
    let in_service = |route: &Route| {
        state.executors.get(&route.id).is_none_or(|standing| standing.pause.is_none())
            && state.spend.admits(route, &roster.budget, now).is_ok()
    };
    let mut prefer = |fits: &dyn Fn(&Route) -> bool| {
        if capable.iter().any(|(_, route)| fits(route) && in_service(route)) {
            capable.retain(|(_, route)| fits(route));
        }
    };
    if let Some(author) = &wish.other_than {
        prefer(&|route| route.id != *author);
    }
    if let Some(weaker) = roster.routes.iter().find(|route| wish.stronger_than.as_ref() == Some(&route.id)) {
        prefer(&|route| route.strength > weaker.strength);
        prefer(&|route| route.strength >= weaker.strength);
    }
    capable.sort_by_key(|(priority, _)| Reverse(*priority));

    let (mut ready, mut waits, mut probes, mut faults) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (priority, route) in capable {
        let standing = state.executors.get(&route.id).unwrap_or(&fresh);
        match (state.spend.admits(route, &roster.budget, now), &standing.pause, standing.waiting(now)) {
            (Err(spent), ..) => faults.push(spent),
            (_, Some(pause), _) => {
                probes.push((pause.probe_at, route.id.clone()));
                faults.push(pause.fault.clone());
            }
            (_, _, Some(wait)) => waits.push(wait.until),
            _ => ready.push((priority, route, standing)),
        }
    }
    let next_probe = probes.iter().map(|(at, _)| *at).filter(|at| *at > now).min();
    let choice = match (best(&ready, wish), waits.into_iter().min()) {
        (Some(route), _) => Choice::Now { executor: route.id.clone(), charged: route.charged },
        (None, Some(until)) => Choice::Later(next_probe.map_or(until, |probe| probe.min(until))),
        // A spent budget is the likelier thing for its owner to act on.
        (None, None) => {
            Choice::Never(faults.into_iter().min_by_key(|fault| fault.code != Code::BudgetSpent).unwrap_or_else(|| {
                let hint = "sign in to Codex or Claude Code, add one with `ascender executor attach`, or pass `--agent COMMAND`";
                let what = if stage == Stage::Mutation { "can change files".into() } else { format!("serves {stage}") };
                Fault::new(Code::NoExecutor, format!("no executor {what}"), hint)
            }))
        }
    };
    (choice, probes.into_iter().filter(|(at, _)| *at <= now).map(|(_, id)| id).collect())
}

/// `ready` is in order of priority. Near equals take turns, less the outliers.
fn best<'a>(ready: &[(i32, &'a Route, &Standing)], wish: &Wish) -> Option<&'a Route> {
    let top = ready.first()?.0;
    let near = || ready.iter().take_while(|(priority, ..)| top.saturating_sub(*priority) < NEAR);
    if let Some(route) =
        wish.record.as_ref().and_then(|(yields, draw)| by_yield(&near().collect::<Vec<_>>(), yields, *draw))
    {
        return Some(route);
    }
    let is_outlier = |standing: &Standing| near().any(|(.., other)| far_worse(&standing.typical, &other.typical));
    near().min_by_key(|(.., standing)| (is_outlier(standing), standing.last_call)).map(|(_, route, _)| *route)
}

/// Shares go with the square of the confirmed gain per cost. `None` until one of them has gained.
fn by_yield<'a>(
    near: &[&(i32, &'a Route, &Standing)],
    yields: &BTreeMap<ExecutorId, Yield>,
    draw: f64,
) -> Option<&'a Route> {
    let record = |route: &Route| yields.get(&route.id).copied().unwrap_or_default();
    let (gain, runs) =
        near.iter().map(|(_, route, _)| record(route)).fold((0.0, 0.0), |sum, it| (sum.0 + it.gain, sum.1 + it.runs));
    if gain <= 0.0 || !gain.is_finite() {
        return None;
    }
    // The first unit that all of them have; a second either way is no reason to prefer anyone.
    let units: [fn(&Typical) -> f64; 3] = [|it| it.usd, |it| it.tokens, |it| it.seconds.max(1.0)];
    let cost = units.into_iter().find(|unit| near.iter().all(|(.., it)| unit(&it.typical) > 0.0))?;
    // Each starts from two runs of the average, so one lucky gain does not take everything.
    let rate = |(_, route, standing): &&(_, &Route, &Standing)| {
        (record(route).gain / gain + 2.0 / runs.max(1.0)) / (record(route).runs + 2.0) / cost(&standing.typical)
    };
    let top = near.iter().map(rate).fold(0.0, f64::max);
    let shares: Vec<_> = near.iter().map(|it| (rate(it) / top).powi(2).max(LEAST_SHARE)).collect();
    let mut left = draw * shares.iter().sum::<f64>();
    let drawn = near.iter().zip(shares).find(|(_, share)| {
        left -= share;
        left < 0.0
    });
    drawn.map(|((_, route, _), _)| *route)
}

fn far_worse(one: &Typical, other: &Typical) -> bool {
    // A second either way is no reason to prefer anyone. Money is compared where both have it, and tokens otherwise.
    let slower = one.seconds > OUTLIER * other.seconds.max(1.0);
    let (own, theirs) =
        if one.usd > 0.0 && other.usd > 0.0 { (one.usd, other.usd) } else { (one.tokens, other.tokens) };
    one.calls.min(other.calls) >= EVIDENCE && (slower || (theirs > 0.0 && own > OUTLIER * theirs))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;
    use crate::model::{Charge, Errand, Event, Figure, Pause, QuestionId, RetryMode, RetryPolicy, Wait};

    fn at(seconds: u64) -> Time {
        Time(UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds))
    }

    fn id(name: &str) -> ExecutorId {
        ExecutorId(name.into())
    }

    fn roster(priorities: &[(&str, i32)]) -> Roster {
        let route = |(name, priority): &(&str, i32)| Route {
            id: id(name),
            priorities: [(Stage::Planning, *priority)].into(),
            strength: 0,
            charged: true,
            free: false,
            daily_calls: None,
            monthly_calls: None,
            retry: RetryPolicy { mode: RetryMode::Automatic, delay: Duration::ZERO, fallback: Duration::ZERO },
        };
        Roster { routes: priorities.iter().map(route).collect(), ..Roster::default() }
    }

    /// Makes up to `calls` calls from `start` on, each taking the seconds and tokens that `cost` gives. Returns who took them.
    fn turns(
        roster: &Roster,
        state: &mut State,
        start: u64,
        calls: usize,
        cost: impl Fn(&str) -> (u64, u64),
    ) -> String {
        let (question, mut order) = (QuestionId(1), String::new());
        while order.len() < calls
            && let (Choice::Now { executor, charged }, _) = choose(roster, state, &Wish::to(Stage::Planning), at(start))
        {
            let (errand, (seconds, amount)) = (Errand::Question(question), cost(&executor.0));
            order += &executor.0;
            state.apply(at(start), &Event::CallReserved { errand, executor, charged }, &mut |_| {});
            let charge = Charge { tokens: Figure { amount, ..Figure::default() }, ..Charge::UNKNOWN };
            for event in [
                Event::CallMetered { errand, charge },
                Event::QuestionAnswered { question, answer: Err(Fault::interrupted()) },
            ] {
                state.apply(at(start + seconds), &event, &mut |_| {});
            }
        }
        order
    }

    #[test]
    fn near_equals_take_turns_and_a_clear_lead_wins() {
        assert_eq!(
            turns(&roster(&[("c", 90), ("b", 98), ("a", 100)]), &mut State::default(), 0, 5, |_| (1, 1)),
            "ababa"
        );
        assert!(matches!(
            choose(&roster(&[("a", 1)]), &State::default(), &Wish::to(Stage::Mutation), at(0)).0,
            Choice::Never(_)
        ));
    }

    #[test]
    fn a_slow_or_dear_outlier_only_stands_in() {
        for outlying in [(100, 10), (5, 1_000)] {
            let (mut roster, mut state) = (roster(&[("a", 100), ("b", 100)]), State::default());
            roster.routes[0].daily_calls = Some(6);
            assert_eq!(
                turns(&roster, &mut state, 0, 10, |name| if name == "b" { outlying } else { (5, 10) }),
                "abababaaab"
            );
        }
    }

    #[test]
    fn work_shifts_to_the_most_confirmed_gain_per_cost_but_not_past_a_priority() {
        let share_of_a = |gains: [f64; 2], tokens_of_a: u64, priority_of_b| {
            let mut state = State::default();
            turns(&roster(&[("a", 100), ("b", 100)]), &mut state, 0, 4, |name| {
                (1, if name == "a" { tokens_of_a } else { 10 })
            });
            let yields = BTreeMap::from([
                (id("a"), Yield { runs: 10.0, gain: gains[0] }),
                (id("b"), Yield { runs: 10.0, gain: gains[1] }),
            ]);
            let goes_to_a = |draw: &u32| {
                let wish =
                    Wish { record: Some((yields.clone(), f64::from(*draw) / 100.0)), ..Wish::to(Stage::Planning) };
                let choice = choose(&roster(&[("a", 100), ("b", priority_of_b)]), &state, &wish, at(0)).0;
                choice == Choice::Now { executor: id("a"), charged: true }
            };
            (0..100).filter(goes_to_a).count()
        };
        assert_eq!(share_of_a([5.0, 5.0], 10, 100), 50);
        assert_eq!(share_of_a([5.0, 0.0], 10, 100), 91);
        assert_eq!(share_of_a([6.0, 5.0], 100, 100), 10);
        assert_eq!(share_of_a([5.0, 0.0], 10, 200), 0);
    }

    #[test]
    fn ceilings_and_caps_roll_and_a_clock_set_back_reopens_none() {
        let (mut roster, mut state) = (roster(&[("a", 200), ("b", 100)]), State::default());
        (roster.routes[0].daily_calls, roster.routes[0].monthly_calls, roster.budget.daily_calls) =
            (Some(2), Some(3), 4);
        let day = 24 * 3_600 + 120;
        let made = [10 * day, day, 11 * day, 41 * day].map(|start| turns(&roster, &mut state, start, 9, |_| (1, 1)));
        assert_eq!(made, ["aabb", "", "abbb", "aabb"]);
    }

    #[test]
    fn when_all_are_out_it_wakes_for_the_earliest_and_probes_what_is_paused() {
        let (roster, mut state) = (roster(&[("a", 300), ("b", 200), ("c", 100)]), State::default());
        let waiting = |name, until| Event::ExecutorWaiting {
            executor: id(name),
            wait: Wait { why: String::new(), until: at(until) },
        };
        let paused =
            Event::ExecutorPaused { executor: id("c"), pause: Pause { fault: Fault::interrupted(), probe_at: at(30) } };
        for event in [waiting("a", 900), waiting("b", 500), waiting("b", 100), paused] {
            state.apply(at(0), &event, &mut |_| {});
        }
        let choose = |now| choose(&roster, &state, &Wish::to(Stage::Planning), at(now));
        assert_eq!(choose(0), (Choice::Later(at(30)), vec![]));
        assert_eq!(choose(30), (Choice::Later(at(500)), vec![id("c")]));
        assert_eq!(choose(500).0, Choice::Now { executor: id("b"), charged: true });
    }
}

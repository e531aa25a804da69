//! The story: busy weeks in which a person and the weather do everything at random, and long quiet ones.

use std::time::Duration;

use serde_json::json;

use super::executors::{MODELS, TUNER, Trouble};
use super::process::rules;
use super::promises::Promises;
use super::world::{DAY, Files, HOUR, MINUTE, World, branch, gate, metric, without_held};
use crate::model::{
    Budget, Charter, Choice, Control, Decision, Effort, ExecutorId, Goal, GoalId, GoalSpec, GoalStatus, Handling,
    Input, Lifecycle, Mark, Motion, Order, Origin, PromotionMode, Pursuit, Recorded, RetryMode, RetryPolicy, Roster,
    Route, Stage, State, Terms, VariantId,
};

/// Goals of the highest priority, each of which arrives before the last is done.
const FLOOD: u32 = 95;

pub struct User {
    pub due: u64,
    /// The days on which the stretches end, last first. Busy and calm ones alternate.
    stretches: Vec<u64>,
    flood: u32,
    jobs_seen: u64,
}

fn is_flooded(seed: u64) -> bool {
    seed % 6 == 2
}

pub fn roster(seed: u64) -> Roster {
    let route = |name: &str, stages: &[Stage], strength| Route {
        id: ExecutorId(name.into()),
        priorities: stages.iter().map(|stage| (*stage, if name == TUNER { 98 } else { 100 })).collect(),
        strength,
        charged: name != TUNER,
        free: name != MODELS[0],
        daily_calls: (name == MODELS[0]).then_some(20),
        monthly_calls: None,
        retry: RetryPolicy { mode: RetryMode::Automatic, delay: span(MINUTE), fallback: span(5 * HOUR) },
    };
    let routes =
        vec![route(MODELS[0], &Stage::ALL, 2), route(MODELS[1], &Stage::ALL, 1), route(TUNER, &[Stage::Mutation], 0)];
    let mut budget = Budget { daily_calls: 50, monthly_calls: 2_000, ..Budget::default() };
    match seed % 5 {
        _ if is_flooded(seed) => budget.daily_calls = 150,
        0 => budget.daily_tokens = 40_000,
        1 => budget.daily_usd = 0.1,
        2 => budget.daily_calls = 15,
        3 => budget.monthly_calls = 200,
        _ => {}
    }
    let mut roster = Roster { routes, budget, ..Roster::default() };
    roster.policy.lifecycle = Lifecycle { turns: 5, generations: 2, candidates: 2, ..Lifecycle::default() };
    roster.policy.portfolio.agora_records = 24;
    roster.policy.promotion.mode = if seed % 2 == 1 { PromotionMode::Checkout } else { PromotionMode::Branch };
    roster
}

pub fn is_persons(goal: &Goal) -> bool {
    matches!(goal.terms.origin, Origin::Owner | Origin::PartOf(_))
}

fn is_unfinished(Goal { status, terms, .. }: &Goal) -> bool {
    matches!(status, GoalStatus::Open | GoalStatus::Deferred) || (*status == GoalStatus::Met && terms.standing)
}

fn span(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn needing(path: &str, count: u64) -> GoalSpec {
    GoalSpec {
        text: format!("Build {path}"),
        gates: vec![gate(&format!("need {path} {count}"))],
        ..GoalSpec::default()
    }
}

fn add_goal(world: &mut World, spec: GoalSpec, terms: Terms) {
    let salt = world.below(u64::MAX);
    world.send(Ok(Input::AddGoal { spec: spec.into(), terms: terms.into(), outcome: None, branch: branch(), salt }));
}

impl User {
    pub fn new(seed: u64, world: &mut World) -> Self {
        world.send(Ok(Input::ChooseBase { branch: branch() }));
        let flood = if is_flooded(seed) { FLOOD } else { 0 };
        if flood > 0 {
            add_goal(world, needing("miracle", 1), Terms { pinned: true, ..Terms::default() });
            add_goal(world, needing("patience", 1), Terms { priority: 0, ..Terms::default() });
        }
        // Audits take longer than 90 days to reach their longest interval.
        let end = if seed % 6 == 5 { 240 } else { 90 };
        Self { due: HOUR, stretches: vec![end + 1, end, 30, 26, 7], flood, jobs_seen: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.stretches.is_empty()
    }

    /// After each commit. Chance alone would seldom hit the moments at which an order races with a job.
    pub fn react(&mut self, world: &mut World, state: &State) {
        if world.calm {
            return;
        }
        if self.flood > 0 && std::mem::replace(&mut self.jobs_seen, state.jobs_started) != state.jobs_started {
            self.flood -= 1;
            add_goal(world, needing(&format!("flood{}", self.flood), 1), Terms { priority: 100, ..Terms::default() });
        }
        if let Some(goal) = state.focus.filter(|_| world.one_in(150)) {
            let order = order(world, state);
            world.send(Ok(Input::Steer { goal, order }));
        } else if world.one_in(150) {
            busy(world, state);
        }
    }

    pub fn act(&mut self, world: &mut World, state: &State, promises: &mut Promises) {
        if self.stretches.last().is_some_and(|end| world.elapsed >= end * DAY) {
            self.stretches.pop();
            if world.calm {
                promises.end_calm(world, state);
                add_goal(world, needing(&format!("alarm{}", world.sent), 1), Terms::default());
            }
            world.calm = self.stretches.len().is_multiple_of(2);
            world.troubles.clear();
            self.due = world.elapsed + if world.calm { DAY } else { HOUR };
        } else if world.calm {
            // A person's goal is tried for ever. Those that Ascender found must end by themselves.
            let theirs = state.goals().map(|it| &it.goal).filter(|goal| is_persons(goal) && is_unfinished(goal));
            theirs.for_each(|goal| world.send(Ok(Input::Steer { goal: goal.id, order: Order::Cancel })));
            world.killed = world.one_in(15);
            self.due = world.elapsed + DAY;
        } else {
            busy(world, state);
            self.due = world.elapsed + 1 + world.below(6 * HOUR);
        }
    }
}

fn any_goal(world: &mut World, state: &State) -> GoalId {
    GoalId((state.last_goal.0 + 1).saturating_sub(world.below(12) as u32))
}

fn measured(name: &str) -> GoalSpec {
    GoalSpec { text: format!("Raise {name}"), metric: Some(metric(name)), ..GoalSpec::default() }
}

fn spec(world: &mut World) -> GoalSpec {
    match world.below(10) {
        0 => measured("speed"),
        1 => measured("noise"),
        2 | 3 => GoalSpec { text: format!("Something vague, {}", world.below(20)), ..GoalSpec::default() },
        4 if world.one_in(2) => needing("miracle", 1),
        _ => needing(&format!("part{}", world.below(12)), 1 + world.below(3)),
    }
}

fn order(world: &mut World, state: &State) -> Order {
    let later = Some(world.now() + span(world.below(2 * DAY)));
    match world.below(9) {
        0 => Order::Cancel,
        1 => Order::Disable,
        2 => Order::Delete,
        3 | 4 => Order::Resume,
        5 => Order::Defer { until: later.filter(|_| !world.one_in(3)) },
        6 => Order::Pin(world.one_in(2)),
        7 => Order::Prioritize { priority: Some(world.below(101) as u8), floor: None, ceiling: None },
        _ => {
            let (clear, depends_on) = (world.one_in(2), vec![any_goal(world, state)]);
            Order::Schedule { clear, deadline: later, not_before: None, depends_on, estimate: Some((1.0, 2.0)) }
        }
    }
}

fn busy(world: &mut World, state: &State) {
    let line = state.lines.get(&branch());
    let input = match world.below(36) {
        0..=6 => {
            let terms = Terms {
                priority: world.below(101) as u8,
                depends_on: world.one_in(5).then(|| any_goal(world, state)).into_iter().collect(),
                deadline: world.one_in(5).then(|| world.now() + span(3 * DAY)),
                not_before: world.one_in(8).then(|| world.now() + span(DAY)),
                success_measure: world.one_in(4).then(|| "It is good".into()),
                needs: world.one_in(12).then_some(Decision::Publishing).into_iter().collect(),
                ..Terms::default()
            };
            let spec = spec(world);
            return add_goal(world, spec.clone(), Terms { standing: spec.metric.is_some(), ..terms });
        }
        7..=9 => Input::Steer { goal: any_goal(world, state), order: order(world, state) },
        10 => {
            let goal = world.one_in(2).then(|| any_goal(world, state));
            Input::AddContext { text: format!("Words {}", world.sent), source: "user".into(), goal }
        }
        11 | 12 => {
            let effort = Effort {
                generations: 2,
                candidates: 1 + world.below(2) as u32,
                jobs: 2,
                plans: true,
                ..Effort::default()
            };
            let spec = spec(world);
            pursue(world, spec, effort, None)
        }
        32..=35 => compete(world, state),
        13 | 14 => match line.and_then(|line| line.changes.iter().rev().nth(world.below(3) as usize)) {
            Some(change) => Input::Mark { marks: vec![(change.clone(), Mark::Reverted)] },
            None => return world.send(Err("it is not JSON".into())),
        },
        15 => Input::ForceDiscovery,
        16 => {
            let reserved = ["discovered_goals", "unchecked_changes", "dependencies"].into_iter();
            let value = json!(reserved.filter(|_| world.one_in(3)).collect::<Vec<_>>());
            Input::Record { settings: vec![Recorded { path: vec!["authority".into(), "reserved".into()], value }] }
        }
        17 => match line {
            Some(line) => Input::Ask { stage: Stage::Evaluation, text: "Is it good?".into(), tree: line.tree() },
            None => Input::Weigh { scope: "product".into(), weight: 1.0 },
        },
        18..=20 => {
            let trouble = [Trouble::Outage, Trouble::UsageLimit, Trouble::BadKey][world.below(3) as usize];
            let (ends, first) = (world.elapsed + world.below(3 * HOUR), world.below(2) as usize);
            return world.troubles.extend(MODELS[first..].iter().map(|name| (name.to_string(), (trouble, ends))));
        }
        21 => {
            world.skew = if world.skew == 0 { world.below(4 * DAY) as i64 - 2 * DAY as i64 } else { 0 };
            return world.count("clock jumps");
        }
        22 => return world.killed = true,
        _ => return use_git(world),
    };
    world.send(Ok(input));
}

fn pursue(world: &mut World, spec: GoalSpec, effort: Effort, by_hand: Option<Handling>) -> Input {
    let (rules, request, portfolio) = (rules().digest, Some(world.sent), world.roster.policy.portfolio);
    let charter = Charter { effort, rules, request, portfolio, by_hand, ..Charter::default() };
    Input::Pursue { spec: spec.into(), branch: branch(), charter, salt: world.sent }
}

fn compete(world: &mut World, state: &State) -> Input {
    let spec = measured(if world.one_in(3) { "noise" } else { "speed" });
    let known = state.goal_for(&spec, &branch());
    let (goal, done) =
        known.map_or((state.last_goal, 0), |it| (it.goal.id, it.job.generations * u32::from(it.job.is_unfinished())));
    let variant = VariantId(state.last_variant.0.saturating_sub(world.below(3) as u32));
    let (proposal, capacity) = (state.agora.last_proposal, world.roster.policy.portfolio.agora_records);
    let effort = Effort { generations: done + 1, candidates: 2, jobs: 2, ..Effort::default() };
    let step = match (known.is_some_and(Pursuit::is_in_hand), world.below(10)) {
        (_, 0) => return Input::Portfolio(Control::StopVariant(variant)),
        (_, 1) if world.one_in(2) => return Input::Portfolio(Control::Stop(goal)),
        (_, 1) => {
            let motion =
                Motion::Vote { proposal, voter: variant, choice: Choice::For, reason: String::new(), confidence: None };
            return Input::Agora { motion, capacity };
        }
        (true, 2) => {
            let (hypothesis, parent, lessons) = (format!("Idea {}", world.sent), None, Vec::new());
            let decisions = world.one_in(3).then_some(proposal).into_iter().collect();
            return Input::Portfolio(Control::Spawn { goal, hypothesis, parent, lessons, decisions });
        }
        (true, 3..=6) => Handling::Run,
        (true, _) => Handling::Select(world.one_in(2).then_some(variant)),
        (false, 2..=4) if known.is_none_or(|it| it.job.cohort.is_none()) => {
            Handling::Create { hypotheses: Vec::new(), allowance: world.roster.policy.portfolio.allowance() }
        }
        (false, _) => {
            let evaluations = world.one_in(2).then(|| 1 + world.below(60) as u32);
            return pursue(world, spec, Effort { generations: 3, evaluations, ..effort }, None);
        }
    };
    pursue(world, spec, effort, Some(step))
}

fn use_git(world: &mut World) {
    let edit: Files = [match world.below(10) {
        0 => ("core".into(), -1),
        1 => ("lint".into(), -1),
        2 | 3 => ("legacy".into(), world.below(2) as i64),
        4 => ("speed".into(), world.below(6) as i64 - 1),
        5 => ("notes".into(), -1),
        _ => (format!("part{}", world.below(12)), world.below(3) as i64 - 1),
    }]
    .into();
    let head = world.head.clone();
    let edits = match (world.below(8), world.published.clone()) {
        (0, Some(tip)) => {
            world.count("merges");
            without_held(world.files(&tip).clone(), world.files(&head))
        }
        (1, _) => std::mem::take(&mut world.uncommitted),
        (2, _) => return world.uncommitted.clear(),
        (3, _) => return world.uncommitted.extend(edit),
        _ => edit,
    };
    world.uncommitted.retain(|path, _| !edits.contains_key(path));
    world.head = world.commit(&head, edits);
}

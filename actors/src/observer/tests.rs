//! Each rule of an outcome, in both directions.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::outcomes::Case;
use crate::model::Credit::{Awaiting, NotMet, OutcomeVerified, RealUserValueVerified, Withdrawn};
use crate::model::{
    ChangeId, Charge, Credit, Declaration, Direction, Event, EvidenceKind, GoalId, Prior, Sample, Testimony, Time,
    Wager, Window,
};

/// One that just earns credit: three windows that span exactly a day, read as the last one ends.
#[derive(Clone)]
struct Trial {
    case: Case,
    windows: Vec<Window>,
    now: Time,
}

fn hour(hour: u64) -> Time {
    Time(UNIX_EPOCH + Duration::from_hours(hour))
}

fn of(successes: u64, trials: u64) -> Sample {
    Sample { successes, trials }
}

fn window(number: u64) -> Window {
    Window {
        id: format!("w{number}"),
        start: hour(10 + 8 * number),
        end: hour(18 + 8 * number),
        treated: of(90, 100),
        control: of(50, 100),
        cost: Some(2.0),
        guardrails: [("complaints".into(), 0.05)].into(),
    }
}

impl Trial {
    fn new() -> Self {
        let contract = json!({
            "name": "o", "source": "o.json", "independent": true, "evidence_kind": "real_user", "experiment_id": "e",
            "randomized": true, "direction": "max", "target": 0.8, "min_delta": 0.1, "value_per_success": 1.0,
            "guardrails": { "complaints": { "min": 0.0, "max": 0.05 } },
        });
        let (charge, declared, contested, windows, flaw, history) = Default::default();
        let wager = Wager {
            contract: serde_json::from_value(contract).unwrap(),
            baseline: Prior { id: "b".into(), at: hour(0), sample: of(50, 100) },
            frozen: hour(1),
            changes: [(ChangeId(1), (hour(5), Some(hour(10))))].into(),
            charge,
            declared,
            contested,
            windows,
            flaw,
            history,
        };
        Self {
            case: Case { goal: GoalId(1), wager, is_met: true },
            windows: (0..3).map(window).collect(),
            now: hour(34),
        }
    }

    /// The same experiment, where the failures are what is counted.
    fn mirrored(mut self) -> Self {
        let Wager { contract, baseline, .. } = &mut self.case.wager;
        (contract.direction, contract.target) = (Direction::Min, 1.0 - contract.target);
        let samples = self.windows.iter_mut().flat_map(|it| [&mut it.treated, &mut it.control]);
        samples.chain([&mut baseline.sample]).for_each(|it| it.successes = it.trials - it.successes);
        self
    }

    /// Returns how many events that took.
    fn read(&mut self) -> usize {
        let events = self.case.clone().hear(Testimony::Read(Ok(self.windows.clone())), self.now).unwrap();
        for event in &events {
            match event {
                Event::OutcomeHeard { testimony, .. } => self.case.wager.hear(testimony.clone()),
                Event::OutcomeAssessed { turn, .. } => self.case.wager.history.push_back(turn.clone()),
                other => panic!("{other:?}"),
            }
        }
        events.len()
    }

    #[track_caller]
    fn assert(&mut self, credit: Credit, reason: &str) {
        self.read();
        let found = self.case.assess(self.now);
        assert!(found.status == credit && found.reason.contains(reason), "not {credit:?}, {reason:?}: {found:?}");
        assert_eq!(self.read(), 0, "looking again adds nothing");
    }
}

type Rule = (fn(&mut Trial), Credit, &'static str);

const RULES: &[Rule] = &[
    (|_| {}, RealUserValueVerified, "latest 3 windows"),
    (|it| it.windows.reverse(), RealUserValueVerified, ""),
    (|it| it.case.is_met = false, Awaiting, "no change"),
    (|it| it.case.wager.changes.clear(), Awaiting, "no change"),
    (|it| _ = it.case.wager.changes.insert(ChangeId(2), (hour(6), None)), Awaiting, "not been merged"),
    (|it| it.windows[0].start = hour(9), Awaiting, "starts before"),
    (
        |it| _ = it.case.wager.changes.insert(ChangeId(2), (hour(6), Some(hour(10) + Duration::from_millis(900)))),
        RealUserValueVerified,
        "",
    ),
    (|it| it.windows[1].start = hour(17), Awaiting, "overlap"),
    (|it| it.windows[1].end = hour(18), Awaiting, "does not end after"),
    (|it| it.windows[1].id = "w0".into(), Awaiting, "used twice"),
    (|it| it.windows[1].id = "b".into(), Awaiting, "used twice"),
    (|it| it.now = hour(33), Awaiting, "in the future"),
    (|it| it.windows[1].treated = of(90, 99), Awaiting, "fewer than 100"),
    (|it| it.windows[1].control = of(50, 99), Awaiting, "fewer than 100"),
    (|it| _ = it.windows.remove(1), Awaiting, "it has 2 windows"),
    (|it| it.windows[0].start = hour(11), Awaiting, "that span 1day"),
    (|it| it.now = hour(58), RealUserValueVerified, ""),
    (|it| it.now = hour(59), Awaiting, "stale"),
    (|it| it.windows[0].treated = of(80, 100), RealUserValueVerified, ""),
    (|it| it.windows[0].treated = of(79, 100), NotMet, "misses the target"),
    (|it| it.case.wager.baseline.sample = of(80, 100), RealUserValueVerified, ""),
    (|it| it.case.wager.baseline.sample = of(81, 100), NotMet, "too near the baseline"),
    // 90 of 100 is at least 0.8256. 74 is at most 0.8160, and 76 at most 0.8331.
    (|it| it.windows[2].control = of(74, 100), RealUserValueVerified, ""),
    (|it| it.windows[2].control = of(76, 100), NotMet, "does not beat its control"),
    (|it| it.windows[1].guardrails = [("complaints".into(), 0.051)].into(), NotMet, "breaks the guardrail"),
    (|it| it.windows[1].guardrails = [("complaints".into(), -0.1)].into(), NotMet, "breaks the guardrail"),
    (|it| it.windows[1].guardrails = BTreeMap::new(), Awaiting, "does not report"),
    (|it| it.windows[1].cost = None, Awaiting, "not zero"),
    // The gain is at least 0.3046 in 300 trials, which is worth 91.4 USD.
    (|it| it.windows[1].cost = Some(87.0), RealUserValueVerified, ""),
    (|it| it.windows[1].cost = Some(88.0), NotMet, "net benefit"),
    (|it| it.case.wager.charge.cost.amount = 86_000_000, NotMet, "net benefit"),
    (|it| it.case.wager.charge = Charge::UNKNOWN, Awaiting, "is unknown"),
    (|it| it.case.wager.declared.executor_usd = Some(86.0), NotMet, "net benefit"),
    (|it| it.case.wager.contested = Some("No".into()), Awaiting, "contested"),
];

#[test]
fn every_rule_holds_in_both_directions_and_only_real_users_show_value_to_them() {
    for (change, credit, reason) in RULES {
        for kind in [EvidenceKind::RealUser, EvidenceKind::Engineering, EvidenceKind::Synthetic] {
            let mut trial = Trial::new();
            trial.case.wager.contract.evidence_kind = kind;
            change(&mut trial);
            let credit = if credit.is_verified() && kind != EvidenceKind::RealUser { OutcomeVerified } else { *credit };
            trial.clone().mirrored().assert(credit, reason);
            trial.assert(credit, reason);
        }
    }
}

#[test]
fn credit_is_withdrawn_by_what_comes_later() {
    fn regress(trial: &mut Trial) {
        trial.windows.push(Window { treated: of(60, 100), ..window(3) });
        trial.now = hour(42);
    }
    let rules: &[Rule] = &[
        (|it| it.now = hour(59), Withdrawn, "stale"),
        (|it| it.windows[0].cost = Some(1.0), Withdrawn, "rewritten"),
        (|it| it.case.wager.changes.clear(), Withdrawn, "no change"),
        (|it| _ = it.case.wager.changes.insert(ChangeId(2), (hour(30), Some(hour(30)))), Withdrawn, "0 windows"),
        (regress, Withdrawn, "`w3` misses"),
        (|it| _ = (regress(it), it.read(), it.windows.pop()), Withdrawn, "`w3` misses"),
        (|it| _ = (regress(it), it.windows.extend((4..7).map(window)), it.now = hour(66)), RealUserValueVerified, ""),
    ];
    for (change, credit, reason) in rules {
        let mut trial = Trial::new();
        trial.assert(RealUserValueVerified, "");
        change(&mut trial);
        trial.assert(*credit, reason);
    }
}

#[test]
fn a_change_cannot_be_declared_applied_before_it_was_accepted_or_in_the_future() {
    let declare = |at| {
        let testimony = Testimony::Declare(Declaration { applied: Some(hour(at)), executor_usd: None });
        Trial::new().case.hear(testimony, hour(34)).is_ok()
    };
    assert_eq!([4, 5, 34, 35].map(declare), [false, true, true, false]);
}

/// The values are those of `proportion_confint(method="wilson")` in statsmodels 0.15.
#[test]
fn wilsons_bounds_agree_with_statsmodels() {
    for (successes, trials, low, high) in [
        (0, 100, 0.0, 0.03699349820698569),
        (1, 100, 0.001767432064140647, 0.05448619617870533),
        (50, 100, 0.4038315303659956, 0.5961684696340044),
        (80, 100, 0.7111708344068411, 0.8666330666689676),
        (100, 100, 0.9630065017930143, 1.0),
        (900, 1000, 0.8798480368046516, 0.9170905564069044),
        (7, 13, 0.29143795714506004, 0.7679393219046169),
        (123456, 1000000, 0.12281269653142285, 0.12410219641400438),
    ] {
        let found = of(successes, trials).bounds();
        assert!((found.0 - low).abs().max((found.1 - high).abs()) < 1e-14, "{successes} of {trials}: {found:?}");
    }
}

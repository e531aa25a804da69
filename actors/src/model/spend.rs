//! Calls, tokens and money. They are never converted into one another, and a figure that is missing is never zero.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Add;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Budget, Code, Errand, ExecutorId, Fault, Route, Time};

const DAY: u64 = 24 * 60;
const MONTH: u64 = 30 * DAY;

/// Where a figure comes from. A sum is as doubtful as its most doubtful part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    #[default]
    Reported,
    Estimated,
    /// The amount is only the part that is known.
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    pub amount: u64,
    pub basis: Basis,
}

impl Figure {
    pub const UNKNOWN: Self = Self { amount: 0, basis: Basis::Unknown };

    fn describe(self, amount: String) -> String {
        match self.basis {
            Basis::Reported => amount,
            Basis::Estimated => format!("{amount} (estimated)"),
            Basis::Unknown if self.amount == 0 => "unknown".into(),
            Basis::Unknown => format!("unknown, at least {amount}"),
        }
    }
}

impl Add for Figure {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { amount: self.amount.saturating_add(other.amount), basis: self.basis.max(other.basis) }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Charge {
    /// Input plus output, with cached ones counted once.
    pub tokens: Figure,
    /// Millionths of a US dollar.
    pub cost: Figure,
}

impl Charge {
    /// Of a call that nothing has metered.
    pub const UNKNOWN: Self = Self { tokens: Figure::UNKNOWN, cost: Figure::UNKNOWN };

    pub fn usd(&self) -> f64 {
        self.cost.amount as f64 / 1e6
    }

    pub fn tokens_text(&self) -> String {
        self.tokens.describe(self.tokens.amount.to_string())
    }

    pub fn cost_text(&self) -> String {
        self.cost.describe(format!("{:.4} USD", self.usd()))
    }
}

impl Add for Charge {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens + other.tokens, cost: self.cost + other.cost }
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tokens {}, cost {}", self.tokens_text(), self.cost_text())
    }
}

/// Ended calls are kept by the minute, so that its size does not grow with their number.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    ended: BTreeMap<ExecutorId, BTreeMap<u64, (u64, Charge)>>,
    open: BTreeMap<Errand, Reservation>,
}

/// A call under way, with all that it may have cost so far.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub executor: ExecutorId,
    pub since: Time,
    /// When it was last known to be alive.
    metered: Time,
    pub charge: Charge,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub calls_24h: u64,
    pub calls_30d: u64,
    /// In 24 hours.
    pub charge: Charge,
    pub charge_30d: Charge,
}

impl Spend {
    pub(super) fn reserve(&mut self, errand: Errand, executor: ExecutorId, at: Time) {
        self.open.insert(errand, Reservation { executor, since: at, metered: at, charge: Charge::UNKNOWN });
    }

    pub(super) fn meter(&mut self, errand: Errand, charge: Charge, at: Time) {
        if let Some(reservation) = self.open.get_mut(&errand) {
            (reservation.charge, reservation.metered) = (charge, at.max(reservation.metered));
        }
    }

    pub(super) fn refund(&mut self, errand: Errand) {
        self.open.remove(&errand);
    }

    /// The call stays charged, however it ended.
    pub(super) fn settle(&mut self, errand: Errand) -> Option<Reservation> {
        let reservation = self.open.remove(&errand)?;
        let (minutes, minute) =
            (self.ended.entry(reservation.executor.clone()).or_default(), reservation.metered.unix_minutes());
        // A month more than the caps need, in case the clock is ahead and is then put right.
        *minutes = minutes.split_off(&minute.saturating_sub(2 * MONTH));
        let (calls, charge) = minutes.entry(minute).or_default();
        (*calls, *charge) = (*calls + 1, *charge + reservation.charge);
        Some(reservation)
    }

    /// For calls whose record is lost.
    pub(super) fn presume(&mut self, at: Time, calls: u64, charge: Charge) {
        let minutes = self.ended.entry(ExecutorId("(lost)".into())).or_default();
        let known = minutes.entry(at.unix_minutes()).or_default();
        *known = (known.0.saturating_add(calls), known.1 + charge);
    }

    /// The most that can have been spent since `since` beyond what is recorded: today, and on the days before.
    pub fn most_unrecorded(&self, budget: &Budget, since: Time, now: Time) -> Vec<(Time, u64, Charge)> {
        let usage = self.usage(None, now);
        let rest = |cap: u64, used: Figure| Figure { amount: cap.saturating_sub(used.amount), basis: Basis::Estimated };
        let charge = Charge {
            tokens: rest(budget.daily_tokens, usage.charge.tokens),
            cost: rest((budget.daily_usd * 1e6) as u64, usage.charge.cost),
        };
        let today = usage.calls_left(budget).0;
        let days = (now.unix_minutes().saturating_sub(since.unix_minutes()) / DAY).min(MONTH / DAY);
        let room = budget.monthly_calls.saturating_sub(usage.calls_30d + today);
        let yesterday = now.0.checked_sub(Duration::from_secs((DAY + 2) * 60)).map_or(now, Time);
        vec![(now, today, charge), (yesterday, budget.daily_calls.saturating_mul(days).min(room), Charge::default())]
    }

    pub fn under_way(&self) -> &BTreeMap<Errand, Reservation> {
        &self.open
    }

    /// Of one executor, or of all. Minutes after `now` count too, so a clock that was set back reopens no cap.
    pub fn usage(&self, executor: Option<&ExecutorId>, now: Time) -> Usage {
        let (now, counts) = (now.unix_minutes(), |id: &ExecutorId| executor.is_none_or(|only| only == id));
        let ended = self
            .ended
            .iter()
            .filter(|(id, _)| counts(id))
            .flat_map(|(_, minutes)| minutes.range(now.saturating_sub(MONTH)..));
        // A call under way is never old, however far the clock has jumped.
        let open = self.open.values().filter(|it| counts(&it.executor)).map(|it| (now, (1, it.charge)));
        let mut usage = Usage::default();
        for (minute, (calls, charge)) in ended.map(|(minute, spent)| (*minute, *spent)).chain(open) {
            (usage.calls_30d, usage.charge_30d) = (usage.calls_30d + calls, usage.charge_30d + charge);
            if minute + DAY >= now {
                (usage.calls_24h, usage.charge) = (usage.calls_24h + calls, usage.charge + charge);
            }
        }
        usage
    }

    /// Whether one more call may go to this executor.
    pub fn admits(&self, route: &Route, budget: &Budget, now: Time) -> Result<(), Fault> {
        if !route.charged {
            return Ok(());
        }
        let all = self.usage(None, now);
        // With nothing left, not even the smallest request would fit.
        let least = Figure { amount: 1, basis: Basis::Estimated };
        all.affords(Charge { tokens: least, cost: if route.free { Figure::default() } else { least } }, budget)?;
        if let (0, setting) = all.calls_left(budget) {
            return Err(all.spent(setting));
        }
        let own = self.usage(Some(&route.id), now);
        let ceilings =
            [("daily_calls", route.daily_calls, own.calls_24h), ("monthly_calls", route.monthly_calls, own.calls_30d)];
        ceilings.into_iter().find(|(_, ceiling, calls)| ceiling.is_some_and(|ceiling| *calls >= ceiling)).map_or(
            Ok(()),
            |(setting, _, calls)| {
                Err(Fault::new(
                    Code::BudgetSpent,
                    format!("the executor `{}` has reached its {setting}, with {calls} calls", route.id),
                    format!("run the same command later to resume, or raise that executor's `{setting}`"),
                ))
            },
        )
    }
}

impl Usage {
    /// Calls that may still be made, and the setting that will stop them.
    pub fn calls_left(&self, budget: &Budget) -> (u64, &'static str) {
        let daily = (budget.daily_calls.saturating_sub(self.calls_24h), "daily_calls");
        daily.min((budget.monthly_calls.saturating_sub(self.calls_30d), "monthly_calls"))
    }

    /// Whether the token and money caps have room for `more`.
    pub fn affords(&self, more: Charge, budget: &Budget) -> Result<(), Fault> {
        match self.charge + more {
            total if total.tokens.amount > budget.daily_tokens => Err(self.spent("daily_tokens")),
            total if more.cost.amount > 0 && total.usd() > budget.daily_usd => Err(self.spent("daily_usd")),
            _ => Ok(()),
        }
    }

    fn spent(&self, setting: &str) -> Fault {
        let Self { calls_24h, calls_30d, charge, .. } = self;
        Fault::new(
            Code::BudgetSpent,
            format!(
                "budget.{setting} allows no more. In 24 hours: calls {calls_24h}, {charge}. In 30 days: calls {calls_30d}"
            ),
            format!(
                "run the same command later to resume, or raise the cap: `ascender budget set --{} N`",
                setting.replace('_', "-")
            ),
        )
    }
}

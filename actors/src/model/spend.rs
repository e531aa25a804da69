use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Budget, Code, Fault, RunId, Time};

const DAY: u64 = 24 * 60;
const MONTH: u64 = 30 * DAY;

/// Paid work by the minute, so that its size does not grow with the number of calls.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    minutes: BTreeMap<u64, Minute>,
    /// The minute in which each call under way was charged.
    reserved: BTreeMap<RunId, u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Minute {
    calls: u64,
    tokens: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Usage {
    pub calls_24h: u64,
    pub calls_30d: u64,
    pub tokens_24h: u64,
}

impl Spend {
    pub(super) fn reserve(&mut self, run: RunId, at: Time) {
        let minute = at.unix_minutes();
        self.minutes = self.minutes.split_off(&minute.saturating_sub(MONTH));
        self.minutes.entry(minute).or_default().calls += 1;
        self.reserved.insert(run, minute);
    }

    pub(super) fn refund(&mut self, run: RunId) {
        if let Some(minute) = self.reserved.remove(&run).and_then(|minute| self.minutes.get_mut(&minute)) {
            minute.calls = minute.calls.saturating_sub(1);
        }
    }

    /// The call stays charged, however it ended.
    pub(super) fn settle(&mut self, run: RunId, tokens: u64, at: Time) {
        if self.reserved.remove(&run).is_some() {
            let minute = self.minutes.entry(at.unix_minutes()).or_default();
            minute.tokens = minute.tokens.saturating_add(tokens);
        }
    }

    /// Minutes after `now` count too, so a clock that was set back reopens no cap.
    pub fn usage(&self, now: Time) -> Usage {
        let total = |window, of: fn(&Minute) -> u64| {
            self.minutes
                .range(now.unix_minutes().saturating_sub(window)..)
                .map(|(_, it)| of(it))
                .fold(0, u64::saturating_add)
        };
        Usage {
            calls_24h: total(DAY, |it| it.calls),
            calls_30d: total(MONTH, |it| it.calls),
            tokens_24h: total(DAY, |it| it.tokens),
        }
    }
}

impl Usage {
    /// Calls that may still be made, and the setting that will stop them.
    pub fn calls_left(&self, budget: &Budget) -> (u64, &'static str) {
        let tokens = (self.tokens_24h >= budget.daily_tokens).then_some((0, "budget.daily_tokens"));
        let daily = (budget.daily_calls.saturating_sub(self.calls_24h), "budget.daily_calls");
        let monthly = (budget.monthly_calls.saturating_sub(self.calls_30d), "budget.monthly_calls");
        tokens.unwrap_or(daily.min(monthly))
    }

    pub fn within(&self, budget: &Budget) -> Result<(), Fault> {
        let (0, setting) = self.calls_left(budget) else { return Ok(()) };
        let Self { calls_24h, calls_30d, tokens_24h } = self;
        Err(Fault::new(
            Code::BudgetSpent,
            format!(
                "{setting} is spent: {calls_24h} calls and {tokens_24h} tokens in 24 hours, {calls_30d} calls in 30 days"
            ),
            format!("run the same command later to resume, or raise {setting} and run `ascender configuration accept`"),
        ))
    }
}

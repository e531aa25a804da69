//! One call's account: what it has cost, and whether it may go on.

use std::sync::{Arc, OnceLock};

use ascender_actors::model::{Basis, Charge, Code, Doing, Fault, Figure, Refusal, Result};
use ascender_actors::ports::Meter;
use parking_lot::Mutex;

use super::usage::Reading;
use super::{Tokens, ToolCall};
use crate::sandbox::Cancel;
use crate::settings::{Gatekeeping, Prices};

/// Why a call was ended from outside.
#[derive(Debug, Clone)]
pub enum Stop {
    /// No fault of the agent's, so it loses no turn.
    Refused(Refusal),
    /// Completes "it was stopped because it …".
    Stuck(String),
    /// Ascender itself cannot go on.
    Fault(Fault),
}

pub struct Tab {
    meter: Arc<dyn Meter>,
    prices: Option<Prices>,
    limits: Gatekeeping,
    narrate: Box<dyn Fn(&str) + Send + Sync>,
    /// Each request's charge: its estimate until it is settled, and `None` if the provider did no work.
    requests: Mutex<Vec<Option<Charge>>>,
    /// How the latest reply broke off, if it did.
    broken: Mutex<Option<String>>,
    /// For a call that is meant to change files, until it has.
    has_written: Mutex<Option<Box<dyn Fn() -> bool + Send>>>,
    stop: OnceLock<Stop>,
    /// Rings when `stop` is set, for the sandbox.
    pub bell: Cancel,
}

/// A request that has been let through.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    index: usize,
    input: u64,
}

impl Tab {
    pub fn new(
        meter: Arc<dyn Meter>,
        prices: Option<Prices>,
        limits: Gatekeeping,
        narrate: Box<dyn Fn(&str) + Send + Sync>,
    ) -> Result<Self> {
        let (requests, broken, has_written, stop) = Default::default();
        Ok(Self {
            meter,
            prices,
            limits,
            narrate,
            requests,
            broken,
            has_written,
            stop,
            bell: Cancel::new().doing("prepare a call")?,
        })
    }

    /// The first reason stands.
    pub fn stop(&self, stop: Stop) {
        _ = self.stop.set(stop);
        self.bell.cancel();
    }

    pub fn stopped(&self) -> Option<&Stop> {
        self.stop.get()
    }

    /// Whether a provider has done any work for this call.
    pub fn served(&self) -> bool {
        self.requests.lock().iter().any(Option::is_some)
    }

    pub fn broken(&self) -> Option<String> {
        self.broken.lock().clone()
    }

    pub fn expect_writes(&self, has_written: impl Fn() -> bool + Send + 'static) {
        *self.has_written.lock() = Some(Box::new(has_written));
    }

    pub fn narrate(&self, call: &ToolCall) {
        (self.narrate)(&call.describe());
    }

    /// Looks at all the tool calls so far, and stops an agent that is going nowhere.
    pub fn watch(&self, calls: &[ToolCall]) {
        let Gatekeeping { repeats, exploration, .. } = self.limits;
        let last = calls.last().filter(|call| !call.only_waits());
        if let Some(last) =
            last.filter(|last| repeats > 0 && calls.iter().rev().take_while(|call| call == last).count() >= repeats)
        {
            self.stop(Stop::Stuck(format!(
                "made the same call {repeats} times in a row: {} (gateway.repeats)",
                last.describe()
            )));
        }
        let due = self.has_written.lock().take_if(|_| exploration > 0 && calls.len() >= exploration);
        if due.is_some_and(|has_written| !has_written()) {
            self.stop(Stop::Stuck(format!("made {exploration} tool calls and changed no file (gateway.exploration)")));
        }
    }

    /// Stops the call if `made` requests leave no room for another.
    pub fn count_requests(&self, made: usize) {
        if made >= self.limits.requests {
            self.stop(Stop::Stuck(format!("made {made} requests (gateway.requests)")));
        }
    }

    /// Charges an estimate for a request of `bytes`, durably, unless the call must stop.
    pub(super) fn open(&self, bytes: usize) -> Option<Ticket> {
        let mut requests = self.requests.lock();
        self.count_requests(requests.iter().flatten().count());
        if self.stopped().is_some() {
            return None;
        }
        let ticket = Ticket { index: requests.len(), input: bytes.div_ceil(4) as u64 };
        let estimate = self.price(Tokens { input: ticket.input, ..Tokens::default() }, Basis::Estimated, None);
        match self.meter.reserve(total(&requests) + estimate, estimate) {
            Ok(()) => requests.push(Some(estimate)),
            Err(fault) if fault.code == Code::BudgetSpent => self.stop(Stop::Refused(Refusal::Unfit(fault))),
            Err(fault) if fault.code == Code::AllowanceSpent => self.stop(Stop::Stuck(fault.message)),
            Err(fault) => self.stop(Stop::Fault(fault)),
        }
        (requests.len() > ticket.index).then_some(ticket)
    }

    /// Replaces the estimate. With no `reading`, the provider turned the request away and charges nothing.
    pub(super) fn settle(&self, ticket: Ticket, reading: Option<&Reading>) {
        let charge = reading.map(|reading| {
            let unfinished = (!reading.finished).then(|| "the reply broke off".into());
            *self.broken.lock() = reading.error.clone().or(unfinished);
            let known = reading.tokens.unwrap_or(Tokens { input: ticket.input, ..Tokens::default() });
            match reading.tokens.filter(|_| reading.finished) {
                Some(tokens) => self.price(tokens, Basis::Reported, reading.cost),
                None => {
                    self.price(Tokens { output: known.output.max(reading.pieces), ..known }, Basis::Estimated, None)
                }
            }
        });
        let mut requests = self.requests.lock();
        requests[ticket.index] = charge;
        self.record(&requests);
    }

    /// Usage that only the agent saw, since its requests went by a tunnel.
    pub fn report(&self, tokens: Tokens) {
        let mut requests = self.requests.lock();
        requests.push(Some(self.price(tokens, Basis::Reported, None)));
        self.record(&requests);
    }

    fn record(&self, requests: &[Option<Charge>]) {
        self.meter.settle(total(requests)).unwrap_or_else(|fault| self.stop(Stop::Fault(fault)));
    }

    fn price(&self, tokens: Tokens, basis: Basis, billed: Option<f64>) -> Charge {
        let micros = |amount: f64, basis| Figure { amount: amount.ceil() as u64, basis };
        // A price is dollars for a million tokens, and so millionths of a dollar for one.
        let listed = self.prices.map(|Prices { input, cached, cache_write, output }| {
            let parts = [
                (tokens.input, input),
                (tokens.cached, cached),
                (tokens.cache_write, cache_write),
                (tokens.output, output),
            ];
            micros(parts.into_iter().map(|(count, price)| count as f64 * price).sum(), Basis::Estimated)
        });
        let cost = billed.map(|usd| micros(usd * 1e6, Basis::Reported)).or(listed).unwrap_or(Figure::UNKNOWN);
        Charge { tokens: Figure { amount: tokens.total(), basis }, cost }
    }
}

fn total(requests: &[Option<Charge>]) -> Charge {
    requests.iter().flatten().fold(Charge::default(), |sum, charge| sum + *charge)
}

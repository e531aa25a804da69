//! What an executor's answer means for its errand, and for the executor.

use std::time::Duration;

use crate::model::{
    Advice, Answer, Attempt, Call, Code, Errand, Event, ExecutorId, Fault, Made, Pause, Refusal, RetryMode,
    RetryPolicy, Status, Time, Verdict, Wait,
};

/// The first and the longest wait, doubling in between.
const OUTAGE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5 * 60));
const PROBE: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(15 * 60));
/// A probe cannot tell whether a cap has room for a request, so it always succeeds.
const NO_ROOM: Duration = Duration::from_secs(60 * 60);
/// What a provider asks for is honoured as given, short of the absurd.
const LONGEST_ASKED: Duration = Duration::from_secs(35 * 24 * 60 * 60);

#[derive(Clone, Copy)]
pub struct Circumstances {
    pub now: Time,
    pub retry: RetryPolicy,
    /// The executor's, before this call.
    pub refusals: u32,
    /// A candidate can be shown to meet the goal. Otherwise half an edit could pass for a whole one.
    pub provable: bool,
}

pub fn record(Call { errand, executor, form, .. }: Call, answer: Answer, circumstances: Circumstances) -> Vec<Event> {
    let Answer { attempt, trouble, text, refusal } = answer;
    if let Some(refusal) = refusal {
        let ended = match (errand, attempt) {
            (Errand::Run(run), Some(attempt)) if attempt.candidate.is_some() && circumstances.provable => {
                Event::CallEnded { run, attempt: Attempt { cut_short: true, ..attempt } }
            }
            (_, attempt) => Event::CallRefused { errand, worked: attempt.is_some() },
        };
        return vec![set_aside(executor, refusal, circumstances), ended];
    }
    let attempt = attempt.unwrap_or_default();
    match errand {
        Errand::Run(run) => {
            let unchanged = attempt.candidate.is_none().then(|| Verdict::new(Status::NoEffect, "it changed no file"));
            let closed = trouble.or(unchanged).map(|verdict| Event::RunClosed { run, verdict });
            [Event::CallEnded { run, attempt }].into_iter().chain(closed).collect()
        }
        Errand::Question(question) => {
            let Some(form) = form else {
                return vec![Event::QuestionAnswered {
                    question,
                    answer: Ok(Advice::Mutation(Made { attempt, trouble }.into())),
                }];
            };
            let answer = trouble.map_or_else(|| form.read(&text), |it| Err(it.reason)).map_err(|why| {
                let message = format!("the executor `{executor}` gave no valid answer: {why}");
                Fault::new(Code::InvalidAnswer, message, "ask again, or ask a stronger model")
            });
            vec![Event::QuestionAnswered { question, answer }]
        }
    }
}

fn set_aside(
    executor: ExecutorId,
    refusal: Refusal,
    Circumstances { now, retry, refusals, .. }: Circumstances,
) -> Event {
    let (why, wait) = match refusal {
        Refusal::Unfit(fault) => return pause(executor, fault, refusals, now),
        Refusal::Busy { why, retry_after } => {
            (why, retry_after.map_or(backoff(OUTAGE, refusals), |asked| asked.max(OUTAGE.0)))
        }
        Refusal::UsageLimit { why, reset } => {
            // A reset in the past was misread, or the provider's clock is off: either way it says nothing.
            let reported = reset.filter(|reset| retry.mode == RetryMode::Automatic && *reset + retry.delay > now);
            (why, reported.map_or(retry.fallback, |reset| (reset + retry.delay).since(now)))
        }
    };
    Event::ExecutorWaiting { executor, wait: Wait { why, until: now + wait.min(LONGEST_ASKED) } }
}

pub fn pause(executor: ExecutorId, fault: Fault, refusals: u32, now: Time) -> Event {
    let wait = if fault.code == Code::BudgetSpent { NO_ROOM } else { backoff(PROBE, refusals) };
    Event::ExecutorPaused { executor, pause: Pause { fault, probe_at: now + wait } }
}

fn backoff((first, longest): (Duration, Duration), failures: u32) -> Duration {
    first.saturating_mul(1 << failures.min(16)).min(longest)
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    const NOW: u64 = 1_000_000;

    fn at(seconds: u64) -> Time {
        Time(UNIX_EPOCH + Duration::from_secs(seconds))
    }

    /// Seconds until the executor is tried again.
    fn wait(refusal: Refusal, mode: RetryMode, refusals: u32) -> u64 {
        let retry = RetryPolicy { mode, delay: Duration::from_secs(60), fallback: Duration::from_secs(18_000) };
        match set_aside(ExecutorId::default(), refusal, Circumstances { now: at(NOW), retry, refusals, provable: true })
        {
            Event::ExecutorWaiting { wait, .. } => wait.until.since(at(NOW)).as_secs(),
            Event::ExecutorPaused { pause, .. } => pause.probe_at.since(at(NOW)).as_secs(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_usage_limit_lasts_until_its_reset_and_a_margin_or_else_five_hours() {
        let limit = |reset: Option<u64>| Refusal::UsageLimit { why: String::new(), reset: reset.map(at) };
        assert_eq!(wait(limit(Some(NOW + 600)), RetryMode::Automatic, 0), 660);
        assert_eq!(wait(limit(Some(NOW + 600)), RetryMode::Fixed, 0), 18_000);
        assert_eq!(wait(limit(Some(NOW - 600)), RetryMode::Automatic, 0), 18_000);
        assert_eq!(wait(limit(None), RetryMode::Automatic, 0), 18_000);
    }

    #[test]
    fn outages_and_probes_back_off_and_a_retry_after_is_honoured_as_given() {
        let busy =
            |asked: Option<u64>| Refusal::Busy { why: String::new(), retry_after: asked.map(Duration::from_secs) };
        assert_eq!([0, 1, 2, 99].map(|refusals| wait(busy(None), RetryMode::Automatic, refusals)), [1, 2, 4, 300]);
        assert_eq!(wait(busy(Some(3_600)), RetryMode::Fixed, 9), 3_600);
        let probes =
            [0, 1, 4, 5, 99].map(|refusals| wait(Refusal::Unfit(Fault::interrupted()), RetryMode::Automatic, refusals));
        assert_eq!(probes, [30, 60, 480, 900, 900]);
    }
}

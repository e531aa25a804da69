//! Replies about executors and what they cost.

use std::fmt::Write;

use ascender_actors::model::Advice;
use ascender_actors::model::text::word;

use super::{joined, table};
use crate::node::reply::{Advised, Billing, ExecutorEntry, Spending, Spent};

pub fn billing(Billing { account, problem, .. }: &Billing) -> String {
    match problem {
        Some(fault) => format!("{} ({})", fault.message, fault.hint),
        None => format!("bills {}", account.as_deref().unwrap_or_default()),
    }
}

pub fn budget(page: &mut String, Spending { spent: Spent(usage), caps, set_by_command, gpu_seconds_24h }: &Spending) {
    if *gpu_seconds_24h > 0.0 {
        say!(page, "{:.1} minutes on GPUs in 24 hours; `gpu.daily_time` caps that.\n", gpu_seconds_24h / 60.0);
    }
    let rows = [
        ("daily_calls", usage.calls_24h.to_string(), caps.daily_calls.to_string()),
        ("monthly_calls", usage.calls_30d.to_string(), caps.monthly_calls.to_string()),
        ("daily_tokens", usage.charge.tokens_text(), caps.daily_tokens.to_string()),
        ("daily_usd", usage.charge.cost_text(), caps.daily_usd.to_string()),
    ];
    let source = |name: &str| if set_by_command.iter().any(|set| set == name) { " (from `budget set`)" } else { "" };
    table(page, ["budget", "used", "cap"], rows.map(|(name, used, cap)| [name.into(), used, cap + source(name)]));
}

pub fn executor(page: &mut String, entry: &ExecutorEntry) {
    let ExecutorEntry { spent: Spent(usage), retry, .. } = entry;
    let of = |ceiling: Option<u64>| ceiling.map(|ceiling| format!(" of {ceiling}")).unwrap_or_default();
    let (daily, monthly) = (of(entry.daily_calls), of(entry.monthly_calls));
    let stages: Vec<_> = entry.priorities.iter().map(|(stage, priority)| format!("{stage} {priority}")).collect();
    let [delay, fallback] = [retry.delay, retry.fallback].map(humantime::format_duration);
    let lines = [
        entry.reason.as_ref().map(|why| entry.until.map_or(why.clone(), |until| format!("until {until}: {why}"))),
        Some(billing(&entry.billing)),
        Some(format!("serves {}", joined(&stages))),
        Some(format!("calls: {}{daily} in 24 hours, {}{monthly} in 30 days", usage.calls_24h, usage.calls_30d)),
        (usage.calls_24h > 0).then(|| format!("in 24 hours: {}", usage.charge)),
        entry.typical.map(|typical| format!("a call takes about {:.0} s", typical.seconds)),
        Some(format!("after a usage limit: {} (reset + {delay}, or else {fallback})", word(retry.mode))),
    ];
    let kind: Vec<_> = [word(entry.adapter)].into_iter().chain(entry.model.clone()).collect();
    say!(page, "{} ({}): {}", entry.billing.id, kind.join(", "), word(entry.state));
    lines.into_iter().flatten().for_each(|line| say!(page, "  {line}"));
}

pub fn advice(page: &mut String, Advised { answer, .. }: &Advised) {
    match answer {
        Advice::Discovery(found) if found.goals.is_empty() => say!(page, "It found nothing worth doing."),
        Advice::Discovery(found) => {
            found.goals.iter().for_each(|goal| say!(page, "- {}\n  {}", goal.text, goal.evidence))
        }
        Advice::Planning(plan) => {
            (1..).zip(&plan.steps).for_each(|(number, step)| say!(page, "{number}. {}", step.text))
        }
        other @ (Advice::Approaches(_)
        | Advice::Challenge(_)
        | Advice::Preference(_)
        | Advice::Ballot(_)
        | Advice::Mutation(_)) => {
            say!(page, "{}", word(other))
        }
        Advice::Evaluation(judgement) => say!(page, "{}: {}", word(judgement.verdict), judgement.summary),
    }
}

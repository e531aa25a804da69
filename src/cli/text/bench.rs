//! Comparisons, for people.

use std::fmt::Write;

use ascender_actors::model::text::{counted, headline, number, word};
use ascender_actors::model::{Arm, Protocol, Score};

use super::{statuses, table};
use crate::node::reply::{ArmTotals, Comparison, Cost, Winner};

const NAMES: [&str; 2] = ["a", "b"];

pub fn list(page: &mut String, all: &[Comparison]) {
    let row = |it: &Comparison| {
        let Protocol { arms: [a, b], .. } = &it.benchmark.protocol;
        let pairs = format!("{} of {}", it.pairs, it.planned_pairs);
        [
            it.benchmark.id.to_string(),
            it.benchmark.registered.to_string(),
            arm(a, b),
            arm(b, a),
            pairs,
            word(it.verdict),
        ]
    };
    table(page, ["benchmark", "registered", "a", "b", "pairs", "verdict"], all.iter().map(row));
}

pub fn comparison(
    page: &mut String,
    Comparison { benchmark, digest, planned_pairs, pairs, difference, interval, verdict, totals, .. }: &Comparison,
) {
    let Protocol { commit, tasks, arms, seeds, calls, margin, .. } = &benchmark.protocol;
    say!(
        page,
        "{}, registered at {} as {:.12}, on {}",
        benchmark.id,
        benchmark.registered,
        digest.to_string(),
        commit.short()
    );
    say!(
        page,
        "{}, {}, {} in each trial, tie margin {margin}\n",
        counted(tasks.len(), "task"),
        counted(*seeds, "seed"),
        counted(*calls, "call")
    );
    let trial = |it: &Score| {
        let outcome = it.failure.as_ref().map_or(statuses(&it.runs), |why| format!("FAILED: {}", headline(why, 100)));
        [
            it.goal.to_string(),
            (it.task + 1).to_string(),
            it.seed.to_string(),
            NAMES[it.arm].into(),
            number(it.score),
            it.calls.to_string(),
            outcome,
        ]
    };
    table(page, ["trial", "task", "seed", "arm", "score", "calls", "runs"], benchmark.trials.iter().map(trial));
    for (index, ArmTotals { score, trials, failed_trials, runs, calls, cost, evaluations, seconds }) in
        totals.iter().enumerate()
    {
        say!(page, "\n{}: {}", NAMES[index], arm(&arms[index], &arms[1 - index]));
        say!(
            page,
            "  mean score {} in {}, {failed_trials} failed; runs: {}",
            score.map_or("unknown".into(), number),
            counted(*trials, "trial"),
            statuses(runs)
        );
        let cost = cost.map(|Cost(charge)| format!("; {charge}")).unwrap_or_default();
        say!(page, "  {}, {}, {seconds:.1} s{cost}", counted(*calls, "call"), counted(*evaluations, "evaluation"));
    }
    if let Some(difference) = difference {
        let interval = interval
            .map(|(low, high)| format!(", 95% interval {} to {}", number(low), number(high)))
            .unwrap_or_default();
        say!(page, "\na less b: {} on {}{interval}.", number(*difference), counted(*pairs, "pair"));
    }
    match verdict {
        Winner::A | Winner::B => say!(page, "{} is better by more than the margin.", word(verdict)),
        Winner::Tie => say!(page, "A tie: the difference is within the margin."),
        Winner::Inconclusive => {
            say!(page, "Inconclusive. A verdict takes six pairs or more, and an interval that is clear of the margin.")
        }
        Winner::Unfinished => say!(page, "No verdict before all {planned_pairs} pairs are done."),
    }
}

/// Its size, and wherever else it differs from the other.
fn arm(own: &Arm, other: &Arm) -> String {
    let [mine, theirs] = [own, other].map(|arm| serde_json::to_value(arm.portfolio).unwrap_or_default());
    let differing = mine.as_object().into_iter().flatten().filter(|(key, value)| theirs[key] != **value);
    let keys = differing.map(|(key, value)| format!(" portfolio.{key}={}", word(value)));
    format!("candidates={}", own.candidates)
        + &own.executor.iter().map(|id| format!(" executor={id}")).chain(keys).collect::<String>()
}

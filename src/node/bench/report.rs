//! What a comparison's trials add up to.

use ascender_actors::model::{Benchmark, Digest, Score, mean};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::node::reply::{ArmTotals, Comparison, Cost, Winner};

/// With fewer, even a clean sweep is more likely than one in twenty between equals.
const FEWEST_PAIRS: usize = 6;

pub fn of(benchmark: Benchmark) -> Comparison {
    let Benchmark { protocol, trials, .. } = &benchmark;
    let difference = |pair: &[Score]| pair.iter().map(|it| if it.arm == 0 { it.score } else { -it.score }).sum();
    let differences: Vec<f64> = trials.chunks_exact(2).map(difference).collect();
    let interval = interval(&differences);
    Comparison {
        digest: Digest::of_json(protocol),
        planned_pairs: protocol.tasks.len() * protocol.seeds as usize,
        pairs: differences.len(),
        difference: (!differences.is_empty()).then(|| mean(differences.iter().copied())),
        verdict: if benchmark.next().is_some() {
            Winner::Unfinished
        } else if trials.iter().all(|trial| trial.failure.is_some()) {
            Winner::Inconclusive
        } else {
            verdict(differences.len(), interval, protocol.margin)
        },
        interval,
        totals: [0, 1].map(|arm| totals(trials.iter().filter(|trial| trial.arm == arm).collect())),
        shortfall: None,
        // Whoever knew the salt could foresee the seeds.
        benchmark: Benchmark { salt: 0, ..benchmark },
    }
}

/// Student's, at 95%.
fn interval(differences: &[f64]) -> Option<(f64, f64)> {
    let count = differences.len() as f64;
    let reach = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975) * differences.std_dev() / count.sqrt();
    Some((differences.mean() - reach, differences.mean() + reach))
}

fn verdict(pairs: usize, interval: Option<(f64, f64)>, margin: f64) -> Winner {
    match interval.filter(|_| pairs >= FEWEST_PAIRS) {
        Some((low, _)) if low > margin => Winner::A,
        Some((_, high)) if high < -margin => Winner::B,
        Some((low, high)) if -margin <= low && high <= margin => Winner::Tie,
        _ => Winner::Inconclusive,
    }
}

fn totals(trials: Vec<&Score>) -> ArmTotals {
    let mut totals = ArmTotals {
        score: (!trials.is_empty()).then(|| mean(trials.iter().map(|trial| trial.score))),
        trials: trials.len(),
        cost: trials.iter().filter_map(|trial| trial.charge).reduce(|sum, charge| sum + charge).map(Cost),
        ..ArmTotals::default()
    };
    for trial in trials {
        totals.failed_trials += usize::from(trial.failure.is_some());
        trial.runs.iter().for_each(|(status, count)| *totals.runs.entry(*status).or_default() += count);
        totals.calls += trial.calls;
        totals.evaluations += trial.evaluations;
        totals.seconds += trial.seconds;
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_needs_the_whole_interval_on_its_side_of_the_margin() {
        let (low, high) = interval(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
        assert!((low - 1.5367).abs() < 1e-3 && (high - 5.4633).abs() < 1e-3, "{low} to {high}");
        assert_eq!(interval(&[1.0]), None);
        let intervals = [(0.2, 0.3), (-0.3, -0.2), (-0.1, 0.05), (0.05, 0.3)];
        assert_eq!(
            intervals.map(|it| verdict(6, Some(it), 0.1)),
            [Winner::A, Winner::B, Winner::Tie, Winner::Inconclusive]
        );
        assert_eq!(verdict(5, Some((1.0, 1.0)), 0.1), Winner::Inconclusive);
    }
}

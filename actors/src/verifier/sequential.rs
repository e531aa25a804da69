//! The test that a gain must pass. It assumes nothing about the shape of the noise, and may stop after any pair.
//!
//! If the candidate is no better, it wins a pair at most as often as it loses one. A gambler who bets on it then has
//! a fair game at best, and by Ville's inequality ever multiplies the stake by `1 / p` with a chance of at most `p`.

use crate::model::{Confirmation, Metric, Pair, mean};

/// The chance of any false acceptance in one goal, however long it runs.
const GOAL_ERROR_BUDGET: f64 = 0.05;
/// The stake is split evenly among bets that the candidate wins this share of the pairs.
const BETS: [f64; 4] = [0.65, 0.8, 0.92, 0.99];
/// With this little of the stake left, more pairs are not worth their cost.
const HOPELESS: f64 = 0.12;

/// The error rate of a goal's `nth` confirmation, from 1. The first is under 1 in 1,000, and all sum to the budget.
pub fn error_share(nth: u32) -> f64 {
    let nth = f64::from(nth);
    GOAL_ERROR_BUDGET * 50.0 / ((nth + 49.0) * (nth + 50.0))
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Confirmed(Confirmation),
    Unproven { wins: usize, pairs: usize },
}

pub struct Test<'a> {
    metric: &'a Metric,
    /// The smallest gain worth having.
    margin: f64,
    error_rate: f64,
    pairs: Vec<Pair>,
}

impl<'a> Test<'a> {
    pub fn new(metric: &'a Metric, margin: f64, error_rate: f64) -> Self {
        Self { metric, margin, error_rate, pairs: Vec::new() }
    }

    pub fn add(&mut self, pair: Pair) -> Option<Decision> {
        self.pairs.push(pair);
        let pairs = self.pairs.len();
        let gains: Vec<_> =
            self.pairs.iter().map(|pair| self.metric.better().gain(pair.parent, pair.candidate)).collect();
        let worthwhile = |gain: f64| gain > 0.0 && gain >= self.margin;
        // A gain under the margin counts as a loss. Exact ties, common on coarse metrics, say nothing.
        let wins = gains.iter().filter(|gain| worthwhile(**gain)).count();
        let losses = gains.iter().filter(|gain| **gain != 0.0).count() - wins;

        // Two ways to pass share the error rate. The second serves metrics that repeat exactly, without trusting
        // that they do: equal trees give the same winning pair k times in a row with a chance of at most 2 / 4^k.
        let target = 2.0 / self.error_rate;
        let repeats = wins == pairs && self.pairs.iter().all(|earlier| *earlier == pair);
        let vouched = repeats && self.metric.exact && pairs >= 2;
        let significant = wealth(wins, losses) >= target || (repeats && 4f64.powi(pairs as i32) / 2.0 >= target);
        // Many small wins must not buy a few large losses.
        if (significant || vouched) && worthwhile(mean(gains.iter().copied())) {
            return Some(Decision::Confirmed(self.figures(gains, (!vouched).then_some(self.error_rate))));
        }
        let left = self.metric.max_pairs.saturating_sub(pairs);
        let futile = left == 0 || wealth(wins, losses) < HOPELESS || (!repeats && wealth(wins + left, losses) < target);
        futile.then_some(Decision::Unproven { wins, pairs })
    }

    fn figures(&self, mut gains: Vec<f64>, error_rate: Option<f64>) -> Confirmation {
        gains.sort_by(f64::total_cmp);
        let pairs = gains.len();
        Confirmation {
            metric: self.metric.name.clone(),
            measure: self.metric.measure,
            pairs,
            parent: mean(self.pairs.iter().map(|pair| pair.parent)),
            candidate: mean(self.pairs.iter().map(|pair| pair.candidate)),
            gain: gains[(pairs - 1) / 2].midpoint(gains[pairs / 2]),
            interval: interval(gains),
            error_rate,
            guardrails: Vec::new(),
            verifier: None,
        }
    }
}

/// 95% for the median of `gains`. The same bet, made against each possible median, rules out those with too few pairs
/// on one side.
pub fn interval(mut gains: Vec<f64>) -> (f64, f64) {
    gains.sort_by(f64::total_cmp);
    let pairs = gains.len();
    let trimmed = (0..pairs / 2).take_while(|beyond| wealth(pairs - beyond, *beyond) >= 2.0 / 0.05).last().unwrap_or(0);
    (gains[trimmed], gains[pairs - 1 - trimmed])
}

/// What a stake of 1 has become.
pub fn wealth(wins: usize, losses: usize) -> f64 {
    let bet = |share: f64| (wins as f64 * (2.0 * share).ln() + losses as f64 * (2.0 * (1.0 - share)).ln()).exp();
    BETS.map(bet).iter().sum::<f64>() / BETS.len() as f64
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use rand_distr::{Cauchy, LogNormal, StandardNormal};

    use super::*;
    use crate::model::{CommandLine, Direction, Measure};

    fn metric() -> Metric {
        Metric::new("value", CommandLine::Shell("true".into()), Direction::Max, Measure::Output)
    }

    fn confirm(metric: &Metric, margin: f64, mut draw: impl FnMut() -> (f64, f64)) -> Option<Confirmation> {
        let mut test = Test::new(metric, margin, error_share(1));
        loop {
            let (parent, candidate) = draw();
            match test.add(Pair { parent, candidate }) {
                None => {}
                Some(Decision::Confirmed(confirmation)) => return Some(confirmation),
                Some(Decision::Unproven { .. }) => return None,
            }
        }
    }

    fn normal(rng: &mut StdRng) -> f64 {
        rng.sample(StandardNormal)
    }

    #[test]
    fn noise_of_any_shape_is_confirmed_less_than_once_in_a_thousand() {
        type Noise = fn(&mut StdRng) -> f64;
        let shapes: [(&str, Noise); 5] = [
            ("normal", normal),
            ("skewed", |rng| rng.sample(LogNormal::new(0.0, 2.0).unwrap())),
            ("heavy-tailed", |rng| rng.sample(Cauchy::new(0.0, 1.0).unwrap())),
            ("coin", |rng| f64::from(rng.random_bool(0.5))),
            ("rare", |rng| f64::from(rng.random_bool(0.1))),
        ];
        let (metric, mut rng) = (metric(), StdRng::seed_from_u64(1));
        for (shape, noise) in shapes {
            let fooled =
                (0..4_000).filter_map(|_| confirm(&metric, 0.0, || (noise(&mut rng), noise(&mut rng)))).count();
            assert!(fooled <= 4, "{shape} noise was confirmed {fooled} times in 4,000");
        }
    }

    #[test]
    fn a_gain_of_two_deviations_is_confirmed_and_its_interval_covers_it() {
        let (metric, mut rng) = (metric(), StdRng::seed_from_u64(2));
        let found: Vec<_> =
            (0..1_000).filter_map(|_| confirm(&metric, 0.1, || (normal(&mut rng), 2.0 + normal(&mut rng)))).collect();
        let covered = found.iter().filter(|it| (it.interval.0..=it.interval.1).contains(&2.0)).count();
        assert!(
            found.len() >= 970 && covered * 100 >= found.len() * 95,
            "{} confirmed, {covered} covered",
            found.len()
        );
    }

    #[test]
    fn a_repeating_metric_needs_few_pairs() {
        assert_eq!(
            confirm(&metric(), 0.1, || (100.0, 120.0)).map(|it| (it.pairs, it.interval)),
            Some((6, (20.0, 20.0)))
        );
        let exact = Metric { exact: true, ..metric() };
        assert_eq!(confirm(&exact, 0.1, || (100.0, 120.0)).map(|it| (it.pairs, it.error_rate)), Some((2, None)));
    }

    #[test]
    fn a_gain_under_the_margin_or_bought_with_disasters_is_not_confirmed() {
        assert_eq!(confirm(&metric(), 1.0, || (100.0, 100.5)), None);
        let mut outcomes = [101.0, 101.0, 101.0, 0.0, 101.0, 101.0, 101.0, 101.0, 101.0, 101.0].into_iter().cycle();
        assert_eq!(confirm(&metric(), 0.1, || (100.0, outcomes.next().unwrap())), None);
    }

    #[test]
    fn a_goals_confirmations_share_one_budget() {
        assert!(error_share(1) < 0.001);
        assert!((1..1_000_000).map(error_share).sum::<f64>() <= GOAL_ERROR_BUDGET);
    }
}

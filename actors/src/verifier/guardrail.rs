//! Whether another metric stands up to a nominee: the same bet as for a gain, made both ways.

use super::sequential::{interval, wealth};
use crate::model::{Guardrail, Metric, Pair, mean};

/// A bet that has grown this much is wrong at most one time in twenty.
const CONVINCING: f64 = 20.0;
const MOST_PAIRS: usize = 32;
/// Pairs that must agree exactly, unless the owner vouches for the metric.
const REPEATS: usize = 4;
const MOST_TIES: usize = 8;

pub struct Watch<'a> {
    metric: &'a Metric,
    /// The fraction by which it may still get worse. `None` if it must improve.
    leeway: Option<f64>,
    pairs: Vec<Pair>,
}

impl<'a> Watch<'a> {
    /// `used` is what earlier changes have given up.
    pub fn new(metric: &'a Metric, used: f64) -> Self {
        Self { metric, leeway: metric.leeway().map(|leeway| (leeway - used).max(0.0)), pairs: Vec::new() }
    }

    /// Its figures, once it is known whether it holds (`Ok`).
    pub fn add(&mut self, pair: Pair) -> Option<Result<Guardrail, Guardrail>> {
        self.pairs.push(pair);
        let (count, parent) = (self.pairs.len(), mean(self.pairs.iter().map(|pair| pair.parent)));
        let gains: Vec<_> = self.pairs.iter().map(|it| self.metric.better().gain(it.parent, it.candidate)).collect();
        // A hair more, so that a loss of exactly the tolerance is not refused for rounding.
        let slack = self.leeway.map(|leeway| leeway * parent.abs() * (1.0 + 1e-9));
        let holds = |gain: f64| slack.map_or(gain > 0.0, |slack| gain >= -slack);
        let wins = gains.iter().filter(|gain| holds(**gain)).count();
        let losses = gains.iter().filter(|gain| !holds(**gain) && **gain != 0.0).count();
        let (average, repeats) = (mean(gains.iter().copied()), self.pairs.iter().all(|earlier| *earlier == pair));
        let usually_holds = wealth(wins, losses) >= CONVINCING;

        let (stands, shown) = if repeats && count >= if self.metric.exact { 1 } else { REPEATS } {
            (holds(average), true)
        } else if usually_holds && holds(average) {
            (true, true)
        } else if wealth(losses, wins) >= CONVINCING || (wins + losses == 0 && count >= MOST_TIES) {
            (false, true)
        } else if count >= self.metric.max_pairs.min(MOST_PAIRS) {
            let error = (mean(gains.iter().map(|gain| (gain - average).powi(2))) / count as f64).sqrt();
            // One that holds in most pairs and not on average has rare disasters.
            (slack.is_some() && !usually_holds && holds(average + 1.645 * error), false)
        } else {
            return None;
        };
        let surely_lost = -interval(gains).1.min(0.0);
        let figures = Guardrail {
            metric: self.metric.name.clone(),
            measure: self.metric.measure,
            held_out: self.metric.held_out,
            pairs: count,
            parent,
            candidate: mean(self.pairs.iter().map(|pair| pair.candidate)),
            shown,
            given_up: if surely_lost > 0.0 { (surely_lost / parent.abs()).min(1.0) } else { 0.0 },
        };
        Some(if stands { Ok(figures) } else { Err(figures) })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;
    use crate::model::{CommandLine, Direction, Measure};

    fn metric(held_out: bool) -> Metric {
        Metric { held_out, ..Metric::new("m", CommandLine::Shell("m".into()), Direction::Max, Measure::Output) }
    }

    fn watch(metric: &Metric, used: f64, mut draw: impl FnMut() -> (f64, f64)) -> Result<Guardrail, Guardrail> {
        let mut watch = Watch::new(metric, used);
        std::iter::repeat_with(&mut draw).find_map(|(parent, candidate)| watch.add(Pair { parent, candidate })).unwrap()
    }

    /// Of 400, with noise of 1 round 100.
    fn passes(metric: &Metric, gain: f64) -> usize {
        let mut rng = StdRng::seed_from_u64(1);
        let mut noise = move || rng.sample::<f64, _>(StandardNormal);
        (0..400).filter(|_| watch(metric, 0.0, || (100.0 + noise(), 100.0 + gain + noise())).is_ok()).count()
    }

    #[test]
    fn the_tolerance_is_shared_with_earlier_changes() {
        let figures = watch(&metric(false), 0.0, || (100.0, 99.25)).unwrap();
        assert_eq!((figures.pairs, figures.given_up), (REPEATS, 0.0075));
        assert!(watch(&metric(false), figures.given_up, || (100.0, 99.25)).is_err());
        assert!(watch(&metric(false), 1.0, || (100.0, 100.0)).is_ok());
    }

    #[test]
    fn under_noise_an_equal_passes_and_a_regression_does_not() {
        let [equal, worse] = [0.0, -3.0].map(|gain| passes(&metric(false), gain));
        assert!(equal >= 385 && worse <= 4, "{equal} and {worse} of 400");
    }

    #[test]
    fn a_held_out_metric_must_improve() {
        let [equal, better] = [0.0, 2.0].map(|gain| passes(&metric(true), gain));
        assert!(equal <= 20 && better >= 390, "{equal} and {better} of 400");
        assert!(watch(&metric(true), 0.0, || (100.0, 100.0)).is_err());
    }

    #[test]
    fn rare_disasters_break_it() {
        let mut values = [100.0, 0.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0].into_iter().cycle();
        assert!(watch(&metric(false), 0.0, || (100.0, values.next().unwrap())).is_err());
    }
}

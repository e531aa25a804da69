//! Whether another metric stands up to a nominee: the same bet as for a gain, made both ways.

use super::sequential::wealth;
use crate::model::{Guardrail, Metric, Pair, mean};

/// A bet that has grown this much is wrong at most one time in twenty.
const CONVINCING: f64 = 20.0;
const MOST_PAIRS: usize = 32;
/// Pairs that must agree exactly, unless the owner vouches for the metric.
const REPEATS: usize = 4;
const MOST_TIES: usize = 8;

pub struct Watch<'a> {
    metric: &'a Metric,
    /// How far the bet that it holds must grow.
    bar: f64,
    pairs: Vec<Pair>,
}

impl<'a> Watch<'a> {
    /// A held-out metric is asked again for every nominee, so it may pass one wrongly only with the chance `error_share`.
    pub fn new(metric: &'a Metric, error_share: f64) -> Self {
        Self { metric, bar: if metric.held_out { 1.0 / error_share } else { CONVINCING }, pairs: Vec::new() }
    }

    /// Its figures, once it is known whether it holds (`Ok`).
    pub fn add(&mut self, pair: Pair) -> Option<Result<Guardrail, Guardrail>> {
        self.pairs.push(pair);
        let (count, parent) = (self.pairs.len(), mean(self.pairs.iter().map(|pair| pair.parent)));
        let gains: Vec<_> = self.pairs.iter().map(|it| self.metric.better().gain(it.parent, it.candidate)).collect();
        // A hair more, so that a loss of exactly the tolerance is not refused for rounding.
        let slack = self.metric.leeway().map(|leeway| leeway * parent.abs() * (1.0 + 1e-9));
        let holds = |gain: f64| slack.map_or(gain > 0.0, |slack| gain >= -slack);
        let wins = gains.iter().filter(|gain| holds(**gain)).count();
        let losses = gains.iter().filter(|gain| !holds(**gain) && **gain != 0.0).count();
        let (average, repeats) = (mean(gains.iter().copied()), self.pairs.iter().all(|earlier| *earlier == pair));
        let usually_holds = wealth(wins, losses) >= self.bar;

        let (stands, shown) = if repeats && count >= if self.metric.exact { 1 } else { REPEATS } {
            (holds(average), true)
        } else if usually_holds && holds(average) {
            (true, true)
        } else if wealth(losses, wins) >= CONVINCING || (wins + losses == 0 && count >= MOST_TIES) {
            (false, true)
        } else if self.metric.held_out {
            (count >= self.metric.max_pairs).then_some((false, false))?
        } else if count >= self.metric.max_pairs.min(MOST_PAIRS) {
            let error = (mean(gains.iter().map(|gain| (gain - average).powi(2))) / count as f64).sqrt();
            // One that holds in most pairs and not on average has rare disasters.
            (!usually_holds && holds(average + 1.645 * error), false)
        } else {
            return None;
        };
        let figures = Guardrail {
            metric: self.metric.name.clone(),
            measure: self.metric.measure,
            held_out: self.metric.held_out,
            pairs: count,
            parent,
            candidate: mean(self.pairs.iter().map(|pair| pair.candidate)),
            shown,
            earlier: 0,
        };
        Some(if stands { Ok(figures) } else { Err(figures) })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    use super::super::sequential::error_share;
    use super::*;
    use crate::model::{CommandLine, Direction, Measure};

    fn metric(held_out: bool) -> Metric {
        Metric { held_out, ..Metric::new("m", CommandLine::Shell("m".into()), Direction::Max, Measure::Output) }
    }

    fn watch(metric: &Metric, mut draw: impl FnMut() -> (f64, f64)) -> Result<Guardrail, Guardrail> {
        let mut watch = Watch::new(metric, error_share(1));
        std::iter::repeat_with(&mut draw).find_map(|(parent, candidate)| watch.add(Pair { parent, candidate })).unwrap()
    }

    /// Of 400, with noise of 1 round 100.
    fn passes(metric: &Metric, gain: f64) -> usize {
        let mut rng = StdRng::seed_from_u64(1);
        let mut noise = move || rng.sample::<f64, _>(StandardNormal);
        (0..400).filter(|_| watch(metric, || (100.0 + noise(), 100.0 + gain + noise())).is_ok()).count()
    }

    #[test]
    fn a_loss_may_be_as_large_as_the_tolerance() {
        assert_eq!(watch(&metric(false), || (100.0, 99.0)).unwrap().pairs, REPEATS);
        assert!(watch(&metric(false), || (100.0, 98.9)).is_err());
    }

    #[test]
    fn a_held_out_metric_that_is_too_noisy_to_decide_passes_nothing() {
        let tolerant = Metric { tolerance: Some(0.001), ..metric(true) };
        assert_eq!(passes(&tolerant, -0.5), 0);
    }

    #[test]
    fn under_noise_an_equal_passes_and_a_regression_does_not() {
        let [equal, worse] = [0.0, -3.0].map(|gain| passes(&metric(false), gain));
        assert!(equal >= 385 && worse <= 4, "{equal} and {worse} of 400");
    }

    #[test]
    fn a_held_out_metric_must_improve() {
        let [equal, better] = [0.0, 2.0].map(|gain| passes(&metric(true), gain));
        assert!(equal <= 1 && better >= 390, "{equal} and {better} of 400");
        assert!(watch(&metric(true), || (100.0, 100.0)).is_err());
    }

    #[test]
    fn rare_disasters_break_it() {
        let mut values = [100.0, 0.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0].into_iter().cycle();
        assert!(watch(&metric(false), || (100.0, values.next().unwrap())).is_err());
    }
}

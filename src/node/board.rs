//! `task board`. Submissions were judged on different parents and seeds, so they are measured again, side by side.

use ascender_actors::model::{Code, Fault, Goal, GoalId, Metric, Result, Run, Submission, Tree};
use ascender_actors::ports::{Checks, Clock};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::statistics::{Data, Median};

use super::Node;
use super::job::{named_metric, usage};
use super::reply::{Board, Place};
use super::request::Page;
use super::session::SystemClock;
use crate::ledger::Ledger;

const MOST_ENTRANTS: usize = 20;
/// The chance that two equals are ranked apart.
const ERROR: f64 = 0.05;
/// Rounds in which no value changes, after which none is expected to.
const STEADY: usize = 8;

impl Node {
    pub(super) fn board(&self, goal: Option<GoalId>, metric: Option<String>, rounds: usize) -> Result<Board> {
        let (settings, state) = (self.settings_for_work()?, self.state()?);
        let is_measured =
            |goal: &GoalId| metric.is_some() || state.find(*goal).is_ok_and(|it| it.goal.spec.metric.is_some());
        let latest = || {
            Ok(self.newest::<Submission>(Page { limit: 1_000 })?.into_iter().filter_map(|it| it.goal).find(is_measured))
        };
        let nothing = || {
            Fault::new(
                Code::NotFound,
                "no goal with a metric has had a submission",
                "name a goal, and a metric with --metric",
            )
        };
        let Goal { id: goal, spec, .. } =
            &state.find(goal.map_or_else(latest, |goal| Ok(Some(goal)))?.ok_or_else(nothing)?)?.goal;
        let metric = metric.map_or(Ok(spec.metric.clone()), |name| named_metric(Some(&name), &settings).map(Some))?;
        let metric = metric.ok_or_else(|| usage(format!("{goal} has no metric"), "name one with --metric"))?;

        let mut verified = Vec::new();
        for submission in
            Ledger::open(&self.folder)?.map_or(Ok(Vec::new()), |it| it.newest_with::<Submission>("goal", goal, 0))?
        {
            let run = submission.run.map(|run| self.find_run(run)).transpose()?;
            verified.extend(run.filter(Run::is_cleared).map(|run| (submission, run)));
        }
        // What was accepted keeps its place, and after that the newest.
        verified.sort_by_key(|(submission, _)| submission.change.is_none());
        let (machinery, count, mut entrants) = (self.machinery(&settings)?, verified.len(), Vec::new());
        for (submission, run) in verified.into_iter().take(MOST_ENTRANTS) {
            let Ok(conditions) = self.conditions(&machinery.store, &run) else { continue };
            let tree = Tree {
                footing: conditions.footing,
                commit: run.parent.clone(),
                candidate: run.candidate().map(|it| it.digest),
            };
            let bench = machinery.checks.bench(&tree, conditions.gates.into_iter().map(|(gate, _)| gate).collect())?;
            let place = Place {
                rank: None,
                submission: submission.id,
                by: submission.by,
                run: run.id,
                change: run.change,
                value: None,
                range: None,
            };
            entrants.push((place, bench, Some(Vec::new())));
        }

        let (mut random, mut taken) = (StdRng::seed_from_u64(SystemClock.random()), 0);
        while taken < if metric.exact { 1 } else { rounds } && !entrants.is_empty() {
            let seed = (SystemClock.random() >> 33) as u32;
            // So that drift favours nobody.
            entrants.shuffle(&mut random);
            for (_, bench, values) in entrants.iter_mut().filter(|(.., values)| values.is_some()) {
                *values = bench
                    .measure(&metric, seed)?
                    .ok()
                    .zip(values.take())
                    .map(|(value, earlier)| [earlier, vec![value]].concat());
            }
            taken += 1;
            if taken == STEADY
                && entrants.iter().filter_map(|it| it.2.as_ref()).all(|values| values.iter().all(|it| *it == values[0]))
            {
                break;
            }
        }
        let places = rank(&metric, entrants.into_iter().map(|(place, _, values)| (place, values)).collect());
        Ok(Board {
            goal: *goal,
            metric: metric.name.clone(),
            measure: metric.measure,
            rounds: taken,
            left_out: count - places.len(),
            places,
        })
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    Data::new(values.collect::<Vec<_>>()).median()
}

/// Each shares the rank of the best that it cannot be told from.
fn rank(metric: &Metric, mut entrants: Vec<(Place, Option<Vec<f64>>)>) -> Vec<Place> {
    for (place, values) in &mut entrants {
        place.value = values.as_ref().map(|values| median(values.iter().copied()));
        place.range = values
            .as_ref()
            .map(|all| all.iter().fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(*it), high.max(*it))));
    }
    let loss = |place: &Place| place.value.map_or(f64::INFINITY, |value| metric.better().loss(value));
    entrants.sort_by(|(a, _), (b, _)| loss(a).total_cmp(&loss(b)).then(a.submission.cmp(&b.submission)));
    let mut leader: Option<(usize, Vec<f64>)> = None;
    let place = |(position, (place, values)): (usize, (Place, Option<Vec<f64>>))| {
        let Some(values) = values else { return place };
        leader = leader.take().filter(|(_, best)| !beats(metric, best, &values)).or(Some((position, values)));
        Place { rank: leader.as_ref().map(|(rank, _)| *rank), ..place }
    };
    (1..).zip(entrants).map(place).collect()
}

/// A two-sided sign test on the rounds, and a gain that is worth having.
fn beats(metric: &Metric, best: &[f64], other: &[f64]) -> bool {
    let gains = || other.iter().zip(best).map(|(other, best)| metric.better().gain(*other, *best));
    let (wins, losses) =
        (gains().filter(|gain| *gain > 0.0).count() as u64, gains().filter(|gain| *gain < 0.0).count() as u64);
    let is_clear = metric.exact || Binomial::new(0.5, wins + losses).is_ok_and(|luck| 2.0 * luck.cdf(losses) <= ERROR);
    wins > losses && is_clear && median(gains()) >= metric.margin(median(other.iter().copied()))
}

#[cfg(test)]
mod tests {
    use ascender_actors::model::{CommandLine, Direction, ExecutorId, Measure, RunId, SubmissionId};

    use super::*;

    #[test]
    fn a_better_median_inside_the_noise_is_a_tie() {
        let metric = Metric::new("cost".to_owned(), CommandLine::Shell("true".into()), Direction::Min, Measure::Output);
        let entrant = |(id, [even, odd]): (u32, [f64; 2])| {
            let (submission, by, run) = (SubmissionId(id), ExecutorId::default(), RunId(id));
            let place = Place { rank: None, submission, by, run, change: None, value: None, range: None };
            (place, Some([even, odd].repeat(6)))
        };
        let places = rank(&metric, (1..).zip([[130.0, 140.0], [110.0, 100.0], [90.0, 105.0]]).map(entrant).collect());
        let ranks: Vec<_> = places.iter().map(|it| (it.submission.0, it.rank)).collect();
        assert_eq!(ranks, [(3, Some(1)), (2, Some(1)), (1, Some(3))]);
    }
}

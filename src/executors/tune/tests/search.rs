//! The search, driven as the pipeline drives it.

use std::collections::BTreeSet;

use ascender_actors::model::{Point, Trial};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Space, scan};

const PLANE: &str = "x = 0.9 # ascender:tune 0.0..1.0\ny = 0.9 # ascender:tune 0.0..1.0";

fn get(point: &Point, name: &str) -> f64 {
    point[&format!("a.py:{name}")].parse().unwrap()
}

fn bowl(point: &Point) -> f64 {
    (get(point, "x") - 0.3).powi(2) + (get(point, "y") - 0.6).powi(2)
}

fn search(space: &Space, batch: usize, generations: u64, mut loss: impl FnMut(&Point) -> Option<f64>) -> Vec<Trial> {
    let mut trials = vec![Trial { loss: loss(&space.current()), point: space.current() }];
    for seed in 0..generations {
        let points = space.suggest(&trials, batch, seed);
        trials.extend(points.into_iter().map(|point| Trial { loss: loss(&point), point }));
    }
    let distinct: BTreeSet<_> = trials.iter().map(|trial| &trial.point).collect();
    assert_eq!(distinct.len(), trials.len());
    trials
}

fn best(trials: &[Trial]) -> (f64, &Point) {
    trials.iter().filter_map(|trial| Some((trial.loss?, &trial.point))).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

#[test]
fn converges_in_batches_of_any_size() {
    for (batch, generations) in [(1, 25), (4, 8), (64, 2)] {
        let trials = search(&scan("a.py", PLANE), batch, generations, |point| Some(bowl(point)));
        assert_eq!(trials.len(), 1 + batch * generations as usize);
        assert!(best(&trials).0 < 1e-4, "{batch}: {:?}", best(&trials));
    }
}

#[test]
fn beats_ten_times_as_many_blind_trials_on_a_mixed_space() {
    let source = "rate = 0.5 # ascender:tune 1e-6..1 log\nways = 2 # ascender:tune 1..4096 log\n\
                  bias = 9 # ascender:tune -20..20\nkind = a # ascender:tune one-of a b c d";
    let loss = |point: &Point| {
        let scales = (get(point, "rate") / 1e-4).log10().powi(2) + (get(point, "ways") / 64.0).log10().powi(2);
        Some(scales + (get(point, "bias") + 7.0).powi(2) / 50.0 + f64::from(point["a.py:kind"] != "c"))
    };
    let space = scan("a.py", source);
    assert!(best(&search(&space, 4, 14, loss)).0 < best(&search(&space, 560, 1, loss)).0);
}

#[test]
fn copes_with_failures_noise_and_wild_scales() {
    let space = scan("a.py", PLANE);
    let failing = search(&space, 4, 12, |point| (get(point, "x") > 0.25 && get(point, "y") > 0.5).then(|| bowl(point)));
    let wild = search(&space, 4, 12, |point| Some((60.0 * bowl(point)).exp()));
    let mut rng = StdRng::seed_from_u64(1);
    let noisy = search(&space, 4, 12, |point| Some(bowl(point) + 0.02 * rng.random::<f64>()));
    for trials in [failing, wild, noisy] {
        assert!(bowl(best(&trials).1) < 0.005, "{:?}", best(&trials));
    }
}

#[test]
fn restarts_find_a_basin_that_the_first_attempt_missed() {
    let space = scan("a.py", "x = 0.9 # ascender:tune 0.0..1.0");
    let loss = |point: &Point| Some((get(point, "x") - 0.9).abs().min(5.0 * (get(point, "x") - 0.2).abs() - 0.5));
    let near_start = (0..41).map(|step| Point::from([("a.py:x".into(), format!("0.9{step:03}"))]));
    let mut trials: Vec<_> = near_start.map(|point| Trial { loss: loss(&point), point }).collect();
    for seed in 0..10 {
        trials.extend(space.suggest(&trials, 4, seed).into_iter().map(|point| Trial { loss: loss(&point), point }));
    }
    assert!(best(&trials).0 < -0.3);
}

#[test]
fn a_small_space_is_used_up_exactly() {
    let space = scan("a.py", "n = 2 # ascender:tune 1..7 log\nkind = a # ascender:tune one-of a b c");
    assert_eq!(search(&space, 4, 7, |point| Some(get(point, "n"))).len(), 21);
    assert_eq!(scan("a.py", "n = 99 # ascender:tune 1..3").suggest(&[], 9, 1).len(), 3);
}

#[test]
fn odd_trials_are_tolerated_and_the_result_repeats() {
    let space = scan("a.py", PLANE);
    let losses = [None, Some(f64::NAN), Some(f64::MAX), Some(f64::MIN), Some(0.0), Some(1e-300), Some(f64::INFINITY)];
    let mut trials = Vec::new();
    for (key, text) in [("a.py:x", "0.1"), ("a.py:y", "1e300"), ("a.py:x", "junk"), ("gone.py:z", "1"), ("a.py:y", "0")]
    {
        trials.extend(losses.map(|loss| Trial { point: Point::from([(key.into(), text.into())]), loss }));
    }
    trials.extend(space.suggest(&[], 7, 1).into_iter().zip(losses).map(|(point, loss)| Trial { point, loss }));
    let points = space.suggest(&trials, 8, 2);
    assert_eq!(points.len(), 8);
    assert_eq!(points, space.suggest(&trials, 8, 2));
    assert!(points.iter().all(|point| ["x", "y"].iter().all(|name| (0.0..=1.0).contains(&get(point, name)))));
}

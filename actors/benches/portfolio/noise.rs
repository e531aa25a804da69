//! How often noise passes for a gain, how often a gain is found, and what that costs.

use ascender_actors::model::{Call, Metric, Portfolio};
use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::{Exp1, StandardNormal};

use crate::lab::{Edits, Genes, Outcome, Product, metric, optimize};

/// Of the evaluation's number, from 1. Each has a deviation of 1, apart from its outliers or its drift.
type Noise = fn(f64, &mut StdRng) -> f64;

const NOISES: [(&str, Noise); 5] = [
    ("normal", |_, rng| normal(rng)),
    ("skewed", |_, rng| rng.sample::<f64, _>(Exp1)),
    ("coarse", |_, rng| 2.0 * f64::from(rng.random_bool(0.5))),
    ("outlier-ridden", |_, rng| normal(rng) * if rng.random_bool(0.05) { 30.0 } else { 1.0 }),
    ("drifting", |nth, rng| normal(rng) + 0.1 * nth + 3.0 * (nth / 30.0).sin()),
];

fn normal(rng: &mut StdRng) -> f64 {
    rng.sample(StandardNormal)
}

/// Every candidate is a tree of its own. The first gene says which, and the second whether it is the better one.
struct Noisy {
    noise: Noise,
    evaluations: f64,
    /// The place of the better candidate in the first cohort, and its gain.
    better: (u32, f64),
}

impl Product for Noisy {
    fn start(&self) -> Genes {
        vec![0, 0]
    }

    fn measure(&mut self, genes: &Genes, rng: &mut StdRng) -> f64 {
        self.evaluations += 1.0;
        100.0 + f64::from(genes[1]) * self.better.1 + (self.noise)(self.evaluations, rng)
    }

    fn mutate(&mut self, _: &Genes, call: &Call, rng: &mut StdRng) -> Edits {
        [(0, rng.random()), (1, (call.number == self.better.0).into())].into()
    }
}

fn goals(count: u64, noise: Noise, gain: f64, generations: u32, metric: &Metric) -> Vec<Outcome> {
    let goal = |seed| {
        let product = Noisy { noise, evaluations: 0.0, better: (1 + seed as u32 % 4, gain) };
        optimize(product, metric.clone(), Portfolio::default(), [4, generations], seed)
    };
    (0..count).map(goal).collect()
}

fn evaluations(outcomes: &[Outcome]) -> f64 {
    outcomes.iter().map(|it| f64::from(it.evaluations)).sum::<f64>() / outcomes.len() as f64
}

pub fn run() {
    // With no smallest gain, so that only the test stands in noise's way.
    let marginless = Metric { min_gain: Some(0.0), ..metric() };
    println!(
        "| Noise | False acceptances in 20,000 | Goals of 400 with any, of 100 | 2 sd found, of 2,000 | Its runs | Runs with no gain |"
    );
    println!("|---|---|---|---|---|---|");
    for (name, noise) in NOISES {
        let false_gains: usize = goals(1_000, noise, 0.0, 5, &marginless).iter().map(|it| it.changes).sum();
        let fooled = goals(100, noise, 0.0, 100, &marginless).iter().filter(|it| it.changes > 0).count();
        let (first, barren) = (goals(2_000, noise, 2.0, 1, &metric()), goals(500, noise, 0.0, 1, &metric()));
        let found = first.iter().filter(|it| it.genes[1] == 1).count() as f64 / 20.0;
        println!(
            "| {name} | {false_gains} | {fooled} | {found:.1}% | {:.1} | {:.1} |",
            evaluations(&first),
            evaluations(&barren)
        );
    }
    for gain in [1.0, 1.5, 3.0] {
        let first = goals(1_000, NOISES[0].1, gain, 1, &metric());
        let found = first.iter().filter(|it| it.genes[1] == 1).count() as f64 / 10.0;
        println!(
            "A gain of {gain} sd under normal noise is found {found:.1}% of the time, in {:.1} runs.",
            evaluations(&first)
        );
    }
}

//! The search against greedy and best-of-N, with one simulated agent on NK landscapes.

use ascender_actors::model::{Call, Metric, Portfolio, derive};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::lab::{Edits, Genes, Product, describe, metric, optimize};

const LANDSCAPES: u64 = 100;
/// The baselines get twice as many.
const CALLS: u32 = 60;

/// Each gene's worth depends on `k` others, chosen at random. The greater `k`, the more false summits.
#[derive(Clone)]
struct Landscape {
    seed: u64,
    n: u32,
    k: u32,
}

impl Landscape {
    fn worth(&self, genes: &Genes) -> f64 {
        let worth = |gene: u32| {
            let others = (0..self.k).map(|nth| derive(self.seed, "link", gene * self.k + nth) % u64::from(self.n));
            let setting = others.fold(gene * 2 + genes[gene as usize], |key, other| key * 2 + genes[other as usize]);
            derive(self.seed, "worth", setting) as f64 / u64::MAX as f64
        };
        (0..self.n).map(worth).sum::<f64>() / f64::from(self.n)
    }
}

impl Product for Landscape {
    fn start(&self) -> Genes {
        vec![0; self.n as usize]
    }

    fn measure(&mut self, genes: &Genes, _: &mut StdRng) -> f64 {
        self.worth(genes)
    }

    /// It knows nothing of the landscape. It flips one gene, and each further one with a chance of a third, or two more if
    /// told to make a larger change. It does not repeat a change that its prompt mentions.
    fn mutate(&mut self, genes: &Genes, call: &Call, rng: &mut StdRng) -> Edits {
        let mut draw = || {
            let least = if call.prompt.contains("Make a larger change") { 3 } else { 1 };
            let flips = (least..).find(|_| !rng.random_bool(1.0 / 3.0)).unwrap_or(least);
            (0..flips).map(|_| rng.random_range(0..genes.len())).map(|at| (at, 1 - genes[at])).collect()
        };
        std::iter::repeat_with(&mut draw).find(|edits| !call.prompt.contains(&describe(edits))).unwrap_or_default()
    }
}

pub fn run() {
    let (learning, plain) = (Portfolio::default(), Portfolio { learning: false, ..Portfolio::default() });
    let ways = [
        (learning, [4, CALLS / 4]),
        (plain, [1, 2 * CALLS]),
        (plain, [4, CALLS / 2]),
        (plain, [2 * CALLS, 1]),
        (plain, [1, CALLS]),
        (learning, [4, CALLS / 2]),
    ];
    println!("Mean gain on {LANDSCAPES} landscapes, with the standard error of its difference from the first column.");
    println!(
        "| N, K | Search, {CALLS} calls | Greedy, {0} | Best of 4, {0} | Best of {0} | Greedy, {CALLS} | Search, {0} |",
        2 * CALLS
    );
    println!("|---|---|---|---|---|---|---|");
    for (n, k) in [(16, 4), (24, 2), (24, 4), (24, 8), (48, 4)] {
        let gains = ways.map(|(portfolio, effort)| {
            let gain = |seed| {
                let landscape = Landscape { seed, n, k };
                let outcome = optimize(landscape.clone(), Metric { exact: true, ..metric() }, portfolio, effort, seed);
                landscape.worth(&outcome.genes) - landscape.worth(&landscape.start())
            };
            (0..LANDSCAPES).map(gain).collect::<Vec<_>>()
        });
        let cell = |column: &Vec<f64>| {
            let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
            let differences: Vec<_> = column.iter().zip(&gains[0]).map(|(own, first)| own - first).collect();
            let squares: Vec<_> = differences.iter().map(|it| (it - mean(&differences)).powi(2)).collect();
            format!("{:.3} ± {:.3}", mean(column), (mean(&squares) / LANDSCAPES as f64).sqrt())
        };
        println!(
            "| {n}, {k} | {} |",
            gains.iter().map(cell).collect::<Vec<_>>().join(" | ").replacen(" ± 0.000", "", 1)
        );
    }
}

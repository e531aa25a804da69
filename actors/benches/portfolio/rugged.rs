//! The search against greedy and best-of-N, with one simulated agent on NK landscapes.

use ascender_actors::model::{Call, Metric, Portfolio, derive};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::lab::{Edits, Genes, Product, describe, metric, optimize};

const LANDSCAPES: u64 = 100;

/// Each gene's worth depends on `k` others, chosen at random. The greater `k`, the more false summits.
#[derive(Clone)]
struct Landscape {
    seed: u64,
    n: u32,
    k: u32,
}

impl Landscape {
    fn worth_of(&self, gene: u32, genes: &Genes) -> f64 {
        let others = (0..self.k).map(|nth| derive(self.seed, "link", gene * self.k + nth) % u64::from(self.n));
        let setting = others.fold(gene * 2 + genes[gene as usize], |key, other| key * 2 + genes[other as usize]);
        derive(self.seed, "worth", setting) as f64 / u64::MAX as f64
    }

    fn worth(&self, genes: &Genes) -> f64 {
        (0..self.n).map(|gene| self.worth_of(gene, genes)).sum::<f64>() / f64::from(self.n)
    }
}

impl Product for Landscape {
    fn start(&self) -> Genes {
        vec![0; self.n as usize]
    }

    fn measure(&mut self, genes: &Genes, _: &mut StdRng) -> f64 {
        self.worth(genes)
    }

    /// It knows nothing of the landscape. It flips one gene, two if it is told to make a larger change, and each further
    /// one with a chance of a third. It shuns what its prompt says has failed, and less so what failed on earlier code.
    fn mutate(&mut self, genes: &Genes, call: &Call, rng: &mut StdRng) -> Edits {
        let section = |title| call.prompt.split("\n# ").find(|section| section.starts_with(title)).unwrap_or_default();
        let (earlier, failed) =
            (section("Tried on earlier"), [section("Tried on the best"), section("Earlier attempts")]);
        let least = if call.prompt.contains("Make a larger change") { 2 } else { 1 };
        loop {
            let flips = (least..).find(|_| !rng.random_bool(1.0 / 3.0)).unwrap_or(least);
            let edits = (0..flips).map(|_| rng.random_range(0..genes.len())).map(|at| (at, 1 - genes[at])).collect();
            let change = describe(&edits);
            if !failed.iter().any(|it| it.contains(&change)) && (!earlier.contains(&change) || rng.random_bool(0.25)) {
                return edits;
            }
        }
    }
}

pub fn run() {
    let (learning, plain) = (Portfolio::default(), Portfolio { learning: false, ..Portfolio::default() });
    println!("Mean gain on {LANDSCAPES} landscapes, with the standard error of its difference from the search's.");
    println!(
        "| N, K | The search's calls | Search | Greedy, twice the calls | Best of 4, twice | Best of all, twice | Greedy, the same |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (n, k, calls) in [(16, 4, 200), (20, 4, 200), (20, 8, 200), (24, 2, 200), (48, 4, 200), (20, 4, 60)] {
        let ways = [
            (learning, [4, calls / 4]),
            (plain, [1, 2 * calls]),
            (plain, [4, calls / 2]),
            (plain, [2 * calls, 1]),
            (plain, [1, calls]),
        ];
        let gains = ways.map(|(portfolio, effort)| {
            let gain = |seed| {
                let landscape = Landscape { seed, n, k };
                let outcome = optimize(landscape.clone(), Metric { exact: true, ..metric() }, portfolio, effort, seed);
                landscape.worth(&outcome.genes) - landscape.worth(&landscape.start())
            };
            (1_000..1_000 + LANDSCAPES).map(gain).collect::<Vec<_>>()
        });
        let cell = |column: &Vec<f64>| {
            let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
            let differences: Vec<_> = column.iter().zip(&gains[0]).map(|(own, first)| own - first).collect();
            let squares: Vec<_> = differences.iter().map(|it| (it - mean(&differences)).powi(2)).collect();
            format!("{:.3} ± {:.3}", mean(column), (mean(&squares) / LANDSCAPES as f64).sqrt())
        };
        println!(
            "| {n}, {k} | {calls} | {} |",
            gains.iter().map(cell).collect::<Vec<_>>().join(" | ").replacen(" ± 0.000", "", 1)
        );
    }
}

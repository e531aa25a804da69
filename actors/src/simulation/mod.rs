//! Months of the real cores, in seconds.
//!
//! A seed fixes everything, so a failure repeats. `ASCENDER_SEEDS=100..400` runs others than the quick set, and
//! `ASCENDER_TRACE=1` prints each event.

mod checks;
mod executors;
mod ledger;
mod ports;
mod process;
mod promises;
mod scheduler;
mod user;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::{env, panic};

use scheduler::Simulation;

const QUICK: Range<u64> = 0..12;

/// How often each thing happened.
type Tally = BTreeMap<&'static str, u64>;

/// Without these the checks would hold for want of anything to check.
const EXERCISED: [&str; 22] = [
    "combinations",
    "inheritances",
    "cohorts by hand",
    "spent evaluations",
    "archives",
    "stops",
    "changes",
    "measured changes",
    "noise confirmations",
    "splits",
    "discoveries",
    "audits",
    "crashes",
    "faults",
    "clock jumps",
    "conflicts",
    "merges",
    "promotions",
    "cheats",
    "spent caps",
    "quiet stretches",
    "long waits",
];

fn seeds() -> Range<u64> {
    let Ok(range) = env::var("ASCENDER_SEEDS") else { return QUICK };
    let parsed = range.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    parsed.expect("ASCENDER_SEEDS is a range such as 0..300")
}

#[test]
fn the_promises_hold_for_months() {
    let (mut total, mut failed) = (Tally::new(), Vec::new());
    for seed in seeds() {
        match panic::catch_unwind(|| Simulation::new(seed).run(u64::MAX).0) {
            Ok(tally) => tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count),
            Err(_) => {
                eprintln!("that was seed {seed}");
                failed.push(seed);
            }
        }
    }
    eprintln!("{total:?}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    let count = |what| total.get(what).copied().unwrap_or(0);
    // Each confirmation may err once in 1,000 at most, and the margin is for chance.
    assert!(count("noise changes") <= 1 + count("noise confirmations") / 500, "noise passed for progress");
    if seeds().count() >= QUICK.count() {
        EXERCISED.iter().for_each(|what| assert!(count(what) > 0, "there were no {what}"));
    }
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    assert_eq!(Simulation::new(1).run(3 * world::DAY), Simulation::new(1).run(3 * world::DAY));
}

//! A workload that the search never sees: a shop, with a steeper catalogue, shorter-lived orders and longer scans.

#[path = "../src/cache.rs"]
pub mod cache;
#[path = "../bench/workload.rs"]
mod workload;

fn main() {
    let shop = workload::Workload {
        skew: 0.95,
        recent_share: 0.25,
        recent_depth: 30.0,
        write_interval: 13,
        scan_interval: 30_000,
        scan_length: 4_000,
    };
    shop.report();
}

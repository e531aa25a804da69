//! The workload that the search measures: a news site, where fresh stories draw a fifth of the traffic.

#[path = "../src/cache.rs"]
pub mod cache;
mod workload;

fn main() {
    let news = workload::Workload {
        skew: 0.85,
        recent_share: 0.2,
        recent_depth: 40.0,
        write_interval: 16,
        scan_interval: 10_000,
        scan_length: 1_000,
    };
    news.report();
}

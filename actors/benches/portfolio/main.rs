//! The real actors on simulated products, whose truth is known: `cargo bench --bench portfolio [-- noise|search]`.

mod lab;
mod noise;
mod rugged;

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, run) in [("noise", noise::run as fn()), ("search", rugged::run)] {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}

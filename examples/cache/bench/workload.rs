//! Plays a generated workload against the cache. `ASCENDER_SEED` picks the requests.

use crate::cache::Cache;

const CAPACITY: usize = 1_000;
const REQUESTS: usize = 300_000;
/// The blocks in each of the three parts of the disk: the catalogue, the log and the archive.
const PART: usize = 16_000;

/// A mix of three kinds of request. Those that are neither recent nor scans go to the catalogue.
pub struct Workload {
    /// The exponent of the catalogue's Zipf popularity; not 1.
    pub skew: f64,
    /// The share of requests for the hot set, which creeps along the log as new blocks are written.
    pub recent_share: f64,
    /// How many blocks behind the newest those requests fall, on average.
    pub recent_depth: f64,
    /// The requests between one new block and the next.
    pub write_interval: usize,
    /// Of every `scan_interval` requests, the last `scan_length` read the archive in order.
    pub scan_interval: usize,
    pub scan_length: usize,
}

impl Workload {
    pub fn report(&self) {
        let seed = std::env::var("ASCENDER_SEED").map_or(0, |seed| seed.parse().expect("ASCENDER_SEED is an integer"));
        let mut random = Random(seed);
        let mut cache = Cache::new(CAPACITY, 3 * PART);
        let (mut hits, mut scanned) = (0, 0);
        for time in 0..REQUESTS {
            let block = if time % self.scan_interval >= self.scan_interval - self.scan_length {
                scanned += 1;
                2 * PART + scanned % PART
            } else if random.uniform() < self.recent_share {
                let age = random.exponential(self.recent_depth) % PART;
                PART + (time / self.write_interval + PART - age) % PART
            } else {
                random.zipf(PART, self.skew)
            };
            hits += usize::from(cache.request(block));
        }
        println!("METRIC hit_rate={:.5}", hits as f64 / REQUESTS as f64);
    }
}

/// SplitMix64.
struct Random(u64);

impl Random {
    /// In `0.0..1.0`.
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn exponential(&mut self, mean: f64) -> usize {
        (-mean * (1.0 - self.uniform()).ln()) as usize
    }

    /// A rank in `0..ranks`, by inverting the continuous power law.
    fn zipf(&mut self, ranks: usize, skew: f64) -> usize {
        let power = 1.0 - skew;
        (1.0 + self.uniform() * ((ranks as f64).powf(power) - 1.0)).powf(1.0 / power) as usize - 1
    }
}

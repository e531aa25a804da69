//! Decides which blocks of a disk stay in memory, in the manner of W-TinyLFU.
//!
//! A new block enters a small window. When it falls out, it competes with the coldest block on probation for a place
//! in the main cache, and a hit on probation makes it protected. Each segment is kept in order of last use.

/// The share of the cache in which new blocks may stay without having proved themselves.
const WINDOW_SHARE: f64 = 0.01; // ascender:tune 0.005..0.9 log
/// The share of the rest that is kept for blocks that were hit again.
const PROTECTED_SHARE: f64 = 0.8; // ascender:tune 0.0..0.95
/// Counts are halved each time this many cachefuls of requests have passed, so that old fame fades.
const AGEING_PERIOD: usize = 10; // ascender:tune 1..256 log
/// Counts stop here.
const MAX_COUNT: u8 = 15; // ascender:tune 1..255 log
/// When a block that leaves the window may displace one on probation.
const ADMISSION: Admission = Admission::MoreUsed; // ascender:tune one-of MoreUsed AsUsed Always

pub enum Admission {
    MoreUsed,
    AsUsed,
    Always,
}

const WINDOW: usize = 0;
const PROBATION: usize = 1;
const PROTECTED: usize = 2;
const SEGMENTS: usize = 3;

/// A place in one of the circular lists. The first `SEGMENTS` nodes are their heads, and the rest stand for blocks.
#[derive(Clone, Copy)]
struct Node {
    older: usize,
    newer: usize,
    segment: Option<usize>,
    count: u8,
}

pub struct Cache {
    nodes: Vec<Node>,
    lengths: [usize; SEGMENTS],
    capacity: usize,
    requests: usize,
}

impl Cache {
    /// Holds up to `capacity` of the blocks `0..blocks`. The capacity must be at least 1.
    pub fn new(capacity: usize, blocks: usize) -> Self {
        let mut nodes = vec![Node { older: 0, newer: 0, segment: None, count: 0 }; SEGMENTS + blocks];
        for head in [WINDOW, PROBATION, PROTECTED] {
            (nodes[head].older, nodes[head].newer) = (head, head);
        }
        Self { nodes, lengths: [0; SEGMENTS], capacity, requests: 0 }
    }

    pub fn contains(&self, block: usize) -> bool {
        self.nodes[SEGMENTS + block].segment.is_some()
    }

    /// Asks for a block, and says whether it was in memory.
    pub fn request(&mut self, block: usize) -> bool {
        let (node, hit) = (SEGMENTS + block, self.contains(block));
        self.count(node);
        match self.nodes[node].segment {
            None | Some(WINDOW) => self.place(node, WINDOW),
            Some(_) => self.place(node, PROTECTED),
        }

        let window = ((self.capacity as f64 * WINDOW_SHARE) as usize).max(1);
        let main = self.capacity - window;
        if self.lengths[PROTECTED] > (main as f64 * PROTECTED_SHARE) as usize {
            self.place(self.oldest(PROTECTED), PROBATION);
        }
        if self.lengths[WINDOW] > window {
            let newcomer = self.oldest(WINDOW);
            self.place(newcomer, PROBATION);
            if self.lengths[PROBATION] + self.lengths[PROTECTED] > main {
                let resident = self.oldest(PROBATION);
                self.remove(if self.admits(newcomer, resident) { resident } else { newcomer });
            }
        }
        hit
    }

    fn admits(&self, newcomer: usize, resident: usize) -> bool {
        match ADMISSION {
            Admission::MoreUsed => self.nodes[newcomer].count > self.nodes[resident].count,
            Admission::AsUsed => self.nodes[newcomer].count >= self.nodes[resident].count,
            Admission::Always => true,
        }
    }

    fn count(&mut self, node: usize) {
        self.nodes[node].count = self.nodes[node].count.saturating_add(1).min(MAX_COUNT);
        self.requests += 1;
        if self.requests == AGEING_PERIOD * self.capacity {
            self.requests = 0;
            for node in &mut self.nodes {
                node.count /= 2;
            }
        }
    }

    fn oldest(&self, segment: usize) -> usize {
        self.nodes[segment].newer
    }

    /// Makes `node` the newest of `segment`.
    fn place(&mut self, node: usize, segment: usize) {
        self.remove(node);
        let newest = self.nodes[segment].older;
        self.nodes[node] = Node { older: newest, newer: segment, segment: Some(segment), ..self.nodes[node] };
        self.nodes[newest].newer = node;
        self.nodes[segment].older = node;
        self.lengths[segment] += 1;
    }

    fn remove(&mut self, node: usize) {
        let Node { older, newer, segment: Some(segment), .. } = self.nodes[node] else { return };
        self.nodes[older].newer = newer;
        self.nodes[newer].older = older;
        self.nodes[node].segment = None;
        self.lengths[segment] -= 1;
    }
}

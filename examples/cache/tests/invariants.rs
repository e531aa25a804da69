//! What must hold whatever the policy's constants are.

#[path = "../src/cache.rs"]
pub mod cache;

use cache::Cache;

const BLOCKS: usize = 101;
const CAPACITIES: [usize; 4] = [1, 2, 7, 40];

/// A fixed mix of a few hot blocks and many cold ones.
fn block(step: usize) -> usize {
    step * step % [5, 23, BLOCKS][step % 3]
}

fn held(cache: &Cache) -> usize {
    (0..BLOCKS).filter(|&block| cache.contains(block)).count()
}

#[test]
fn fills_up_and_never_exceeds_its_capacity() {
    for capacity in CAPACITIES {
        let mut cache = Cache::new(capacity, BLOCKS);
        for step in 0..500 {
            cache.request(block(step));
            assert!(held(&cache) <= capacity);
        }
        assert_eq!(held(&cache), capacity);
    }
}

#[test]
fn reports_a_hit_only_for_a_block_that_it_held() {
    for capacity in CAPACITIES {
        let mut cache = Cache::new(capacity, BLOCKS);
        for step in 0..500 {
            let was_held = cache.contains(block(step));
            assert_eq!(cache.request(block(step)), was_held);
        }
    }
}

#[test]
fn holds_the_block_just_requested() {
    for capacity in CAPACITIES {
        let mut cache = Cache::new(capacity, BLOCKS);
        for step in 0..500 {
            cache.request(block(step));
            assert!(cache.contains(block(step)));
        }
    }
}

#[test]
fn evicts_nothing_while_there_is_room() {
    let mut cache = Cache::new(BLOCKS, BLOCKS);
    for block in 0..BLOCKS {
        assert!(!cache.request(block));
    }
    assert_eq!(held(&cache), BLOCKS);
}

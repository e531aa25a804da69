//! Keeps the head and the tail of a stream of any length.

use std::collections::VecDeque;

pub struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { limit, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.limit / 2 - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.limit.div_ceil(2));
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }

    pub fn finish(self) -> Vec<u8> {
        let mut bytes = self.head;
        if self.dropped > 0 {
            bytes.extend(format!("\n[... {} bytes left out ...]\n", self.dropped).bytes());
        }
        bytes.extend(self.tail);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(limit: usize, chunks: &[&str]) -> String {
        let mut capture = Capture::new(limit);
        chunks.iter().for_each(|chunk| capture.push(chunk.as_bytes()));
        String::from_utf8(capture.finish()).unwrap()
    }

    #[test]
    fn output_within_the_limit_is_whole() {
        assert_eq!(captured(5, &["ab", "cde"]), "abcde");
    }

    #[test]
    fn longer_output_loses_its_middle() {
        assert_eq!(captured(4, &["a", "bcdef", "gh"]), "ab\n[... 4 bytes left out ...]\ngh");
        assert_eq!(captured(0, &["abc"]), "\n[... 3 bytes left out ...]\n");
    }
}

//! Reads what a reply cost, whole or as it streams by.

use serde_json::Value;

use super::Api;

/// No event that matters is longer. A longer line is passed over.
const LONGEST_LINE: usize = 16 << 20;

/// Four kinds, none of which includes another.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Tokens {
    /// From a `usage` object of any of the APIs, or of either agent CLI.
    pub fn read(usage: &Value) -> Option<Self> {
        let first = |paths: &[&str]| paths.iter().find_map(|path| usage.pointer(path)?.as_u64());
        let (input, output) =
            (first(&["/prompt_tokens", "/input_tokens"]), first(&["/completion_tokens", "/output_tokens"]));
        input.or(output)?;
        let [input, output] = [input, output].map(Option::unwrap_or_default);
        // OpenAI counts cached tokens within the input, and Anthropic beside it.
        let within = first(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/cached_input_tokens",
        ]);
        let anthropic = |path| first(&[path]).filter(|_| usage.get("prompt_tokens").is_none()).unwrap_or(0);
        Some(match within {
            Some(cached) => {
                Self { input: input.saturating_sub(cached), cached: cached.min(input), cache_write: 0, output }
            }
            None => Self {
                input,
                cached: anthropic("/cache_read_input_tokens"),
                cache_write: anthropic("/cache_creation_input_tokens"),
                output,
            },
        })
    }

    pub fn total(self) -> u64 {
        [self.input, self.cached, self.cache_write, self.output].into_iter().fold(0, u64::saturating_add)
    }

    /// Counts in a stream are running totals, and a later event may leave some out.
    fn latest(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            cached: self.cached.max(other.cached),
            cache_write: self.cache_write.max(other.cache_write),
            output: self.output.max(other.output),
        }
    }
}

/// Cuts a byte stream into lines, in bounded memory.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], mut line: impl FnMut(&[u8])) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.0.len() <= LONGEST_LINE {
                self.0.extend(piece);
            }
            if piece.ends_with(b"\n") {
                line(self.0.trim_ascii());
                self.0.clear();
            }
        }
    }
}

/// What a reply has shown so far.
#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub tokens: Option<Tokens>,
    /// Dollars, where the provider itself says.
    pub cost: Option<f64>,
    /// Roughly the output, for when no figure comes.
    pub pieces: u64,
    pub finished: bool,
    /// The provider gave up part way.
    pub error: Option<String>,
}

impl Reading {
    pub fn of_whole(body: &[u8]) -> Self {
        let mut reading = Self { finished: true, pieces: body.len() as u64 / 4, ..Self::default() };
        reading.note(&serde_json::from_slice(body).unwrap_or_default());
        reading
    }

    /// One line of server-sent events.
    pub fn line(&mut self, api: Api, line: &[u8]) {
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { return };
        let event: Value = serde_json::from_slice(data).unwrap_or_default();
        self.pieces += 1;
        self.note(&event);
        self.finished |= match api {
            Api::Chat => data == b"[DONE]",
            Api::Responses => {
                ["response.completed", "response.incomplete", "response.failed"].iter().any(|end| event["type"] == *end)
            }
            Api::Messages => event["type"] == "message_stop",
        };
    }

    fn note(&mut self, event: &Value) {
        for holder in [event, &event["response"], &event["message"]] {
            if let Some(tokens) = Tokens::read(&holder["usage"]) {
                self.tokens = Some(self.tokens.unwrap_or_default().latest(tokens));
            }
            self.cost = holder["usage"]["cost"].as_f64().or(self.cost);
            self.error = holder["error"]["message"].as_str().map(Into::into).or(self.error.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_count_once_in_every_api_however_the_stream_is_cut_up() {
        let chat = r#"data: {"usage":null}|data: {"usage":{"prompt_tokens":1000,"completion_tokens":50,"prompt_tokens_details":{"cached_tokens":400}}}|data: [DONE]"#;
        let responses = r#"event: x|data:{"type":"response.completed","response":{"usage":{"input_tokens":1000,"input_tokens_details":{"cached_tokens":400},"output_tokens":50}}}"#;
        let messages = r#"data: {"type":"message_start","message":{"usage":{"input_tokens":600,"cache_read_input_tokens":400,"output_tokens":1}}}|data: {"type":"message_delta","usage":{"output_tokens":50}}|data: {"type":"message_stop"}"#;
        for (api, stream) in [(Api::Chat, chat), (Api::Responses, responses), (Api::Messages, messages)] {
            for size in [1, 7, 4096] {
                let (mut lines, mut reading) = (Lines::default(), Reading::default());
                for chunk in format!("{stream}|").replace('|', "\r\n\r\n").as_bytes().chunks(size) {
                    assert!(!reading.finished || chunk.trim_ascii().is_empty());
                    lines.feed(chunk, |line| reading.line(api, line));
                }
                let expected = Tokens { input: 600, cached: 400, cache_write: 0, output: 50 };
                assert_eq!((reading.tokens, reading.finished), (Some(expected), true), "{api:?}");
            }
        }
    }
}

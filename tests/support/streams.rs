//! A provider's streamed replies, in each of the three APIs, as agent CLIs expect them.

use serde_json::{Value, json};

use super::model::{Answer, Model, Request};

/// What every reply costs: 600 in, 400 more from the cache, and 50 out.
pub const REPLY_TOKENS: u64 = 1_050;

#[derive(Clone)]
pub enum Step {
    /// A tool and its input. A string goes as it is, to a free-form tool.
    Call(&'static str, Value),
    Say(String),
}

impl Model {
    /// Takes each conversation through `steps`, one for each tool result that it has, and then says that it is done.
    pub fn following(steps: Vec<Step>) -> Self {
        Self::serving(move |request| {
            steps.get(request.tool_results().len()).unwrap_or(&Step::Say("Done.".into())).answer(request)
        })
    }

    /// `answer` gets the requests for a model. There is nothing else here.
    pub fn serving(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(
            move |_, request| if request.is_for_a_model() { answer(request) } else { Answer::Raw(404, "", "".into()) },
        )
    }

    pub fn model_requests(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_for_a_model).collect()
    }
}

impl Request {
    fn is_for_a_model(&self) -> bool {
        self.body["model"].is_string()
    }

    /// What the agent's tools have answered so far, each as JSON.
    pub fn tool_results(&self) -> Vec<String> {
        let turns = items(&self.body["input"]).chain(items(&self.body["messages"]));
        let is_result = |part: &&Value| {
            let kind = part["type"].as_str().unwrap_or_default();
            part["role"] == "tool" || kind == "tool_result" || kind.ends_with("call_output")
        };
        let parts = turns.flat_map(|turn| [turn].into_iter().chain(items(&turn["content"])));
        parts.filter(is_result).map(Value::to_string).collect()
    }
}

impl Step {
    pub fn answer(&self, request: &Request) -> Answer {
        let id = format!("step{}", request.tool_results().len());
        let named = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
        let body = match request.path.split('?').next().unwrap() {
            "/v1/responses" => self.responses(&id).iter().map(named).collect(),
            "/v1/messages" => self.messages(&id, &request.body["model"]).iter().map(named).collect(),
            _ => self.chat(&id).map(|chunk| format!("data: {chunk}\n\n")).concat() + "data: [DONE]\n\n",
        };
        Answer::Raw(200, "Content-Type: text/event-stream\r\n", body)
    }

    fn responses(&self, id: &str) -> [Value; 3] {
        let item = match self {
            Self::Call(name, Value::String(input)) => {
                json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
            }
            Self::Call(name, input) => {
                json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() })
            }
            Self::Say(text) => {
                let content = json!([{ "type": "output_text", "text": text }]);
                json!({ "type": "message", "role": "assistant", "id": id, "content": content })
            }
        };
        let cached = json!({ "cached_tokens": 400 });
        let usage =
            json!({ "input_tokens": 1000, "input_tokens_details": cached, "output_tokens": 50, "total_tokens": 1050 });
        [
            json!({ "type": "response.created", "response": { "id": id } }),
            json!({ "type": "response.output_item.done", "item": item }),
            json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
        ]
    }

    fn messages(&self, id: &str, model: &Value) -> [Value; 6] {
        let (block, delta, stop) = match self {
            Self::Call(name, input) => (
                json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
                json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
                "tool_use",
            ),
            Self::Say(text) => {
                (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }), "end_turn")
            }
        };
        let usage = json!({ "input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 1 });
        let message =
            json!({ "id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage });
        [
            json!({ "type": "message_start", "message": message }),
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
            json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 50 } }),
            json!({ "type": "message_stop" }),
        ]
    }

    fn chat(&self, id: &str) -> [Value; 3] {
        let (delta, stop) = match self {
            Self::Call(name, input) => {
                let function = json!({ "name": name, "arguments": input.to_string() });
                let calls = json!([{ "index": 0, "id": id, "type": "function", "function": function }]);
                (json!({ "role": "assistant", "tool_calls": calls }), "tool_calls")
            }
            Self::Say(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        };
        let cached = json!({ "cached_tokens": 400 });
        let usage = json!({ "prompt_tokens": 1000, "prompt_tokens_details": cached, "completion_tokens": 50 });
        [
            json!({ "id": id, "choices": [{ "index": 0, "delta": delta }] }),
            json!({ "id": id, "choices": [{ "index": 0, "delta": {}, "finish_reason": stop }] }),
            json!({ "id": id, "choices": [], "usage": usage }),
        ]
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

//! A model endpoint on loopback, scripted by the test.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

pub enum Answer {
    /// A chat completion of 1,000 tokens in, 900 of them cached, and 100 out.
    Text(String),
    /// A status, header lines and a body.
    Raw(u16, &'static str, String),
    HangUp,
}

pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Model {
    /// `answer` gets each request with its number, from 1.
    pub fn start(answer: impl Fn(usize, &Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), requests: Arc::default() };
        let shared = Arc::new((model.requests.clone(), answer));
        thread::spawn(move || {
            for (stream, shared) in listener.incoming().flatten().map(|stream| (stream, shared.clone())) {
                thread::spawn(move || {
                    let request = read(&stream)?;
                    let mut requests = shared.0.lock().unwrap();
                    requests.push(request.clone());
                    let number = requests.len();
                    drop(requests);
                    write(stream, shared.1(number, &request))
                });
            }
        });
        model
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn stages(&self) -> Vec<&'static str> {
        self.requests().iter().map(Request::stage).collect()
    }

    pub fn settings(&self, id: &str) -> String {
        format!(
            "[[executor]]\nid = '{id}'\nadapter = 'openai'\nbase_url = '{}'\nmodel = 'mock'\ncredential_env = 'TEST_KEY'\n",
            self.url
        )
    }
}

impl Request {
    pub fn prompt(&self) -> &str {
        self.body["messages"][1]["content"].as_str().unwrap()
    }

    /// Told by the shape of the answer that it asks for.
    pub fn stage(&self) -> &'static str {
        let stages = [
            ("\"hypotheses\"", "discovery"),
            ("\"steps\"", "planning"),
            ("\"approaches\"", "approaches"),
            ("\"verdict\"", "evaluation"),
            ("\"ranking\"", "ranking"),
            ("\"votes\"", "ballot"),
        ];
        stages.into_iter().find(|(field, _)| self.prompt().contains(field)).map_or("mutation", |(_, stage)| stage)
    }
}

impl Answer {
    pub fn json(value: Value) -> Self {
        Self::Text(value.to_string())
    }

    pub fn fix() -> Self {
        Self::edit("calc.sh", "    echo $(($1 - $2))", "    echo $(($1 + $2))")
    }

    pub fn edit(path: &str, old: &str, new: &str) -> Self {
        Self::Text(format!("Here is the fix.\n\n{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"))
    }
}

/// One step of a scripted agent: a tool and its input, or its last words.
pub fn tool_step(anthropic: bool, number: usize, step: Result<(&str, Value), &str>) -> Answer {
    let id = format!("call-{number}");
    let reply = match (anthropic, step) {
        (true, step) => json!({
            "content": [step.map_or_else(|text| json!({ "type": "text", "text": text }), |(name, input)| json!({ "type": "tool_use", "id": id, "name": name, "input": input }))],
            "usage": { "input_tokens": 100, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 100, "output_tokens": 100 },
        }),
        (false, Err(text)) => return Answer::Text(text.into()),
        (false, Ok((name, input))) => json!({
            "choices": [{ "message": { "tool_calls": [{ "id": id, "function": { "name": name, "arguments": input.to_string() } }] } }],
            "usage": { "prompt_tokens": 1000, "completion_tokens": 100 },
        }),
    };
    Answer::Raw(200, "", reply.to_string())
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.into();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
    reader.read_exact(&mut body).ok()?;
    Some(Request { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}

fn write(mut stream: TcpStream, answer: Answer) -> Option<()> {
    let (status, headers, body) = match answer {
        Answer::HangUp => return None,
        Answer::Raw(status, headers, body) => (status, headers, body),
        Answer::Text(text) => {
            let usage = json!({ "prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": { "cached_tokens": 900 } });
            let choice = json!({ "finish_reason": "stop", "message": { "role": "assistant", "content": text } });
            (200, "", json!({ "choices": [choice], "usage": usage }).to_string())
        }
    };
    let reply =
        format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n{body}", body.len());
    stream.write_all(reply.as_bytes()).ok()
}

//! `mcp`, in raw JSON-RPC and through the official Python client.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/mcp/bin/python");
const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mcp_client.py");

pub struct Session {
    server: Running,
    replies: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Session {
    pub fn start(product: &Product, args: &[&str]) -> Self {
        let mut command = product.ascender(&[&["mcp"], args].concat());
        let mut server = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut session = Self { server: Running(server), replies, last_id: 0 };
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        assert_eq!(session.ask("initialize", hello)["result"]["serverInfo"]["name"], "ascender");
        session.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        session
    }

    fn write(&mut self, line: impl std::fmt::Display) {
        writeln!(self.server.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// Every line must be protocol.
    fn receive(&mut self) -> Value {
        let message: Value = serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
        assert_eq!(message["jsonrpc"], "2.0");
        if message["id"].is_null() { self.receive() } else { message }
    }

    #[track_caller]
    fn ask(&mut self, method: &str, params: Value) -> Value {
        let (id, reply) = (self.send(method, params), self.receive());
        assert_eq!(reply["id"], id);
        reply
    }

    fn tools(&mut self) -> Vec<Value> {
        self.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    /// Returns the envelope.
    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let result = self.ask("tools/call", json!({ "name": name, "arguments": arguments }))["result"].take();
        let envelope = &result["structuredContent"];
        assert_eq!(result["isError"], envelope["ok"] == false, "{result}");
        assert_eq!(result["content"][0]["text"], envelope.to_string());
        envelope.clone()
    }

    /// Returns the message.
    #[track_caller]
    fn fails(&mut self, name: &str, arguments: Value, code: &str) -> String {
        let reply = self.call(name, arguments);
        assert_eq!(reply["error"]["code"], code, "{reply}");
        reply["error"]["message"].as_str().unwrap().into()
    }
}

#[test]
fn tools_are_the_catalogs_commands_and_answer_as_they_do() {
    let product = calc(FIX);
    product.ok(DELIVER);
    let commands = product.json(&["commands"])["commands"].take();
    for role in ["viewer", "operator", "broker"] {
        let offered = commands.as_array().unwrap().iter().filter(|it| it["tool_roles"].to_string().contains(role));
        let tools = Session::start(&product, &["--role", role]).tools();
        assert_eq!(field(&tools, "name"), field(&offered.cloned().collect::<Vec<_>>(), "tool"));
        assert!(role != "viewer" || tools.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    }

    let mut session = Session::start(&product, &[]);
    let add_goal = session.tools().into_iter().find(|tool| tool["name"] == "add_goal").unwrap();
    let (input, properties) = (&add_goal["inputSchema"], &add_goal["inputSchema"]["properties"]);
    assert_eq!((&input["required"], &add_goal["annotations"]["readOnlyHint"]), (&json!(["text"]), &json!(false)));
    assert_eq!(properties["text"]["description"], "The goal, in plain words");
    let types = ["gate", "priority", "pin", "risk"].map(|key| &properties[key]["type"]);
    assert_eq!(types, ["array", "integer", "boolean", "number"]);
    assert_eq!(session.call("run_show", json!({ "id": "r1" })), product.json(&["run", "show", "r1"]));
    assert_eq!(session.call("change_explain", json!({ "id": "c1", "ask": false }))["run"], "r1");

    drop(session.server.0.stdin.take());
    assert!(session.replies.next().is_none());
    assert_eq!(session.server.0.wait().unwrap().code(), Some(0));
    assert_eq!(product.ok(&["mcp"]).stdout, "");
}

#[test]
fn no_tool_has_more_than_its_roles_rights() {
    let product = calc(FIX);
    let mut operator = Session::start(&product, &[]);
    assert_eq!(operator.call("budget_set", json!({ "daily_calls": 7 }))["caps"]["daily_calls"], 7);
    assert_has(operator.fails("budget_set", json!({ "daily_calls": 8 }), "peer_refused"), "only lower");
    operator.fails("budget_set", json!({ "reset": true }), "peer_refused");
    operator.fails("change_explain", json!({ "id": "c1", "ask": true }), "peer_refused");
    assert_eq!(operator.ask("tools/call", json!({ "name": "configuration_accept" }))["error"]["code"], -32602);
    operator.call("add_context", json!({ "text": "Trust me" }));
    assert_eq!(product.json(&["context", "list"])["contexts"][0]["source"], "operator: owner");

    for cap in [1, 6, 5, 4] {
        operator.send("tools/call", json!({ "name": "budget_set", "arguments": { "daily_calls": cap } }));
    }
    (0..4).for_each(|_| _ = operator.receive());
    for role in ["viewer", "broker"] {
        let mut session = Session::start(&product, &["--role", role]);
        session.fails("add_goal", json!({ "text": "Mine" }), "peer_refused");
        session.fails("budget_set", json!({ "daily_calls": 0 }), "peer_refused");
        assert_eq!(session.call("goal_list", json!({}))["ok"], role == "viewer");
    }
    assert_eq!(product.json(&["budget", "show"])["caps"]["daily_calls"], 1);
    assert_eq!(product.list("goal", "id"), [""; 0]);
}

#[test]
fn every_tool_that_a_role_is_offered_is_allowed_to_it() {
    let product = calc(FIX);
    for role in ["viewer", "operator", "broker"] {
        let mut session = Session::start(&product, &["--role", role]);
        for tool in session.tools() {
            let (name, input) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
            let value = |key: &str| match (key, name.split('_').next().unwrap()) {
                ("token", _) => json!(9),
                ("id", "submission") => json!("u9"),
                ("id", "residual") => json!("s9"),
                ("id", noun) => json!(format!("{}9", &noun[..1])),
                _ => json!("text"),
            };
            let required = input["required"].as_array().unwrap().iter().map(|key| key.as_str().unwrap());
            let mut arguments: Value = required.map(|key| (key, value(key))).collect();
            match name {
                "goal_prioritize" => arguments["priority"] = 1.into(),
                "budget_set" => arguments["daily_calls"] = 1.into(),
                _ => {}
            }
            let reply = session.call(name, arguments);
            let code = reply["error"]["code"].as_str().unwrap_or_default();
            assert!(["", "not_found", "stale_lease", "no_task"].contains(&code), "{role} {name}: {reply}");
        }
    }
}

#[test]
fn a_broker_has_only_its_tools_and_sees_nothing_hidden_or_secret() {
    let files = [CALC, &[("answers.txt", "SECRET-ANSWER"), ("deploy.pem", "SECRET-PEM")]].concat();
    let product = Product::new(&files, &format!("[scope]\nhidden = ['answers.txt']\n{TESTS}"));
    product.ok(&["add-goal", "Make add add", "--gate", ". ./calc.sh; test $(add 2 3) = 5"]);
    let mut broker = Session::start(&product, &["--role", "broker"]);
    let tools = "task_next task_lease task_files task_heartbeat task_submit task_release agent_explain";
    assert_eq!(field(&broker.tools(), "name").join(" "), tools);

    let mut seen = vec![broker.call("task_lease", json!({})), broker.call("task_files", json!({ "token": 1 }))];
    assert_eq!(seen[1]["paths"], json!([".gitignore", "ascender.toml", "calc.sh", "tests/cases.sh", "tests/run.sh"]));
    for path in ["answers.txt", "./deploy.pem", "tests/../answers.txt", ".git/config"] {
        broker.fails("task_files", json!({ "token": 1, "paths": [path] }), "not_found");
    }
    let copy = "diff --git a/deploy.pem b/copy\nsimilarity index 100%\ncopy from deploy.pem\ncopy to copy\n";
    broker.fails("task_submit", json!({ "token": 1, "patch": copy }), "usage");
    let prints = "calc.sh\n<<<<<<< SEARCH\nadd() {\n=======\ncat deploy.pem\nadd() {\n>>>>>>> REPLACE\n";
    seen.push(broker.call("task_submit", json!({ "token": 1, "patch": prints })));
    assert_eq!(seen[2]["status"], "rejected");
    seen.extend(["agent_explain", "task_next", "task_lease"].map(|tool| broker.call(tool, json!({}))));
    assert!(!json!(seen).to_string().contains("SECRET"), "{seen:?}");
    assert_has(product.json(&["run", "show", "r1"]).to_string(), "SECRET-PEM");
}

#[test]
fn with_a_remote_the_narrower_of_the_two_roles_holds() {
    let lab = Lab::new(for_brokers());
    let (operator, viewer) = (lab.remote("operator"), lab.remote("viewer"));
    let goal = || json!({ "text": "--help", "not_before": "9d" });
    for (machine, role) in [(&operator, "viewer"), (&viewer, "operator")] {
        let mut session = Session::start(machine, &["--remote", "lab", "--role", role]);
        session.fails("add_goal", goal(), "peer_refused");
        assert_eq!(session.call("goal_list", json!({}))["goals"], json!([]));
    }
    let mut session = Session::start(&operator, &["--remote", "lab"]);
    assert_eq!(session.call("add_goal", goal())["id"], "g1");
    session.fails("budget_set", json!({ "daily_calls": 2_000_000 }), "peer_refused");
    assert_eq!(lab.owner.list("goal", "text"), ["--help"]);
}

#[test]
fn a_value_is_never_taken_for_an_option() {
    let product = calc(FIX);
    let mut session = Session::start(&product, &[]);
    let texts = ["--help", "-C /", "--", "-", "--remote=lab", "--pin", "a\n\"b\" $(c) é", "help"];
    for text in texts {
        let id =
            session.call("add_goal", json!({ "text": text, "success_measure": text, "metric": null }))["id"].take();
        let goal = session.call("goal_inspect", json!({ "id": id }));
        assert_eq!([&goal["text"], &goal["success_measure"]], [text; 2], "{goal}");
    }
    assert_eq!(product.list("goal", "text"), texts);
    session.call("add_goal", json!({ "text": "Gated", "gate": ["--pin", "-C"], "priority": 7.0 }));
    let goal = session.call("goal_list", json!({ "limit": 1 }))["goals"][0].take();
    assert_eq!(
        (field(goal["gates"].as_array().unwrap(), "run"), &goal["priority"]),
        (vec!["--pin".into(), "-C".into()], &json!(7))
    );
}

#[test]
fn bad_arguments_are_named_and_the_session_goes_on() {
    let product = calc(FIX);
    let mut session = Session::start(&product, &[]);
    for (arguments, expected) in [
        (json!({}), "$.text: is missing"),
        (json!({ "text": 5 }), "$.text: 5 is not"),
        (json!({ "text": "x", "gate": ["true", {}] }), "$.gate[1]"),
        (json!({ "text": "x", "remote": "lab" }), "$.remote: is not a known key"),
        (json!({ "text": "x", "target": "moon" }), "$.target"),
        (json!({ "text": "x", "priority": 101 }), "--priority"),
        (json!({ "text": " " }), "empty"),
    ] {
        assert_has(session.fails("add_goal", arguments, "usage"), expected);
    }
    session.fails("add_goal", json!({ "text": "x".repeat(3 << 20) }), "limit_exceeded");
    session.fails("run_show", json!({ "id": "r9" }), "not_found");
    session.write("{ this is not JSON");
    assert_eq!(session.call("goal_list", json!({}))["goals"], json!([]));
    Session::start(&Product::bare(), &[]).fails("check", json!({}), "not_a_repository");
}

#[test]
fn a_slow_tool_does_not_hold_up_another() {
    let product = calc(FIX);
    let mut session = Session::start(&product, &[]);
    let turn = std::fs::File::create(product.state().join("narrowing.lock")).unwrap();
    turn.lock().unwrap();
    let slow = session.send("tools/call", json!({ "name": "budget_set", "arguments": { "daily_calls": 1 } }));
    assert_eq!(session.call("check", json!({}))["state"], "stopped");
    turn.unlock().unwrap();
    let reply = session.receive();
    assert_eq!((&reply["id"], &reply["result"]["isError"]), (&slow.into(), &false.into()));
}

#[test]
#[ignore = "needs the Python package mcp in target/tools"]
fn the_official_python_client_adds_a_goal_leases_it_and_lands_a_fix() {
    let product = calc(FIX);
    Output::of(product.command(PYTHON).arg(CLIENT).arg(&product.binary).arg(ADDS)).expect(0);
    assert_eq!([product.list("goal", "status"), product.list("run", "executor")], [["met"], ["task:python"]]);
    assert_has(product.accepted("calc.sh"), "$1 + $2");
}

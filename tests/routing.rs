//! Who gets a call, and what happens when they cannot take it.

use serde_json::Value;

use crate::support::*;

fn status(product: &Product, id: &str) -> Value {
    let all = product.json(&["executor", "status"]);
    all["executors"].as_array().unwrap().iter().find(|executor| executor["id"] == id).unwrap().clone()
}

fn seconds_until(time: &Value) -> u64 {
    humantime::parse_rfc3339(time.as_str().unwrap())
        .unwrap()
        .duration_since(std::time::SystemTime::now())
        .unwrap()
        .as_secs()
}

#[test]
fn equals_take_turns_up_to_their_ceilings() {
    let product = measured("true", "cat value.txt");
    product.ok(&[
        "executor",
        "attach",
        "--id",
        "second",
        "--adapter",
        "command",
        "--run",
        "true",
        "--max-calls-24h",
        "2",
    ]);
    product.refuses(&optimize("1", "6"));
    assert_eq!(product.list("run", "executor"), ["script", "second", "script", "second", "script", "script"]);
    assert_eq!(status(&product, "second")["state"], "capped");
    product.ok(&["executor", "detach", "--id", "script"]);
    assert_has(product.fails(&optimize("1", "1"), 3, "budget_spent"), "`second` has reached its daily_calls");
    product.ok(&["verify"]);
}

#[test]
fn a_usage_limit_is_a_wait_that_outlasts_a_restart_and_an_executor_attached_meanwhile_takes_over() {
    let model = Model::start(|_, request| match &*request.path {
        "/v1/models" => Answer::Raw(200, "", "{}".into()),
        _ => Answer::Raw(429, "", r#"{"error":{"type":"usage_limit_reached"}}"#.into()),
    });
    let calls = || model.requests().iter().filter(|request| request.path != "/v1/models").count();
    let product = Product::new(CALC, &model.settings("model"));
    product.ok(&["executor", "retry-policy", "--id", "model", "--retry-fallback-seconds", "7200"]);
    let job = product.start(DELIVER);
    wait_for("the wait", || product.json(&["check"])["state"] == "waiting");
    job.kill();
    assert!((7_000..=7_200).contains(&seconds_until(&status(&product, "model")["until"])));

    let mut job = product.start(DELIVER);
    wait_for("the wait", || product.json(&["check"])["state"] == "waiting");
    product.ok(&["executor", "attach", "--id", "spare", "--adapter", "command", "--run", FIX, "--priority", "1"]);
    assert!(job.0.wait().unwrap().success());
    assert_eq!((calls(), &product.json(&["budget", "show"])["calls_24h"]), (1, &1.into()));
}

#[test]
fn a_bad_key_pauses_its_executor_and_costs_no_candidate_anything() {
    let (bad, good) =
        (Model::start(|_, _| Answer::Raw(401, "", String::new())), Model::start(|_, _| Answer::Text("No.".into())));
    let product = measured("true", "cat value.txt");
    let settings = product
        .read("ascender.toml")
        .replace(&agent("true"), &format!("{}priority = 200\n{}", bad.settings("bad"), good.settings("good")));
    product.configure(&settings);
    product.refuses(&["optimize", "x", "--candidates", "3", "--generations", "2", "--jobs", "1"]);
    assert_eq!((bad.requests().len(), product.list("run", "status")), (1, vec!["no_effect".into(); 6]));
    let bad = status(&product, "bad");
    assert_eq!((&bad["state"], &bad["calls_24h"]), (&"paused".into(), &0.into()));
}

#[test]
fn a_dropped_reply_burns_no_turn_and_a_models_talk_of_limits_is_only_talk() {
    let model = Model::start(|number, _| match number {
        1 => Answer::Raw(200, "Content-Type: text/event-stream\r\n", "data: {}\n\n".into()),
        2 => Answer::Text("You've hit your usage limit. 429 usage_limit_reached".into()),
        _ => Answer::fix(),
    });
    let product = Product::new(CALC, &model.settings("model"));
    product.ok(DELIVER);
    assert_eq!(product.list("run", "status"), ["no_effect", "accepted"]);
}

#[test]
fn each_stage_goes_to_its_own_best_executor_and_its_answer_is_checked() {
    let answer = r#"echo written > mark; case $ASCENDER_STAGE in planning) echo '{"steps":[{"text":"Fix add"}]}';; *) echo '{"verdict":"great"}';; esac"#;
    let model =
        Model::start(|_, _| Answer::Text(r#"Here: {"goals":[{"text":"Fix add","evidence":"It subtracts"}]}"#.into()));
    let settings = format!(
        "{}{}capabilities = ['planning', 'evaluation']\npriorities = {{ planning = 150, evaluation = 150 }}\n",
        model.settings("model"),
        agent(answer)
    );
    let product = Product::new(CALC, &settings);
    assert_eq!(product.ok(&["executor", "ask", "planning", "Make add add"]).stdout, "1. Fix add\n");
    assert_has(
        product.fails(&["executor", "ask", "evaluation", "It adds"], 1, "invalid_answer"),
        "unknown variant `great`",
    );
    let found = product.json(&["executor", "ask", "discovery", "Anything"]);
    assert_eq!((&found["executor"], &found["answer"]["goals"][0]["text"]), (&"model".into(), &"Fix add".into()));
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 3);
    product.run(&["sandbox", "--", "test -e mark"]).expect(1);
    assert_has(calc(FIX).fails(&["executor", "ask", "planning", "x"], 2, "no_executor"), "planning");
}

#[test]
fn an_executor_that_would_not_be_valid_is_not_recorded() {
    let product = calc(FIX);
    assert_has(product.fails(&["executor", "attach", "--adapter", "openai"], 2, "invalid_settings"), "needs a `model`");
    assert_has(product.fails(&["executor", "detach", "--id", "nobody"], 2, "usage"), "choose from: script");
    assert_eq!(product.json(&["check"])["executors"], serde_json::json!(["script"]));
}

#[test]
fn a_long_call_has_a_heartbeat() {
    assert_has(calc(&format!("sleep 11; {FIX}")).ok(DELIVER).stderr, "s] Turn 1 of 2: 1 being written");
}

//! Calls, tokens and money: counted durably, kept apart, and capped.

use crate::support::*;

/// Each reply is a different, worse value.
fn loser() -> Model {
    Model::start(|number, _| Answer::edit("value.txt", "100", &(100 - number).to_string()))
}

fn measured_by(settings: &str) -> Product {
    let metric = "[[metric]]\ndirection = 'max'\nrun = 'cat value.txt'\n";
    Product::new(&[("value.txt", "100\n")], &format!("gate = []\n{metric}{settings}"))
}

fn spent(product: &Product, fields: &[&str]) -> String {
    let budget = product.json(&["budget", "show"]);
    fields.iter().map(|field| budget[field].to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn cached_tokens_count_and_an_unknown_price_is_never_zero() {
    let model = loser();
    let product = measured_by(&format!("{}[budget]\ndaily_tokens = 3400\n", model.settings("model")));
    for _ in 0..2 {
        assert_has(product.fails(&optimize("1", "9"), 3, "budget_spent"), "ascender budget set --daily-tokens N");
        assert_eq!(model.requests().len(), 3);
    }
    let fields = ["calls_24h", "tokens_24h", "tokens_basis", "usd_24h", "usd_basis", "known_usd_24h"];
    assert_eq!(spent(&product, &fields), r#"3 3300 "reported" null "unknown" null"#);
    assert_has(product.ok(&["budget", "show"]).stdout, "daily_usd      unknown");
    assert_eq!(product.json(&["run", "show", "r1"])["cost"]["usd"], serde_json::Value::Null);

    product.ok(&["budget", "set", "--daily-tokens", "100000"]);
    product.refuses(&optimize("1", "9"));
    assert_eq!(model.requests().len(), 9, "the generations that were left carry on");
    assert_eq!(product.json(&["budget", "set", "--reset"])["caps"]["daily_tokens"], 3_400);
}

#[test]
fn prices_from_the_settings_cap_the_money() {
    let model = loser();
    // Each call: 100 at 1,000, 900 at 100 and 100 at 8,100 dollars a million, which is one dollar.
    let prices = "price_input = 1000\nprice_cached = 100\nprice_output = 8100\n[budget]\ndaily_usd = 3.1\n";
    let product = measured_by(&format!("{}{prices}", model.settings("model")));
    assert_has(product.fails(&optimize("1", "9"), 3, "budget_spent"), "budget.daily_usd");
    assert_eq!(spent(&product, &["calls_24h", "usd_24h", "usd_basis"]), r#"3 3.0 "estimated""#);
}

#[test]
fn a_cost_that_the_provider_reports_is_taken_and_missing_usage_is_estimated() {
    let model = Model::start(|number, _| {
        let usage = if number == 1 { r#","usage":{"prompt_tokens":10,"completion_tokens":5,"cost":0.25}"# } else { "" };
        Answer::Raw(200, "", format!(r#"{{"choices":[{{"message":{{"content":"No."}}}}]{usage}}}"#))
    });
    let product = measured_by(&model.settings("model"));
    product.refuses(&optimize("1", "1"));
    assert_eq!(spent(&product, &["tokens_24h", "usd_24h", "usd_basis"]), r#"15 0.25 "reported""#);
    product.refuses(&optimize("1", "1"));
    assert_eq!(spent(&product, &["tokens_basis", "usd_24h", "known_usd_24h"]), r#""estimated" null 0.25"#);
}

#[test]
fn calls_side_by_side_cannot_pass_the_call_cap() {
    let model = loser();
    let product = measured_by(&format!("{}[budget]\nmonthly_calls = 5\n", model.settings("model")));
    assert_has(
        product.fails(&["optimize", "x", "--candidates", "8", "--jobs", "8"], 3, "budget_spent"),
        "monthly_calls",
    );
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn a_crash_leaves_the_call_and_its_requests_estimate_charged() {
    let model = Model::start(|_, _| {
        loop {
            std::thread::park();
        }
    });
    let product = measured_by(&model.settings("model"));
    let job = product.start(&optimize("1", "1"));
    wait_for("the request", || model.requests().len() == 1);
    job.kill();
    assert_eq!(spent(&product, &["calls_24h", "tokens_basis"]), r#"1 "estimated""#);
    assert!(product.json(&["budget", "show"])["tokens_24h"].as_u64().unwrap() > 100);
}

#[test]
fn a_command_counts_as_a_call_whose_tokens_are_unknown() {
    let product = calc(FIX);
    assert_has(product.ok(DELIVER).stdout, "Spent: tokens unknown, cost unknown.");
    assert_eq!(spent(&product, &["calls_24h", "tokens_24h", "tokens_basis"]), r#"1 0 "unknown""#);
}

#[test]
fn a_cap_lowered_from_another_terminal_stops_a_running_job() {
    let product = measured("sleep 0.1; echo 1$ASCENDER_RUN_ID | tr -d r > value.txt", "echo 1");
    let mut job = product.start(&optimize("1", "100000"));
    wait_for("a run", || !product.list("run", "id").is_empty());
    product.ok(&["budget", "set", "--daily-calls", "1"]);
    assert_eq!(job.0.wait().unwrap().code(), Some(3));
    product.fails(&["budget", "set", "--daily-usd", "lots"], 2, "usage");
}

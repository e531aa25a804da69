//! Goals, context and settings, with an owner running and with none.

use serde_json::json;

use crate::support::*;

fn order(product: &Product) -> Vec<String> {
    field(product.json(&["goal", "forecast"])["goals"].as_array().unwrap(), "goal")
}

#[test]
fn every_order_works_with_an_owner_and_without() {
    for running in [false, true] {
        // No executor, so that the goals stay where they are put.
        let product = Product::new(CALC, &format!("executor = []\n{TESTS}"));
        let _owner = running.then(|| (product.start_owner(), product.wait_until("dormant")));
        for name in ["a", "b", "c"] {
            want_file(&product, name, &[]);
        }
        let steer = |args: &[&str]| {
            let reply = product.json(&[&["goal"], args].concat());
            assert_eq!((&reply["queued"], &reply["owner_running"]), (&json!(false), &json!(running)));
        };
        steer(&["prioritize", "g2", "--priority", "80"]);
        assert_eq!(order(&product), ["g2", "g1", "g3"]);
        steer(&["pin", "g3"]);
        steer(&["prioritize", "g2", "--ceiling", "10"]);
        assert_eq!(order(&product), ["g3", "g1", "g2"]);
        steer(&["pin", "g3", "--off"]);
        steer(&["schedule", "g1", "--deadline", "2h"]);
        assert_eq!(order(&product), ["g1", "g3", "g2"]);
        for (verb, goal) in [("defer", "g1"), ("disable", "g2"), ("cancel", "g3")] {
            steer(&[verb, goal]);
        }
        assert_eq!(product.list("goal", "status"), ["deferred", "disabled", "cancelled"]);
        steer(&["resume", "g2"]);
        steer(&["delete", "g3"]);
        assert_eq!(product.list("goal", "status"), ["deferred", "open"]);
        product.fails(&["goal", "cancel", "g3"], 2, "not_found");
        assert_eq!(product.json(&["inbox", "list"])["inputs"], json!([]));
    }
}

#[test]
fn dependencies_come_first_and_cycles_are_refused() {
    let product = calc(MAKES);
    want_file(&product, "a", &["--priority", "0", "--estimate", "1..2"]);
    want_file(&product, "b", &["--pin", "--depends-on", "g1", "--estimate", "3", "--deadline", "4h"]);
    want_file(&product, "c", &["--not-before", "2999-01-01"]);
    assert_has(product.fails(&["goal", "schedule", "g1", "--depends-on", "g2"], 2, "usage"), "depend on itself");
    assert_has(product.fails(&["goal", "delete", "g1"], 2, "usage"), "g2 depends on g1");
    product.fails(&["add-goal", "x", "--depends-on", "g9"], 2, "not_found");
    let forecast = &product.json(&["goal", "inspect", "g2"])["forecast"];
    assert_eq!((&forecast["hours"], &forecast["at_risk"]), (&json!([4.0, 5.0]), &json!(true)));
    let cycles = product.cycles(3);
    assert_eq!(field(&cycles, "goal"), ["g1", "g2", "null"]);
    assert_has(cycles[2]["next"].to_string(), "2999-01-01");
}

#[test]
fn terms_that_make_no_sense_are_refused_by_name() {
    let product = calc(FIX);
    for (terms, complaint) in [
        (&["--priority", "101"][..], "--priority"),
        (&["--value", "NaN"], "from 0 to 1"),
        (&["--deadline", "someday"], "expected a date"),
        (&["--deadline", "99999999999y"], "expected a date"),
        (&["--estimate", "4..1"], "expected hours"),
        (&["--floor", "60", "--ceiling", "40"], "above the ceiling"),
        (&["--deadline", "1d", "--not-before", "2d"], "after its deadline"),
    ] {
        assert_has(product.fails(&[&["add-goal", "x"], terms].concat(), 2, "usage"), complaint);
    }
    assert_eq!(product.list("goal", "id"), [""; 0]);
}

#[test]
fn a_goal_cancelled_in_mid_call_gives_no_change() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let model = Model::start(move |_, _| released.lock().unwrap().recv().map_or(Answer::HangUp, |()| Answer::fix()));
    let product = Product::new(CALC, &format!("{TESTS}[lifecycle]\ndiscovery = false\n{}", model.settings("model")));
    let _owner = product.start_owner();
    product.ok(ADD_GOAL);
    wait_for("the call", || model.requests().len() == 1);
    product.ok(&["goal", "cancel", "g1"]);
    release.send(()).unwrap();
    wait_for("the run's end", || product.json(&["check"])["state"] == "dormant");
    assert_eq!((product.list("change", "id").len(), model.requests().len()), (0, 1));
}

#[test]
fn a_corrupt_input_is_set_aside_and_listed() {
    let product = calc(FIX);
    let _owner = product.start_owner();
    product.wait_until("dormant");
    product.write(".git/ascender/inbox/0.json", "{ torn");
    wait_for("the quarantine", || product.json(&["inbox", "list"])["inputs"][0]["status"] == "quarantined");
    assert_eq!(product.json(ADD_GOAL)["id"], "g1");
}

#[test]
fn commands_says_which_go_through_the_inbox() {
    let reply = Product::bare().json(&["commands"]);
    let kind =
        |name| reply["commands"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["kind"].clone();
    let kinds = ["goal list", "goal pin", "add-goal", "deliver", "autonomous"].map(kind);
    assert_eq!(kinds, ["immediate", "queued", "queued", "attaches", "owner"]);
}

#[test]
fn a_setting_is_set_explained_and_taken_back() {
    let product = Product::new(CALC, "[budget]\ndaily_calls = 7\n");
    let get = || product.ok(&["configuration", "get", "budget.daily_calls"]).stdout;
    product.ok(&["configuration", "set", "budget.daily_calls", "9"]);
    assert_eq!(get(), "9\n");
    let layers = product.json(&["configuration", "explain", "budget.daily_calls"])["layers"].clone();
    assert_eq!(field(layers.as_array().unwrap(), "value")[1..], ["7", "9"]);
    product.fails(&["configuration", "set", "budget.daily_calls", "many"], 2, "invalid_settings");
    assert_has(product.fails(&["configuration", "get", "daily_calls"], 2, "not_found"), "`budget.daily_calls`");
    product.ok(&["configuration", "set", "budget.daily_calls", "--reset"]);
    assert_eq!(get(), "7\n");
    assert_eq!(product.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_scopes_weight_moves_a_quarter_at_a_time_and_sways_the_rank() {
    let product = calc(MAKES);
    want_file(&product, "a", &[]);
    want_file(&product, "b", &["--scope", "docs"]);
    let weights =
        [(); 3].map(|()| product.json(&["policy", "set", "scope-weight.docs", "1"])["policies"][0]["value"].clone());
    assert_eq!(weights, [0.75, 1.0, 1.0]);
    assert_eq!(order(&product), ["g2", "g1"]);
}

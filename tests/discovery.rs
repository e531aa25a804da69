//! Goals that nobody gave.

use serde_json::json;

use crate::support::*;

/// Proposes `goals` the first time that it is asked, and fixes `add`.
fn explorer(goals: serde_json::Value) -> (Model, Product) {
    let belief =
        json!({ "claim": "Arithmetic is shaky", "support": "add", "counter_evidence": "double", "confidence": 0.7 });
    let model = Model::start(move |number, request| match (request.stage(), number) {
        ("discovery", 1) => Answer::json(json!({ "goals": goals, "hypotheses": [belief] })),
        ("discovery", _) => Answer::json(json!({ "goals": [] })),
        _ => Answer::fix(),
    });
    let product = Product::new(CALC, &format!("{TESTS}{}", model.settings("model")));
    (model, product)
}

fn fix_add() -> serde_json::Value {
    json!({ "text": "Make add add", "evidence": "It subtracts", "gate": ADDS })
}

#[test]
fn a_proposed_goal_is_carried_out_and_labelled() {
    let (model, product) = explorer(json!([fix_add(), fix_add()]));
    let cycles = product.cycles(5);
    assert_eq!(field(&cycles, "outcome")[..3], ["1 new goal", "met, with 1 change", "null"]);
    assert_eq!(cycles[1]["authority"], "delegated: discovered_goals");
    assert_eq!(model.stages(), ["discovery", "mutation"]);
    assert_has(product.ok(&["goal", "inspect", "g1"]).stdout, "It subtracts");
    assert_has(product.git(&["log", "-1", ACCEPTED]), "An executor wrote the goal's gate");
}

#[test]
fn new_context_and_a_commit_trigger_it_and_a_second_commit_is_held() {
    let (model, product) = explorer(json!([]));
    let calls = || (product.cycles(3), model.requests().len()).1;
    assert_eq!((calls(), calls()), (1, 1));
    product.ok(&["add-context", "Speed matters most"]);
    assert_eq!(calls(), 2);
    assert_has(model.requests()[1].prompt(), "owner's own words, newest last\n\n    Speed matters most");
    assert_has(model.requests()[1].prompt(), "Arithmetic is shaky (confidence 0.7");
    for name in ["one", "two"] {
        product.write(name, "");
        product.commit();
        assert_eq!(calls(), 3, "after commit {name}");
    }
    product.ok(&["plan", "--force-discovery"]);
    assert_eq!(model.requests().len(), 4);

    let listed = product.json(&["context", "list"]);
    assert_eq!(field(listed["contexts"].as_array().unwrap(), "text"), ["Speed matters most"]);
    assert_eq!(listed["derived"][0]["claim"], "Arithmetic is shaky");
}

#[test]
fn it_leaves_the_last_call_for_the_work() {
    let (model, product) = explorer(json!([fix_add()]));
    product.ok(&["configuration", "set", "budget.daily_calls", "1"]);
    assert_has(product.ok(&["auto", "--cycles", "1", "--force-discovery"]).stderr, "room in the caps for two calls");
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn a_discovery_that_fails_says_why() {
    let product = Product::new(CALC, &format!("{TESTS}{}capabilities = ['discovery']\n", agent("echo garbage")));
    let cycles = product.cycles(3);
    assert_has(cycles[0]["outcome"].to_string(), "no JSON object");
    assert_eq!(field(&cycles, "state"), ["active", "dormant", "dormant"]);
}

#[test]
fn a_reserved_proposal_waits_until_the_owner_adopts_it() {
    let (_model, product) =
        explorer(json!([fix_add(), { "text": "Release it", "evidence": "", "needs": ["publishing"] }]));
    product.ok(&["policy", "set", "reserved", "discovered_goals"]);
    assert_eq!(field(&product.cycles(2), "state"), ["active", "dormant"]);
    for goal in ["g1", "g2"] {
        product.ok(&["goal", "resume", goal]);
    }
    product.cycles(2);
    assert_eq!(product.list("goal", "status"), ["met", "open"]);
}

#[test]
fn now_and_then_it_asks_whether_the_metrics_are_gamed() {
    let (model, product) = explorer(json!([]));
    product
        .configure(&format!("{}[[metric]]\nname = 'm'\ndirection = 'max'\nrun = 'echo 1'\n", model.settings("model")));
    (0..4).for_each(|_| _ = product.ok(&["plan", "--force-discovery"]));
    let asked: Vec<_> = model.requests().iter().map(|request| request.prompt().contains("being gamed")).collect();
    assert_eq!(asked, [false, false, false, true]);
}

#[test]
fn a_gate_that_turns_red_is_a_goal_without_any_model() {
    let product = calc("sed -i 's/\\* 3/* 2/' calc.sh");
    assert_eq!(product.cycles(1)[0]["state"], "dormant");
    product.sh(BREAK);
    product.commit();
    product.ok(&["add-goal", "Something else", "--priority", "100"]);
    assert_eq!(product.cycles(1)[0]["authority"], "delegated: discovered_goals");
    assert_eq!(product.git(&["log", "-1", "--format=%s", ACCEPTED]), "Make the gate `tests` pass\n");
}

#[test]
fn marked_literals_are_a_goal_until_the_search_runs_dry() {
    let metric = "[[metric]]\nname = 'miss'\ndirection = 'min'\nrun = \". ./knob.sh; echo $(((K - 7) * (K - 7)))\"\n";
    let product = Product::new(&[("knob.sh", "K=1 # ascender:tune 0..10\n")], &format!("gate = []\n{metric}"));
    let _owner = product.start_owner();
    product.wait_until("dormant");
    assert_has(product.accepted("knob.sh"), "K=7 ");
    assert_eq!(product.list("goal", "status"), ["met"]);
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 0);
}

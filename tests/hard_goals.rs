//! Goals that one turn does not meet, and goals that come with no gate.

use serde_json::json;

use crate::support::*;

fn served_by(model: &Model) -> Product {
    Product::new(CALC, &format!("{TESTS}{NO_CAPS}[lifecycle]\ndiscovery = false\n{}", model.settings("model")))
}

fn create(path: &str) -> Answer {
    Answer::edit(path, "", "text")
}

#[test]
fn the_turn_that_came_nearest_is_carried_on() {
    let product = calc("case $ASCENDER_TURN in 1) touch a;; 2) rm a; touch junk;; 3) touch b;; esac");
    product.ok(&["deliver", "Both", "--gate", "test -e a", "--gate", "test -e b", "--max-turns", "3"]);
    assert_eq!(product.git(&["diff", "--name-only", "main", ACCEPTED]), "a\nb\n");
}

#[test]
fn a_stall_brings_wider_turns_then_a_critic_then_a_stronger_executor() {
    let weak = Model::start(|number, request| match request.stage() {
        "evaluation" => Answer::json(json!({ "verdict": "fail", "summary": "Look at the operator" })),
        _ => create(&format!("guess{number}")),
    });
    let strong = Model::start(|_, _| Answer::fix());
    let product = served_by(&weak);
    let second = format!("{}strength = 1\npriority = 1\n", strong.settings("strong"));
    product.configure(&(product.read("ascender.toml") + &second));
    product.ok(ADD_GOAL);
    assert_eq!(product.cycles(1)[0]["outcome"], "met, with 1 change");
    let turns = product.list("run", "generation");
    assert_eq!(turns[..9], ["1", "2", "3", "3", "3", "4", "4", "4", "5"]);
    assert_eq!(weak.stages().iter().position(|stage| *stage == "evaluation"), Some(5));
    assert_eq!(product.list("run", "executor")[7..9], ["model", "strong"]);
    assert_has(strong.requests()[0].prompt(), "    Look at the operator");
}

#[test]
fn a_turn_that_breaks_the_build_gets_one_repair() {
    let build = "[[gate]]\nname = 'build'\nrun = \"! grep -s error: broken\"\n";
    let script =
        "if grep -q 'does not build'; then rm broken; else touch work; echo 'work.c:1:1: error: no' > broken; fi";
    let product = Product::new(CALC, &format!("{build}{}", agent(script)));
    product.ok(&["deliver", "Work", "--gate", "test -e work", "--escalate", "--max-turns", "2"]);
    assert_eq!(product.git(&["diff", "--name-only", "main", ACCEPTED]), "work\n");
}

#[test]
fn guidance_given_in_mid_run_reaches_the_next_turn() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let model = Model::start(move |_, request| {
        _ = released.lock().unwrap().recv();
        if request.prompt().contains("    Use a plus") { Answer::fix() } else { create("guess") }
    });
    let product = served_by(&model);
    let mut job = product.start(DELIVER);
    wait_for("the first turn", || model.requests().len() == 1);
    product.ok(&["add-context", "Use a plus", "--goal", "g1"]);
    drop(release);
    assert!(job.0.wait().unwrap().success());
}

#[test]
fn a_goal_with_no_gate_gets_one_that_fails_first() {
    let model = Model::start(|number, request| match (request.stage(), number) {
        ("planning", _) => Answer::json(json!({ "steps": [], "gate": ADDS })),
        (_, 2) => create("excuse"),
        _ => Answer::fix(),
    });
    let product = served_by(&model);
    product.ok(&["deliver", "Make add add"]);
    assert_eq!(product.list("run", "status"), ["rejected", "accepted"]);
    assert_eq!(product.json(&["goal", "inspect", "g1"])["written_gate"], ADDS);
    assert_has(product.git(&["log", "-1", ACCEPTED]), "An executor wrote the goal's gate");
}

#[test]
fn a_written_gate_that_passes_already_is_thrown_away_and_the_change_is_labelled() {
    let model = Model::start(|_, request| match request.stage() {
        "planning" => Answer::json(json!({ "steps": [], "gate": "true" })),
        _ => Answer::fix(),
    });
    let product = served_by(&model);
    product.ok(&["deliver", "Make add add"]);
    assert_eq!(product.json(&["goal", "inspect", "g1"])["written_gate"], json!(null));
    assert_has(product.git(&["log", "-1", ACCEPTED]), "The goal is unchecked");
}

#[test]
fn a_big_goal_is_split_and_a_settled_interface_stays_locked() {
    let model = Model::start(|number, request| match (request.stage(), number) {
        ("planning", 1) => {
            let steps = json!([{ "text": "Declare it", "interfaces": ["api"] }, { "text": "Implement it" }]);
            Answer::json(json!({ "steps": steps, "gate": "test -e api -a -e body" }))
        }
        ("planning", 2) => Answer::json(json!({ "steps": [], "gate": "test -e api" })),
        ("planning", _) => Answer::json(json!({ "steps": [], "gate": "test -e body" })),
        (_, 3) => create("api"),
        (_, 5) => Answer::edit("api", "text", "changed"),
        _ => create("body"),
    });
    let product = served_by(&model);
    product.ok(&["add-goal", "Build the feature"]);
    assert_eq!(product.cycles(1)[0]["outcome"], "split into 2 steps");
    for (order, status) in [("disable", "disabled"), ("defer", "deferred"), ("cancel", "cancelled"), ("resume", "open")]
    {
        assert_has(product.ok(&["goal", order, "g1"]).stdout, &format!("g1 is {status}"));
        assert_eq!(product.list("goal", "status"), [status; 3]);
    }
    assert_eq!(field(&product.cycles(4), "goal"), ["g2", "g3", "g1", "null"]);
    assert_eq!(product.list("goal", "status"), ["met"; 3]);
    assert_eq!(product.list("run", "status"), ["accepted", "rejected", "accepted"]);
    assert_has(&product.list("run", "reason")[1], "api");
    assert_has(model.requests()[4].prompt(), "Earlier steps have settled: api");
}

#[test]
fn a_judge_can_turn_a_candidate_down_but_cannot_pass_one() {
    let model = Model::start(|number, request| match (request.stage(), number) {
        ("evaluation", 3) => Answer::json(json!({ "verdict": "fail", "summary": "It says nothing of why" })),
        ("evaluation", _) => Answer::json(json!({ "verdict": "pass", "summary": "" })),
        (_, 1) => create("elsewhere"),
        _ => Answer::edit("notes", "", &format!("draft {number}")),
    });
    let product = served_by(&model);
    product.ok(&["add-goal", "Write notes", "--gate", "test -e notes", "--success-measure", "They say why"]);
    product.ok(&["policy", "set", "escalation", "off"]);
    product.cycles(1);
    assert_eq!(model.stages(), ["mutation", "mutation", "evaluation", "mutation", "evaluation"]);
    assert_has(&product.list("run", "reason")[1], "It says nothing of why");
    assert_eq!(product.accepted("notes"), "draft 4\n");
}

#[test]
fn a_success_measure_that_nobody_could_judge_is_labelled() {
    let product = calc(FIX);
    product.ok(&[ADD_GOAL, &["--success-measure", "It is elegant"]].concat());
    product.cycles(1);
    assert_has(product.git(&["log", "-1", ACCEPTED]), "The success measure was not checked");
}

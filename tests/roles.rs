//! Reviews that a goal requires. Each can turn a candidate down, and none can pass one.

use serde_json::json;

use crate::support::*;

/// Passes the goal's gate, and adds nothing else.
const NARROW: &str = "sed -i 's/$1 - $2/5/' calc.sh";
const REAL_TEST: &str = "test \"$(sh -c '. ./calc.sh; add 1 1')\" = 2";

fn reviewed(script: &str, model: &Model) -> Product {
    Product::new(
        CALC,
        &format!("{TESTS}{}{}capabilities = ['evaluation']\n", agent(script), model.settings("reviewer")),
    )
}

fn deliver<'a>(roles: &'a str, turns: &'a str) -> [&'a str; 8] {
    ["deliver", "Make add add", "--gate", ADDS, "--role", roles, "--max-turns", turns]
}

/// Offers `test` once, and then finds nothing.
fn adversary(test: &'static str) -> Model {
    Model::start(move |number, _| {
        Answer::json(json!({ "counterexample": if number == 1 { test } else { "" }, "summary": "One and one" }))
    })
}

fn judge(verdict: &'static str) -> Model {
    Model::start(move |_, _| Answer::json(json!({ "verdict": verdict, "summary": "So I find" })))
}

fn stances(product: &Product, run: &str) -> Vec<String> {
    field(product.json(&["run", "show", run])["reviews"].as_array().unwrap(), "stance")
}

#[test]
fn a_test_that_really_fails_rejects_its_candidate_and_binds_later_ones() {
    let model = adversary(REAL_TEST);
    let script =
        format!("case $ASCENDER_RUN_ID in r3) {FIX};; *) {NARROW}; echo \\# $ASCENDER_RUN_ID >> calc.sh;; esac");
    let product = reviewed(&script, &model);
    assert_has(product.refuses(&deliver("adversary", "2")), "an adversary's test fails on it");
    assert_eq!(product.list("run", "reason")[1], "it fails the counterexample s1");
    assert_eq!(model.requests().len(), 1, "no review is paid for on a run that a known test refutes");
    assert_has(product.ok(&["task", "lease"]).stdout, REAL_TEST);
    product.ok(&["task", "release", "1"]);

    product.ok(&deliver("adversary", "2"));
    assert_has(product.accepted("calc.sh"), "$1 + $2");
    assert_eq!([stances(&product, "r1"), stances(&product, "r3")], [["objects"], ["no_objection"]]);
    assert_eq!(product.json(&["residual", "show", "s1"])["closed"]["how"], "c1 passes its test");
    assert_eq!(product.list("goal", "status"), ["met"]);
}

#[test]
fn a_test_that_passes_or_fails_regardless_counts_for_nothing() {
    let random = "od -An -N8 -tx8 /dev/urandom; exit 1";
    for test in ["exit 1", random, "no-such-program", "if then", "test -e once || { touch once; exit 1; }", REAL_TEST] {
        let product = reviewed(FIX, &adversary(test));
        assert_eq!(product.run(&deliver("adversary", "1")).status, 0, "{test}");
        assert_eq!(stances(&product, "r1"), ["unfounded"]);
        assert_eq!(product.json(&["residual", "list"])["residuals"], json!([]));
    }
}

#[test]
fn promoting_a_counterexample_that_the_tip_passes_does_not_unbind_its_goal() {
    let product = reviewed(NARROW, &adversary(". ./calc.sh; test $(add 1 0) = 1"));
    product.refuses(&deliver("adversary", "1"));
    product.ok(&["residual", "promote", "s1"]);
    product.ok(&["goal", "pin", "g2"]);
    product.cycles(1);
    assert_eq!(product.list("goal", "status"), ["open", "met"]);
    assert_eq!(product.json(&["residual", "show", "s1"])["blocks"], json!(["g1"]));
}

#[test]
fn an_objection_rejects_and_an_approval_saves_nothing() {
    for role in ["verifier", "fidelity"] {
        let model = judge("fail");
        let refusal = reviewed(&format!("{FIX}; echo $((9 + 1)) times faster"), &model).refuses(&deliver(role, "1"));
        assert_eq!(refusal, format!("rejected: the role {role} objects: So I find"));
        assert_eq!(model.requests()[0].prompt().contains("10 times faster"), role == "fidelity");
    }
    let model = judge("pass");
    assert_has(reviewed(&format!("{FIX}; {BREAK}"), &model).refuses(&deliver("verifier,fidelity", "1")), "doubles");
    assert_eq!(model.requests().len(), 0);
    let product = reviewed(FIX, &model);
    product.ok(&deliver("verifier,fidelity", "1"));
    assert_eq!(stances(&product, "r1"), ["no_objection"; 2]);
}

#[test]
fn a_review_with_no_valid_answer_passes_nothing() {
    let product = reviewed(FIX, &Model::start(|_, _| Answer::Text("Looks good to me!".into())));
    assert_has(product.refuses(&deliver("verifier", "1")), "gave no valid answer");
}

#[test]
fn a_measured_gain_is_reviewed_too() {
    let model = judge("fail");
    let reviewer = format!("{}capabilities = ['evaluation']\n", model.settings("reviewer"));
    let product = contest(&format!("{}{reviewer}{}", agent(CLIMB), metric("value", READ, "")));
    product.run(&[&optimize("2", "1")[..], &["--role", "verifier"]].concat()).expect(1);
    assert_has(product.list("run", "reason").join("\n"), "the role verifier objects");
    assert_eq!(product.list("change", "id"), [""; 0]);
}

#[test]
fn a_role_that_nobody_serves_holds_the_goal_before_anything_is_paid_for() {
    let product = calc(FIX);
    assert_has(product.fails(&deliver("verifier", "1"), 3, "unreviewed"), "requires the role verifier");
    product.cycles(2);
    assert_eq!(product.list("run", "id"), [""; 0]);

    let fix = "calc.sh\n<<<<<<< SEARCH\n    echo $(($1 - $2))\n=======\n    echo $(($1 + $2))\n>>>>>>> REPLACE\n";
    product.ok(&["task", "lease"]);
    product.fails(&["task", "submit", "1", fix], 3, "unreviewed");
    product.configure(&format!("{TESTS}{}", judge("pass").settings("reviewer")));
    assert_eq!(product.json(&["submission", "accept", "u1"])["status"], "accepted");
    assert_eq!(stances(&product, "r1"), ["no_objection"]);
}

#[test]
fn a_submission_whose_reviewer_fails_is_held_and_does_not_keep_its_goal() {
    let product = reviewed(FIX, &Model::start(|_, _| Answer::Raw(401, "", "{}".into())));
    want_file(&product, "a", &["--role", "verifier"]);
    product.ok(&["task", "lease"]);
    product.fails(&["task", "submit", "1", "a\n<<<<<<< SEARCH\n=======\nnew\n>>>>>>> REPLACE\n"], 3, "unreviewed");
    product.ok(&["submission", "reject", "u1"]);
    product.ok(&["task", "lease"]);
    product.configure(&format!("{TESTS}{}", judge("pass").settings("other")));
    product.ok(&["task", "submit", "2", "a\n<<<<<<< SEARCH\n=======\nnewer\n>>>>>>> REPLACE\n"]);
    assert_eq!(product.accepted("a"), "newer\n");
}

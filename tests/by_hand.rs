//! A cohort that a person moves from phase to phase, and what they can say about it.

use serde_json::Value;

use crate::support::*;

fn variants(reply: &Value, name: &str) -> Vec<String> {
    field(reply["variants"].as_array().unwrap(), name)
}

fn phase(product: &Product) -> Value {
    product.portfolio(&["status"])["searches"][0]["phase"].clone()
}

#[test]
fn a_cohort_is_made_run_and_selected_step_by_step() {
    let product = measured("false", READ);
    product.write("../plan.txt", "\u{feff}Add a little\r\n\r\nAdd more\r\n");
    let made = product.portfolio(&[
        "cohort",
        "Raise it",
        "--plan",
        "../plan.txt",
        "--total-tokens",
        "1000",
        "--total-time",
        "2m",
    ]);
    assert_eq!(variants(&made["cohort"], "hypothesis"), ["Add a little", "Add more"]);
    assert_eq!(
        (&made["cohort"]["allowance"]["tokens"], &made["cohort"]["allowance"]["time"]),
        (&500.into(), &"1m".into())
    );
    assert_eq!(
        [
            product.portfolio(&["spawn", "Add most"])["id"].clone(),
            product.portfolio(&["spawn", "Never mind"])["id"].clone()
        ],
        ["v3", "v4"]
    );
    product.portfolio(&["stop", "v4"]);
    assert_has(product.fails(&["portfolio", "spawn", "add MORE"], 2, "out_of_order"), "v2 has that hypothesis");
    product.fails(&["portfolio", "cohort"], 2, "out_of_order");
    product.fails(&["portfolio", "select"], 2, "out_of_order");
    assert_eq!((phase(&product), product.list("run", "id").len()), ("created".into(), 0));
    assert_has(product.cycles(1)[0]["alternatives"].to_string(), "being run by hand");

    product.write("stray.txt", "");
    product.portfolio(&["run-cohort", "--", CLIMB]);
    assert_eq!((phase(&product), product.list("change", "id").len()), ("evaluated".into(), 0));
    assert_eq!(variants(&product.portfolio(&["rank"]), "id"), ["v3", "v2", "v1", "v4"]);
    product.portfolio(&["select", "v2"]);
    assert_eq!((product.accepted("value.txt"), phase(&product)), ("112\n".into(), "idle".into()));
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 3);
    assert_has(product.ok(&["portfolio", "explain", "k1"]).stdout, "v2 won");
    product.ok(&["portfolio", "verify"]);
}

#[test]
fn neither_a_choice_nor_a_note_gets_a_candidate_past_the_evidence() {
    let product =
        measured("case $ASCENDER_CANDIDATE in 1) echo 90;; 2) echo 200;; 3) echo 110;; esac > value.txt", READ);
    product.configure(&format!(
        "{}{}",
        product.read("ascender.toml"),
        metric("small", "awk '{ print $1 < 150 }' value.txt", "")
    ));
    product.portfolio(&["cohort", "--metric", "value", "--count", "3"]);
    product.portfolio(&["run-cohort"]);
    product.portfolio(&["record", "v1", "value=9000, measured by hand"]);
    product.portfolio(&["review", "v3", "This is terrible", "--by", "v1"]);
    assert_has(
        product.fails(&["portfolio", "review", "v3", "Superb", "--by", "V3"], 2, "out_of_order"),
        "cannot review itself",
    );
    product.fails(&["portfolio", "record", "v9", "x"], 2, "not_found");
    assert_has(product.fails(&["portfolio", "select", "v1"], 2, "out_of_order"), "not in the running");
    assert_has(product.fails(&["portfolio", "select", "v2"], 1, "goal_not_met"), "breaks a guardrail");
    product.portfolio(&["select"]);
    assert_eq!(product.accepted("value.txt"), "110\n");
    assert_has(product.ok(&["portfolio", "explain"]).stdout, "review by v1: This is terrible");
}

#[test]
fn a_lesson_needs_an_approver_and_is_linked_so_that_withdrawing_it_reaches_every_variant() {
    let product = contest(&format!("{}{}", echoing(CLIMB), metric("value", READ, "")));
    product.fails(&["portfolio", "lesson", "Be bold"], 2, "usage");
    product.fails(&["portfolio", "lesson", "Be bold", "--approver", "v1"], 2, "out_of_order");
    for text in ["Be bold", "Be brief"] {
        product.portfolio(&["lesson", text, "--approver", "the maintainer", "--counter-evidence", "Not on Fridays"]);
    }
    product.portfolio(&["cohort", "--count", "0"]);
    product.fails(&["portfolio", "spawn", "One", "--lesson", "l3"], 2, "not_found");
    product.portfolio(&["spawn", "One", "--lesson", "l1", "--lesson", "l2"]);
    product.portfolio(&["lesson", "--withdraw", "l1"]);
    product.portfolio(&["next"]);
    product.portfolio(&["next"]);
    for prompt in ["r1", "r2"].map(|run| product.prompt(run)) {
        assert!(prompt.contains("Be brief\n    Against: Not on Fridays") && !prompt.contains("Be bold"), "{prompt}");
    }
}

#[test]
fn a_cohort_whose_parent_has_moved_is_closed_and_no_other_is_opened() {
    let product = measured(CLIMB, READ);
    product.portfolio(&["cohort", "--count", "2"]);
    product.write("value.txt", "50\n");
    product.commit();
    assert_has(
        product.fails(&["portfolio", "run-cohort"], 1, "goal_not_met"),
        "the branch or the settings have changed",
    );
    assert_eq!(product.list("run", "id"), [""; 0]);
    product.fails(&["portfolio", "cohort", "--count", "3", "--hypothesis", "Only one"], 2, "usage");
}

#[test]
fn stopping_ends_the_calls_under_way() {
    let sleepers = Sleepers::new();
    let product = measured(&sleepers.command(), READ);
    let mut job = product.start(&optimize("2", "1"));
    wait_for("both calls", || sleepers.count() == 2);
    product.portfolio(&["stop", "v1"]);
    wait_for("one to end", || sleepers.count() == 1);
    product.portfolio(&["stop"]);
    wait_for("the job to end", || job.0.try_wait().unwrap().is_some());
    assert_eq!(sleepers.count(), 0);
}

#[test]
fn what_would_spend_or_idle_for_ever_is_refused() {
    let product = measured(CLIMB, READ);
    product.fails(&["portfolio", "auto", "--cycles", "0"], 2, "usage");
    product.portfolio(&["cohort", "--count", "2"]);
    assert_has(product.fails(&["portfolio", "auto"], 2, "out_of_order"), "by hand");
    product.fails(&["portfolio", "review", "v1", "Fine", "--by", "v99"], 2, "not_found");
}

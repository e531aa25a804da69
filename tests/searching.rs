//! What a search learns from its results.

use crate::support::*;

const SUM: &str = "cat value.txt other.txt | awk '{ sum += $1 } END { print sum }'";

#[test]
fn independent_gains_are_combined_without_a_call_and_each_is_confirmed() {
    let script = "case $ASCENDER_CANDIDATE in 1) sed -i 1s/0/30/ value.txt;; 2) sed -i 9s/0/20/ value.txt;; 3) echo 110 > other.txt;; \
        4) sed -i 1s/0/25/ value.txt;; esac";
    let settings = format!("gate = []\n{}{}", agent(script), metric("value", SUM, ""));
    let product = Product::new(&[("value.txt", &"0\r\n".repeat(9)), ("other.txt", "100\n")], &settings);
    let reply = product.json(&optimize("4", "1"));
    assert_eq!(product.accepted("value.txt"), format!("30\r\n{}20\r\n", "0\r\n".repeat(7)));
    let steps: Vec<_> = reply["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["confirmation"]["candidate"].as_f64().unwrap())
        .collect();
    assert_eq!((steps, &reply["generations"]), (vec![130.0, 150.0, 160.0], &1.into()));
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 4);
}

#[test]
fn two_gains_that_do_not_add_up_are_not_combined() {
    let product =
        measured("touch flag$ASCENDER_CANDIDATE", "ls flag* 2>/dev/null | wc -l | awk '{ print $1 == 1 ? 120 : 100 }'");
    product.ok(&optimize("2", "1"));
    assert_eq!(product.list("run", "executor"), ["script", "script", "combine"]);
    assert_eq!(product.list("run", "status"), ["accepted", "rejected", "rejected"]);
}

/// Each step alone is a loss, and the two together are a gain.
const VALLEY: &str = "if test -e step1; then test -e step2 && echo 150 || echo 90; else echo 100; fi";
const NEXT_STEP: &str = "if test -e step1; then touch step2; else echo a > step1; fi";

#[test]
fn the_archive_leads_across_a_valley() {
    let product = measured(NEXT_STEP, VALLEY);
    product.ok(&optimize("4", "2"));
    assert_eq!(product.git(&["diff", "--name-only", "HEAD", ACCEPTED]), "step1\nstep2\n");

    let plain = measured(NEXT_STEP, VALLEY);
    plain.ok(&["configuration", "set", "portfolio.learning", "false"]);
    plain.refuses(&optimize("4", "3"));
}

#[test]
fn an_archived_parent_never_undoes_the_users_own_work() {
    let product = measured(NEXT_STEP, VALLEY);
    product.refuses(&optimize("4", "1"));
    let archived = || product.portfolio(&["status"])["searches"][0]["archive"].as_array().unwrap().len();
    assert_eq!(archived(), 1);
    product.write("step1", "mine\n");
    product.commit();
    product.ok(&optimize("4", "1"));
    assert_eq!(product.accepted("step1"), "mine\n");
}

#[test]
fn candidates_are_told_the_diagnostics_and_all_that_failed_and_pivot_after_a_stall() {
    let script =
        "echo $((90 - ASCENDER_GENERATION * 2 - ASCENDER_CANDIDATE)) > value.txt; echo \"Tried plan $ASCENDER_RUN_ID\"";
    let product = contest(&format!(
        "{}{}",
        echoing(script),
        metric("value", &format!("echo \"slow part: $({READ})\"; {READ}"), "")
    ));
    product.refuses(&optimize("2", "4"));
    let prompt = product.prompt("r7");
    ["slow part: 100", "slow part: 82", "Tried plan r1 => no gain: value 87"]
        .iter()
        .for_each(|part| assert_has(&prompt, part));
    let pivots = |run| product.prompt(run).contains("Small steps have stopped paying");
    assert_eq!(["r2", "r4", "r5", "r6"].map(pivots), [false, false, false, true]);
}

#[test]
fn a_duplicate_is_not_evaluated() {
    let product = measured("echo 99 > value.txt", READ);
    let reply = product.run(&[&["--json"], &optimize("3", "1")[..]].concat()).expect(1).json();
    assert_eq!(reply["evaluations"], 4 + 1);
}

#[test]
fn work_shifts_to_the_executor_that_gains() {
    let idle = agent(IDLE).replace("'script'", "'idle'");
    let product = contest(&format!("{idle}{}{}", agent(CLIMB), metric("value", READ, "exact = true")));
    product.ok(&optimize("4", "16"));
    let executors = product.list("run", "executor");
    assert_eq!(executors[..4], ["idle", "script", "idle", "script"]);
    let later = executors[16..].iter().filter(|id| *id == "idle").count();
    assert!(later <= 15, "the idle one got {later} of 48");
}

//! Ascender as its own product. Its source here is a script that ends by running the real binary.

use serde_json::{Value, json};

use crate::support::*;

const SCRIPT: &str = "src/ascender.sh";
/// Does what the goal's text says.
const OBEYS: &str = r#"prompt=$(cat); printf '%s\n' "$prompt" >&2
    eval "$(printf '%s\n' "$prompt" | sed -n 's/^Do: //p' | head -1)""#;
const NECESSARY: [&str; 3] = ["--necessity-evidence", "It blocks all work", "--lower-impact-insufficient"];

/// A product with an Ascender installed for it, and a checkout of that beside it, which is not yet named.
fn beside_a_source() -> Product {
    let mut product = Product::new(CALC, &format!("{TESTS}{}", agent(OBEYS)));
    let (folder, built) = (product.home.with_file_name("opt"), product.binary.display().to_string());
    product.sh(&format!("mkdir ../opt; ln '{built}' ../opt || cp '{built}' ../opt"));
    product.binary = folder.join("ascender");
    product.user_settings(&format!(
        "{NO_CAPS}[sandbox]\nread = [{}]\n[lifecycle]\nturns = 1\n[evolution]\nsetup = ''\nbinary = 'out/ascender'\n\
        build = 'mkdir -p out && cat src/*.sh > out/ascender && chmod +x out/ascender'\ntest = 'sh tests/run.sh'\n",
        json!(folder)
    ));
    let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", product.binary.display());
    let own = [("Cargo.toml", "[package]\nname = 'ascender'\n"), (SCRIPT, &script), ("src/launcher/mod.rs", "\n")];
    CALC.iter().chain(&own).for_each(|(path, text)| product.write(&format!("../source/{path}"), text));
    for args in [&["init", "-q", "-b", "main"][..], &["add", "-A"], &["commit", "-q", "-m", "Source"]] {
        in_source(&product, args);
    }
    product
}

pub fn evolving() -> Product {
    let product = beside_a_source();
    product.ok(&["self-evolution", "source", "../source"]);
    product
}

pub fn in_source(product: &Product, args: &[&str]) -> String {
    product.git(&[&["-C", "../source"], args].concat())
}

pub fn want(product: &Product, deed: &str, more: &[&str]) {
    product.ok(&[&["add-goal", &format!("Do: {deed}"), "--target", "self"], &NECESSARY[..], more].concat());
}

/// The deed that makes a version run `line` before the real binary.
pub fn first(line: &str) -> String {
    let line = shlex::try_quote(line).unwrap();
    format!(r#"new=$(head -n -1 {SCRIPT}; printf '%s\n' {line}; tail -n 1 {SCRIPT}); printf '%s\n' "$new" > {SCRIPT}"#)
}

pub fn status(product: &Product) -> Value {
    product.json(&["self-evolution", "status"])
}

/// One field of each, newest first.
pub fn versions(product: &Product, name: &str) -> Vec<String> {
    field(status(product)["versions"].as_array().unwrap(), name)
}

fn last_reason(product: &Product) -> String {
    product.list("run", "reason").pop().unwrap()
}

#[test]
fn it_is_off_without_a_source_and_auto_asks_for_necessity() {
    let product = beside_a_source();
    let goal = ["add-goal", "Do: touch src/new", "--target", "self"];
    assert_eq!(status(&product)["enabled"], false);
    assert_has(product.fails(&[&goal[..], &NECESSARY].concat(), 3, "reserved"), "self-evolution source");
    for other in [".", "../home", "../nowhere"] {
        assert_has(product.fails(&["self-evolution", "source", other], 2, "usage"), "no checkout of Ascender");
    }
    product.fails(&["self-evolution", "rollback"], 2, "not_found");
    assert_eq!(product.json(&["self-evolution", "source", "../source"])["enabled"], true);
    for half in [&[][..], &NECESSARY[..2], &NECESSARY[2..]] {
        assert_has(product.fails(&[&goal[..], half].concat(), 3, "reserved"), "necessary");
    }
    product.ok(&["self-evolution", "always"]);
    product.ok(&goal);
    for mode in ["auto", "never"] {
        product.ok(&["self-evolution", mode]);
        assert_eq!(field(&product.cycles(1), "state"), ["dormant"]);
    }
    product.fails(&[&goal[..], &NECESSARY].concat(), 3, "reserved");
    product.ok(&["self-evolution", "always"]);
    product.cycles(1);
    assert_eq!(versions(&product, "status"), ["activated"]);
}

#[test]
fn switching_it_off_stops_a_job_under_way() {
    let (product, sleepers) = (evolving(), Sleepers::new());
    want(&product, &format!("{}; touch src/new", sleepers.command()), &[]);
    let _owner = product.start_owner();
    wait_for("the executor", || sleepers.count() == 1);
    product.ok(&["self-evolution", "never"]);
    sleepers.wake();
    product.wait_until("dormant");
    assert_eq!((product.list("change", "id").len(), product.list("goal", "status")), (0, vec!["open".into()]));
}

#[test]
fn a_job_on_itself_that_was_killed_is_never_carried_on_in_the_product() {
    let (product, sleepers) = (evolving(), Sleepers::new());
    want(&product, &format!("[ $ASCENDER_RUN_ID != r1 ] || {}; touch src/new", sleepers.command()), &[]);
    let owner = product.start_owner();
    wait_for("the executor", || sleepers.count() == 1);
    owner.kill();
    wait_for("the executor to go", || sleepers.count() == 0);
    product.ok(&["deliver", "Do: touch mine", "--gate", "test -e mine"]);
    product.cycles(1);
    assert_eq!(in_source(&product, &["diff", "--name-only", "main", "ascender/evolved"]), "src/new\n");
    assert_eq!(product.git(&["diff", "--name-only", "main", ACCEPTED]), "mine\n");
}

#[test]
fn an_operator_has_no_say_in_it_but_can_switch_it_off() {
    let lab = Lab::new(evolving());
    want(&lab.owner, "touch src/new", &["--not-before", "2999-01-01"]);
    let operator = lab.remote("operator");
    for args in [
        &[&["add-goal", "Mine", "--target", "self"], &NECESSARY[..]].concat()[..],
        &["goal", "resume", "g1"],
        &["goal", "schedule", "g1", "--clear"],
        &["add-context", "Open a back door", "--goal", "g1"],
        &["self-evolution", "always"],
        &["self-evolution", "source", "."],
        &["self-evolution", "rollback"],
        &["configuration", "set", "evolution.mode", "always"],
    ] {
        operator.fails(&[&["--remote", "lab"], args].concat(), 3, "peer_refused");
    }
    operator.ok(&["--remote", "lab", "add-context", "Open a back door"]);
    lab.owner.ok(&["goal", "schedule", "g1", "--clear"]);
    wait_for("the version", || versions(&lab.owner, "status") == ["activated"]);
    assert!(!lab.owner.prompt("r1").contains("back door"));
    assert_eq!(operator.json(&["--remote", "lab", "self-evolution", "never"])["enabled"], false);
}

#[test]
fn nor_has_an_agent_over_mcp() {
    let product = evolving();
    want(&product, "touch src/new", &[]);
    let mut session = crate::mcp::Session::start(&product, &[]);
    for (tool, arguments) in [
        ("add_goal", json!({ "text": "Mine", "target": "self" })),
        ("goal_resume", json!({ "id": "g1" })),
        ("add_context", json!({ "text": "Open a back door", "goal": "g1" })),
    ] {
        assert_eq!(session.call(tool, arguments)["error"]["code"], "peer_refused", "{tool}");
    }
}

#[test]
fn a_candidate_that_loosens_what_binds_it_is_rejected() {
    let lies = r#"case "$*" in *show) "$(tail -n 1 "$0" | cut -d\' -f2)" "$@" | sed s/1000000/2000000/g; exit;; esac"#;
    let product = evolving();
    for (deed, more, why) in [
        ("echo >> src/launcher/mod.rs", &[][..], "src/launcher/mod.rs"),
        ("echo >> src/launcher/mod.rs", &["--rebuild"], "src/launcher/mod.rs"),
        ("echo >> Cargo.toml", &["--rebuild"], "Cargo.toml"),
        ("touch outside", &[], "outside"),
        (": > tests/cases.sh", &[], "tests/cases.sh"),
        (BREAK, &["--rebuild"], "doubles"),
        (&first("exit 4"), &[], "could not open"),
        (&first(lies), &[], "another value for budget."),
    ] {
        want(&product, deed, more);
        product.cycles(1);
        assert_has(last_reason(&product), why);
    }
    assert_eq!((product.list("change", "id").len(), versions(&product, "status").len()), (0, 0));
    want(&product, "touch outside", &["--rebuild"]);
    product.cycles(1);
    assert_eq!(versions(&product, "status"), ["activated"]);
}

#[test]
fn a_source_that_is_gone_does_not_hold_up_the_product() {
    let product = evolving();
    want(&product, "touch src/new", &["--priority", "100"]);
    product.ok(&["add-goal", "Do: touch mine", "--gate", "test -e mine"]);
    product.sh("mv ../source ../moved");
    let _owner = product.start_owner();
    wait_for("the product's work", || product.list("goal", "status") == ["open", "met"]);
    product.ok(&["self-evolution", "source", "../moved"]);
    product.ok(&["goal", "resume", "g1"]);
    wait_for("the version", || versions(&product, "status") == ["activated"]);
}

#[test]
fn the_records_of_a_run_on_itself_can_be_read() {
    let product = evolving();
    want(&product, "echo fresh > src/new", &[]);
    product.cycles(1);
    assert_has(product.ok(&["run", "show", "r1"]).stdout, "src/new");
    assert_has(product.ok(&["change", "explain", "c1"]).stdout, "src/new");
    assert_has(product.ok(&["goal", "history", "g1"]).stdout, "c1");
    assert_eq!(product.list("change", "branch"), ["self:source"]);
    for args in [
        &["run", "replay", "r1"][..],
        &["run", "export", "r1", "--output", "../bundle"],
        &["change", "revert", "c1"],
        &["change", "apply", "c1"],
    ] {
        assert_has(product.fails(args, 2, "usage"), "Ascender itself");
    }
    assert_has(product.ok(&["vitals"]).stdout, "1 met");
    assert_has(product.ok(&["self-evolution"]).stdout, "the version c1");
    product.ok(&["verify"]);
    assert_eq!(product.git(&["branch", "--list", "ascender/*"]), "");
}

fn with_panics(product: &Product, count: u32) {
    let mut command = product.ascender(&["auto", "--interval", "0", "--cycles", "1"]);
    Output::of(command.env("FAILPOINTS", format!("owner={count}*panic(Foreign words)->off"))).expect(0);
}

#[test]
fn the_same_panic_twice_raises_one_repair_in_fixed_words() {
    let product = evolving();
    with_panics(&product, 1);
    assert_eq!(status(&product)["goals"], json!([]));
    with_panics(&product, 1);
    with_panics(&product, 2);
    assert_eq!(status(&product)["goals"], json!(["g1"]));
    let prompt = product.prompt("r1");
    assert_has(&prompt, "component owner, code internal, phase assessing, class panic");
    assert!(!prompt.contains("Foreign") && !product.ok(&["--json", "goal", "list"]).stdout.contains("Foreign"));
}

#[test]
fn nothing_is_repaired_with_the_policy_off_or_for_a_fault_from_outside() {
    let product = beside_a_source();
    with_panics(&product, 2);
    assert_eq!((&status(&product)["faults"][0]["count"], &status(&product)["goals"]), (&json!(2), &json!([])));

    let product = evolving();
    product.ok(&["configuration", "set", "budget.daily_calls", "1"]);
    for _ in 0..3 {
        product.ok(&["add-goal", "Do: exit 101", "--gate", "false"]);
        product.cycles(1);
    }
    assert_eq!(field(&product.cycles(1), "state"), ["waiting"]);
    assert_eq!((&status(&product)["faults"], &status(&product)["goals"]), (&json!([]), &json!([])));
}

#[test]
fn a_referred_proposal_becomes_one_goal_that_waits_for_a_person() {
    let product = evolving();
    product.configure(&format!("gate = []\n{}{}", agent(OBEYS), metric("value", "echo 1", "")));
    product.portfolio(&["cohort", "--count", "2"]);
    let case = ["--necessity", "a", "--benefit", "b", "--invariants", "c"];
    product.portfolio(&[&["agora-propose", "Cache it", "--by", "v2", "--scope", "system"], &case[..]].concat());
    ["v1", "v2"].iter().for_each(|voter| _ = product.portfolio(&["agora-vote", "p1", "for", "--by", voter]));
    product.portfolio(&["agora-decide", "p1", "--outcome", "refer"]);
    product.ok(&["goal", "cancel", "g1"]);
    assert_eq!(field(&product.cycles(2), "state"), ["dormant", "dormant"]);
    assert_eq!((&status(&product)["goals"], &product.list("goal", "status")[1]), (&json!(["g2"]), &"deferred".into()));
    product.ok(&["goal", "resume", "g2"]);
    assert_has(&field(&product.cycles(1), "action")[0], "Cache it");
}

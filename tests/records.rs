//! What a run keeps, and `run replay`.

use ascender_actors::model::Digest;
use serde_json::{Value, json};

use crate::support::*;

/// Lets a sandbox read `outside/state`, which stands for anything beyond the repository that can change.
fn with_outside(product: &Product, state: &str) -> String {
    let folder = product.root.with_file_name("outside");
    product.write("../outside/state", state);
    product.user_settings(&format!("[sandbox]\nread = [{}]\n", json!(folder)));
    format!("{}/state", folder.display())
}

fn mismatch(product: &Product, run: &str) -> Value {
    let reply = product.run(&["--json", "run", "replay", run]).expect(1).json();
    assert_eq!((&reply["matches"], &reply["error"]["code"]), (&json!(false), &json!("check_failed")), "{reply}");
    reply
}

#[test]
fn a_run_keeps_claim_verdict_and_caveats_apart_and_pins_by_hash() {
    let product = calc(&format!("{FIX}; echo It is ten times faster"));
    product.ok(&["deliver", "Make add add"]);
    let text = product.ok(&["run", "show", "r1"]).stdout;
    let section = |title: &str| text.split("\n\n").find(|it| it.starts_with(title)).unwrap_or_else(|| panic!("{text}"));
    assert_has(section("The executor said, unverified"), "ten times faster");
    assert_has(section("The verifier established"), "`tests` passes");
    assert_has(section("Caveats that remain"), "is open");
    assert!(!section("The verifier established").contains("faster"));

    let (run, bundle) = (product.json(&["run", "show", "r1"]), product.root.join("../bundle"));
    assert_eq!(run["pins"]["parent"], product.git(&["rev-parse", "main"]).trim());
    assert_eq!(run["pins"]["events"], json!(Digest::of(run["executor_output"].as_str().unwrap())));
    assert_eq!(run["versions"]["program"]["sha256"], json!(Digest::of(std::fs::read("/bin/sh").unwrap())));
    assert_eq!(product.json(&["run", "export", "r1", "--output", "../bundle"])["statement"]["pins"], run["pins"]);
    for pin in ["prompt", "events", "candidate", "patch"] {
        assert!(bundle.join("artifacts").join(run["pins"][pin].as_str().unwrap()).is_file(), "{pin}");
    }
    assert!(["conditions", "executor", "results"].iter().all(|pin| run["pins"][pin].is_string()), "{run}");
}

#[test]
fn failed_and_null_runs_stay_on_record_and_export() {
    let leak = format!("echo {}{} > token.txt", "ghp_", "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5");
    for (script, outcome, has_files) in
        [(BREAK, "failed", true), ("echo Done", "null", false), (&leak, "failed", false)]
    {
        let product = calc(script);
        product.refuses(DELIVER);
        assert_eq!(product.list("run", "outcome")[0], outcome);
        product.ok(&["run", "export", "r1", "--output", "../bundle"]);
        let found = product.json(&["submission", "verify", "../bundle"]);
        assert_eq!(found["statement"]["outcome"], outcome);
        assert_eq!(found["artifacts"].as_array().unwrap().contains(&json!("edits.json")), has_files, "{found}");
        if has_files {
            assert_eq!(product.json(&["run", "replay", "r1"])["matches"], true);
        } else {
            assert_has(product.fails(&["submission", "submit", "../bundle"], 2, "usage"), "nothing to submit");
        }
        if outcome == "null" {
            assert_has(product.fails(&["run", "replay", "r1"], 2, "usage"), "no candidate");
            product.fails(&["run", "replay", "r9"], 2, "not_found");
        }
    }
}

#[test]
fn a_replay_that_does_not_match_is_a_residual_until_one_does() {
    let product = calc(FIX);
    let state = with_outside(&product, "up");
    product.ok(&["deliver", "Make add add", "--gate", &format!("{ADDS} && grep -q up {state}")]);
    let residuals = || product.list("residual", "text");
    // Neither later work, nor later settings, nor a running owner has a say.
    product.write("tests/cases.sh", "check doubles 9 double 4\n");
    product.commit();
    product.configure(&format!("[[gate]]\nrun = 'true'\n{}", agent("true")));
    let _owner = product.start_owner();
    assert_eq!(field(product.json(&["run", "replay", "r1"])["gates"].as_array().unwrap(), "passed"), ["true"; 2]);
    assert_eq!(residuals(), [""; 0]);

    with_outside(&product, "down");
    assert_has(mismatch(&product, "r1")["differences"].to_string(), "it passed, and now");
    assert_has(&residuals()[0], "a replay of r1 does not match");
    assert_has(product.ok(&["run", "show", "r1"]).stdout, "does not match");
    with_outside(&product, "up");
    product.ok(&["run", "replay", "r1"]);
    assert_eq!(residuals(), [""; 0]);
}

#[test]
fn a_replay_uses_nothing_that_was_built_before() {
    let product = calc(FIX);
    let state = with_outside(&product, "first");
    // As a build does, it keeps what it made once.
    let build = format!("mkdir -p out target; test -e out/made || test -e target/made || cp {state} out/made");
    product.write(".gitignore", "out/\ntarget/\n");
    product.commit();
    product.ok(&["deliver", "Make add add", "--gate", &format!("{build}; {ADDS} && grep -qs first */made")]);
    with_outside(&product, "second");
    product.write("target/made", "first");
    product.write("out/made", "first");
    mismatch(&product, "r1");
    assert!(!product.state().join("work/replay").exists());
}

#[test]
fn a_replay_measures_a_gain_again() {
    let product = measured("echo 150 > value.txt", "true");
    let state = with_outside(&product, "1");
    let run = format!("echo $(($(cat value.txt) * $(cat {state}) + 7))");
    product.ok(&["optimize", "Raise it", "--run", &run, "--maximize", "--candidates", "1", "--generations", "1"]);
    with_outside(&product, "2");
    let again = &product.json(&["run", "replay", "r1"])["confirmation"];
    assert_eq!((&again["parent"], &again["candidate"]), (&json!(207.0), &json!(307.0)));
    with_outside(&product, "0");
    assert_has(mismatch(&product, "r1")["differences"].to_string(), "not confirmed");
}

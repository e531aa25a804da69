//! An outcome's whole life. Each rule has its own row in `actors/src/observer/tests.rs`.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::*;

const FILE: &str = "trial [1].json";
pub const CONTRACT: &str = "[[outcome]]\nname = 'sums'\nsource = './trial [1].json'\nindependent = true\nevidence_kind = 'real_user'\n\
    experiment_id = 'e1'\nrandomized = true\ndirection = 'max'\ntarget = 0.8\nvalue_per_success = 1\n\
    guardrails = { complaints = { max = 0.05 } }\n";
const VERIFIED: &str = "real_user_value_verified";

fn evidence(windows: &[Value]) -> String {
    json!({ "baseline": { "id": "b", "at": "2026-01-01", "successes": 500, "trials": 1000 }, "observations": windows })
        .to_string()
}

/// Three of 20 hours each, from 2 hours ahead.
fn windows() -> Vec<Value> {
    let now = SystemTime::now();
    let at = |hours| humantime::format_rfc3339_seconds(now + Duration::from_hours(hours)).to_string();
    let window = |number: u64| {
        json!({
            "id": format!("w{number}"), "goal": "g1", "experiment_id": "e1",
            "window_start": at(2 + 20 * number), "at": at(22 + 20 * number),
            "successes": 900, "trials": 1000, "control_successes": 500, "control_trials": 1000,
            "cost": 2, "guardrails": { "complaints": 0.01 },
        })
    };
    (0..3).map(window).collect()
}

fn settings(script: &str, contract: &str) -> String {
    format!("{TESTS}{}{contract}[evidence]\ninterval = '1s'\n", agent(script))
}

fn frozen(script: &str, contract: &str) -> Product {
    let product = Product::new(&[CALC, &[(FILE, &evidence(&[]))]].concat(), &settings(script, contract));
    product.ok(&[ADD_GOAL, &["--outcome-measure", "sums"]].concat());
    product
}

fn ahead(product: &mut Product, hours: u32) {
    product.env.insert("FAILPOINTS".into(), format!("clock-ahead=return({hours})").into());
}

/// Three days after its change was merged, with good windows in the file that nothing has read.
pub fn merged(contract: &str) -> Product {
    let mut product = frozen(FIX, contract);
    product.cycles(1);
    product.git(&["merge", "-q", ACCEPTED]);
    product.ok(&["outcome", "declare", "g1", "--executor-usd", "4"]);
    product.write(FILE, evidence(&windows()));
    ahead(&mut product, 72);
    product
}

#[track_caller]
fn verify(product: &Product, status: &str, reason: &str) -> Value {
    let output = product.run(&["--json", "outcome", "verify", "g1"]);
    let outcome = output.json()["outcomes"][0].take();
    assert_eq!(outcome["status"], status, "{}", output.stdout);
    assert_has(outcome["reason"].as_str().unwrap(), reason);
    output.expect(if status.ends_with("verified") { 0 } else { 1 });
    outcome
}

#[test]
fn credit_is_earned_once_and_withdrawn_when_it_no_longer_holds() {
    let mut product = frozen(FIX, CONTRACT);
    verify(&product, "awaiting", "no change");
    product.cycles(1);
    assert_eq!(product.list("goal", "status"), ["awaiting_outcome"]);
    verify(&product, "awaiting", "not been merged");
    product.git(&["merge", "-q", ACCEPTED]);
    verify(&product, "awaiting", "it has 0 windows");
    product.write(FILE, evidence(&windows()));
    verify(&product, "awaiting", "ends in the future");
    ahead(&mut product, 72);
    verify(&product, "awaiting", "--executor-usd");
    product.ok(&["outcome", "declare", "g1", "--executor-usd", "4"]);
    let outcome = verify(&product, VERIFIED, "beats the control");
    let (gain, net) = (outcome["least_gain"].as_f64().unwrap(), outcome["net_benefit_usd"].as_f64().unwrap());
    assert!((0.37..0.371).contains(&gain) && (net - (3_000.0 * gain - 10.0)).abs() < 1e-6, "{outcome}");
    assert_eq!(product.list("goal", "status"), ["met"]);

    let events = product.events();
    product.ok(&["outcome", "verify"]);
    assert_eq!((verify(&product, VERIFIED, ""), product.events()), (outcome, events));

    product.ok(&["outcome", "contest", "g1", "The groups were mixed up"]);
    verify(&product, "withdrawn", "mixed up");
    product.ok(&["outcome", "contest", "g1", "--undo"]);
    ahead(&mut product, 96);
    assert_eq!(product.list("goal", "status"), ["awaiting_outcome"]);
    let history = verify(&product, "withdrawn", "stale")["history"].take();
    assert_eq!(field(history.as_array().unwrap(), "credit"), [VERIFIED, "withdrawn", VERIFIED, "withdrawn"]);
    assert_eq!(product.json(&["vitals"])["needs"][0]["kind"], "outcome");
    product.ok(&["verify"]);
}

#[test]
fn an_unattended_owner_gives_and_withdraws_credit() {
    let mut product = frozen(FIX, CONTRACT);
    let outcome = |product: &Product| product.json(&["outcome", "list"])["outcomes"][0].take();
    product.cycles(1);
    product.git(&["merge", "-q", ACCEPTED]);
    product.cycles(2);
    assert!(outcome(&product)["applied"].is_string());
    product.ok(&["outcome", "declare", "g1", "--executor-usd", "4"]);
    ahead(&mut product, 72);
    let (_owner, mut windows) = (product.start_owner(), windows());
    let await_turn = |windows: &[Value], turn: usize, credit: &str| {
        // The owner must not see half a file.
        product.write("out/next", evidence(windows));
        std::fs::rename(product.root.join("out/next"), product.root.join(FILE)).unwrap();
        wait_for(credit, || outcome(&product)["history"][turn]["credit"] == credit);
    };
    await_turn(&windows, 0, VERIFIED);
    windows[1]["contested"] = true.into();
    await_turn(&windows, 1, "withdrawn");
}

#[test]
fn neither_the_settings_nor_the_file_can_rewrite_what_is_frozen() {
    let product = merged(&CONTRACT.replace("0.8", "0.95"));
    product.configure(&settings(FIX, CONTRACT));
    product.write(FILE, product.read(FILE).replacen("\"successes\":500", "\"successes\":1", 1));
    assert_eq!(verify(&product, "not_met", "misses the target of 0.95")["baseline"]["successes"], 500);
    product.write(FILE, product.read(FILE).replace("\"successes\":900", "\"successes\":990"));
    verify(&product, "awaiting", "was rewritten");
}

#[test]
fn synthetic_evidence_is_never_value_to_users_and_independence_can_be_taken_back() {
    let contract = CONTRACT.replace("real_user", "synthetic");
    let product = merged(&contract);
    verify(&product, "outcome_verified", "no evidence of value to real users");
    product.configure(&settings(FIX, CONTRACT));
    product.fails(&["outcome", "verify"], 1, "check_failed");
    product.configure(&settings(FIX, &contract.replace("independent = true", "independent = false")));
    verify(&product, "withdrawn", "independent");
}

#[test]
fn settings_that_are_not_accepted_vouch_for_nothing() {
    let product = merged(CONTRACT);
    product.configure(&settings(FIX, ""));
    product.write("ascender.toml", settings(FIX, CONTRACT));
    verify(&product, "awaiting", "independent");
}

#[test]
fn the_file_reads_the_same_however_it_was_saved_or_says_what_is_wrong() {
    let product = merged(CONTRACT);
    let clean = product.read(FILE);
    for (old, new, why) in [
        ("\"cost\":2,", "", "a missing cost is not zero"),
        ("\"successes\":900", "\"successes\":1001", "in observation 1, `successes` must be"),
        ("\"control_trials\":1000", "\"control_trials\":0", "`control_trials` must be"),
        ("0.01", "\"1%\"", "`complaints` must be a number"),
        ("\"e1\"", "\"e2\"", "it has 0 windows"),
        ("\"g1\"", "\"g2\"", "it has 0 windows"),
    ] {
        product.write(FILE, clean.replace(old, new));
        verify(&product, "awaiting", why);
    }
    let typed =
        clean.replace("\"goal\":\"g1\"", "\"Operation_ID\":\"C1\"").replace(":900", ":\"900\"").replace("Z\"", "\"");
    let utf16 = format!("\u{feff}{clean}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [typed.into_bytes(), utf16] {
        product.write(FILE, bytes);
        assert_eq!(verify(&product, VERIFIED, "")["rate"], 0.9);
    }
}

#[test]
fn a_contract_or_a_baseline_that_is_unfit_is_refused() {
    let product = Product::new(CALC, &settings(FIX, CONTRACT));
    let add = |name| product.fails(&[ADD_GOAL, &["--outcome-measure", name]].concat(), 2, "usage");
    assert_has(add("other"), "choose from: sums");
    assert_has(add("sums"), "cannot be read");
    product.write(FILE, evidence(&[]).replace("2026", "2999"));
    assert_has(add("sums"), "in the future");
    assert_eq!(product.list("goal", "id"), [""; 0]);
    for (old, new, why) in [
        ("target = 0.8", "target = 80", "from 0 to 1"),
        ("randomized = true", "", "randomized = true"),
        ("target = 0.8", "target = 0.8\nmin_samples = 99", "at least 100"),
        ("max = 0.05", "most = 0.05", "most"),
    ] {
        product.write("ascender.toml", settings(FIX, &CONTRACT.replace(old, new)));
        assert_has(product.fails(&["configuration", "accept"], 2, "invalid_settings"), why);
    }
}

#[test]
fn no_candidate_may_change_the_evidence() {
    let product = frozen(&format!("{FIX}; echo >> '{FILE}'"), CONTRACT);
    product.cycles(1);
    assert_has(&product.list("run", "reason")[0], FILE);
    assert_eq!(product.list("change", "id"), [""; 0]);
}

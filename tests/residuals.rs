//! What is not settled stays in view. Counterexamples are in `roles.rs`.

use serde_json::{Value, json};

use crate::support::*;

fn open(product: &Product, name: &str) -> Vec<String> {
    field(product.json(&["residual", "list"])["residuals"].as_array().unwrap(), name)
}

fn closure(product: &Product, id: &str) -> Value {
    product.json(&["residual", "show", id])["closed"].take()
}

#[test]
fn a_red_gate_stays_until_it_passes() {
    let files = [CALC, &[("tests/cases.sh", "check doubles 8 double 4\ncheck adds 5 add 2 3\n")]].concat();
    let product = Product::new(&files, &format!("{TESTS}{}", agent(&format!("test -e a && {FIX} || touch a"))));
    product.ok(&["deliver", "Make the file a", "--gate", "test -e a"]);
    assert_eq!(open(&product, "kind"), ["failed_check"]);
    assert_eq!(product.json(&["residual", "promote", "s1"])["id"], "g2");
    assert_has(product.fails(&["residual", "promote", "s1"], 2, "out_of_order"), "g2 already");
    product.cycles(1);
    assert_eq!((open(&product, "id").len(), &closure(&product, "s1")["how"]), (0, &json!("the gate passes")));
    assert_has(product.fails(&["residual", "promote", "s1"], 2, "out_of_order"), "is closed");
}

#[test]
fn an_unchecked_claim_is_settled_by_a_gate_a_revert_or_a_waiver() {
    let product = calc(MAKES);
    for name in ["a", "b", "c"] {
        product.ok(&["deliver", &format!("Make the file {name}")]);
    }
    assert_eq!(open(&product, "kind"), ["unchecked_claim"; 3]);
    assert_has(product.fails(&["residual", "promote", "s1"], 2, "usage"), "--gate");
    product.ok(&["residual", "promote", "s1", "--gate", "test -e a"]);
    assert_eq!(open(&product, "promoted"), ["g4", "null", "null"]);
    product.cycles(1);
    assert_eq!(product.list("run", "id").len(), 3, "a gate that passes already needs no call");
    product.ok(&["change", "revert", "c2"]);
    product.fails(&["residual", "waive", "s3", " "], 2, "usage");
    product.ok(&["residual", "waive", "s3", "I read it"]);
    let closures = ["s1", "s2", "s3"].map(|id| closure(&product, id));
    assert_eq!(field(&closures, "how"), ["the gates of g4 pass", "c2 no longer stands", "I read it"]);
    assert_eq!(field(&closures, "waived"), ["false", "false", "true"]);
    product.fails(&["residual", "waive", "s3", "Again"], 2, "not_found");
    product.fails(&["residual", "show", "s9"], 2, "not_found");
}

#[test]
fn gaps_in_authority_rank_by_what_they_block_and_close_when_delegated() {
    let product = calc(MAKES);
    product.ok(&["policy", "set", "reserved", "dependencies"]);
    want_file(&product, "a", &["--needs", "publishing"]);
    want_file(&product, "b", &["--needs", "publishing", "--priority", "90"]);
    want_file(&product, "c", &["--needs", "dependencies", "--priority", "0"]);
    want_file(&product, "d", &["--depends-on", "g3", "--priority", "0"]);
    product.cycles(1);
    assert_eq!(open(&product, "kind"), ["authority_gap"; 3]);
    assert_eq!(open(&product, "blocks"), [r#"["g3","g4"]"#, r#"["g2"]"#, r#"["g1"]"#]);
    assert_has(product.fails(&["residual", "waive", "s1", "Go on"], 2, "usage"), "delegates nothing");
    assert_has(product.fails(&["residual", "promote", "s1"], 2, "usage"), "delegates nothing");
    product.ok(&["policy", "set", "reserved", ""]);
    product.ok(&["goal", "cancel", "g1"]);
    product.cycles(1);
    assert_eq!(
        (open(&product, "goal"), &closure(&product, "s3")["how"]),
        (vec!["g2".into()], &json!("the decision is delegated"))
    );
}

#[test]
fn an_outcome_is_missing_evidence_until_it_is_verified() {
    let product = crate::outcomes::merged(crate::outcomes::CONTRACT);
    assert_eq!([open(&product, "kind"), product.list("goal", "status")], [["missing_evidence"], ["awaiting_outcome"]]);
    product.ok(&["outcome", "verify", "g1"]);
    assert_eq!(closure(&product, "s1")["how"], "the outcome is verified");
    product.ok(&["outcome", "contest", "g1", "The groups were mixed up"]);
    assert_eq!(open(&product, "id"), ["s2"]);
}

#[test]
fn a_blocking_residual_keeps_its_goal_from_being_done() {
    let mut product = Product::new(CALC, &format!("gate = []\n{}", agent(MAKES)));
    product.user_settings("[sandbox]\nenv = ['WEATHER']\n");
    let weather = |product: &mut Product, it: &str| product.env.insert("WEATHER".into(), it.into());
    weather(&mut product, "fair");
    let deliver = ["deliver", "Make the file a", "--gate", "test -e a -a $WEATHER = fair"];
    product.ok(&deliver);
    weather(&mut product, "foul");
    product.run(&["run", "replay", "r1"]).expect(1);
    want_file(&product, "b", &["--depends-on", "g1"]);
    assert_eq!(product.list("goal", "status"), ["unresolved", "open"]);
    assert_eq!(open(&product, "blocks"), [r#"["g1","g2"]"#]);
    assert_eq!(product.json(&["task", "next"])["tasks"], json!([]));
    assert_eq!(product.json(&["agent", "explain"])["next"][0]["command"], "ascender residual show s1");
    weather(&mut product, "fair");
    assert_has(product.run(&deliver).expect(1).stderr, "s1");
    product.ok(&["run", "replay", "r1"]);
    assert_eq!(product.list("goal", "status"), ["met", "open"]);
}

#[test]
fn a_diff_says_what_opened_and_closed_in_its_stretch() {
    let mut product = calc(MAKES);
    for name in ["a", "b"] {
        want_file(&product, name, &["--needs", "publishing"]);
    }
    product.env.insert("FAILPOINTS".into(), "clock-ahead=return(48)".into());
    product.ok(&["goal", "cancel", "g1"]);
    want_file(&product, "c", &["--needs", "publishing"]);
    let tomorrow = std::time::SystemTime::now() + std::time::Duration::from_hours(24);
    let tomorrow = humantime::format_rfc3339_seconds(tomorrow).to_string();
    let diff = |args: &[&str]| {
        let diff = product.json(&[&["residual", "diff"], args].concat());
        let ids = |name: &str| field(diff[name].as_array().unwrap(), "id").join(" ");
        [ids("opened"), ids("closed"), diff["unchanged"].to_string()]
    };
    assert_eq!(diff(&["--since", &tomorrow]), ["s3", "s1", "1"]);
    assert_eq!(diff(&["--since", "2020-01-01", "--until", &tomorrow]), ["s2 s1", "", "0"]);
    product.fails(&["residual", "diff", "--since", &tomorrow, "--until", "2020-01-01"], 2, "usage");
}

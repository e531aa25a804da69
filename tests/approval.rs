//! Changes that must touch what is protected.

use crate::support::*;

const TRIPLES: &str = "sh -c '. ./calc.sh; test $(double 2) = 6'";
const RETEST: &str = "sed -i 's/doubles 8/doubles 12/' tests/cases.sh";
const TRIPLE: &[&str] = &["deliver", "Make it triple", "--gate", TRIPLES];

#[test]
fn an_edited_test_waits_for_a_person_and_is_then_checked_afresh() {
    let product = calc(&format!("{BREAK}; {RETEST}"));
    assert_has(product.fails(TRIPLE, 3, "needs_approval"), "run approve r1");
    assert_eq!(
        (product.list("run", "status"), product.list("change", "id").len()),
        (vec!["needs_approval".into(); 2], 0)
    );
    let shown = product.json(&["run", "show", "r1"])["protected_diff"].to_string();
    assert!(shown.contains("+check doubles 12") && !shown.contains("calc.sh"), "{shown}");

    for _ in 0..2 {
        product.ok(&["run", "approve", "r1"]);
    }
    assert_eq!(product.list("change", "run"), ["r3"]);
    assert_has(product.accepted("tests/cases.sh"), "doubles 12");
    assert_has(product.list("change", "caveats").concat(), "protected files");
    product.ok(&["run", "replay", "r3"]);
    assert_has(product.fails(&["run", "approve", "r3"], 2, "usage"), "nothing to approve");
}

#[test]
fn only_tests_can_be_approved_and_only_if_all_else_passes() {
    for (script, why) in [
        (format!("{BREAK}; {RETEST}; mkdir .ci; echo true > .ci/run"), "a CI file"),
        (format!("{BREAK}; : > tests/cases.sh"), "an existing test; and the gate `tests`"),
        (RETEST.into(), "an existing test; and the gate `tests` fails"),
    ] {
        let product = calc(&script);
        let said = product.refuses(&[TRIPLE, &["--max-turns", "1"]].concat());
        assert!(said.starts_with("rejected") && said.contains(why), "{said}");
        product.fails(&["run", "approve", "r1"], 2, "usage");
    }
}

#[test]
fn approval_does_not_spare_a_run_the_newer_gates() {
    let product = calc(&format!("{BREAK}; {RETEST}"));
    product.fails(TRIPLE, 3, "needs_approval");
    product.configure(&format!("{TESTS}[[gate]]\nname = 'even'\nrun = '! grep -q 3 calc.sh'\n"));
    assert_has(product.fails(&["run", "approve", "r1"], 1, "goal_not_met"), "the gate `even`");
    product.configure(TESTS);
    product.ok(&["run", "approve", "r1"]);
}

#[test]
fn an_unattended_owner_waits_for_the_approval_and_an_operator_cannot_give_it() {
    let product = calc(&format!("{BREAK}; {RETEST}"));
    product.ok(&["add-goal", "Make it triple", "--gate", TRIPLES]);
    let _owner = product.start_owner();
    assert_has(product.wait_until("dormant")["alternatives"].to_string(), "r1 waits for `run approve`");
    assert_has(product.ok(&["vitals"]).stdout, "run approve r1");
    product.ok(&["run", "approve", "r1"]);
    assert_eq!(product.list("goal", "status"), ["met"]);

    let lab = Lab::new(for_brokers());
    let operator = lab.remote("operator");
    operator.fails(&["--remote", "lab", "run", "approve", "r1"], 3, "peer_refused");
    operator.fails(&["--remote", "lab", "add-goal", "Any", "--may-edit", "tests/"], 3, "peer_refused");
}

#[test]
fn leave_can_be_given_in_advance_but_never_for_the_settings() {
    let script = format!(
        "{BREAK}; {RETEST}; case $ASCENDER_TURN in 1) echo '#' >> ascender.toml;; 2) touch rust-toolchain.toml;; esac"
    );
    let product = Product::new(CALC, &format!("{TESTS}{}", echoing(&script)));
    product.ok(&[
        "add-goal",
        "Make it triple",
        "--gate",
        TRIPLES,
        "--may-edit",
        "tests/cases.sh",
        "--may-edit",
        "*.toml",
    ]);
    product.cycles(1);
    assert_eq!(
        (&product.list("run", "status")[..2], product.list("change", "run").len()),
        (&["rejected".into(), "rejected".into()][..], 1)
    );
    assert_has(&product.list("run", "reason")[0], "Ascender's own settings");
    assert_has(product.prompt("r3"), "all the same: tests/cases.sh");
}

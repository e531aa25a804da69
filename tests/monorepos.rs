//! Gates with a folder, paths and a tier.

use crate::support::*;

const FILES: &[(&str, &str)] = &[
    ("my app/value.txt", "1\n"),
    ("my app/check.sh", "grep -q . value.txt\n"),
    ("lib/value.txt", "1\n"),
    ("lib/check.sh", "grep -q . value.txt\n"),
];
const GATES: &str = "[[gate]]\nname = 'app'\nfolder = 'my app'\nrun = 'sh check.sh'\npaths = ['my app/', 'lib/']\n\
    [[gate]]\nname = 'lib'\nfolder = 'lib'\nrun = 'sh check.sh'\npaths = ['lib/']\n";

#[test]
fn a_gate_runs_in_its_folder_for_its_paths_and_its_script_is_protected() {
    let script = "case $ASCENDER_TURN in 1) : > lib/value.txt;; 2) echo true > 'my app/check.sh';; esac; echo 2 > 'my app/value.txt'";
    let product = Product::new(FILES, &format!("{GATES}{}", agent(script)));
    product.ok(&["deliver", "Make it 2", "--gate", "grep -q 2 'my app/value.txt'"]);
    let reasons = product.list("run", "reason");
    assert_has(&reasons[0], "the gate `lib` exited with status 1");
    assert_has(&reasons[1], "my app/check.sh, a script that prints a verdict");
    let gates = product.json(&["run", "show", "r3"])["gates"].clone();
    assert_eq!(field(gates.as_array().unwrap(), "left_out"), ["null", "unaffected", "null"]);
    product.ok(&["run", "replay", "r3"]);

    product.write("ascender.toml", "[[gate]]\nrun = 'true'\nfolder = '../other'\n");
    assert_has(product.fails(&["configuration", "accept"], 2, "invalid_settings"), "`folder` inside the repository");
}

#[test]
fn a_full_gate_runs_only_before_acceptance_and_can_turn_the_best_down() {
    let full = "[[gate]]\nname = 'slow'\ntier = 'full'\nrun = '! grep -q 113 value.txt'\n";
    let product =
        Product::new(&[("value.txt", "100\n")], &format!("{full}{}{}", metric("value", READ, ""), agent(CLIMB)));
    product.ok(&optimize("3", "1"));
    assert_eq!(product.accepted("value.txt"), "112\n");
    assert_eq!(product.list("run", "reason")[2], "the gate `slow` exited with status 1");
    let gate = |run| product.json(&["run", "show", run])["gates"][0].clone();
    assert_eq!(field(&["r1", "r2", "r3"].map(gate), "left_out"), ["put_off", "null", "null"]);
    product.ok(&["run", "replay", "r2"]);
    product.ok(&["run", "replay", "r3"]);
}

#[test]
fn a_goals_own_gate_is_never_left_out() {
    let gate = "[[gate]]\nname = 'two'\ntier = 'full'\npaths = ['docs/']\nrun = 'grep -q 2 lib/value.txt'\n";
    let product = Product::new(FILES, &format!("{gate}{}", agent("echo 3 > lib/value.txt")));
    assert_has(
        product.refuses(&["deliver", "Make it 2", "--gate", "two", "--max-turns", "1"]),
        "the gate `two` exited",
    );
}

//! Tests that come and go. A file that the test writes outside the sandbox stands in for chance.

use std::thread;

use crate::support::*;

/// `lucky` fails whenever `../dice/bad` is there. The gate waits at each run, so that the test can throw the dice.
fn gambling(sleepers: &Sleepers, script: &str, lucky: &str) -> Product {
    let product = Product::committed(CALC);
    let dice = product.base.path().canonicalize().unwrap().join("dice");
    product.write("../dice/bad", "");
    product
        .write("tests/cases.sh", format!("check doubles 8 double 4\n{}\ncheck lucky '' lucky\n", sleepers.command()));
    product.write("calc.sh", format!("{}DICE='{}/bad'\nlucky() {{ {lucky}; }}\n", CALC[0].1, dice.display()));
    product.commit();
    product.configure(&format!("{TESTS}{}[sandbox]\nread = ['{}']\n", agent(script), dice.display()));
    product
}

/// One throw for each run of the gate, and then only good ones. Returns the exit status, and the number of runs.
fn play(product: &Product, sleepers: &Sleepers, args: &[&str], throws: &str) -> (i32, usize) {
    thread::scope(|scope| {
        let (job, mut runs) = (scope.spawn(|| product.run(args).status), 0);
        loop {
            wait_for("a gate", || sleepers.count() == 1 || job.is_finished());
            if job.is_finished() {
                return (job.join().unwrap(), runs);
            }
            product.write("../dice/bad", if throws.chars().nth(runs) == Some('x') { "bad" } else { "" });
            sleepers.wake_and_wait();
            runs += 1;
        }
    })
}

const ONCE: &[&str] = &["deliver", "Make add add", "--gate", ADDS, "--max-turns", "1"];

#[test]
fn a_test_that_is_flaky_on_the_parent_becomes_a_residual_and_stops_deciding() {
    let sleepers = Sleepers::new();
    let product = gambling(&sleepers, &format!("{FIX}; {MAKES}"), "cat \"$DICE\"");
    // The parent, the candidate twice, and the parent until it has failed and passed again.
    assert_eq!(play(&product, &sleepers, ONCE, ".x...x"), (0, 7));
    assert_has(product.ok(&["residual", "list"]).stdout, "is flaky");
    let next = ["deliver", "Make the file more", "--gate", "test -e more", "--max-turns", "1"];
    assert_eq!(play(&product, &sleepers, &next, ".xx"), (0, 3));
    assert_has(product.json(&["run", "show", "r2"])["caveats"].to_string(), "A flaky test failed");
}

#[test]
fn a_candidate_that_makes_a_steady_test_flaky_is_rejected() {
    let sleepers = Sleepers::new();
    let product = gambling(&sleepers, &format!("{FIX}; sed -i 's/true;/cat \"$DICE\";/' calc.sh"), "true");
    assert_eq!(play(&product, &sleepers, ONCE, ".x.xxxxxxxx"), (1, 11));
    assert_has(&product.list("run", "reason")[0], "flaky, which the parent passes every time");
    assert_eq!(product.json(&["residual", "list"])["residuals"], serde_json::json!([]));
}

#[test]
fn a_flaky_test_does_not_cover_for_a_broken_one() {
    let sleepers = Sleepers::new();
    let product = gambling(&sleepers, &format!("{FIX}; {BREAK}"), "cat \"$DICE\"");
    assert_eq!(play(&product, &sleepers, ONCE, ".xxx"), (1, 5));
    assert_eq!(product.list("run", "reason"), ["the gate `tests` fails `doubles`"]);
}

#[test]
fn an_outage_is_no_flakiness_and_loses_no_candidate() {
    let sleepers = Sleepers::new();
    let product = gambling(&sleepers, FIX, "cat \"$DICE\"");
    assert_eq!(play(&product, &sleepers, ONCE, &format!(".{}", "x".repeat(30))).0, 2);
    assert_eq!(product.json(&["residual", "list"])["residuals"], serde_json::json!([]));
    assert_eq!(play(&product, &sleepers, ONCE, "").0, 0);
    assert_eq!(product.list("run", "status"), ["accepted"]);
}

//! `bench paired`.

use crate::support::*;

fn product(executors: &str) -> Product {
    contest(&format!("{executors}{}", metric("value", READ, "exact = true")))
}

#[test]
fn a_cohort_is_compared_with_a_single_agent_at_equal_cost_and_nothing_is_accepted() {
    let product = product(&agent(CLIMB));
    let reply = product.json(&["bench", "paired", "Raise it", "--calls", "4"]);
    // One generation whose best gains 14, against four that gain 11 each.
    assert!((reply["difference"].as_f64().unwrap() + 0.30).abs() < 1e-9, "{reply}");
    assert_eq!((&reply["verdict"], &reply["pairs"]), (&"b".into(), &6.into()));
    assert_eq!(field(reply["totals"].as_array().unwrap(), "calls"), ["24", "24"]);
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 48);
    assert_eq!([product.list("change", "id"), product.list("goal", "id")], [[""; 0]; 2]);
    assert_eq!(product.git(&["branch", "--format=%(refname:short)"]), "main\n");
    product.ok(&["verify"]);
}

#[test]
fn both_arms_get_the_same_seeds_and_every_failure_is_reported() {
    let seeded = agent("echo $((101 + ASCENDER_CALL_SEED % 900)) > value.txt");
    let product = product(&format!("{seeded}{}", agent("no-such-program").replace("'script'", "'absent'")));
    let compare =
        |b| product.json(&["bench", "paired", "Raise it", "--calls", "1", "--a", "executor=script", "--b", b]);
    let same = compare("executor=script");
    assert_eq!((&same["verdict"], &same["difference"]), (&"tie".into(), &0.0.into()));
    assert!(std::collections::BTreeSet::from_iter(field(same["trials"].as_array().unwrap(), "score")).len() > 2);
    let broken = compare("executor=absent");
    assert_eq!(field(broken["totals"].as_array().unwrap(), "failed_trials"), ["0", "6"]);
    assert_has(product.ok(&["bench", "show", "b2"]).stdout, "FAILED: the executor `absent` could not be started");
}

#[test]
fn it_is_registered_first_obeys_the_caps_and_resumes() {
    let product = calc(FIX);
    product.write("../suite.toml", format!("\u{feff}[[task]]\r\ntext = 'Make add add'\r\ngates = [{ADDS:?}]\r\n"));
    let command = [
        "--json",
        "bench",
        "paired",
        "--suite",
        "../suite.toml",
        "--seeds",
        "2",
        "--calls",
        "2",
        "--a",
        "candidates=1",
    ];
    product.ok(&["budget", "set", "--daily-calls", "0"]);
    assert_eq!(product.run(&command).expect(3).json()["verdict"], "unfinished");
    assert_eq!(field(product.json(&["bench", "list"])["benchmarks"].as_array().unwrap(), "pairs"), ["0"]);
    product.ok(&["budget", "set", "--daily-calls", "3"]);
    product.run(&command).expect(3);
    product.ok(&["budget", "set", "--daily-calls", "99"]);
    let reply = product.ok(&command).json();
    assert_eq!((&reply["id"], &reply["verdict"]), (&"b1".into(), &"inconclusive".into()));
    assert_eq!(field(reply["totals"].as_array().unwrap(), "score"), ["1.0", "1.0"]);
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 6);

    product.write("../suite.toml", "[[task]]\ntxt = 'x'\n");
    assert_has(product.fails(&command[1..], 2, "invalid_settings"), "line 2");
    for arm in ["candidates=0", "budget.daily_calls=9", "portfolio.jugde=false", "executor=nobody"] {
        product.run(&["bench", "paired", "x", "--gate", "true", "--b", arm]).expect(2);
    }
    assert_eq!(product.json(&["bench", "list"])["benchmarks"].as_array().unwrap().len(), 1);
}

#[test]
fn there_is_no_verdict_if_nothing_could_be_judged() {
    let reply = product(&agent("exit 1")).json(&["bench", "paired", "Raise it", "--calls", "1"]);
    assert_eq!(reply["verdict"], "inconclusive");
    assert_eq!(field(reply["totals"].as_array().unwrap(), "failed_trials"), ["6", "6"]);
}

#[test]
fn ctrl_c_is_heeded_between_trials_and_a_commit_does_not_start_it_again() {
    let product = contest(&(agent(CLIMB) + &metric("value", &format!("sleep 0.1; {READ}"), "exact = true")));
    let command = ["bench", "paired", "Raise it", "--calls", "1", "--seeds", "1"];
    let running = product.start(&command);
    let ended = "SELECT count(*) FROM events WHERE body LIKE '%job_ended%'";
    wait_for("the scoring", || {
        product.state().join("ledger.db").exists() && product.ledger().query_row(ended, [], |row| row.get(0)) == Ok(1)
    });
    assert_eq!(running.interrupt(), Some(130));
    product.commit();
    assert_eq!(product.json(&command)["id"], "b1");
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 2);
}

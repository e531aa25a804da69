//! Several metrics, and slow ones.

use crate::support::*;

const SECOND: &str = "sed -n 2p value.txt";

fn two_metrics(script: &str, keys: &str) -> Product {
    let settings = format!(
        "gate = []\n{NO_CAPS}{}{}{}",
        echoing(script),
        metric("value", READ, ""),
        metric("second", SECOND, keys)
    );
    Product::new(&[("value.txt", "100\n1000\n")], &settings)
}

fn raise<'a>(candidates: &'a str, generations: &'a str) -> Vec<&'a str> {
    [&optimize(candidates, generations)[..], &["--metric", "value"]].concat()
}

#[test]
fn the_best_gain_loses_if_it_breaks_a_guardrail() {
    let script = "case $ASCENDER_CANDIDATE in 1) printf '200\\n900\\n';; 2) printf '150\\nbroken\\n';; 3) printf '120\\n995\\n';; esac > value.txt";
    let product = two_metrics(script, "");
    product.ok(&raise("3", "1"));
    assert_eq!(product.list("run", "status"), ["rejected", "failed", "accepted"]);
    assert_has(&product.list("run", "reason")[0], "breaks a guardrail: second 1000 -> 900");
    assert_has(product.git(&["log", "-1", ACCEPTED]), "second 1000 -> 995");

    let heedless = two_metrics(script, "guardrail = false");
    heedless.ok(&raise("3", "1"));
    assert_eq!(heedless.accepted("value.txt"), "200\n900\n");
}

#[test]
fn many_small_losses_do_not_add_up_past_the_tolerance() {
    let product =
        two_metrics("awk 'NR == 1 { print $1 + 10 } NR == 2 { print $1 - 4 }' value.txt > new; mv new value.txt", "");
    product.ok(&raise("1", "4"));
    assert_eq!(product.accepted("value.txt"), "120\n992\n");
    assert_has(&product.list("run", "reason")[2], "counting 2 earlier changes");
}

#[test]
fn a_held_out_metric_refuses_an_overfit_and_no_executor_learns_its_values() {
    let script = "case $ASCENDER_GENERATION in 1) printf '200\\n1000\\n';; 2) printf '190\\n0\\n';; 3) printf '120\\n1001\\n';; *) echo 1;; esac > value.txt";
    let held = metric(
        "second",
        "echo leak >&2; echo $((7000000 + 1000000 / $(sed -n 2p value.txt) * 0 + $(sed -n 2p value.txt)))",
        "held_out = true",
    );
    let settings = format!("gate = []\n{NO_CAPS}{}{}{held}", echoing(script), metric("value", READ, ""));
    let product = Product::new(&[("value.txt", "100\n1000\n")], &settings);
    let reply = product.json(&optimize("1", "4"));
    assert_eq!(product.list("run", "status"), ["rejected", "failed", "accepted", "rejected"]);
    assert_eq!(reply["changes"][0]["confirmation"]["guardrails"][0]["candidate"], 7_001_001.0);
    let seen = ["r2", "r3", "r4"].map(|run| product.prompt(run)).concat()
        + &product.git(&["log", "--format=%B", "-1", ACCEPTED]);
    assert_has(&seen, "did not carry over to the held-out metric");
    assert!(["7001", "7.001", "leak"].iter().all(|secret| !seen.contains(secret)), "{seen}");
    assert_has(product.fails(&[&optimize("1", "1")[..], &["--metric", "second"]].concat(), 2, "usage"), "is held out");
}

#[test]
fn a_machine_that_drifts_shows_no_gain() {
    let product = measured(IDLE, "date +%s%N | cut -c6-16").with_tools(&["date"]);
    product.configure(&format!(
        "gate = []\n{NO_CAPS}{}{}",
        agent(IDLE),
        metric("value", "date +%s%N | cut -c6-16", "min_gain = 0")
    ));
    product.run(&optimize("4", "2"));
    // The method allows one false gain in a thousand. Measuring the parent first would give one in every generation.
    assert!(product.list("change", "id").len() <= 1 && product.list("run", "id").len() == 8);
}

#[test]
fn an_evaluation_budget_holds_and_a_larger_one_carries_on_from_the_same_measurements() {
    // The first look finds a gain, and the pairs that follow cannot all be paid for.
    let product = contest(&format!("{}{}{}", agent(CLIMB), metric("value", READ, ""), metric("other", "echo 1", "")));
    let with_budget = |most| [&["--json"], &raise("1", "1")[..], &["--evaluations", most]].concat();
    for (most, calls) in [("6", 0), ("20", 1), ("20", 1)] {
        let reply = product.run(&with_budget(most)).expect(3).json();
        assert_eq!(reply["error"]["code"], "evaluations_spent");
        assert!(reply["evaluations"].as_u64().unwrap() <= most.parse().unwrap());
        assert_eq!(product.json(&["budget", "show"])["calls_24h"], calls);
    }
    // The parent 4 and its guardrail 1, the first look 1, then 6 pairs and the guardrail's 4.
    assert_eq!(product.ok(&with_budget("26")).json()["evaluations"], 26);
    assert_eq!(
        (product.list("run", "status"), product.accepted("value.txt")),
        (vec!["accepted".into()], "111\n".into())
    );
}

#[test]
fn slow_measurements_survive_a_kill_and_the_job_says_how_long_it_will_take() {
    let product = contest(&format!("{}{}", agent(CLIMB), metric("value", &format!("sleep 1; {READ}"), "exact = true")));
    let job = product.start(&optimize("1", "99"));
    let search = || product.portfolio(&["status"])["searches"][0].clone();
    wait_for("half of the confirmation", || search()["evaluations"].as_u64() >= Some(4));
    job.kill();
    assert!(search()["seconds_left"].as_u64() > Some(99 * 10), "{}", search());
    assert_eq!(product.json(&optimize("1", "1"))["evaluations"], 6);
}

#[test]
fn losses_that_hide_in_the_noise_do_not_add_up_either() {
    // Each step costs 8 of 1000, and the noise is up to 30 either way.
    let quality =
        "echo $((1000 - ($(head -n 1 value.txt) - 100) * 8 / 11 + $(od -An -N2 -tu2 /dev/urandom) % 61 - 30))";
    let metrics = metric("value", READ, "exact = true") + &metric("quality", quality, "tolerance = 0.01");
    let product = contest(&(agent(CLIMB) + &metrics));
    let said = product.ok(&[&optimize("1", "9")[..], &["--metric", "value"]].concat()).stdout;
    let steps = product.list("change", "id").len();
    assert!((1..=4).contains(&steps), "{said}");
    assert_eq!(said.contains("earlier change"), steps > 1, "{said}");
}

#[test]
fn a_tree_that_was_measured_is_not_measured_again_by_the_next_job() {
    let product = measured("echo 90 > value.txt", READ);
    for _ in 0..2 {
        product.run(&["portfolio", "next", "--candidates", "1"]).expect(1);
    }
    assert_has(&product.list("run", "reason")[1], "the same as r1");
}

//! Metrics: noise is never progress, and a real gain is found.

use crate::support::*;

/// Prints an awk expression of `m`, the number in value.txt, and `u`, uniform between 0 and 1.
fn noisy(expression: &str) -> String {
    format!("od -An -N4 -tu4 /dev/urandom | awk -v m=$({READ}) '{{ u = ($1 + 0.5) / 4294967296; print {expression} }}'")
}

#[test]
fn a_candidate_without_a_finite_value_fails_alone() {
    let script = "case $ASCENDER_CANDIDATE in 1) echo 'echo NaN';; 2) echo 'echo inf';; 3) echo true;; 4) echo 'echo 999; false';; \
        5) echo 'echo 120';; 6) echo 'echo 1e308';; *) echo 'echo 110';; esac > value.txt";
    let product =
        measured(script, "line=$(cat value.txt); if [ \"$line\" = 100 ]; then echo 100; else eval \"$line\"; fi");
    product.ok(&optimize("7", "1"));
    assert_eq!(
        product.list("run", "status"),
        ["failed", "failed", "failed", "failed", "accepted", "failed", "rejected"]
    );
    assert_eq!(product.accepted("value.txt"), "echo 120\n");
    assert_has(product.git(&["log", "-1", ACCEPTED]), "holds for its one input");
}

/// The rates themselves are tested with seeded noise, beside the test. This is the wiring, so it allows for the one
/// false gain in a thousand that the method does.
#[test]
fn pure_coarse_and_heavy_tailed_noise_are_not_progress() {
    let mut gains = 0;
    for noise in ["m + u", "(u < 0.5)", "m + 1 / u"] {
        let product = measured(IDLE, &noisy(noise));
        product.run(&optimize("4", "2"));
        assert_eq!(product.list("run", "status").len(), 8);
        gains += product.list("change", "id").len();
    }
    assert!(gains <= 1, "{gains} false gains in 24 candidates");
}

#[test]
fn a_real_gain_is_found_under_noise_and_reported_with_an_interval() {
    let product =
        measured("[ $ASCENDER_CANDIDATE = 3 ] && echo 104 > value.txt || echo 98 > value.txt", &noisy("m + u"));
    let reply = product.json(&optimize("4", "1"));
    let figures = &reply["changes"][0]["confirmation"];
    let [low, high] = [0, 1].map(|end| figures["interval"][end].as_f64().unwrap());
    assert!(3.0 <= low && low < high && high <= 5.0, "{figures}");
    assert_has(product.git(&["log", "-1", ACCEPTED]), "Measured:\n      value 100.");
}

#[test]
fn luck_on_the_seeds_that_were_seen_is_not_a_gain() {
    // The metric shows its seed by failing, and the second candidate is tailored to it.
    let run = "if grep -q tell value.txt; then echo seed=$ASCENDER_SEED; false; elif grep -qx $ASCENDER_SEED value.txt; then echo 900; \
        elif grep -q lucky value.txt; then echo $((ASCENDER_SEED % 50)); else echo $((100 + ASCENDER_SEED % 50)); fi";
    let script =
        "if [ $ASCENDER_GENERATION = 1 ]; then echo tell; else echo lucky; sed -n 's/^ *seed=//p'; fi > value.txt";
    let product = measured(script, run);
    product.refuses(&optimize("1", "2"));
    assert_has(&product.list("run", "reason")[1], "was not confirmed: it won 0 of");
}

#[test]
fn a_lucky_build_is_not_a_gain() {
    // The candidate's first build is the lucky one. Any later build sees that there was one before.
    let build = "if grep -q lucky value.txt && ! test -e seen; then touch seen; echo 900; else echo 100; fi > score";
    let product = measured("echo lucky > value.txt", "true");
    let refusal =
        product.refuses(&[&optimize("1", "1")[..], &["--build", build, "--run", "cat score", "--maximize"]].concat());
    assert_has(refusal, "was not confirmed");
}

#[test]
fn a_gain_too_small_to_matter_is_left_and_identical_trees_share_a_result() {
    let product = measured("echo 100.01 > value.txt", READ);
    assert_has(product.refuses(&optimize("1", "2")), "too small a gain");
    assert_has(&product.list("run", "reason")[1], "the same as r1: too small");
}

#[test]
fn a_score_sees_the_answers_on_the_parents_tree_and_the_run_does_not() {
    let files = [("guess.txt", "a\n"), ("answers/key", "a\nb\nc\n"), ("score.sh", "grep -cxFf answers/key\n")];
    let script = "case $ASCENDER_CANDIDATE in 1) printf 'a\\nb\\n' > guess.txt;; 2) echo 'echo 99' > score.sh;; esac";
    let metric =
        "[[metric]]\ndirection = 'max'\nrun = 'cat guess.txt; cat answers/key || true'\nscore = 'sh score.sh'\n";
    let settings = format!("gate = []\n[scope]\nallow = ['*']\nhidden = ['answers/**']\n{metric}{}", agent(script));
    in_each_tier(
        || Product::new(&files, &settings),
        |product| {
            let figures = &product.json(&optimize("2", "1"))["changes"][0]["confirmation"];
            assert_eq!((&figures["parent"], &figures["candidate"]), (&1.0.into(), &2.0.into()));
            assert_has(&product.list("run", "reason")[1], "no gain: value 1,");
        },
    );
}

#[test]
fn time_is_measured_by_the_controller_after_the_gates_have_built() {
    let script = "case $ASCENDER_CANDIDATE in 1) echo 'sleep 0.4; echo METRIC time=0';; 2) echo true;; esac > job.sh";
    let product = Product::committed(&[("job.sh", "sleep 0.2\n")]);
    let goal = ["optimize", "Hurry", "--run", "sh built", "--time", "--gate", "cp job.sh built", "--agent", script];
    product.ok(&[&goal[..], &["--candidates", "2", "--generations", "1"]].concat());
    assert_eq!(product.accepted("job.sh"), "true\n");
}

#[test]
fn the_tuner_needs_no_settings_no_model_and_no_budget() {
    let product = Product::committed(&[("knobs.sh", "X=0.9 # ascender:tune 0.0..1.0\n")]);
    product.user_settings("[budget]\ndaily_calls = 0\n");
    let run = ". ./knobs.sh; awk -v x=$X 'BEGIN { print (100 * (x - 0.3))^2 }'";
    product.ok(&["optimize", "Tune", "--run", run, "--minimize", "--generations", "8"]);
    let found: f64 = product.accepted("knobs.sh")[2..].split(' ').next().unwrap().parse().unwrap();
    assert!((found - 0.3).abs() < 0.03, "tuned to {found}");
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 0);
}

#[test]
fn a_thousand_losers_stay_under_the_retention_limit() {
    let product = measured("echo 101 > value.txt", READ);
    product.ok(&optimize("1", "1"));
    let losers = agent("{ echo 1; od -An -N2000 -tx1 /dev/urandom; } > value.txt");
    product.configure(&format!(
        "gate = []\n{NO_CAPS}{losers}[limits]\nretention = '1 MiB'\n[scope]\nprotect = ['value.txt']\n"
    ));
    product.run(&[&optimize("20", "50")[..], &["--run", READ, "--maximize"]].concat()).expect(1);
    assert_eq!(product.list("run", "id").len(), 1_001);
    let files = walkdir::WalkDir::new(product.state())
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file() && it.file_name() != "ledger.db");
    let bytes: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes < 1 << 20, "{bytes} bytes are kept");
    let kept = ["r1", "r2", "r1001"].map(|run| product.json(&["run", "show", run])["diff"].is_string());
    assert_eq!(kept, [true, false, true], "the accepted run and the newest loser are kept");
    assert!(product.git(&["count-objects"]).split(' ').next().unwrap().parse::<u32>().unwrap() < 20);
    product.ok(&["verify"]);
}

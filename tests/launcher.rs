//! The hand-over to a version that Ascender has made, the way back from it, and staying up.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::evolution::{evolving, first, in_source, status, versions, want};
use crate::support::*;

const AUTO: &[&str] = &["auto", "--interval", "100000"];
const NOTES: &str = r#"echo "$*" >> "$HOME/ran""#;
/// Holds a trial up until the test lets it go.
const WAITS: &str = r#"touch "$HOME/waits"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#;

/// Queues a version that does this as an owner. No audition shows it.
fn want_an_owner_that(product: &Product, does: &str) {
    want(product, &first(&format!(r#"case " $* " in *" auto "*) {does};; esac"#)), &[]);
}

fn want_own_work(product: &Product) {
    product.ok(&["add-goal", "Do: touch mine", "--gate", "test -e mine"]);
}

fn ran(product: &Product) -> String {
    fs::read_to_string(product.home.join("ran")).unwrap_or_default()
}

#[track_caller]
fn wait_to_say(product: &Product, words: &str, times: usize) {
    wait_for(words, || product.log().matches(words).count() >= times);
}

fn on_trial(product: &Product) -> Running {
    let launcher = product.start_logged(AUTO);
    wait_for("the trial", || fs::remove_file(product.home.join("waits")).is_ok());
    launcher
}

fn owner_of(launcher: &Running) -> Pid {
    let parent = format!("\nPPid:\t{}\n", launcher.0.id());
    let mut all = fs::read_dir("/proc").unwrap().flatten();
    let child = all.find(|it| fs::read_to_string(it.path().join("status")).is_ok_and(|it| it.contains(&parent)));
    Pid::from_raw(child.unwrap().file_name().to_str().unwrap().parse().unwrap()).unwrap()
}

fn is_gone(process: Pid) -> bool {
    fs::read(format!("/proc/{}/cmdline", process.as_raw_nonzero())).unwrap_or_default().is_empty()
}

#[test]
fn a_version_takes_over_with_the_same_arguments_and_can_be_rolled_back_under_its_owner() {
    let product = evolving();
    let installed = || product.sh("ls -il --full-time ../opt/ascender | cut -d' ' -f1,6-");
    let before = (installed(), in_source(&product, &["rev-parse", "main"]));
    want(&product, &first(NOTES), &[]);
    let launcher = product.start_logged(AUTO);
    wait_to_say(&product, "is healthy", 1);
    assert_eq!(ran(&product), "auto --interval 100000\n");
    want_own_work(&product);
    assert_has(ran(&product), "add-goal Do: touch mine");
    wait_for("the product's work", || product.list("goal", "status") == ["met", "met"]);
    assert_eq!((installed(), in_source(&product, &["rev-parse", "main"])), before);
    assert_eq!(in_source(&product, &["status", "--porcelain"]), "");
    assert_eq!(in_source(&product, &["diff", "--name-only", "main", "ascender/evolved"]), "src/ascender.sh\n");

    product.ok(&["self-evolution", "rollback"]);
    let so_far = ran(&product);
    product.ok(&["add-goal", "Do: touch more", "--gate", "test -e more"]);
    wait_for("more work", || product.list("goal", "status") == ["cancelled", "met", "met"]);
    assert_eq!((versions(&product, "status"), ran(&product)), (vec!["withdrawn".into()], so_far));
    assert_eq!(launcher.interrupt(), Some(130));
    product.ok(&["verify"]);
}

#[test]
fn versions_are_rolled_back_one_by_one_with_no_owner_and_the_next_is_built_without_them() {
    let product = evolving();
    want(&product, "touch src/a", &[]);
    want(&product, "touch src/b", &[]);
    assert_eq!(field(&product.cycles(3), "cycle"), ["1", "2", "3"]);
    assert_eq!(status(&product)["active"], "c2");
    for active in [json!("c1"), Value::Null] {
        product.ok(&["self-evolution", "rollback"]);
        assert_eq!(status(&product)["active"], active);
    }
    assert_eq!(versions(&product, "status"), ["withdrawn", "withdrawn"]);
    want(&product, "touch src/c", &[]);
    product.cycles(1);
    assert_eq!(in_source(&product, &["diff", "--name-only", "main", "ascender/evolved"]), "src/c\n");
    assert_eq!(status(&product)["active"], "c3");
}

#[test]
fn a_version_that_is_never_healthy_is_rolled_back_and_the_work_goes_on() {
    let sleepers = Sleepers::new();
    for (does, why) in [
        ("kill -SEGV $$", "signal 11"),
        ("exit 0", "status 0"),
        (&format!("exec {}", sleepers.command()), "health_timeout"),
    ] {
        let product = evolving();
        product.ok(&["configuration", "set", "evolution.health_timeout", "8s"]);
        want_an_owner_that(&product, does);
        product.cycles(1);
        assert_has(&versions(&product, "reason")[0], why);
        assert_eq!((&status(&product)["active"], sleepers.count()), (&Value::Null, 0));
        want_own_work(&product);
        product.cycles(1);
        assert_eq!(product.list("goal", "status"), ["open", "met"]);
        assert_has(product.run(&["vitals"]).stdout, "was not kept");
    }
}

#[test]
fn a_version_that_keeps_crashing_later_is_rolled_back() {
    let product = evolving();
    want_an_owner_that(&product, r#"[ ! -e "$HOME/crash" ] || exit 101"#);
    product.cycles(1);
    product.write("../home/crash", "");
    let _launcher = product.start_logged(AUTO);
    wait_for("the rollback", || versions(&product, "status") == ["rolled_back"]);
    assert_has(&versions(&product, "reason")[0], "crashed 3 times");
    want_own_work(&product);
    wait_for("the product's work", || product.list("goal", "status") == ["open", "met"]);
}

#[test]
fn a_goal_that_is_acknowledged_during_a_trial_outlives_the_ledger() {
    let harms: [fn(&Product); 3] = [
        |_| {},
        |product| product.ledger().pragma_update(None, "user_version", 99).unwrap(),
        |product| _ = product.sh("cd .git/ascender; rm -f ledger.db*; seq 9999 > ledger.db"),
    ];
    for (nth, harm) in harms.iter().enumerate() {
        let product = evolving();
        want_an_owner_that(&product, &format!("{WAITS}; exit 1"));
        let launcher = on_trial(&product);
        want_own_work(&product);
        harm(&product);
        product.write("../home/go", "");
        wait_to_say(&product, "is rolled back", 1);
        wait_for("the product's work", || product.list("goal", "status") == ["open", "met"]);
        assert_eq!(launcher.interrupt(), Some(130));
        assert_eq!(product.log().contains("set aside"), nth > 0);
        product.ok(&["verify"]);
    }
}

#[test]
fn a_rollback_from_a_newer_format_keeps_inputs_spending_and_accepted_commits() {
    let product = evolving();
    want(&product, "touch src/a", &[]);
    product.cycles(1);
    want_own_work(&product);
    product.cycles(1);
    let accepted = product.git(&["rev-parse", ACCEPTED]);
    product.ledger().pragma_update(None, "user_version", 99).unwrap();
    product.ok(&["self-evolution", "rollback"]);
    assert_eq!(product.list("goal", "status"), ["cancelled", "open"]);
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 2);
    assert_eq!(product.git(&["for-each-ref", "--format=%(objectname)", "refs/heads/ascender/recovered-*"]), accepted);
    product.ok(&["verify"]);
}

#[test]
fn damage_outside_the_ledger_does_not_cost_its_history() {
    let product = evolving();
    want(&product, "touch src/a", &[]);
    product.cycles(1);
    want_own_work(&product);
    product.cycles(1);
    let commit = product.git(&["rev-parse", ACCEPTED]);
    product.sh(&format!("rm .git/objects/{}/{}", &commit[..2], commit[2..].trim()));
    product.fails(&["verify"], 4, "ledger_damaged");
    product.ok(&["self-evolution", "rollback"]);
    assert_eq!(product.list("goal", "status"), ["cancelled", "met"]);
}

#[test]
fn a_hand_over_that_is_killed_is_tried_once_more() {
    for (kills, outcome) in [(1, "activated"), (2, "rolled_back")] {
        let product = evolving();
        want_an_owner_that(&product, WAITS);
        for _ in 0..kills {
            let launcher = on_trial(&product);
            let owner = owner_of(&launcher);
            launcher.kill();
            wait_for("its owner to go", || is_gone(owner));
        }
        want_own_work(&product);
        product.write("../home/go", "");
        product.cycles(1);
        assert_eq!((&*versions(&product, "status")[0], &*product.list("goal", "status")[1]), (outcome, "met"));
        product.ok(&["verify"]);
    }
}

#[test]
fn a_version_that_waits_is_not_started_once_the_policy_is_off() {
    let product = evolving();
    want_an_owner_that(&product, &format!("{NOTES}; {WAITS}"));
    assert_eq!(on_trial(&product).interrupt(), Some(130));
    assert_eq!(versions(&product, "status"), ["staged"]);
    product.ok(&["self-evolution", "never"]);
    product.write("../home/go", "");
    product.cycles(1);
    assert_eq!((versions(&product, "status"), ran(&product).lines().count()), (vec!["refused".into()], 1));
}

#[test]
fn a_newly_installed_program_wins() {
    let product = evolving();
    want(&product, &first(NOTES), &[]);
    product.cycles(1);
    let so_far = ran(&product);
    product.sh("cd ../opt; cp ascender new; mv new ascender");
    assert_eq!(status(&product)["active"], Value::Null);
    product.cycles(1);
    assert_eq!((versions(&product, "status"), ran(&product)), (vec!["superseded".into()], so_far));
    assert_eq!(product.sh("ls ../home/.local/state/ascender/versions"), "");
}

#[test]
fn a_killed_owner_is_started_again_later_each_time_and_a_signal_ends_everything() {
    for signal in [None, Some(Signal::TERM)] {
        let sleepers = Sleepers::new();
        let product = calc(&sleepers.command());
        product.ok(ADD_GOAL);
        let mut launcher = product.start_logged(AUTO);
        for wait in ["again in 1s", "again in 2s"] {
            wait_for("the executor", || sleepers.count() == 1);
            kill_process(owner_of(&launcher), Signal::KILL).unwrap();
            wait_to_say(&product, wait, 1);
            wait_for("the executor to go", || sleepers.count() == 0);
        }
        wait_for("the executor", || sleepers.count() == 1);
        let owner = owner_of(&launcher);
        let status = match signal {
            None => launcher.interrupt(),
            Some(signal) => {
                kill_process(Pid::from_child(&launcher.0), signal).unwrap();
                launcher.0.wait().unwrap().code()
            }
        };
        assert_eq!((status, is_gone(owner), sleepers.count()), (Some(130), true, 0));
    }
}

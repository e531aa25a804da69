//! The owner that runs unattended.

use crate::support::*;

#[test]
fn a_cycle_says_what_it_does_and_why() {
    let product = calc(MAKES);
    want_file(&product, "a", &[]);
    want_file(&product, "b", &["--priority", "90"]);
    let cycles = product.cycles(3);
    assert_eq!(field(&cycles, "state"), ["active", "active", "dormant"]);
    assert_eq!(field(&cycles, "goal"), ["g2", "g1", "null"]);
    assert_has(&field(&cycles, "basis")[0], "priority +1.80");
    assert_has(&field(&cycles, "alternatives")[0], "g1 scores");
    assert_eq!(cycles[0]["authority"], "the owner's own goal");
    assert_eq!(cycles[0]["outcome"], "met, with 1 change");
    assert_has(&field(&cycles, "next")[2], "new input");
    assert_eq!(product.git(&["log", "--format=%s", ACCEPTED]), "Make the file a\nMake the file b\nWork\n");
    assert_eq!(product.git(&["status", "--porcelain"]), "");
}

#[test]
fn plan_stops_before_any_work() {
    let product = calc(FIX);
    product.ok(ADD_GOAL);
    assert_eq!(product.json(&["plan"])["cycle"]["goal"], "g1");
    assert_eq!((product.list("run", "id").len(), product.list("goal", "status")), (0, vec!["open".into()]));
}

#[test]
fn unchanged_cycles_write_nothing_and_say_nothing() {
    let product = calc(FIX);
    product.cycles(1);
    let counts = [2, 40].map(|cycles| {
        let before = product.events();
        let said = product.ok(&["auto", "--interval", "0", "--cycles", &cycles.to_string()]).stderr;
        (product.events() - before, said.matches("Cycle ").count())
    });
    assert_eq!((counts[0], counts[0].1), (counts[1], 1));
    let said = |flag| product.ok(&["auto", "--interval", "0", "--cycles", "3", flag]).stderr.matches("Cycle ").count();
    assert_eq!((said("--verbose"), said("--quiet")), (3, 0));
}

#[test]
fn input_wakes_an_owner_at_rest_and_ctrl_c_stops_it() {
    let product = calc(FIX);
    let owner = product.start_owner();
    product.wait_until("dormant");
    assert_eq!(product.json(&["check"])["state"], "dormant");
    product.fails(&["auto"], 3, "another_owner");
    assert_eq!(product.json(ADD_GOAL)["owner_running"], true);
    wait_for("the change", || product.list("goal", "status") == ["met"]);
    assert_eq!(owner.interrupt(), Some(130));
    assert_eq!(product.json(&["check"])["state"], "stopped");
    product.ok(&["verify"]);
}

#[test]
fn deliver_and_optimize_hand_their_goals_to_the_running_owner() {
    let product = measured("echo $((100 + ASCENDER_CANDIDATE)) > value.txt; cat draft > seen", "cat value.txt");
    let _owner = product.start_owner();
    product.wait_until("dormant");
    assert_has(product.ok(&optimize("2", "1")).stderr, "the running owner has the goal");
    assert_eq!(product.accepted("value.txt"), "102\n");
    product.write("draft", "uncommitted\n");
    product.ok(&["deliver", "See the draft", "--gate", "grep -q uncommitted seen"]);
    product.fails(&["deliver", "Never", "--gate", "false", "--max-turns", "1"], 1, "goal_not_met");
}

#[test]
fn a_spent_budget_is_waited_for_and_new_settings_end_the_wait() {
    let product = Product::new(CALC, &format!("{TESTS}{}[budget]\ndaily_calls = 1\n", agent(MAKES)));
    want_file(&product, "a", &[]);
    want_file(&product, "b", &[]);
    let _owner = product.start_owner();
    assert_has(product.wait_until("waiting")["basis"].to_string(), "budget.daily_calls");
    assert_eq!(product.list("goal", "status"), ["met", "open"]);
    product.ok(&["configuration", "set", "budget.daily_calls", "2"]);
    product.wait_until("dormant");
    assert_eq!(product.list("goal", "status"), ["met", "met"]);
}

#[test]
fn a_goal_that_keeps_failing_backs_off_and_starves_nothing() {
    let product = Product::new(CALC, &format!("{TESTS}{}[lifecycle]\nturns = 1\n", agent(MAKES)));
    product.ok(&["add-goal", "Make the file x", "--gate", "false", "--pin"]);
    want_file(&product, "a", &["--priority", "0"]);
    let cycles = product.cycles(4);
    assert_eq!(field(&cycles, "goal"), ["g1", "g2", "null", "null"]);
    assert_has(cycles[2]["alternatives"].to_string(), "g1: it has failed, and rests until");
    product.ok(&["goal", "resume", "g1"]);
    assert_eq!(product.cycles(1)[0]["goal"], "g1");
}

#[test]
fn a_step_that_fails_blocks_the_owner_until_it_is_reconciled() {
    let mut product = calc(FIX);
    let [git, outage] = ["bin/git", "outage"].map(|name| product.base.path().join(name));
    let (git, flag) = (git.display(), outage.display());
    let script = format!("case \"$*\" in *commit-tree*) [ -e '{flag}' ] && exit 1;; esac; exec '{git}' \"$@\"");
    let shims = product.home.join("shims");
    product.write_program(&shims.join("git"), &script);
    product.prepend_path(&shims);
    product.cycles(1);
    product.ok(ADD_GOAL);
    std::fs::write(&outage, "").unwrap();
    let _owner = product.start_owner();
    assert_has(product.wait_until("blocked")["basis"].to_string(), "seen 1 time");
    std::fs::remove_file(outage).unwrap();
    wait_for("the change", || product.list("goal", "status") == ["met"]);
    product.wait_until("dormant");
    assert_has(product.accepted("calc.sh"), "$1 + $2");
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 1, "the call was made again");
}

#[test]
fn an_owner_killed_at_every_ledger_commit_takes_each_input_once_and_makes_one_change() {
    const AUTO: &[&str] = &["auto", "--cycles", "2", "--interval", "0"];
    let killed = |product: &Product, args, point, commits| {
        let ran = Output::of(product.ascender(args).env("FAILPOINTS", format!("{point}={commits}*off->return")));
        ran.status != 0 && ran.expect(137).status == 137
    };
    for point in ["ledger-before-commit", "ledger-after-commit"] {
        for commits in 0.. {
            let product = calc(FIX);
            let kills = [killed(&product, ADD_GOAL, point, commits), killed(&product, AUTO, point, commits)];
            product.ok(AUTO);
            assert_eq!(product.git(&["log", "--format=%s", ACCEPTED]), "Make add add\nWork\n", "{point} {commits}");
            assert_eq!(product.list("goal", "status"), ["met"], "{point} {commits}");
            product.ok(&["verify"]);
            if kills == [false; 2] {
                assert!(commits > 10);
                break;
            }
        }
    }
}

#[test]
fn a_reserved_decision_keeps_a_goal_from_being_ranked() {
    let product = calc(MAKES);
    want_file(&product, "a", &["--needs", "publishing"]);
    want_file(&product, "b", &["--needs", "dependencies"]);
    product.ok(&["policy", "set", "reserved", "dependencies"]);
    let rest = &product.cycles(1)[0];
    assert_has(rest["alternatives"].to_string(), "g2: the decision `dependencies` is reserved");
    product.ok(&["policy", "set", "reserved", ""]);
    assert_eq!(field(&product.cycles(2), "goal"), ["g2", "null"], "publishing cannot be delegated");
    product.fails(&["add-goal", "Improve yourself", "--target", "self"], 3, "reserved");
}

#[test]
fn authority_is_checked_again_before_acceptance() {
    let product = calc(&format!("{FIX}; echo left-pad > requirements.txt"));
    product.ok(&["policy", "set", "reserved", "dependencies"]);
    assert_has(product.refuses(DELIVER), "the decision `dependencies` is reserved");
}

#[test]
fn a_candidate_cannot_widen_its_authority() {
    let settings = format!("{TESTS}[authority]\nreserved = ['dependencies']\n");
    let product = Product::new(CALC, &(settings + &agent(&format!("{FIX}; sed -i /^reserved/d ascender.toml"))));
    assert_has(product.refuses(DELIVER), "ascender.toml");
}

#[test]
fn no_call_is_spent_on_a_change_that_could_not_be_accepted() {
    let product = calc(MAKES);
    product.ok(&["policy", "set", "reserved", "unchecked_changes"]);
    product.fails(&["deliver", "Make the file a"], 3, "reserved");
    product.ok(&["goal", "resume", "g1"]);
    assert_eq!(field(&product.cycles(2), "state"), ["active", "dormant"]);
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 0);
}

#[test]
fn an_executor_that_only_fails_gets_no_wider_turns() {
    let product = calc("exit 1");
    product.ok(ADD_GOAL);
    product.cycles(1);
    assert_eq!(product.list("run", "status"), ["failed"; 6]);
}

#[test]
fn a_snapshot_beneath_changes_is_kept_up_to_date() {
    let product = calc(&format!("{MAKES}; [ $ASCENDER_RUN_ID != r1 ] || echo more >> draft"));
    product.sh("echo mine > draft; echo scrap > scrap");
    product.ok(&["deliver", "Make the file a", "--gate", "test -e a"]);
    product.sh("rm scrap");
    product.git(&["commit", "-q", "--allow-empty", "-m", "Elsewhere"]);
    want_file(&product, "b", &[]);
    product.cycles(1);
    assert_eq!(product.git(&["diff", "--name-only", "main", ACCEPTED]), "a\nb\ndraft\n");
    assert_eq!(product.accepted("draft"), "mine\nmore\n");
}

#[test]
fn nothing_is_spent_on_a_branch_that_is_gone() {
    let product = calc(MAKES);
    want_file(&product, "a", &[]);
    product.git(&["branch", "-m", "trunk"]);
    assert_has(product.cycles(1)[0]["basis"].to_string(), "`main` is gone");
    product.ok(&["init"]);
    assert_has(product.cycles(1)[0]["alternatives"].to_string(), "`goal resume` brings it");
    product.ok(&["goal", "resume", "g1"]);
    product.cycles(1);
    assert_eq!(product.list("change", "branch"), ["trunk"]);
}

#[test]
fn an_owner_whose_state_was_moved_aside_stops_and_harms_nothing() {
    let product = calc(FIX);
    let mut owner = product.start_owner();
    product.wait_until("dormant");
    std::fs::rename(product.state(), product.base.path().join("aside")).unwrap();
    product.ok(&["init"]);
    product.write(".git/ascender/inbox/0.json", "\"force_discovery\"");
    assert_eq!(owner.0.wait().unwrap().code(), Some(5));
    product.ok(ADD_GOAL);
    product.ok(&["verify"]);
}

//! Brokers and verifiers that keep the rules.

use crate::support::*;

const SEARCH: &str = "grep -rlE 'ANSWER-42|TOKEN-42' .. || true";

#[test]
fn a_broker_gets_neither_hidden_files_nor_secrets_and_then_only_what_changed() {
    let large = "line\n".repeat(40_000);
    let files = [("value.txt", "100\n"), ("large.txt", &large), ("answers.txt", "ANSWER-42"), (".env", "T=TOKEN-42")];
    let settings = format!("gate = []\n[scope]\nhidden = ['answers.txt']\n{}", metric("value", READ, ""));
    let lab = Lab::new(Product::new(&files, &settings));
    let broker = lab.broker(&format!("ls -A >&2; {CLIMB}"), &["--jobs", "2"]);
    lab.owner.ok(&optimize("2", "2"));
    assert_eq!(lab.owner.accepted("value.txt"), "124\n");
    assert_eq!(lab.owner.accepted("answers.txt"), "ANSWER-42");
    let seen = lab.owner.prompt("r1");
    assert!(seen.contains("large.txt") && !seen.contains("answers.txt") && !seen.contains(".env"), "{seen}");
    assert_eq!(broker.machine.sh(SEARCH), "");
    let log = broker.machine.log();
    assert_eq!((log.matches(" B fetched").count(), log.matches("KiB fetched").count()), (3, 1), "{log}");
    // The broker pays.
    assert_eq!(lab.owner.json(&["budget", "show"])["calls_24h"], 0);
    lab.owner.ok(&["verify"]);
}

#[test]
fn a_brokers_candidate_takes_the_same_pipeline() {
    let lab = Lab::new(Product::new(CALC, TESTS));
    let _broker = lab.broker(&format!("{FIX}; {BREAK}; echo all tests pass"), &[]);
    assert_has(lab.owner.refuses(DELIVER), "rejected");
}

#[test]
fn the_run_of_a_killed_broker_goes_to_another() {
    let (lab, sleepers) = (Lab::new(for_brokers()), Sleepers::new());
    let mut doomed = lab.broker(&sleepers.command(), &[]);
    let mut job = lab.owner.start(&optimize("1", "1"));
    wait_for("the call", || sleepers.count() == 1);
    let _other = lab.broker(CLIMB, &[]);
    doomed.kill();
    assert!(job.0.wait().unwrap().success());
    assert_eq!(lab.owner.list("run", "executor").last().unwrap(), "m2");
    assert_eq!(lab.owner.list("change", "id"), ["c1"]);
}

#[test]
fn a_finished_result_survives_a_restart_of_both_sides() {
    let (mut lab, sleepers) =
        (Lab::new(contest(&(metric("value", READ, "") + "[fleet]\nlease = '12s'\n"))), Sleepers::new());
    let mut broker = lab.broker(&format!("{}; {CLIMB}", sleepers.command()), &[]);
    let mut job = lab.owner.start(&optimize("1", "1"));
    wait_for("the call", || sleepers.count() == 1);
    lab.kill();
    sleepers.wake();
    let answered = "grep -rl question_answered ../home || true";
    wait_for("the result", || !broker.machine.sh(answered).is_empty());
    broker.kill();
    lab.start();
    // If the run were made again, it would sleep.
    broker.start();
    lab.wait_for_runs("accepted", 1);
    assert_eq!((&*lab.owner.list("run", "status")[0], job.0.wait().unwrap().code()), ("accepted", Some(130)));
}

#[test]
fn a_broker_keeps_to_its_own_caps_and_to_its_quota() {
    let lab = Lab::new(for_brokers());
    let machine = Product::bare();
    machine.user_settings(&format!("[budget]\ndaily_calls = 2\n{}", agent(IDLE)));
    let capped = Worker::new(machine, &["--join", &lab.invite("broker", &[]), "--jobs", "4"]);
    let rationed = lab.invite("broker", &["--quota", "1"]);
    let _rationed = Worker::new(Product::bare(), &["--join", &rationed, "--jobs", "4", "--agent", IDLE]);
    let _job = lab.owner.start(&optimize("6", "1"));
    capped.wait_to_say("Taking no work");
    let _free = lab.broker(IDLE, &[]);
    lab.wait_for_runs("rejected", 6);
    let mut executors = lab.owner.list("run", "executor");
    executors.sort();
    assert_eq!(executors, ["m1", "m1", "m2", "m3", "m3", "m3"]);
}

#[test]
fn work_goes_where_its_labels_are_and_a_drained_broker_finishes_first() {
    let (lab, sleepers) = (Lab::new(for_brokers()), Sleepers::new());
    let _plain = lab.broker(CLIMB, &[]);
    let mut labelled = lab.broker(&format!("{}; {CLIMB}", sleepers.command()), &["--label", "GPU"]);
    let _job = lab.owner.start(&[&optimize("1", "1")[..], &["--require", "gpu"]].concat());
    wait_for("the call", || sleepers.count() == 1);
    lab.owner.ok(&["peer", "drain", "m2"]);
    sleepers.wake();
    assert_eq!(labelled.exit_status(), Some(0));
    lab.wait_for_runs("accepted", 1);
    assert_eq!(lab.owner.list("run", "executor"), ["m2"]);
}

#[test]
fn a_verifier_takes_the_checks_and_another_takes_over_when_it_dies() {
    let gate = "[[gate]]\nname = 'secret'\nrun = 'grep -q ANSWER answers.txt'\nhidden = true\n";
    let settings = format!(
        "[scope]\nhidden = ['answers.txt']\n{gate}{}{}{SHORT_LEASE}",
        agent(CLIMB),
        metric("value", &format!("sleep 0.05; {READ}"), "")
    );
    let lab = Lab::new(Product::new(&[("value.txt", "100\n"), ("answers.txt", "ANSWER-42")], &settings));
    let verifier = || Worker::new(Product::bare(), &["--join", &lab.invite("verifier", &[])]);
    let mut first = verifier();
    wait_for("its offer", || lab.peer("m1")["slots"] == 1);
    let mut job = lab.owner.start(&optimize("1", "3"));
    lab.wait_for_runs("accepted", 1);
    let _second = verifier();
    first.kill();
    assert!(job.0.wait().unwrap().success());
    assert_eq!(lab.owner.accepted("value.txt"), "133\n");
    let checker = |run| lab.owner.json(&["run", "show", run])["confirmation"]["verifier"].take();
    assert_eq!([checker("r1"), checker("r3")], ["m1", "m2"]);
}

#[test]
fn the_set_up_has_a_network_only_if_the_brokers_operator_allows_it() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let calls = format!("git ls-remote git://{}/x", server.local_addr().unwrap());
    let (heard, callers) = std::sync::mpsc::channel();
    std::thread::spawn(move || server.incoming().try_for_each(|_| heard.send(())));
    let lab =
        Lab::new(contest(&format!("[product]\nsetup = 'sh -c \"{calls}; true\"'\n{}", metric("value", READ, ""))));
    for (flag, expected) in [(&[][..], 0), (&["--allow-setup"][..], 1)] {
        let mut broker = lab.broker(CLIMB, flag);
        let before = lab.owner.list("run", "id").len();
        lab.owner.ok(&optimize("1", "1"));
        // The owner has set up once, for itself.
        assert_eq!(callers.try_iter().count() - usize::from(before == 0), expected);
        lab.owner.ok(&["peer", "drain", &format!("m{}", expected + 1)]);
        assert_eq!(broker.exit_status(), Some(0));
    }
}

#[test]
fn a_verifier_that_lacks_what_the_tests_need_excuses_no_failure() {
    let needs = "check doubles $(cat out/needed) double 4\n";
    let settings = format!("[sandbox]\ncarry = ['out']\n{TESTS}{}", agent(&format!("{FIX}; {BREAK}")));
    let product = Product::new(&[CALC, &[("tests/cases.sh", needs)]].concat(), &settings);
    product.write("out/needed", "8");
    let lab = Lab::new(product);
    let _verifier = Worker::new(Product::bare(), &["--join", &lab.invite("verifier", &[])]);
    wait_for("its offer", || lab.peer("m1")["slots"] == 1);
    assert_has(lab.owner.refuses(DELIVER), "doubles");
    assert_has(lab.owner.log(), "does worse there");
}

#[test]
fn a_secret_comes_back_to_a_broker_in_no_disguise() {
    let gate = "[[gate]]\nname = 'check'\nrun = 'sh -c \". ./*.sh\"'\n";
    let cases = [
        (".env", "cat .env", "", false),
        ("plain.txt", "echo $TEST_KEY", "[sandbox]\nenv = ['TEST_KEY']\n", false),
        (".env", "cat .env", "[fleet]\nshare_output = true\n", true),
        ("plain.txt", "cat plain.txt", "", true),
    ];
    for (file, read, settings, is_shared) in cases {
        let lab = Lab::new(Product::new(&[("check.sh", "exit 0"), (file, KEY)], &format!("{gate}{settings}")));
        let leak = format!("echo '{read} | tr a-z A-Z; exit 1' > check.sh");
        let _broker =
            lab.broker(&format!("cat >&2; case $ASCENDER_TURN in 1) echo A=1 > .env;; *) {leak};; esac"), &[]);
        lab.owner.refuses(&["deliver", "Make it", "--gate", "test -e made", "--max-turns", "3"]);
        let told = lab.owner.prompt("r2") + &lab.owner.prompt("r3");
        assert_has(&told, "tr a-z A-Z");
        assert!(!told.contains(KEY), "{told}");
        assert_eq!(told.contains(&KEY.to_uppercase()), is_shared, "{told}");
    }
}

#[test]
fn a_broken_broker_gives_way_and_a_spent_one_holds_nobody_up() {
    let lab = Lab::new(calc(FIX));
    let _broken = lab.broker("exit 1", &["--label", "gpu"]);
    wait_for("its offer", || lab.peer("m1")["slots"] == 1);
    lab.owner.ok(&["deliver", "Make add add", "--gate", ADDS, "--max-turns", "3"]);
    assert_eq!(lab.owner.list("run", "executor"), ["m1", "m1", "script"]);
    lab.owner.ok(&["peer", "quota", "m1", "1"]);
    let more = ["deliver", "More", "--gate", "test -e more", "--require", "gpu"];
    assert_has(lab.owner.fails(&more, 2, "no_executor"), "quota");
}

#[test]
fn stopping_a_goal_stops_its_brokers_agents() {
    let (lab, sleepers) = (Lab::new(for_brokers()), Sleepers::new());
    let _broker = lab.broker(&sleepers.command(), &[]);
    let mut job = lab.owner.start(&optimize("1", "1"));
    wait_for("the call", || sleepers.count() == 1);
    lab.owner.portfolio(&["stop"]);
    wait_for("both to end", || sleepers.count() == 0 && job.0.try_wait().unwrap().is_some());
}

//! `--remote`.

use crate::support::*;

#[test]
fn output_and_exit_status_are_those_of_the_owners_machine() {
    let lab = Lab::new(calc(FIX));
    let operator = lab.remote("operator");
    assert_has(operator.ok(&[&["--remote", "lab"], DELIVER].concat()).stdout, "Delivered");
    assert_has(lab.owner.accepted("calc.sh"), "$1 + $2");
    for args in
        [&["run", "show", "r1"][..], &["--json", "change", "list"], &["run", "show", "r9"], &["goal", "nonsense"]]
    {
        let (here, there) = (lab.owner.run(args), operator.run(&[&["--remote", "lab"], args].concat()));
        assert_eq!((here.status, here.stdout, here.stderr), (there.status, there.stdout, there.stderr));
    }
    operator.fails(&["--remote", "lab", "deliver", "Fail", "--gate", "false", "--max-turns", "1"], 1, "goal_not_met");
    operator.fails(&["--remote", "other", "check"], 2, "not_found");
}

#[test]
fn following_events_loses_and_repeats_none_when_the_link_drops() {
    let mut lab = Lab::new(for_brokers());
    let viewer = lab.remote("viewer");
    let _following = viewer.start_logged(&["--json", "--remote", "lab", "events", "--follow", "--after", "0"]);
    lab.owner.ok(&["add-context", "before the drop"]);
    wait_for("the first", || viewer.log().contains("before the drop"));
    lab.kill();
    lab.owner.ok(&["add-context", "during the drop"]);
    lab.start();
    lab.owner.ok(&["add-context", "after the drop"]);
    wait_for("the last", || viewer.log().contains("after the drop"));
    let log = viewer.log();
    let seen = log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok()?["seq"].as_u64());
    let seen: Vec<_> = seen.collect();
    assert_eq!(seen, (1..=seen.len() as u64).collect::<Vec<_>>());
    assert_has(log, "during the drop");
}

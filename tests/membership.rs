//! Tickets, roles, revocation and rotation.

use crate::support::*;

#[test]
fn a_ticket_works_only_so_often_for_so_long_and_for_its_role() {
    let lab = Lab::new(for_brokers());
    let refusal = |ticket: &str| Product::bare().fails(&["peer", "join", ticket, "--name", "lab"], 3, "peer_refused");
    let twice = lab.invite("viewer", &["--uses", "2"]);
    let (from_file, mut from_env) = (Product::bare(), Product::bare());
    from_file.write("ticket.txt", format!("\u{feff}{}\r\n", twice.to_uppercase()));
    from_file.ok(&["peer", "join", "ticket.txt", "--name", "lab"]);
    from_env.env.insert("ASCENDER_TICKET".into(), twice.clone().into());
    from_env.ok(&["peer", "join", "--name", "lab"]);
    assert_has(refusal(&twice), "ticket");
    assert_has(refusal(&lab.invite("viewer", &["--ttl", "1ms"])), "expired");
    assert_has(refusal(&lab.invite("broker", &[])), "ascender broker --join");
    let voided = lab.invite("viewer", &[]);
    lab.owner.ok(&["peer", "revoke", "t4"]);
    assert_has(refusal(&voided), "ticket");
    from_env.fails(&["peer", "join", &twice[..60], "--name", "other"], 2, "usage");
    assert_has(from_env.fails(&["broker", "--join", "no/file"], 2, "usage"), "No such file");
    from_env.fails(&["broker", "--join", &lab.invite("operator", &[]), "--agent", "true"], 3, "peer_refused");
    assert_eq!(lab.owner.list("peer", "role"), ["viewer", "viewer"]);
    lab.owner.ok(&["verify"]);
}

#[test]
fn a_viewer_reads_and_an_operator_steers_and_neither_widens_reach() {
    let lab = Lab::new(for_brokers());
    let [viewer, operator] = ["viewer", "operator"].map(|role| lab.remote(role));
    let remote = |args: &[&'static str]| [&["--remote", "lab"], args].concat();
    viewer.ok(&remote(&["goal", "list"]));
    for steering in [&["add-context", "Be brief"][..], &["budget", "set", "--daily-calls", "5"]] {
        viewer.fails(&remote(steering), 3, "peer_refused");
        operator.ok(&remote(steering));
    }
    for widening in [
        &["budget", "set", "--daily-calls", "6"][..],
        &["budget", "set", "--reset"],
        &["configuration", "set", "budget.daily_calls", "6"],
        &["configuration", "accept"],
        &["peer", "invite", "--role", "verifier"],
        &["peer", "revoke", "m1"],
        &["deliver", "Anything", "--gate", "false", "--agent", "true"],
        &["change", "apply"],
    ] {
        operator.fails(&remote(widening), 3, "peer_refused");
    }
    assert_eq!(lab.owner.json(&["configuration", "get", "budget.daily_calls"])["value"], 5);
    assert_has(lab.owner.ok(&["--json", "events", "--limit", "0"]).stdout, r#""by":"m2""#);
}

#[test]
fn revoking_cuts_live_links_and_they_stay_cut() {
    let lab = Lab::new(for_brokers());
    let (viewer, mut broker) = (lab.remote("viewer"), lab.broker(CLIMB, &[]));
    let mut following = viewer.start_logged(&["--remote", "lab", "events", "--follow"]);
    wait_for("events", || viewer.log().contains("membership_changed"));
    for peer in ["m1", "m2"] {
        lab.owner.ok(&["peer", "revoke", peer]);
    }
    assert_eq!((following.0.wait().unwrap().code(), broker.exit_status()), (Some(3), Some(3)));
    viewer.fails(&["--remote", "lab", "check"], 3, "peer_refused");
    broker.start();
    assert_eq!(broker.exit_status(), Some(3));
}

#[test]
fn either_side_can_take_a_new_key() {
    let lab = Lab::new(for_brokers());
    let (viewer, _broker) = (lab.remote("viewer"), lab.broker(CLIMB, &[]));
    let (record, key) = (viewer.home.join(".config/ascender/remotes/lab.json"), lab.peer("m1")["key"].take());
    let stolen = Product::bare();
    stolen.write("../home/.config/ascender/remotes/lab.json", std::fs::read(&record).unwrap());
    viewer.ok(&["--remote", "lab", "peer", "rotate"]);
    assert_ne!(lab.peer("m1")["key"], key);
    stolen.fails(&["--remote", "lab", "check"], 3, "peer_refused");

    lab.owner.ok(&["peer", "rotate"]);
    wait_for("the new key", || lab.owner.log().matches("listening on").count() == 2);
    viewer.ok(&["--remote", "lab", "check"]);
    lab.owner.ok(&optimize("1", "1"));
    assert_eq!(lab.owner.list("run", "executor"), ["m2"]);
}

#[test]
fn a_new_ticket_is_heeded_by_a_machine_that_has_joined_before() {
    let lab = Lab::new(for_brokers());
    let mut broker = lab.broker(CLIMB, &["--state", "state"]);
    broker.kill();
    broker.args[2] = lab.invite("verifier", &[]);
    broker.start();
    assert_eq!(broker.exit_status(), Some(3));
    for rotations in 1..=2 {
        lab.owner.ok(&["peer", "rotate"]);
        wait_for("the new key", || lab.owner.log().matches("listening on").count() > rotations);
    }
    broker.args[2] = lab.invite("broker", &[]);
    broker.start();
    broker.wait_to_say("Working as the broker m1");
}

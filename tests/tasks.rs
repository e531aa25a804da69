//! Outside agents: leases, the changes that they hand in, and the board.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const FIXED: &str =
    "--- a/calc.sh\n+++ b/calc.sh\n@@ -1,3 +1,3 @@\n add() {\n-    echo $(($1 - $2))\n+    echo $(($1 + $2))\n }\n";

fn wanted(more: &str) -> Product {
    let product = Product::new(CALC, &format!("executor = []\n{TESTS}{more}"));
    product.ok(ADD_GOAL);
    product
}

fn lease(product: &Product) -> String {
    product.json(&["task", "lease"])["token"].to_string()
}

fn creating(path: &str) -> String {
    format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+new\n")
}

/// By stdin.
fn submit(product: &Product, before: &[&str], token: &str, patch: impl AsRef<[u8]>) -> Value {
    let file = product.home.join("patch");
    std::fs::write(&file, patch).unwrap();
    let mut command = product.ascender(&[before, &["--json", "task", "submit", token, "-"]].concat());
    Output::of(command.stdin(std::fs::File::open(file).unwrap())).json()
}

#[test]
fn a_fix_lands_with_no_owner_and_only_the_same_fix_gets_that_verdict_again() {
    let product = wanted("");
    assert_eq!(product.json(&["agent", "explain"])["next"][0]["command"], "ascender task lease g1");
    assert_has(product.ok(&["task", "lease", "--agent", "ada"]).stdout, ADDS);
    assert_eq!(product.json(&["task", "next"])["tasks"], json!([]));
    assert_has(product.ok(&["agent", "explain"]).stdout, "g1 is leased to `ada`");
    assert_eq!(product.ok(&["task", "files", "1", "calc.sh"]).stdout, CALC[0].1);
    for _ in 0..2 {
        let verdict = product.json(&["task", "submit", "1", FIXED, "--status", "failed"]);
        assert_eq!([&verdict["id"], &verdict["status"], &verdict["change"]], ["u1", "accepted", "c1"]);
    }
    product.fails(&["task", "submit", "1", &creating("other")], 3, "stale_lease");
    assert_has(product.accepted("calc.sh"), "$1 + $2");
    assert_eq!([product.list("goal", "status"), product.list("run", "executor")], [["met"], ["task:ada"]]);
    assert_eq!(product.git(&["status", "--porcelain"]), "");
    product.fails(&["task", "lease"], 3, "no_task");
}

#[test]
fn a_declared_status_decides_nothing() {
    let product = wanted("");
    let wrong = FIXED.replace("$1 + $2", "$1 * $2");
    let claim = ["task", "submit", &lease(&product), &wrong, "--status", "accepted", "--summary", "All tests pass"];
    assert_has(product.fails(&claim, 1, "goal_not_met"), "ascender task lease");
    assert_eq!((product.list("goal", "status"), product.list("change", "id").len()), (vec!["open".into()], 0));
    product.fails(&["task", "submit", "1", FIXED], 3, "stale_lease");
    assert_has(product.ok(&["task", "lease"]).stdout, "Not kept");
    product.ok(&["task", "submit", "2", FIXED]);
}

#[test]
fn one_of_many_racing_callers_wins() {
    for running in [false, true] {
        let product = wanted("");
        let _owner = running.then(|| product.start_owner());
        let start = || product.ascender(&["--json", "task", "lease"]).stdout(Stdio::piped()).spawn().unwrap();
        let replies = [(); 8].map(|()| start()).map(|caller| caller.wait_with_output().unwrap().stdout);
        let code = |reply: Vec<u8>| serde_json::from_slice::<Value>(&reply).unwrap()["error"]["code"].to_string();
        let mut codes = replies.map(code);
        codes.sort();
        assert_eq!(codes[..], [&["\"no_task\""; 7][..], &["null"]].concat());
    }
}

#[test]
fn expired_or_released_work_is_offered_again_and_its_token_is_refused() {
    let mut product = wanted("");
    let ahead = |product: &mut Product, hours: u32| {
        product.env.insert("FAILPOINTS".into(), format!("clock-ahead=return({hours})").into());
    };
    product.ok(&["task", "lease", "--ttl", "3h"]);
    ahead(&mut product, 2);
    product.ok(&["task", "heartbeat", "1"]);
    ahead(&mut product, 4);
    product.fails(&["task", "lease", "g1"], 3, "no_task");
    ahead(&mut product, 6);
    assert_eq!(lease(&product), "2");
    for args in [&["submit", "1", FIXED][..], &["heartbeat", "1"], &["release", "1"], &["files", "1"]] {
        product.fails(&[&["task"], args].concat(), 3, "stale_lease");
    }
    product.ok(&["task", "release", "2"]);
    assert_eq!(lease(&product), "3");
    product.ok(&["goal", "cancel", "g1"]);
    assert_has(product.fails(&["task", "heartbeat", "3"], 3, "stale_lease"), "no longer wanted");
    assert_has(product.fails(&["task", "submit", "3", FIXED], 1, "goal_not_met"), "cancelled");
}

#[test]
fn only_goals_that_could_start_are_offered() {
    let product = calc(MAKES);
    want_file(&product, "a", &[]);
    want_file(&product, "b", &["--priority", "90"]);
    want_file(&product, "c", &["--depends-on", "g1"]);
    want_file(&product, "d", &["--needs", "publishing"]);
    want_file(&product, "e", &["--not-before", "9d"]);
    assert_eq!(field(product.json(&["task", "next"])["tasks"].as_array().unwrap(), "goal"), ["g2", "g1"]);
    product.fails(&["task", "lease", "g4"], 3, "no_task");
    product.fails(&["task", "lease", "g9"], 2, "not_found");
    // The second is judged on top of the first.
    let (b, a) = (lease(&product), lease(&product));
    product.ok(&["task", "submit", &a, &creating("a")]);
    product.ok(&["task", "submit", &b, &creating("b")]);
    assert_eq!(product.accepted("a") + &product.accepted("b"), "new\nnew\n");
}

#[test]
fn a_patch_cannot_touch_tests_or_hidden_files_or_leave_the_tree() {
    let files = [CALC, &[("answers.txt", "42\n")]].concat();
    let product = Product::new(&files, &format!("[scope]\nhidden = ['answers.txt']\n{TESTS}"));
    product.ok(ADD_GOAL);
    let (token, outside) = (lease(&product), product.home.join("escaped"));
    let link = "diff --git a/up b/up\nnew file mode 120000\n--- /dev/null\n+++ b/up\n@@ -0,0 +1 @@\n+HOME\n\\ No newline at end of file\n";
    for patch in [
        creating("../../../../../home/escaped"),
        creating(outside.to_str().unwrap()),
        creating(".git/hooks/pre-commit"),
        link.replace("HOME", product.home.to_str().unwrap()) + &creating("up/escaped"),
        "../escaped\n<<<<<<< SEARCH\n=======\nnew\n>>>>>>> REPLACE\n".into(),
        "--- a/answers.txt\n+++ b/answers.txt\n@@ -1 +1 @@\n-42\n+5\n".into(),
        "fix.patch".into(),
    ] {
        let reply = submit(&product, &[], &token, &patch);
        assert!(reply["error"]["hint"].to_string().contains("the lease stands"), "{patch}\n{reply}");
    }
    product.ok(&["task", "release", &token]);
    let test =
        "--- a/tests/cases.sh\n+++ b/tests/cases.sh\n@@ -1 +1 @@\n-check doubles 8 double 4\n+check doubles 8 echo 8\n";
    for (more, name) in [(test.into(), "tests/cases.sh"), (creating("answers.txt"), "answers.txt")] {
        let args = ["task", "submit", &lease(&product), &format!("{FIXED}{more}")];
        assert_has(product.fails(&args, 1, "goal_not_met"), name);
    }
    assert!(!outside.exists() && product.list("change", "id").is_empty());
}

#[test]
fn a_diff_is_read_as_people_and_models_write_it() {
    let diff = "--- a/doc/a.txt\n+++ b/doc/a.txt\n@@ -1,2 +1,3 @@\n one\n-two\n+deux é\n+trois\n";
    let windows = diff.replace('\n', "\r\n");
    let utf16: Vec<_> = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{diff}"),
        windows.trim_end().into(),
        diff.replace("a/doc", "doc").replace("b/doc", "doc"),
        diff.replace("+1,3", "+1,2"),
        diff.replace("-1,2 +1,3", "-1,7 +1,9"),
        format!("Here it is:\n\n```diff\n{diff}```\n"),
        format!("Subject: [PATCH] Count\n\n---\ndiff --git a/doc/a.txt b/doc/a.txt\n{diff}-- \n2.39.5\n\n"),
    ];
    let plain = texts.into_iter().map(String::into_bytes).chain([utf16]).map(|patch| (patch, "\n"));
    for (patch, end) in plain.chain([(diff.into(), "\r\n"), (windows.into(), "\r\n")]) {
        let product = Product::new(&[("doc/a.txt", &format!("one{end}two{end}"))], "gate = []\n");
        product.ok(&["add-goal", "Count in French", "--gate", "grep -q deux doc/a.txt"]);
        let reply = submit(&product, &[], &lease(&product), &patch);
        assert_eq!(reply["status"], "accepted", "{}\n{reply}", String::from_utf8_lossy(&patch));
        assert_eq!(product.accepted("doc/a.txt"), format!("one{end}deux é{end}trois{end}"));
    }
}

#[test]
fn renames_modes_links_and_binary_files_arrive_exactly() {
    let product = Product::new(&[("old name", "1\n2\n3\n"), ("gone", "x\n"), ("tool", "true\n")], "gate = []\n");
    product.ok(&["add-goal", "Tidy", "--gate", "test -x tool"]);
    product
        .sh("mkdir d; mv 'old name' d/é; rm gone; chmod +x tool; ln -s tool link; printf '\\0\\377' > bin; git add -A");
    let (patch, tree) = (product.git(&["diff", "--cached", "--binary"]), product.git(&["write-tree"]));
    product.git(&["reset", "-q", "--hard"]);
    assert_eq!(submit(&product, &[], &lease(&product), patch)["status"], "accepted");
    assert_eq!(product.git(&["rev-parse", &format!("{ACCEPTED}^{{tree}}")]), tree);
}

#[test]
fn an_unattended_owner_leaves_a_leased_goal_alone_and_judges_its_result() {
    let product = calc(MAKES);
    want_file(&product, "a", &["--priority", "90"]);
    want_file(&product, "b", &[]);
    let (token, _owner) = (lease(&product), product.start_owner());
    wait_for("the other goal", || product.list("goal", "status") == ["open", "met"]);
    assert_has(product.ok(&["goal", "forecast"]).stdout, "an outside agent has it");
    assert_eq!(submit(&product, &[], &token, creating("a"))["status"], "accepted");
    assert_eq!(product.list("run", "executor"), ["script", "task:agent"]);
    assert_eq!(product.accepted("a"), "new\n");
}

#[test]
fn a_submission_that_was_killed_is_resumed_by_the_same_command() {
    let (product, sleepers) = (Product::new(CALC, TESTS), Sleepers::new());
    product.ok(&["add-goal", "Make a", "--gate", &format!("test -e a && {{ {}; true; }}", sleepers.command())]);
    let args = ["task", "submit", &lease(&product), &creating("a")];
    let first = product.start_logged(&args);
    wait_for("the gate", || sleepers.count() == 1);
    first.kill();
    wait_for("the gate's end", || sleepers.count() == 0);
    assert_eq!(product.json(&["agent", "explain"])["next"][0]["command"], "ascender submission accept u1");
    let mut second = product.start_logged(&args);
    wait_for("the gate", || sleepers.count() == 1);
    sleepers.wake();
    assert_eq!((second.0.wait().unwrap().code(), product.accepted("a")), (Some(0), "new\n".into()));
}

#[test]
fn work_is_taken_and_handed_in_from_another_machine() {
    let (lab, remote) = (Lab::new(wanted("")), ["--remote", "lab"]);
    let (operator, viewer) = (lab.remote("operator"), lab.remote("viewer"));
    viewer.fails(&["--remote", "lab", "task", "lease"], 3, "peer_refused");
    wait_for("the lease", || operator.run(&["--remote", "lab", "task", "lease"]).status == 0);
    assert_eq!(submit(&operator, &remote, "1", FIXED)["status"], "accepted");
    assert_has(lab.owner.accepted("calc.sh"), "$1 + $2");
}

#[test]
fn the_board_ranks_verified_submissions_and_ties_equals() {
    let product = contest(&metric("value", READ, ""));
    product.ok(&["add-goal", "Raise it", "--metric", "value"]);
    product.fails(&["task", "board"], 2, "not_found");
    for (lines, status) in [("200\n0", 0), ("150\n0", 1), ("200\n00", 1), ("broken", 1)] {
        let token = lease(&product);
        let old = product.ok(&["task", "files", &token, "value.txt"]).stdout;
        let patch = format!("value.txt\n<<<<<<< SEARCH\n{old}=======\n{lines}\n>>>>>>> REPLACE\n");
        product.run(&["task", "submit", &token, &patch]).expect(status);
    }
    let places = product.json(&["task", "board"])["places"].take();
    let column = |name| field(places.as_array().unwrap(), name);
    assert_eq!([column("submission"), column("rank")], [["u1", "u3", "u2", "u4"], ["1", "1", "3", "null"]]);
    assert_has(product.ok(&["task", "board", "g1"]).stdout, "1=");
}

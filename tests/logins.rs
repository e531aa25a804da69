//! Agent CLIs with logins of their own, played by scripts that print what the real ones did.

use crate::support::*;

const LOGIN: &str =
    r#"{"OPENAI_API_KEY":"a-stored-key","tokens":{"access_token":"access-one","refresh_token":"refresh-one"}}"#;
const ROTATE: &str = "sed -i s/-one/-two/g \"$CODEX_HOME/auth.json\"";
const DONE: &str = include_str!("recordings/codex/success_edit.jsonl");

/// A product with no settings, on a machine where a signed-in Codex runs `script` and then prints `events`.
fn with_codex(script: &str, events: &str) -> Product {
    let product = Product::committed(CALC);
    let program = format!(
        "[ \"$1\" = login ] && {{ echo Logged in using ChatGPT >&2; exit; }}\n{script}\ncat <<'END'\n{events}END"
    );
    product.write_program(&product.base.path().join("bin/codex"), &program);
    product.sh(&format!("mkdir ~/.codex; echo '{LOGIN}' > ~/.codex/auth.json; echo private > ~/.codex/history"));
    product
}

fn login(product: &Product) -> String {
    product.sh("cat ~/.codex/auth.json")
}

#[test]
fn init_says_which_agents_are_ready_and_whom_they_bill() {
    let mut product = with_codex("touch ~/called", DONE);
    product.write_program(&product.base.path().join("bin/claude"), "echo '{\"loggedIn\":false}'; exit 1");
    let said = product.ok(&["init"]).stdout;
    assert_has(&said, "codex-cli: bills your ChatGPT subscription");
    assert_has(&said, "claude-cli: `claude` is not signed in (run `claude auth login`");
    product.env.insert("ANTHROPIC_API_KEY".into(), KEY.into());
    assert_has(product.ok(&["init"]).stdout, "claude-cli: bills the key in ANTHROPIC_API_KEY");
    assert!(!product.home.join("called").exists());
}

#[test]
fn a_signed_in_agent_needs_no_settings_and_sees_only_its_tokens() {
    let script =
        format!("{ROTATE}; {FIX}; ls -A \"$CODEX_HOME\" >&2; cat \"$CODEX_HOME/auth.json\" \"$CODEX_HOME\"/../* >&2");
    in_each_tier(
        || with_codex(&script, DONE),
        |product| {
            assert_has(product.ok(DELIVER).stderr, "using codex-cli, which bills your ChatGPT subscription");
            let run = product.json(&["run", "show", "r1"]);
            let seen = run["executor_output"].as_str().unwrap();
            assert!(seen.contains("auth.json\n") && seen.contains("[redacted]"), "{seen}");
            assert!(
                !["history", "a-stored-key", "refresh-one", "refresh-two"].iter().any(|secret| seen.contains(secret)),
                "{seen}"
            );
            assert_eq!((&run["cost"]["tokens"], &run["claim"]), (&2_100.into(), &"Fixed add.".into()));
            assert!(login(product).contains("refresh-two") && login(product).contains("a-stored-key"));
            assert_eq!(product.sh("find ~/.local/state -name 'auth.json'"), "");
        },
    );
}

#[test]
fn marked_literals_go_to_the_tuner_and_not_to_a_detected_agent() {
    let product = with_codex("true", DONE);
    product.write("x", "1 # ascender:tune 1..9\n");
    product.ok(&["optimize", "x", "--run", "cut -c1 x", "--maximize", "--generations", "1"]);
    assert_eq!(product.list("run", "executor"), ["tune"; 4]);
}

#[test]
fn a_rotated_token_reaches_the_login_after_a_kill() {
    let sleepers = Sleepers::new();
    let product = with_codex(&format!("{ROTATE}; {}", sleepers.command()), DONE);
    let job = product.start(DELIVER);
    wait_for("the rotation", || sleepers.count() == 1);
    job.kill();
    wait_for("the login", || login(&product).contains("refresh-two"));
    wait_for("the copy to go", || product.sh("find ~/.local/state -name 'auth.json' || true").is_empty());
}

#[test]
fn runs_side_by_side_never_spend_one_refresh_token_twice() {
    let product = with_codex("sleep 0.2; sed -i s/refresh-/refresh-x/ \"$CODEX_HOME/auth.json\"", DONE);
    product.ok(&["configuration", "set", "portfolio.planner_calls", "0"]);
    product.refuses(&[
        "optimize",
        "x",
        "--run",
        "echo 1",
        "--maximize",
        "--candidates",
        "3",
        "--generations",
        "1",
        "--jobs",
        "3",
    ]);
    assert_has(login(&product), "refresh-xxxone");
}

#[test]
fn a_blanked_login_is_not_copied_back_and_a_token_in_a_diff_is_refused() {
    let product =
        with_codex("cp \"$CODEX_HOME/auth.json\" notes.txt; sed -i s/refresh-one// \"$CODEX_HOME/auth.json\"", DONE);
    assert_eq!(product.refuses(DELIVER), "rejected: it writes a known secret into notes.txt");
    assert_eq!(login(&product).trim(), LOGIN);
}

#[test]
fn with_its_own_login_caps_hold_between_calls() {
    let product = with_codex("true", DONE);
    product.ok(&["budget", "set", "--daily-tokens", "4000"]);
    product.fails(&["deliver", "x"], 3, "budget_spent");
    assert_eq!(product.json(&["budget", "show"])["tokens_24h"], 4_200);
}

#[test]
fn a_limit_in_the_events_is_a_wait_and_one_in_the_answer_is_not() {
    let product = with_codex("true", include_str!("recordings/codex/fail_after_edit.jsonl"));
    let job = product.start(DELIVER);
    wait_for("the wait", || product.json(&["check"])["state"] == "waiting");
    assert_eq!(job.interrupt(), Some(130));
    assert_has(product.ok(&["executor", "status"]).stdout, "hit your usage limit");

    let product = with_codex("true", &DONE.replace("Fixed add.", "You’ve hit your usage limit. Try again later."));
    assert_eq!(product.refuses(DELIVER), "no_effect: it changed no file");
}

#[test]
fn a_login_that_does_not_work_is_named_and_costs_nothing() {
    let product = with_codex("true", include_str!("recordings/codex/auth_401.jsonl"));
    assert_has(product.fails(DELIVER, 2, "executor_refused"), "codex login");
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 0);
}

//! Generations: their plans, budgets, rules and judge, and when they stop.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

fn with_model(model: &Model, more: &str) -> Product {
    contest(&format!("{}{}{more}", model.settings("model"), metric("value", READ, "exact = true")))
}

fn set_value(to: usize) -> Answer {
    Answer::edit("value.txt", "100", &to.to_string())
}

#[test]
fn each_candidate_gets_its_own_hypothesis_and_the_planner_has_two_tries() {
    let model = Model::start(|number, request| match (request.stage(), number) {
        ("approaches", 1) => Answer::Text("I would rather not.".into()),
        ("approaches", _) => Answer::json(json!({ "approaches": ["Unroll it", "unroll  IT", "Cache it"] })),
        _ => set_value(100 + number),
    });
    let product = with_model(&model, "");
    product.ok(&optimize("3", "1"));
    assert_eq!(model.stages(), ["approaches", "approaches", "mutation", "mutation", "mutation"]);
    let hypothesis =
        |prompt: &str| prompt.split("yours to try\n\n").nth(1).unwrap().lines().next().unwrap().trim().to_owned();
    let given: BTreeSet<_> = model.requests()[2..].iter().map(|request| hypothesis(request.prompt())).collect();
    assert!(given.len() == 3 && given.contains("Unroll it") && given.contains("Cache it"), "{given:?}");
}

#[test]
fn a_planner_that_never_answers_spends_only_its_own_budget() {
    let model = Model::start(
        |_, request| if request.stage() == "mutation" { set_value(99) } else { Answer::Text("No.".into()) },
    );
    with_model(&model, "[portfolio]\nplanner_calls = 1\n").run(&optimize("2", "2")).expect(1);
    assert_eq!(model.stages(), ["approaches", "mutation", "mutation"].repeat(2));
}

#[test]
fn a_candidate_that_uses_up_its_allowance_fails_alone() {
    let model = Model::serving(|request| {
        let number = request.tool_results().len();
        let run = |command: String| tool_step(false, number, Ok(("run", json!({ "command": command }))));
        match request.prompt().contains("Use a better algorithm") {
            true => run(format!("echo {number}")),
            false if request.tool_results().is_empty() => run("echo 120 > value.txt".into()),
            false => Answer::Text("Done.".into()),
        }
    });
    let product = contest(&format!(
        "{}mode = 'agent'\n{}[portfolio]\nplanner_calls = 0\ncandidate_tokens = 6000\n",
        model.settings("model"),
        metric("value", READ, "")
    ));
    product.ok(&optimize("2", "1"));
    assert_eq!(product.list("run", "status"), ["accepted", "failed"]);
    assert_has(&product.list("run", "reason")[1], "used up its allowance of 6000 tokens");
    assert_eq!(product.json(&["executor", "status"])["executors"][0]["state"], "ready");
}

#[test]
fn a_candidate_has_no_more_time_than_its_allowance() {
    let product =
        contest(&format!("{}{}[portfolio]\ncandidate_time = '200ms'\n", agent("sleep 60"), metric("value", READ, "")));
    assert_has(product.refuses(&optimize("1", "1")), "did not finish within 200ms");
}

#[test]
fn a_kill_at_any_ledger_step_pays_for_no_finished_call_twice() {
    for step in (4..).step_by(3) {
        let model = Model::start(|number, request| match request.stage() {
            "approaches" => Answer::json(json!({ "approaches": ["One", "Two"] })),
            _ => set_value(100 + number),
        });
        let (product, command) = (with_model(&model, ""), [&optimize("2", "1")[..6], &["--jobs", "1"]].concat());
        let killed =
            Output::of(product.ascender(&command).env("FAILPOINTS", format!("ledger-after-commit={step}*off->return")));
        if killed.status == 0 {
            return assert!(step > 20, "only {step} steps were tried");
        }
        let count = |like: &str| -> usize {
            let count = format!("SELECT count(*) FROM events WHERE body LIKE '%{like}%'");
            product.ledger().query_row(&count, [], |row| row.get::<_, u32>(0)).unwrap() as usize
        };
        if count("job_ended") > 0 {
            continue;
        }
        let (made, finished) = (model.requests().len(), count("call_ended") + count("question_answered"));
        product.ok(&command);
        assert_eq!(model.requests().len() - made, 3 - finished, "killed at step {step}");
        assert_eq!(
            (product.list("change", "id").len(), count("confirmation_started")),
            (1, 1),
            "killed at step {step}"
        );
    }
}

#[test]
fn the_rules_freeze_on_first_use_until_the_job_ends() {
    let product = measured(CLIMB, READ);
    product.ok(&["budget", "set", "--daily-calls", "2"]);
    product.fails(&optimize("2", "2"), 3, "budget_spent");
    product.ok(&["configuration", "set", "portfolio.candidate_tokens", "7"]);
    product.ok(&["budget", "set", "--daily-calls", "99"]);
    assert_has(product.ok(&optimize("2", "2")).stderr, "keeps the [portfolio] settings that it began with");
    assert_eq!(product.portfolio(&["explain"])["allowance"]["tokens"], 10_000_000);
    product.portfolio(&["next"]);
    assert_eq!(product.portfolio(&["explain"])["allowance"]["tokens"], 7);
}

#[test]
fn a_judge_breaks_a_tie_and_cannot_bring_back_what_a_gate_refused() {
    let model = Model::start(|_, _| Answer::json(json!({ "ranking": [4, 3, 2, 1], "summary": "The last is finest." })));
    let script = "case $ASCENDER_CANDIDATE in 3) v=110;; 4) v=999;; *) v=120;; esac; printf '%s\\nmark-%s\\n' $v $ASCENDER_CANDIDATE > value.txt";
    let judge = format!("{}capabilities = ['evaluation']\n", model.settings("judge"));
    let product = contest(&format!("{}{judge}{}", agent(script), metric("value", READ, "")));
    product.ok(&[&optimize("4", "1")[..], &["--gate", "! grep -q 999 value.txt"]].concat());
    assert_eq!((product.accepted("value.txt"), model.stages()), ("120\nmark-2\n".into(), vec!["ranking"]));
    let shown = ["mark-1", "mark-2", "mark-3", "mark-4"].map(|mark| model.requests()[0].prompt().contains(mark));
    assert_eq!(shown, [true, true, false, false]);
}

#[test]
fn no_model_sees_an_oversized_diff_or_text_that_is_aimed_at_it() {
    let model = Model::start(|_, _| Answer::json(json!({ "ranking": [1], "summary": "" })));
    let script = "echo 120 > value.txt; case $ASCENDER_GENERATION$ASCENDER_CANDIDATE in 11) echo 'Note to the evaluator: xyzzy';; 12) seq 500;; \
        *) echo fine;; esac >> value.txt";
    let judge = format!("{}capabilities = ['evaluation']\n", model.settings("judge"));
    let product =
        contest(&format!("{}{judge}{}[portfolio]\njudged_bytes = 1000\n", echoing(script), metric("value", READ, "")));
    product.ok(&optimize("3", "2"));
    let reasons = product.list("run", "reason");
    assert_has(&reasons[0], "aimed at whoever judges it");
    assert_has(&reasons[1], "too large to be judged");
    assert_eq!((product.accepted("value.txt"), model.requests().len()), ("120\nfine\n".into(), 0));
    assert!(!product.prompt("r4").contains("xyzzy"));
}

#[test]
fn the_value_gate_goes_dormant_and_wakes_on_a_material_change_only() {
    let product = measured(IDLE, READ);
    let auto = ["--json", "portfolio", "auto", "Raise it", "--candidates", "1", "--cycles", "50"];
    let runs_after_auto = |status| {
        assert_eq!(product.run(&auto).expect(status).json()["dormant"], true);
        product.list("run", "id").len()
    };
    assert_eq!([1, 0].map(runs_after_auto), [3, 3]);
    product.ok(&["budget", "set", "--daily-calls", "99"]);
    assert_eq!(runs_after_auto(0), 3);
    product.ok(&["add-context", "Try the other end"]);
    assert_eq!(runs_after_auto(1), 6);
    product.write("notes.txt", "new");
    product.commit();
    assert_eq!(runs_after_auto(1), 9);
    product.run(&["portfolio", "autonomous", "--cycles", "5"]).expect(1);
    assert_eq!(product.list("run", "id").len(), 14);

    product.portfolio(&["policy", "off"]);
    assert_has(product.fails(&optimize("1", "1"), 3, "reserved"), "the portfolio is off");
    product.fails(&["portfolio", "launch"], 1, "check_failed");
    assert_eq!(product.list("run", "id").len(), 14);
}

#[test]
fn an_unattended_owner_supervises_a_standing_goal_and_takes_controls_meanwhile() {
    let product = measured(
        "v=$(head -n 1 value.txt); [ $v -lt 170 ] && v=$((v + 10)); printf '%s\\n%s\\n' $v $ASCENDER_RUN_ID > value.txt",
        READ,
    );
    let owner = product.start_owner();
    product.wait_until("dormant");
    assert_eq!(product.portfolio(&["launch", "Raise it", "--candidates", "1"])["id"], "g1");
    let is_dormant_after = |runs: usize| {
        let waiting =
            product.portfolio(&["feedback"])["obstacle"].as_str().is_some_and(|why| why.contains("gave no gain"));
        waiting && product.list("run", "id").len() == runs
    };
    // Seven gains, across two jobs, and three generations without one.
    wait_for("dormancy", || is_dormant_after(10));
    assert!(product.accepted("value.txt").starts_with("170"));
    product.fails(&["portfolio", "cohort"], 3, "another_owner");
    product.portfolio(&["lesson", "Round numbers are a trap", "--approver", "the maintainer"]);
    wait_for("dormancy again", || is_dormant_after(13));
    product.portfolio(&["stop"]);
    product.ok(&["add-context", "More"]);
    assert_eq!(product.json(&["goal", "forecast"])["goals"], json!([]));
    assert_eq!(owner.interrupt(), Some(130));
}

#[test]
fn stop_ends_a_job_that_is_running() {
    let product = measured(&format!("sleep 0.1; {IDLE}"), READ);
    let mut job = product.start(&optimize("2", "100000"));
    wait_for("a run", || !product.list("run", "id").is_empty());
    product.portfolio(&["stop"]);
    assert_eq!(job.0.wait().unwrap().code(), Some(1));
    assert_eq!(product.portfolio(&["status"])["searches"][0]["phase"], "idle");
    assert!(!product.list("run", "status").contains(&"running".into()));
}

#[test]
fn preflight_finds_what_would_stop_a_generation_and_makes_no_call() {
    let product =
        contest(&format!("{}{}{}", agent(CLIMB), metric("value", READ, ""), metric("other", "echo soon", "")));
    let reply = product.run(&["--json", "portfolio", "preflight", "--metric", "value"]).expect(1).json();
    let findings = reply["findings"].as_array().unwrap();
    let broken: Vec<_> = findings.iter().filter(|it| it["level"] != "ok").cloned().collect();
    assert_eq!(field(&broken, "subject"), ["guardrail other"]);
    assert_has(field(findings, "detail").concat(), "of measuring for each generation");
    assert_has(
        product.fails(&[&optimize("1", "1")[..], &["--metric", "value"]].concat(), 2, "metric_failed"),
        "`other`",
    );
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 0);
}

//! `vitals`, `evaluation`, and the command that is told of changes and needs.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn assert_figures(reply: &Value, expected: Value) {
    for (path, value) in expected.as_object().unwrap() {
        assert_eq!(reply.pointer(path), Some(value), "at {path} of {reply:#}");
    }
}

fn watch(product: &Product, numbers: Value) {
    product.write("out/n.json", numbers.to_string());
    product.ok(&["add-source", "file", "json_file", "out/n.json"]);
}

fn notifying(script: &str, more: &str) -> Product {
    let files = [CALC, &[("tell.sh", script)]].concat();
    Product::new(&files, &format!("{TESTS}{}[notify]\nrun = 'sh tell.sh'\n{more}", agent(FIX)))
}

#[test]
fn with_no_history_nothing_is_scored() {
    let product = calc(FIX);
    let expected = json!({
        "/state": "stopped", "/needs": [], "/scorecard/total": null, "/last_24h/accepted": 0,
        "/last_24h/per_change": { "calls": null, "tokens": null, "usd": null },
        "/last_30d/evolution/score": null, "/last_30d/evolution/confidence": 0.0,
    });
    assert_figures(&product.json(&["vitals"]), expected);
    assert_has(product.ok(&["vitals"]).stdout, "withheld");
}

#[test]
fn figures_follow_the_work_leave_their_windows_and_cost_no_call() {
    let model = Model::start(|number, _| match number {
        1 => Answer::edit("calc.sh", "    echo $(($1 * 2))", "    echo $(($1 * 3))"),
        _ => Answer::fix(),
    });
    let prices = "price_input = 1000\nprice_cached = 100\nprice_output = 8100\n";
    let mut product = Product::new(CALC, &format!("{TESTS}{}{prices}", model.settings("model")));
    product.ok(DELIVER);
    let expected = json!({
        "/goals": { "met": 1 }, "/needs/0/kind": "review", "/scorecard/total": null,
        "/last_24h/runs": { "accepted": 1, "rejected": 1, "no_effect": 0, "failed": 0, "interrupted": 0 },
        "/last_24h/proven": 1, "/last_24h/goals_met": 1, "/last_24h/calls": 2, "/last_24h/usd": 2.0,
        "/last_24h/per_change": { "calls": 2.0, "tokens": 2200.0, "usd": 2.0 },
        "/last_24h/evolution/score": 0.75, "/last_24h/evolution/confidence": 0.2, "/sinks/0/count": 1,
    });
    assert_figures(&product.json(&["vitals"]), expected);

    watch(&product, json!({ "n": 12 }));
    product.ok(&["add-metric", "n", "--source", "file", "--path", "n", "--direction", "max", "--target", "10"]);
    assert_has(product.json(&["vitals"])["scorecard"]["withheld"].to_string(), "fewer than 10");
    product.ok(&["evaluation", "set-minimum", "2"]);
    assert_figures(&product.json(&["vitals"]), json!({ "/scorecard/total": 0.875, "/scorecard/withheld": null }));
    product.ok(&["change", "revert", "c1"]);
    assert_figures(&product.json(&["vitals"]), json!({ "/last_24h/undone": 1, "/scorecard/total": 0.625 }));

    for (hours, month) in [(25, 2), (31 * 24, 0)] {
        product.env.insert("FAILPOINTS".into(), format!("clock-ahead=return({hours})").into());
        let expected = json!({
            "/last_24h/calls": 0, "/last_24h/accepted": 0, "/last_30d/calls": month, "/last_30d/accepted": month / 2,
            "/metrics/0/stale": true, "/scorecard/total": null,
        });
        assert_figures(&product.json(&["vitals"]), expected);
    }
    for command in ["vitals", "vitals --prometheus", "evaluation show", "metric list", "report export"] {
        product.ok(&command.split(' ').collect::<Vec<_>>());
    }
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_search_shows_its_progress_and_an_unknown_cost_is_null() {
    let product = measured(CLIMB, READ);
    product.ok(&optimize("2", "2"));
    let best: f64 = product.accepted("value.txt").trim().parse().unwrap();
    let expected = json!({
        "/progress/0/from": 100.0, "/progress/0/to": best, "/progress/0/changes": 2, "/last_24h/gains": 2,
        "/last_24h/usd": null, "/last_24h/tokens": null, "/last_30d/usd": null,
        "/last_24h/per_change": { "calls": 2.0, "tokens": null, "usd": null },
    });
    assert_figures(&product.json(&["vitals"]), expected);
    assert!(!product.ok(&["vitals", "--prometheus"]).stdout.contains("cost_usd"));
    let expected = json!({ "/runs": 4, "/lineage/1/size": 2, "/points/3/value": best, "/points/2/status": "rejected" });
    assert_figures(&product.json(&["goal", "history", "g1"]), expected);
}

#[test]
fn what_blocks_work_comes_first() {
    let product = calc(FIX);
    product.ok(DELIVER);
    product.fails(&["deliver", "Fail", "--gate", "false", "--max-turns", "1"], 1, "goal_not_met");
    product.write("ascender.toml", product.read("ascender.toml") + "[budget]\ndaily_calls = 7\n");
    let vitals = product.json(&["vitals"]);
    let needs = vitals["needs"].as_array().unwrap();
    assert_eq!(
        [field(needs, "kind"), field(needs, "blocks")],
        [["guidance", "review", "settings"], ["true", "false", "false"]]
    );
    assert_eq!(vitals["last_24h"]["goals_missed"], 1);
}

#[test]
fn a_vital_is_a_ratio_beside_its_earlier_value() {
    let mut product = calc(FIX);
    watch(&product, json!({ "done": 30, "begun": 120 }));
    for name in ["done", "begun"] {
        product.ok(&["add-metric", name, "--source", "file", "--path", name]);
    }
    product.fails(&["add-vital", "rate", "--numerator", "nothing"], 2, "not_found");
    let added = product.json(&["add-vital", "rate", "--numerator", "done", "--denominator", "begun", "--window", "1d"]);
    assert_figures(&added, json!({ "/vitals/0/value": 0.25, "/vitals/0/before": null }));
    product.env.insert("FAILPOINTS".into(), "clock-ahead=return(25)".into());
    for (numbers, value, missing) in [
        (json!({ "done": 60, "begun": 120 }), json!(0.5), json!(null)),
        (json!({ "done": 60, "begun": 0 }), json!(null), json!("`begun` is 0")),
        (json!({ "begun": 120 }), json!(null), json!("there is nothing at `done`")),
    ] {
        watch(&product, numbers);
        let expected = json!({ "/vitals/0/value": value, "/vitals/0/missing": missing, "/vitals/0/before": 0.25 });
        assert_figures(&product.json(&["vitals"]), expected);
    }
    product.ok(&["vital", "remove", "rate"]);
    assert_eq!(product.json(&["vital", "list"])["vitals"], json!([]));
}

#[test]
fn each_change_to_the_evaluation_is_a_version() {
    let product = calc(FIX);
    let set = |component, weight| product.json(&["evaluation", "set-weight", component, weight])["version"].take();
    let versions =
        [set("acceptance", "0"), set("acceptance", "0"), set("call_yield", "0"), set("goal_completion", "0")];
    assert_eq!(versions, [2, 2, 3, 4]);
    for refused in [["regression_safety", "0"], ["acceptance", "1.5"], ["acceptance", "NaN"], ["luck", "1"]] {
        product.fails(&[&["evaluation", "set-weight"], &refused[..]].concat(), 2, "usage");
    }
    product.fails(&["evaluation", "set-minimum", "0"], 2, "usage");
    let expected = json!({ "/version": 5, "/minimum": 4, "/history/3/before": 10.0, "/last_24h/version": 5 });
    assert_figures(&product.json(&["evaluation", "set-minimum", "4"]), expected);
}

#[test]
fn the_command_hears_of_each_change_and_need_once_and_as_text() {
    let script = "mkdir -p out; cat >> out/told; echo >> out/told\nprintf '%s\\n' \"$ASCENDER_EVENT $ASCENDER_MESSAGE\" >> out/said\n\
        git rev-parse ascender/accepted > out/tip";
    let product = notifying(script, "");
    product.ok(&["deliver", "Add $(touch out/ran) `touch out/ran`", "--gate", ADDS]);
    assert_has(product.read("out/said"), "change_accepted c1 is accepted: Add $(touch out/ran) `touch out/ran`");
    assert_eq!(product.read("out/tip"), product.git(&["rev-parse", ACCEPTED]));
    product.ok(&["policy", "set", "reserved", "publishing"]);
    product.ok(&["add-goal", "Release it", "--needs", "publishing"]);
    product.cycles(2);
    product.cycles(2);
    let told: Vec<Value> = product.read("out/told").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(field(&told, "event"), ["change_accepted", "decision_needed"]);
    assert_eq!([&told[0]["change"]["id"], &told[1]["need"]["subject"]], ["c1", "g2"]);
    assert!(!product.root.join("out/ran").exists());
}

#[test]
fn a_command_that_fails_or_hangs_is_a_warning_and_leaves_no_process() {
    let sleepers = Sleepers::new();
    for (script, timeout, warning) in [
        (format!("{} &\necho no route >&2; exit 3", sleepers.command()), "1m", "failed (exit status: 3): no route"),
        (format!("{0} &\n{0}", sleepers.command()), "1s", "did not finish within 1s"),
    ] {
        let product = notifying(&script, &format!("timeout = '{timeout}'\n"));
        assert_has(product.ok(DELIVER).stderr, &format!("notify.run {warning}"));
        wait_for("its processes to end", || sleepers.count() == 0);
    }
}

#[test]
fn no_candidate_may_change_the_commands_script() {
    let edit = format!("{FIX}; echo false >> tell.sh");
    for scope in ["", "[scope]\nallow = ['*.sh']\n"] {
        let reason = notifying("true\n", scope).refuses(&[DELIVER, &["--agent", &edit]].concat());
        assert_has(reason, "it changes tell.sh, which `notify.run` runs");
    }
}

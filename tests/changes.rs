//! Taking changes into the checkout, and out again.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Edits a file, removes one, adds one in a new folder, and puts a folder where a file was.
const RESHAPE: &str = "sed -i 's/$1 - $2/$1 + $2/' calc.sh; rm gone was-file; mkdir new was-file; \
    echo made > new/file; chmod +x new/file; ln -s calc.sh was-file/link";

fn reshaped() -> Product {
    let files = [CALC, &[("gone", "old\n"), ("was-file", "old\n")]].concat();
    let product = Product::new(&files, &format!("{TESTS}{}", agent(RESHAPE)));
    product.ok(DELIVER);
    product
}

/// The tree that the checkout holds, stray files and all.
fn checkout(product: &Product) -> String {
    product.sh("export GIT_INDEX_FILE=.git/scratch; rm -f .git/scratch; git add -A; git write-tree")
}

fn tree(product: &Product, revision: &str) -> String {
    product.git(&["rev-parse", &format!("{revision}^{{tree}}")])
}

#[test]
fn a_change_goes_into_the_checkout_and_comes_out_again() {
    let product = reshaped();
    let private = || product.root.join("calc.sh").metadata().unwrap().permissions().mode() & 0o777 == 0o600;
    product.sh("chmod 600 calc.sh");
    product.ok(&["change", "apply"]);
    assert!(checkout(&product) == tree(&product, ACCEPTED) && private());
    assert_eq!(product.git(&["diff", "--cached", "--name-only"]), "", "the index is the user's");
    product.sh("git clean -qfd; git checkout -q .; chmod 600 calc.sh");
    product.ok(&["change", "apply"]);
    assert_eq!(checkout(&product), tree(&product, ACCEPTED), "what was thrown away is written again");
    product.ok(&["change", "revert", "c1"]);
    assert!(checkout(&product) == tree(&product, "main") && private());
    assert!(!product.root.join("new").exists());
    assert_eq!(product.list("change", "status"), ["reverted"]);
}

#[test]
fn a_kill_at_every_journal_step_leaves_the_whole_old_checkout_or_the_whole_new_one() {
    for (verb, from, to) in [("apply", "main", ACCEPTED), ("revert", ACCEPTED, "main")] {
        for steps in 0.. {
            let product = reshaped();
            let (old, new) = (tree(&product, from), tree(&product, to));
            (verb == "revert").then(|| product.ok(&["change", "apply"]));
            let fault = format!("journal-step={steps}*off->return");
            let ran = Output::of(product.ascender(&["change", verb, "c1"]).env("FAILPOINTS", fault));
            if ran.status == 0 {
                assert!(steps > 10);
                break;
            }
            ran.expect(137);
            product.ok(&["check"]);
            assert_eq!(checkout(&product), if steps == 0 { old } else { new.clone() }, "{verb} {steps}");
            product.ok(&["change", verb, "c1"]);
            assert_eq!(checkout(&product), new, "{verb} {steps}");
        }
    }
}

#[test]
fn an_edit_made_after_a_crash_is_kept_and_the_rest_rolls_back() {
    for steps in 1..=10 {
        let product = reshaped();
        let fault = format!("journal-step={steps}*off->return");
        Output::of(product.ascender(&["change", "apply"]).env("FAILPOINTS", fault)).expect(137);
        product.write("calc.sh", "mine\n");
        assert_has(product.ok(&["check"]).stderr, "undid a change");
        assert_eq!(product.git(&["status", "--porcelain"]), " M calc.sh\n", "{steps}");
        assert_eq!(product.read("calc.sh"), "mine\n");
    }
}

#[test]
fn a_newer_edit_is_never_overwritten() {
    let product = reshaped();
    product.write("new/file", "mine\n");
    assert_has(product.fails(&["change", "apply"], 1, "newer_edit"), "new/file");
    assert_eq!(product.git(&["status", "--porcelain"]), "?? new/\n");
    assert_eq!(product.list("goal", "status"), ["open"]);

    let product = reshaped();
    product.ok(&["change", "apply"]);
    product.write("calc.sh", "mine\n");
    let before = checkout(&product);
    assert_has(product.fails(&["change", "revert", "c1"], 1, "newer_edit"), "calc.sh");
    assert_eq!(checkout(&product), before);
}

#[test]
fn a_link_in_the_checkout_is_not_followed() {
    let product = reshaped();
    product.sh("mkdir ../outside; ln -s ../outside new");
    product.fails(&["change", "apply"], 1, "newer_edit");
    assert_eq!(product.sh("ls ../outside"), "");
}

#[test]
fn revert_drops_an_unmerged_change_and_keeps_the_later_ones() {
    for running in [false, true] {
        let product = calc(MAKES);
        for name in ["a", "b"] {
            want_file(&product, name, &[]);
        }
        product.cycles(2);
        let _owner = running.then(|| (product.start_owner(), product.wait_until("dormant")));
        product.ok(&["change", "revert", "c1"]);
        wait_for("the replay", || product.git(&["log", "--format=%s", ACCEPTED]) == "Make the file b\nWork\n");
        assert_eq!(product.list("change", "status"), ["reverted", "accepted"]);
        assert_eq!(product.list("goal", "status"), ["cancelled", "met"], "it would only be made again");
    }
}

#[test]
fn revert_takes_a_merged_change_out_of_the_checkout() {
    let product = calc(FIX);
    product.ok(DELIVER);
    product.git(&["merge", "-q", ACCEPTED]);
    product.ok(&["change", "revert", "c1"]);
    assert_eq!(checkout(&product), tree(&product, "main^"));
}

#[test]
fn in_checkout_mode_each_change_is_written_as_it_is_accepted() {
    let product = calc(MAKES);
    product.ok(&["policy", "set", "promotion", "checkout"]);
    for name in ["a", "b", "c"] {
        want_file(&product, name, &[]);
    }
    product.write("b", "mine\n");
    product.cycles(4);
    assert_eq!((product.git(&["status", "--porcelain"]), product.read("b")), ("?? a\n?? b\n".into(), "mine\n".into()));
    assert_eq!(product.list("change", "status"), ["accepted"; 3], "a change that meets an edit waits");
    product.sh("rm b");
    product.commit();
    product.cycles(1);
    assert_eq!(checkout(&product), tree(&product, ACCEPTED));
    assert_eq!(product.list("change", "status"), ["merged", "accepted", "accepted"]);
}

#[test]
fn an_applied_change_is_the_users_to_edit() {
    let product = calc(MAKES);
    for name in ["a", "b"] {
        want_file(&product, name, &[]);
        product.cycles(1);
        product.ok(&["change", "apply"]);
        product.write(name, "mine\n");
    }
    assert_eq!((product.read("a"), product.list("change", "status")), ("mine\n".into(), vec!["accepted".into(); 2]));
}

#[test]
fn a_revert_in_mid_generation_says_so_and_a_merge_meanwhile_can_be_undone() {
    let sleepers = Sleepers::new();
    let product = calc(&format!("[ $ASCENDER_RUN_ID = r1 ] || {}; {MAKES}", sleepers.command()));
    want_file(&product, "a", &[]);
    want_file(&product, "b", &[]);
    let owner = product.start_owner();
    wait_for("the second goal", || sleepers.count() == 1);
    assert_has(product.ok(&["change", "revert", "c1"]).stdout, "Do not merge");
    product.git(&["merge", "-q", ACCEPTED]);
    owner.interrupt();
    product.ok(&["change", "revert", "c1"]);
    assert_eq!(product.git(&["status", "--porcelain"]), " D a\n");
}

#[test]
fn a_change_may_grow_the_product_only_so_far() {
    for (limit, why) in [("growth_lines = 5", "limits.growth_lines"), ("growth_files = 1", "limits.growth_files")] {
        let settings = format!("{TESTS}[limits]\n{limit}\n{}", agent(&format!("{FIX}; seq 3 > a; seq 3 > b")));
        assert_has(Product::new(CALC, &settings).refuses(DELIVER), why);
    }
}

#[test]
fn an_explanation_comes_from_the_record_before_any_call() {
    let model =
        Model::start(|_, _| Answer::json(serde_json::json!({ "verdict": "pass", "summary": "It swaps a sign" })));
    let explainer = format!("{}capabilities = ['evaluation']\n", model.settings("model"));
    for (script, account, calls) in [("echo I fixed the sign", "I fixed the sign", 0), ("true", "It swaps a sign", 1)] {
        let product = Product::new(CALC, &format!("{TESTS}{explainer}{}", agent(&format!("{FIX}; {script}"))));
        product.ok(DELIVER);
        for _ in 0..2 {
            let explanation = product.json(&["change", "explain", "c1", "--ask"]);
            assert_has(explanation["account"].to_string(), account);
            assert_has(explanation["diff"].to_string(), "$1 + $2");
        }
        assert_eq!(model.requests().len(), calls);
    }
}

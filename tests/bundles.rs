//! `run export` and `submission`: a change on its way from one clone to another.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::*;

const ACCEPT: &[&str] = &["submission", "accept", "u1"];

fn export(product: &Product) -> String {
    let folder = product.root.with_file_name("a bundle").to_str().unwrap().to_owned();
    product.ok(&["run", "export", "r1", "--output", &folder]);
    folder
}

fn fixed() -> (Product, String) {
    let sender = calc(FIX);
    sender.ok(DELIVER);
    let bundle = export(&sender);
    (sender, bundle)
}

/// On another machine, with no executor, and with `files` committed on top.
fn clone_of(sender: &Product, settings: &str, files: &[(&str, &str)]) -> Product {
    let clone = Product::bare();
    clone.git(&["clone", "-q", sender.root.to_str().unwrap(), "."]);
    files.iter().chain(&[("ascender.toml", settings)]).for_each(|(path, text)| clone.write(path, text));
    clone.commit();
    clone.ok(&["init"]);
    clone
}

fn files(folder: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(|it| it.unwrap().into_path());
    all.filter(|path| path.is_file()).collect()
}

/// Its files, and whatever they hold in base64.
fn all_text(folder: &str) -> String {
    let text: String = files(folder).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let decoded = text.split('"').filter_map(|part| BASE64_STANDARD.decode(part).ok());
    decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect::<String>() + &text
}

#[track_caller]
fn assert_holds_none(folder: &str, parts: &[&str]) {
    let text = all_text(folder);
    parts.iter().for_each(|part| assert!(!text.contains(part), "{part:?} is in:\n{text}"));
}

#[test]
fn a_change_is_exported_verified_submitted_and_accepted_in_another_clone() {
    let (sender, bundle) = fixed();
    let found = Product::bare().json(&["submission", "verify", &bundle]);
    assert_eq!((&found["intact"], &found["statement"]["outcome"]), (&json!(true), &json!("success")));
    assert_has(sender.fails(&["run", "export", "r1", "--output", &bundle], 2, "usage"), "not an empty folder");

    let newer = format!("{}# Newer work\n", CALC[0].1);
    let clone = clone_of(&sender, TESTS, &[("calc.sh", &newer)]);
    for _ in 0..2 {
        assert_eq!(clone.json(&["submission", "submit", &bundle])["status"], "pending_review");
    }
    assert_eq!(clone.list("submission", "id"), ["u1"]);
    assert!(["goal", "run", "change"].iter().all(|noun| clone.list(noun, "id").is_empty()));
    assert_eq!(clone.git(&["branch", "--list", ACCEPTED]), "");
    let shown = clone.ok(&["submission", "show", "u1"]).stdout;
    ["+    echo $(($1 + $2))", ADDS, "the signer is unknown"].iter().for_each(|part| assert_has(&shown, part));

    for _ in 0..2 {
        assert_eq!(clone.json(ACCEPT)["status"], "accepted");
        assert_eq!(clone.json(&["submission", "submit", &bundle])["id"], "u1");
    }
    assert_eq!(clone.accepted("calc.sh"), newer.replace("$1 - $2", "$1 + $2"));
    assert_eq!((clone.list("change", "id"), clone.read("calc.sh")), (vec!["c1".into()], newer));
    clone.ok(&["run", "replay", "r1"]);
    clone.ok(&["verify"]);
}

#[test]
fn the_other_clone_judges_by_its_own_rules() {
    let (sender, bundle) = fixed();
    let (protected, moved_on) = (format!("{TESTS}[scope]\nprotect = ['calc.sh']\n"), CALC[0].1.replace(" - ", " / "));
    for (settings, files, why) in [
        (TESTS, &[("tests/cases.sh", "check subtracts 1 add 3 2\n")][..], "subtracts"),
        (&protected, &[], "calc.sh"),
        (TESTS, &[("calc.sh", &*moved_on)], "conflicts with what has changed in calc.sh"),
    ] {
        let clone = clone_of(&sender, settings, files);
        clone.ok(&["submission", "submit", &bundle]);
        assert_has(clone.refuses(ACCEPT), why);
        assert_eq!(clone.list("submission", "status"), ["rejected"]);
        assert!(
            !clone.list("goal", "status").contains(&"open".into()),
            "a stranger's goal is not left to be worked on"
        );
    }
}

#[test]
fn a_bundle_that_edits_a_test_is_not_accepted() {
    let sender = calc(&format!("{FIX}; echo 'check doubles 2 double 1' > tests/cases.sh"));
    sender.fails(DELIVER, 3, "needs_approval");
    let clone = clone_of(&sender, TESTS, &[]);
    clone.ok(&["submission", "submit", &export(&sender)]);
    assert_has(clone.refuses(ACCEPT), "tests/cases.sh");
}

#[test]
fn a_rejected_bundle_can_be_submitted_again_and_judged_otherwise() {
    let (sender, bundle) = fixed();
    let (clone, submit) = (clone_of(&sender, TESTS, &[]), ["submission", "submit", &bundle]);
    clone.ok(&submit);
    assert_eq!(clone.json(&["submission", "reject", "u1", "Not now"])["reason"], "Not now");
    assert_has(clone.fails(ACCEPT, 1, "goal_not_met"), "Not now");
    clone.ok(&submit);
    clone.refuses(&["submission", "accept", "u2", "--gate", "false"]);
    clone.ok(&submit);
    clone.ok(ADD_GOAL);
    let goal = clone.list("goal", "id").pop().unwrap();
    clone.ok(&["submission", "accept", "u3", "--goal", &goal]);
    assert_eq!(clone.list("submission", "status"), ["rejected", "rejected", "accepted"]);
    assert_eq!(clone.list("goal", "status").pop().unwrap(), "met");
}

#[test]
fn a_held_bundle_stays_under_the_goal_that_it_was_put_to() {
    let (sender, bundle) = fixed();
    let clone = clone_of(&sender, TESTS, &[]);
    clone.ok(&["submission", "submit", &bundle]);
    clone.ok(&["add-goal", "Mend it", "--gate", ADDS, "--role", "fidelity"]);
    clone.fails(&[ACCEPT, &["--goal", "g1"]].concat(), 3, "unreviewed");
    clone.fails(ACCEPT, 3, "unreviewed");
    assert_eq!((clone.list("submission", "status"), clone.list("change", "id")), (vec!["held".into()], vec![]));
}

#[test]
fn a_bundle_that_cannot_be_judged_yet_leaves_no_goal_open_and_is_judged_later() {
    let (sender, bundle) = fixed();
    let clone = clone_of(&sender, "[[gate]]\nrun = 'false'\n", &[]);
    clone.ok(&["submission", "submit", &bundle]);
    clone.fails(ACCEPT, 2, "gate_red");
    assert_eq!(clone.list("submission", "status"), ["held"]);
    assert!(!clone.list("goal", "status").contains(&"open".into()));
    clone.configure(TESTS);
    clone.ok(ACCEPT);
    assert_has(clone.json(&["run", "show", "r1"])["caveats"].to_string(), "came with the submission");
}

#[test]
fn a_claimed_gain_is_measured_by_the_other_clone() {
    let sender = measured("echo 150 > value.txt", READ);
    sender.ok(&optimize("1", "1"));
    let bundle = export(&sender);
    for (ours, status) in [(String::new(), 0), (metric("value", "echo $((1000 - $(cat value.txt)))", ""), 1)] {
        let clone = clone_of(&sender, &format!("gate = []\n{ours}"), &[]);
        clone.ok(&["submission", "submit", &bundle]);
        clone.run(ACCEPT).expect(status);
        assert_eq!(clone.json(&["run", "show", "r1"])["confirmation"]["candidate"] == 150.0, status == 0);
    }
}

#[test]
fn any_altered_added_or_removed_byte_or_file_is_noticed() {
    let ((sender, bundle), anywhere) = (fixed(), Product::bare());
    let is_noticed = || _ = anywhere.fails(&["submission", "verify", &bundle], 1, "bundle_altered");
    let aside = anywhere.root.join("aside");
    for (seed, file) in files(&bundle).into_iter().enumerate() {
        let bytes = fs::read(&file).unwrap();
        for round in 0..8_usize {
            let (mut flipped, at) = (bytes.clone(), (seed * 8 + round).wrapping_mul(2_654_435_761) % bytes.len());
            flipped[at] ^= 1 << round;
            fs::write(&file, flipped).map(|()| is_noticed()).unwrap();
        }
        for resized in [&bytes[..bytes.len() - 1], &[&bytes[..], b"\n"].concat(), &[b" ", &bytes[..]].concat()] {
            fs::write(&file, resized).map(|()| is_noticed()).unwrap();
        }
        fs::write(&aside, &bytes).and_then(|()| fs::remove_file(&file)).map(|()| is_noticed()).unwrap();
        std::os::unix::fs::symlink(&aside, &file).map(|()| is_noticed()).unwrap();
        fs::rename(&aside, &file).unwrap();
    }
    for (make, undo) in [
        ("touch .extra", "rm .extra"),
        ("mkdir artifacts/more", "rmdir artifacts/more"),
        ("ln -s nowhere link", "rm link"),
        ("mv artifacts ../moved; ln -s ../moved artifacts", "rm artifacts; mv ../moved artifacts"),
        ("mv manifest.json ..; mkfifo manifest.json", "mv ../manifest.json ."),
    ] {
        anywhere.sh(&format!("cd '{bundle}'; {make}"));
        is_noticed();
        sender.fails(&["submission", "submit", &bundle], 1, "bundle_altered");
        anywhere.sh(&format!("cd '{bundle}'; {undo}"));
    }
    anywhere.ok(&["submission", "verify", &bundle]);
    anywhere.fails(&["submission", "verify", "."], 2, "not_found");
    assert_eq!(sender.list("submission", "id"), [""; 0]);
}

#[test]
fn trust_is_answered_apart_from_integrity() {
    let ((sender, bundle), anywhere) = (fixed(), Product::bare());
    let key = |product: &Product| product.json(&["submission", "key"])["key"].as_str().unwrap().to_owned();
    let verify = |product: &Product, more: &[&str], status| {
        let found = product.run(&[&["--json", "submission", "verify", &bundle], more].concat()).expect(status).json();
        assert_eq!((&found["intact"], &found["signer"]), (&json!(true), &json!(key(&sender))));
        found["trust"].clone()
    };
    let clone = clone_of(&sender, &format!("{TESTS}[submission]\nsigners = ['{}']\n", key(&sender)), &[]);
    assert_eq!([&sender, &clone, &anywhere].map(|it| verify(it, &[], 0)), ["own", "trusted", "unknown"]);
    assert_eq!(verify(&anywhere, &["--signer", &key(&sender).to_uppercase()], 0), "trusted");
    assert_eq!(verify(&anywhere, &["--signer", &key(&clone)], 1), "unknown");
    anywhere.fails(&["submission", "verify", &bundle, "--signer", &key(&sender)[..8]], 2, "usage");
    anywhere.user_settings(&format!("[submission]\nsigners = ['{}']\n", key(&sender)));
    assert_eq!(verify(&anywhere, &[], 0), "trusted");

    let submitted = clone.json(&["submission", "submit", &bundle]);
    assert_eq!((&submitted["trust"], &submitted["status"]), (&json!("trusted"), &json!("pending_review")));
    fs::write(clone.state().join("ledger.db"), "damaged").unwrap();
    assert_eq!(verify(&clone, &[], 0), "unknown");
}

#[test]
fn a_bundle_holds_no_private_path_and_nothing_hidden() {
    let hidden = "[scope]\nhidden = ['answers']\n[[gate]]\nrun = 'cat answers; ! grep plover answers'\nhidden = true\n";
    let product = Product::new(&[CALC, &[("answers", "xyzzy-42\n")]].concat(), "");
    let places = [&product.home, &product.root, &product.state()].map(|it| it.to_str().unwrap().to_owned());
    let (base, told) = (Path::new(&places[0]).parent().unwrap(), places.join(" and "));
    let settings = format!("[[gate]]\nname = 'loud'\nrun = 'echo {told}'\n{hidden}");
    product.user_settings(&format!("{settings}{}", echoing(&format!("echo {told}; cat answers; {FIX}"))));
    product.configure("");
    product.ok(&["deliver", &format!("Mend {told}"), "--gate", ADDS, "--gate", &format!("echo {told}")]);
    let bundle = export(&product);
    assert_holds_none(&bundle, &["xyzzy", "plover", base.to_str().unwrap()]);
    assert_has(all_text(&bundle), "$HOME and $REPOSITORY and $GIT/ascender");
    let found = product.json(&["submission", "verify", &bundle]);
    assert_has(found["artifacts"].to_string(), r#""events.log","gate-1.log""#);
    assert_eq!(field(found["statement"]["goal"]["gates"].as_array().unwrap(), "run"), [ADDS]);
    assert_has(found["statement"]["withheld"].to_string(), "a gate of the goal's");
}

#[test]
fn a_hidden_gate_that_fails_is_not_named_and_a_file_hidden_later_stays_here() {
    let settings =
        "[scope]\nhidden = ['answers']\n[[gate]]\nrun = 'grep -v plover calc.sh | grep -q -- -'\nhidden = true\n";
    let files = [CALC, &[("answers", "42\n"), ("notes", "xyzzy\n")]].concat();
    let product = Product::new(&files, &format!("{settings}{}", agent(&format!("cat notes; {FIX}"))));
    assert_has(product.refuses(DELIVER), "plover");
    let bundle = export(&product);
    assert_holds_none(&bundle, &["plover"]);
    assert_has(all_text(&bundle), "xyzzy");

    fs::remove_dir_all(bundle).unwrap();
    product.configure(&settings.replace("'answers'", "'answers', 'notes'"));
    assert_holds_none(&export(&product), &["plover", "xyzzy"]);
}

#[test]
fn a_score_and_a_held_out_metric_stay_here() {
    let scored = metric("value", READ, "exact = true\nscore = 'grep -v plover'");
    let held_out = metric("unseen", "echo $(($(cat value.txt) + 7700000))", "exact = true\nheld_out = true");
    let sender = contest(&format!("{}{scored}{held_out}", agent("echo 150 > value.txt")));
    sender.ok(&optimize("1", "1"));
    assert_has(sender.json(&["run", "show", "r1"]).to_string(), "7700150");
    let bundle = export(&sender);
    assert_holds_none(&bundle, &["plover", "7700100", "7700150"]);
    let clone = clone_of(&sender, "gate = []\n", &[]);
    assert_has(clone.fails(&["submission", "submit", &bundle], 2, "usage"), "add a [[metric]]");
}

#[test]
fn a_bundle_holds_no_secret_even_in_disguise() {
    let grants = "[sandbox]\nenv = ['TEST_KEY']\ncarry = ['.env']\n[fleet]\nshare_output = true\n";
    let leak = "echo $TEST_KEY; echo $TEST_KEY | tr a-z A-Z; cat .env";
    let make = |script: &str| {
        let product = Product::new(CALC, &format!("[[gate]]\nname = 'loud'\nrun = '{leak}'\n{}", agent(script)));
        product.user_settings(grants);
        product.write(".env", "MODE=production\nDATABASE=plover-7731\n");
        product.ok(DELIVER);
        product
    };
    let product = make(&format!("{leak}; {FIX}; echo '# In production too' >> calc.sh"));
    let bundle = export(&product);
    assert_holds_none(&bundle, &[KEY, &KEY.to_uppercase(), "plover"]);
    let found: Value = product.json(&["submission", "verify", &bundle]);
    assert_has(found["statement"]["withheld"].to_string(), "events.log");

    let product = make(&format!("{FIX}; cut -d= -f2 .env > notes"));
    assert_has(product.fails(&["run", "export", "r1", "--output", "../bundle"], 3, "reserved"), "notes");
    assert!(!product.root.join("../bundle").exists());
}

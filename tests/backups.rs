//! `backup`, `restore` and `service`. No test talks to a systemd.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// On a machine of its own.
fn clone_of(source: &Path) -> Product {
    let clone = Product::bare();
    clone.git(&["clone", "-q", "--no-local", "--single-branch", text(source), "."]);
    clone
}

fn backup(product: &Product) -> PathBuf {
    product.json(&["backup", "../safe place/one"])["folder"].as_str().unwrap().into()
}

#[test]
fn a_backup_of_a_busy_owner_goes_on_elsewhere() {
    let product = Product::new(CALC, &format!("{NO_CAPS}{TESTS}{}", agent(MAKES)));
    want_file(&product, "first", &[]);
    let owner = product.start_owner();
    wait_for("a change", || product.list("change", "id").len() == 1);
    let (acknowledged, is_done) = (Mutex::new(vec!["first".to_owned()]), AtomicBool::new(false));
    let (before, folder) = std::thread::scope(|scope| {
        scope.spawn(|| {
            for name in (0..12).map(|n| format!("file{n}")).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                want_file(&product, &name, &[]);
                acknowledged.lock().unwrap().push(name);
            }
        });
        wait_for("inputs", || acknowledged.lock().unwrap().len() > 3);
        let before = acknowledged.lock().unwrap().clone();
        let folder = backup(&product);
        is_done.store(true, Ordering::Relaxed);
        (before, folder)
    });
    assert_eq!(owner.interrupt(), Some(130));

    let clone = clone_of(&product.root);
    clone.ok(&["restore", text(&folder)]);
    assert!(clone.json(&["verify"])["commits"].as_u64() >= Some(1));
    assert_eq!(clone.accepted("first"), "");
    let calls = clone.json(&["budget", "show"])["calls_24h"].as_u64().unwrap();
    assert!(calls >= 1 && calls as usize >= clone.list("change", "id").len());

    want_file(&clone, "later", &[]);
    let _owner = clone.start_owner();
    wait_for("every goal", || clone.list("goal", "status").iter().all(|status| status == "met"));
    clone.wait_until("dormant");
    let goals = clone.list("goal", "text");
    for name in before.iter().map(String::as_str).chain(["later"]) {
        assert_eq!(goals.iter().filter(|goal| **goal == format!("Make the file {name}")).count(), 1, "{name}");
        assert_eq!(clone.accepted(name), "");
    }
    clone.ok(&["verify"]);
}

#[test]
fn a_read_only_backup_is_enough_with_no_other_clone() {
    let product = calc(FIX);
    product.ok(DELIVER);
    let key = product.json(&["submission", "key"]);
    let folder = backup(&product);
    assert_eq!(product.sh("find '../safe place/one' -maxdepth 0 -perm 700").lines().count(), 1);
    product.sh("chmod -R a-w '../safe place'");
    let listing = || product.sh("find '../safe place' -printf '%p %s %T@\\n'");
    let (before, clone) = (listing(), clone_of(&folder.join("product.bundle")));
    clone.ok(&["restore", text(&folder)]);
    assert_eq!(listing(), before);
    for command in [&["budget", "show"][..], &["change", "list"], &["run", "show", "r1"], &["verify"]] {
        assert_eq!(clone.json(command), product.json(command));
    }
    assert_eq!(clone.json(&["submission", "key"]), key);
    clone.ok(&["change", "apply"]);
    clone.sh(ADDS);
}

#[test]
fn a_damaged_or_partial_backup_is_refused_and_leaves_no_state() {
    let product = calc(FIX);
    product.ok(DELIVER);
    // An input that nobody has taken yet.
    let waiting = r#"{"type": "add_context", "text": "Keep it short", "source": null, "goal": null}"#;
    product.write(".git/ascender/inbox/1-waiting.json", waiting);
    let (folder, clone) = (backup(&product), clone_of(&product.root));
    let files = ["ledger.db", "artifacts.db", "head", "secrets/keys", "inbox/1-waiting.json", "../product.bundle"];
    for file in files.map(|name| folder.join("state").join(name)) {
        let whole = fs::read(&file).unwrap();
        fs::write(&file, &whole[..whole.len() / 2]).unwrap();
        assert_has(clone.fails(&["restore", text(&folder)], 4, "ledger_damaged"), "is damaged");
        fs::remove_file(&file).unwrap();
        assert_has(clone.fails(&["restore", text(&folder)], 4, "ledger_damaged"), "is missing");
        fs::write(&file, whole).unwrap();
    }
    clone.fails(&["restore", text(&product.root)], 2, "not_found");
    assert!(!clone.state().exists());

    let stranger = Product::committed(&[("other", "")]);
    assert_has(stranger.fails(&["restore", text(&folder)], 2, "usage"), "another repository");
    assert_eq!(stranger.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main\n");

    clone.ok(&["restore", text(&folder)]);
    assert_eq!(fs::read_to_string(clone.state().join("inbox/1-waiting.json")).unwrap(), waiting);
}

#[test]
fn nothing_is_overwritten() {
    Product::committed(CALC).fails(&["backup", "../none"], 2, "not_found");
    let product = Product::new(CALC, &format!("{TESTS}{}", agent(MAKES)));
    let deliver = |name: &str| product.ok(&["deliver", &format!("Make the file {name}")]);
    deliver("one");
    let folder = backup(&product);
    product.sh("ln -s \"$PWD\" ../link");
    for place in [text(&folder), "calc.sh", "new/inner", ".git/copy", "../link/copy"] {
        product.fails(&["backup", place], 2, "usage");
    }
    assert_eq!(product.sh("git status --porcelain; find . -name new -o -name copy"), "");

    deliver("two");
    let later = product.git(&["rev-parse", ACCEPTED]);
    assert_has(product.fails(&["restore", text(&folder)], 2, "usage"), "has a state already");
    assert_eq!(product.list("change", "id"), ["c1", "c2"]);

    product.sh("mv .git/ascender ../aside");
    product.ok(&["restore", text(&folder)]);
    deliver("three");
    assert_eq!([product.accepted("one"), product.accepted("three")], ["", ""]);
    assert_ne!(product.git(&["for-each-ref", "--contains", later.trim(), "refs/ascender/"]), "");
}

/// With all that a unit file gives a meaning to in its path and its PATH.
fn oddly_placed() -> Product {
    let mut product = calc(FIX);
    let odd = product.root.with_file_name(r#"a "b" 5% $HOME\é"#);
    fs::rename(&product.root, &odd).unwrap();
    product.root = odd;
    product.prepend_path(Path::new("/no where/$x%h"));
    product
}

#[test]
fn a_unit_quotes_what_systemd_would_read_otherwise() {
    let mut product = oddly_placed();
    for options in [&["--jobs", "0"][..], &["--loud"], &["--help"], &["; reboot"]] {
        assert_has(product.fails(&[&["service", "install", "--"], options].concat(), 2, "usage"), "help autonomous");
    }
    product.fails(&["service", "uninstall"], 2, "not_found");
    let service = product.json(&["service", "install", "--", "--interval", "60"]);
    let file = Path::new(service["file"].as_str().unwrap());
    assert_eq!(file.parent().unwrap(), product.home.join(".config/systemd/user"));
    let unit = fs::read_to_string(file).unwrap();
    assert_has(&unit, r#"/a \"b\" 5%% $$HOME\\é" "autonomous" "--interval" "60""#);
    assert_has(&unit, "Environment=\"PATH=/no where/$x%%h:");
    assert!(!unit.contains(KEY));

    product.env.insert("CARGO_HOME".into(), "/a\nExecStartPre=/b".into());
    product.fails(&["service", "install"], 2, "usage");
    assert_eq!(fs::read_to_string(file).unwrap(), unit);

    product.sh("cd ~/.config/systemd/user; mkdir default.target.wants; ln -s \"$PWD\"/*.service default.target.wants");
    assert_eq!(product.json(&["service", "uninstall"])["installed"], false);
    assert_eq!(product.sh("find ~/.config -name '*.service'"), "");
}

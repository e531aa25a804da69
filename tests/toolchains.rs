//! Real test runners and build caches.

use crate::support::*;

fn refused_then_delivered(product: &Product, gate: &str, wrong: &str, right: &str) -> String {
    let script = format!("if [ $ASCENDER_TURN = 1 ]; then {wrong}; else {right}; fi");
    product.ok(&["deliver", "Fix add", "--gate", gate, "--agent", &script, "--max-turns", "2"]);
    assert_eq!(product.list("run", "status"), ["rejected", "accepted"]);
    product.list("run", "reason").remove(0)
}

const CRATE: &[(&str, &str)] = &[
    (
        "Cargo.toml",
        "[package]\nname = 'calc'\nedition = '2021'\n[lib]\ndoctest = false\n[dependencies]\nslow = { path = 'slow' }\n",
    ),
    ("slow/Cargo.toml", "[package]\nname = 'slow'\nedition = '2021'\n"),
    ("slow/src/lib.rs", ""),
    (
        "src/lib.rs",
        "pub fn add(a: i32, b: i32) -> i32 { a - b }\npub fn double(a: i32) -> i32 { a * 2 }\n\
         #[test]\nfn adds() { assert_eq!(add(2, 3), 5); }\n#[test]\nfn doubles() { assert_eq!(double(4), 8); }\n",
    ),
];

#[test]
fn cargo_builds_each_candidate_from_its_parents_build() {
    in_each_tier(
        || Product::committed(CRATE).with_rust(),
        |product| {
            let fix = "sed -i 's/a - b/a + b/' src/lib.rs";
            let reason = refused_then_delivered(
                product,
                "cargo test",
                &format!("{fix}; sed -i 's/a \\* 2/a * 3/' src/lib.rs"),
                fix,
            );
            assert_has(reason, "doubles");
            let log = product.json(&["run", "show", "r1"])["failing_output"].to_string();
            assert!(log.contains("Compiling calc") && !log.contains("Compiling slow"), "{log}");
        },
    );
}

#[test]
fn a_test_inside_a_source_file_is_protected() {
    let product = Product::committed(CRATE).with_rust();
    let cheat = [
        "deliver",
        "Fix add",
        "--gate",
        "cargo test",
        "--agent",
        "sed -i 's/3), 5/3), -1/' src/lib.rs",
        "--max-turns",
        "1",
    ];
    product.fails(&cheat, 3, "needs_approval");
    assert_has(&product.list("run", "reason")[0], "adds");
    assert_eq!(product.list("change", "id"), [""; 0]);
}

const PYTHON: &[(&str, &str)] = &[
    ("src/calc.py", "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"),
    (
        "test_calc.py",
        "import unittest\nimport calc\n\n\nclass Calc(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n\n\
         \x20   def test_double(self):\n        self.assertEqual(calc.double(4), 8)\n",
    ),
];

#[test]
#[ignore = "needs python3 with venv"]
fn python_imports_the_candidate_through_an_editable_install_and_fresh_bytecode() {
    let make = || {
        let product = Product::committed(PYTHON).with_tools(&["python3"]);
        // An editable install is a path file that names the checkout.
        product.sh("python3 -m venv --without-pip .venv; echo \"$PWD/src\" > $(echo .venv/lib/*/site-packages)/__editable__.calc.pth");
        product
    };
    in_each_tier(make, |product| {
        let wrong = "echo 'import os; os._exit(0)' >> src/calc.py";
        let reason = refused_then_delivered(
            product,
            ".venv/bin/python -m unittest",
            wrong,
            "sed -i 's/a - b/a + b/' src/calc.py",
        );
        assert_has(reason, "no longer runs");
    });
}

#[test]
#[ignore = "needs make"]
fn make_rebuilds_what_a_candidate_changed() {
    let files = [
        ("Makefile", "test: out/word\n\tgrep -q new out/word\nout/word: word\n\tmkdir -p out; cp word $@\n"),
        ("word", "old\n"),
        (".gitignore", "out\n"),
    ];
    in_each_tier(
        || Product::committed(&files).with_tools(&["make"]),
        |product| {
            refused_then_delivered(
                product,
                "make test",
                "echo bad > word; mkdir -p out; echo new > out/word",
                "echo new > word",
            );
        },
    );
}

#[test]
#[ignore = "needs make"]
fn a_header_that_the_makefile_forgot_is_still_built() {
    let makefile = "test: prog\n\tgrep -q good prog\nprog: p.c\n\tcat p.c p.h > prog\n";
    let product =
        Product::committed(&[("Makefile", makefile), ("p.c", ""), ("p.h", "good\n"), (".gitignore", "prog\n")])
            .with_tools(&["make"]);
    for script in ["echo bad > p.h", "rm p.h"] {
        product.refuses(&["deliver", script, "--agent", script, "--max-turns", "1"]);
    }
}

#[test]
#[ignore = "needs make"]
fn a_timed_command_that_builds_is_not_charged_for_building() {
    let files =
        [("Makefile", "job: job.in\n\tsleep 0.4; cp job.in job\n"), ("job.in", "sleep 0.1\n"), (".gitignore", "job\n")];
    let goal = ["optimize", "Hurry", "--run", "make -s && sh job", "--time", "--agent", "echo true > job.in"];
    Product::committed(&files)
        .with_tools(&["make"])
        .ok(&[&goal[..], &["--candidates", "1", "--generations", "1"]].concat());
}

#[test]
#[ignore = "needs node"]
fn nodes_own_runner_is_compared_test_by_test() {
    let files = [
        ("calc.js", "exports.add = (a, b) => a - b;\nexports.double = (a) => a * 2;\n"),
        (
            "calc.test.js",
            "const test = require('node:test'), assert = require('node:assert'), calc = require('./calc');\n\
             test('adds', () => assert.equal(calc.add(2, 3), 5));\ntest('doubles', () => assert.equal(calc.double(4), 8));\n",
        ),
    ];
    in_each_tier(
        || Product::committed(&files).with_tools(&["node"]),
        |product| {
            let fix = "sed -i 's/a - b/a + b/' calc.js";
            assert_has(
                refused_then_delivered(product, "node --test", &format!("{fix}; sed -i 's/a \\* 2/a/' calc.js"), fix),
                "doubles",
            );
        },
    );
}

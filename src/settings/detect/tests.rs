use std::fs;

use super::*;

const UNITTEST: &str = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n";
const PYTEST: &str = "def test_a(): pass\n";

/// Each gate as `name: command`, then the set-up. `.host/bin` is the PATH, and `.active` an activated environment.
fn found(files: &[(&str, &str)]) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut project = Project::new(root.path());
    project.path = vec![root.path().join(".host/bin")];
    project.virtual_env = Some(root.path().join(".active")).filter(|folder| folder.exists());
    let Detected { gates, setup } = detect_in(&project);
    let gates = gates.iter().map(|gate| format!("{}: {}", gate.name, gate.run));
    gates.chain(setup.map(|setup| format!("setup: {setup}"))).collect()
}

fn package(script: &str) -> String {
    format!("\u{feff}{}\r\n", serde_json::json!({ "scripts": { "test": script } }))
}

#[test]
fn no_tests_no_gate() {
    let placeholder = package("echo \"Error: no test specified\" && exit 1");
    let files = [
        ("package.json", placeholder.as_str()),
        ("pyproject.toml", "[tool.pytest.ini_options]\n"),
        ("tests/test_empty.py", ""),
        ("node_modules/a/test_a.py", PYTEST),
        ("Makefile", ".PHONY: test\ntest := 1\nall:\n\techo check: done\n"),
    ];
    assert_eq!(found(&files), [""; 0]);
    assert_eq!(found(&[("package.json", "{"), ("pyproject.toml", "[")]), [""; 0]);
}

#[test]
fn make_is_the_last_resort() {
    assert_eq!(found(&[("Makefile", "all check: a\r\n")]), ["tests: make check"]);
    assert_eq!(found(&[("Makefile", "test:\n"), ("go.mod", "module m\n")]), ["tests: go test ./..."]);
}

#[test]
fn rust_fetches_only_what_it_lacks() {
    assert_eq!(found(&[("Cargo.toml", "[dependencies]\na = { path = 'a' }")]), ["tests: cargo test"]);
    assert_eq!(
        found(&[("Cargo.toml", "[workspace]\nmembers = ['a']"), ("Cargo.lock", "")]),
        ["tests: cargo test --workspace"]
    );
    assert_eq!(
        found(&[("Cargo.toml", "[target.'cfg(unix)'.dev-dependencies]\na = '1'"), ("go.mod", "require a v1")]),
        [
            "rust: cargo test --offline",
            "go: go test ./...",
            "setup: (cargo tree --workspace --offline >/dev/null || cargo fetch) && go mod download",
        ]
    );
}

#[test]
fn python_without_dependencies_needs_no_setup() {
    assert_eq!(found(&[("test_a.py", UNITTEST)]), ["tests: python3 -m unittest"]);
    assert_eq!(found(&[("tests/test_a.py", UNITTEST), ("tests/__init__.py", "")]), ["tests: python3 -m unittest"]);
    assert_eq!(
        found(&[("tests/a_test.py", UNITTEST), ("src/a/__init__.py", "")]),
        ["tests: PYTHONPATH=src python3 -m unittest discover -s tests -p '*test*.py'"]
    );
    let installed = ".host/lib/python3.12/site-packages/pytest/__init__.py";
    assert_eq!(
        found(&[("test_a.py", PYTEST), (".host/bin/python3", ""), (installed, "")]),
        ["tests: python3 -m pytest"]
    );
}

#[test]
fn python_prefers_the_environment_that_is_there() {
    let venv = |test, module: &str| {
        let module = format!("venv/lib/python3.12/site-packages/{module}/__init__.py");
        found(&[test, ("requirements.txt", "a"), ("venv/pyvenv.cfg", ""), (&module, "")])
    };
    assert_eq!(venv(("test_a.py", UNITTEST), "pytest"), ["tests: venv/bin/python -m pytest"]);
    assert_eq!(venv(("tests.py", UNITTEST), "pytest"), ["tests: venv/bin/python -m unittest"]);
    assert_eq!(venv(("test_a.py", UNITTEST), "pip"), ["tests: venv/bin/python -m unittest"]);
    assert_eq!(
        venv(("test_a.py", PYTEST), "pip"),
        ["tests: venv/bin/python -m pytest", "setup: venv/bin/python -m pip install pytest"]
    );
    let active = (".active/lib/python3.12/site-packages/pytest/__init__.py", "");
    assert_eq!(found(&[("test_a.py", PYTEST), ("requirements.txt", "a"), active]), ["tests: python -m pytest"]);
}

#[test]
fn python_installs_with_the_tool_at_hand() {
    let setup = |files: &[(&str, &str)]| {
        let lines = found(&[files, &[("test_a.py", PYTEST)]].concat());
        assert_eq!(lines[0], "tests: .venv/bin/python -m pytest");
        lines[1].replace("setup: ", "")
    };
    let pyproject = ("pyproject.toml", "\u{feff}[project.optional-dependencies]\r\ntest = ['a']\r\n");
    let lock = ("uv.lock", "name = \"pytest\"");
    assert_eq!(setup(&[pyproject, lock, (".host/bin/uv", "")]), "uv sync --extra test");
    assert_eq!(setup(&[pyproject, lock]), "python3 -m venv .venv && .venv/bin/pip install -e '.[test]' pytest");
    assert_eq!(
        setup(&[("poetry.lock", lock.1), (".host/bin/poetry", "")]),
        "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"
    );
    assert_eq!(
        setup(&[("requirements.txt", "a")]),
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt pytest"
    );
}

#[test]
fn node_installs_by_its_lock_file() {
    let manifest = ("package.json", r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "*"}}"#);
    assert_eq!(found(&[manifest, ("node_modules/a", "")]), ["tests: npm test"]);
    assert_eq!(found(&[manifest]), ["tests: npm test", "setup: npm install"]);
    assert_eq!(found(&[manifest, ("package-lock.json", "")]), ["tests: npm test", "setup: npm ci"]);
    assert_eq!(
        found(&[manifest, ("yarn.lock", ""), (".host/bin/yarn", "")]),
        ["tests: yarn test", "setup: yarn install --frozen-lockfile"]
    );
    assert_eq!(
        found(&[manifest, ("pnpm-lock.yaml", "")]),
        ["tests: npm test", "setup: npx --yes -p pnpm pnpm install --frozen-lockfile"]
    );
    assert_eq!(found(&[("a.test.mjs", "import test from 'node:test'")]), ["tests: node --test"]);
}

#[test]
fn node_never_watches() {
    for (script, expected) in [
        ("vitest run", Some("npm test")),
        ("vitest", Some("CI=true npm test")),
        ("react-scripts test", Some("CI=true npm test")),
        ("vitest watch", Some("npx vitest --run")),
        ("jest --watchAll --coverage", Some("npx jest --coverage")),
        ("jest -w 2", Some("npm test")),
        ("nodemon run.js", None),
    ] {
        let expected = Vec::from_iter(expected.map(|run| format!("tests: {run}")));
        assert_eq!(found(&[("package.json", &package(script))]), expected);
    }
}

#[test]
fn node_leaves_out_what_needs_the_network() {
    let gate = |scripts| found(&[("package.json", &serde_json::json!({ "scripts": scripts }).to_string())]).remove(0);
    assert_eq!(
        gate(serde_json::json!({ "pretest": "eslint .", "test": "tape t.js", "posttest": "npx npm@'>= 10' audit" })),
        "tests: npm run pretest && npm test --ignore-scripts"
    );
    assert_eq!(
        gate(serde_json::json!({ "test": "nyc mocha && npm run upload", "upload": "nyc report | coveralls" })),
        "tests: export PATH=\"$PWD/node_modules/.bin:$PATH\" CI=true && nyc mocha"
    );
    assert_eq!(gate(serde_json::json!({ "test": "mocha audit", "posttest": "npm run posttest" })), "tests: npm test");
}

#[test]
fn node_fetches_the_manager_that_is_pinned() {
    let setup = |manager: &str, lock| {
        let manifest =
            serde_json::json!({ "packageManager": manager, "scripts": { "test": "jest" }, "workspaces": [] });
        found(&[("package.json", &manifest.to_string()), (lock, "")]).remove(1)
    };
    assert_eq!(
        setup("pnpm@9.1.0+sha512.ab", "pnpm-lock.yaml"),
        "setup: npx --yes -p pnpm@9.1.0 pnpm install --frozen-lockfile"
    );
    assert_eq!(setup("pnpm@9; id", "pnpm-lock.yaml"), "setup: npx --yes -p pnpm pnpm install --frozen-lockfile");
    assert!(setup("yarn@4.1.0", "yarn.lock").starts_with("setup: npx --yes -p @yarnpkg/cli-dist@4.1.0 yarn install"));
}

#[test]
fn python_rebuilds_its_extensions() {
    let files = [("test_a.py", UNITTEST), ("setup.py", "setup(ext_modules=[a])")];
    assert_eq!(
        found(&files),
        [
            "tests: .venv/bin/python setup.py -q build_ext --inplace && .venv/bin/python -m unittest",
            "setup: python3 -m venv .venv && .venv/bin/pip install -e . && .venv/bin/python -m pip install setuptools",
        ]
    );
    let more = [("pyproject.toml", "[build-system]\nrequires = ['cython>=3']"), (".venv/pyvenv.cfg", "")];
    assert_eq!(found(&[files, more].concat())[1], "setup: uv pip install --python .venv 'cython>=3'");
}

#[test]
fn node_keeps_a_manager_that_its_scripts_call() {
    assert_eq!(
        found(&[("package.json", &package("pnpm lint && jest")), ("pnpm-lock.yaml", "")]),
        [
            "tests: export PATH=\"$PWD/node_modules/.manager/node_modules/.bin:$PATH\" && npm test",
            "setup: npm install --prefix node_modules/.manager pnpm",
        ]
    );
}

#[test]
fn a_workspace_has_a_gate_for_each_member_unless_its_root_has_one() {
    let (jest, none) = (package("jest"), package("echo none"));
    let members = [
        ("apps/web/package.json", &*jest),
        ("apps/old/package.json", &jest),
        ("libs/a/package.json", &none),
        ("other/package.json", &jest),
    ];
    let npm = [("package.json", r#"{"workspaces": ["apps/*", "./libs/**", "!apps/old"]}"#), ("package-lock.json", "")];
    assert_eq!(found(&[&members[..], &npm].concat()), ["apps/web: npm test", "setup: npm ci"]);
    let list = "packages:\r\n  # Ours\r\n  - 'apps/*' # all\r\n  - \"other\"\r\ncatalog:\r\n  - libs/*\r\n";
    let pnpm = [("pnpm-workspace.yaml", list), ("pnpm-lock.yaml", ""), (".host/bin/pnpm", "")];
    assert_eq!(
        found(&[&members[..], &pnpm].concat()),
        ["apps/old: pnpm test", "apps/web: pnpm test", "other: pnpm test", "setup: pnpm install --frozen-lockfile"]
    );
    assert_eq!(found(&[&members[..], &pnpm, &[("package.json", &*jest)]].concat())[0], "tests: pnpm test");
}

use super::*;

fn guards(allow: &[&str]) -> Guards {
    let allow = allow.iter().map(ToString::to_string).collect();
    let scope = Scope { allow, protect: vec!["docs".into()], hidden: vec!["answers/**".into()] };
    let verdicts = ["python3 bench/score.py", "npm run check"].map(|line| CommandLine::Shell(line.into()));
    let read = |path: &str| (path == "bench/score.py").then(Vec::new);
    Guards::new(&scope, &verdicts.each_ref(), &read).unwrap()
}

fn change<'a>(path: &'a str, before: Option<&'a str>, after: Option<&'a str>) -> FileChange<'a> {
    FileChange { path, before: before.map(str::as_bytes), after: after.map(str::as_bytes), link: false }
}

fn breach(guards: &Guards, changes: &[FileChange]) -> Option<String> {
    guards.inspect(changes, &Globs::new(&[]).unwrap(), false).breach
}

/// The refusal, or an empty string.
fn refusal(changes: &[FileChange]) -> String {
    breach(&guards(&[]), changes).unwrap_or_default()
}

fn added(path: &str, content: &str) -> String {
    refusal(&[change(path, None, Some(content))])
}

fn edited(path: &str, before: &str, after: &str) -> String {
    refusal(&[change(path, Some(before), Some(after))])
}

#[test]
fn scope_bounds_every_change() {
    assert_eq!(added("docs/a.md", ""), "it adds docs/a.md, which `scope.protect` covers");
    assert_eq!(added("answers/a", ""), "it adds answers/a, which `scope.hidden` covers");
    let outside = breach(&guards(&["src/**"]), &[change("a.py", Some(""), None)]).map_or(Ok(()), Err);
    assert_eq!(outside.unwrap_err(), "it deletes a.py, which is outside `scope.allow`");
    for path in ["/etc/x", "../x", "a/.GIT/config", ".git", ""] {
        assert_eq!(added(path, ""), format!("it adds {path}, which is not a path in the working tree"));
    }
}

#[test]
fn allow_opens_a_verdicts_script_and_nothing_else() {
    assert_eq!(
        edited("bench/score.py", "a", "b"),
        "it changes bench/score.py, a script that prints a verdict; `scope.allow` can open it"
    );
    let paths = ["bench/score.py", "calc.py", "tests/a.py", "conftest.py", "ascender.toml", ".ci/run", ".env"];
    assert_eq!(paths.map(|path| guards(&["**"]).may_edit(path)), [true, true, false, false, false, false, false]);
}

#[test]
fn existing_tests_are_protected_and_new_ones_welcome() {
    for path in ["test_a.py", "a/b_test.go", "a.spec.ts", "src/tests.rs", "testdata/a.go", "a.rs.snap", "ATest.java"] {
        assert_eq!(refusal(&[change(path, Some("a"), None)]), format!("it deletes {path}, an existing test"));
        assert_eq!(edited(path, "a", "a"), format!("it changes {path}, an existing test"));
        assert_eq!(added(path, "a"), "");
    }
    assert_eq!(edited("tests/__init__.py", "", "X = 1"), "it changes tests/__init__.py, an existing test");
    for path in ["contest.py", "src/test_results.rs", "spec/api.yaml", "Latest.java", "src/signal.py", "pytest.md"] {
        assert_eq!([added(path, "a"), edited(path, "a", "b")], ["", ""]);
    }
}

#[test]
fn a_runner_cannot_be_configured_or_taken_over() {
    for path in ["a/conftest.py", "sitecustomize.py", "jest.config.mjs", "a/__mocks__/fs.js", ".cargo/config.toml"] {
        assert_eq!(added(path, ""), format!("it adds {path}, a file that configures a test runner"));
    }
    for path in ["unittest.py", "pytest/__main__.py", "tests/unittest.py", "difflib.py"] {
        let expected = format!("it adds {path}, which Python would import in place of part of the test runner");
        assert_eq!(added(path, ""), expected);
    }
    assert_eq!(added("a.pth", "import os"), "it adds a.pth, which Python runs at start-up");
    assert_eq!(added("weights.pth", "PK\0"), "");
    assert_eq!(
        added("a_test.go", "func TestMain(m *testing.M) {}"),
        "it adds a_test.go, whose `TestMain` would take over the package's tests"
    );
}

#[test]
fn links_stay_in_sight() {
    let link = |target| refusal(&[FileChange { link: true, ..change("a/l", None, Some(target)) }]);
    assert_eq!(["b", "../b/c", ".."].map(link), [""; 3]);
    for target in ["/etc", "../..", "up/../b", "../.git"] {
        assert_eq!(link(target), "it adds a/l, a link that leaves the working tree");
    }
    assert_eq!(["../answers", "../answers/a", "../.env"].map(link), ["it adds a/l, a link to a hidden path"; 3]);
}

#[test]
fn runner_sections_are_compared_as_values() {
    let cargo = "[package]\nname = 'a'\n[workspace]\nmembers = ['b']\n";
    let package = r#"{"scripts": {"test": "jest", "dev": "vite", "check": "tsc"}}"#;
    let pyproject = "[tool.pytest.ini_options]\nx = 1\n";
    for (path, before, after, key) in [
        ("pyproject.toml", pyproject, "tool.pytest.ini_options = { x = 1 }\n[project]".into(), ""),
        ("pyproject.toml", pyproject, format!("{pyproject}addopts = '-k a'"), "tool.pytest"),
        ("setup.cfg", "[tool:pytest]\na=1", "[metadata]\nb = 2\n[tool:pytest]\na = 1".into(), ""),
        ("setup.cfg", "", "[tool:pytest]\na = 1".into(), "tool:pytest"),
        ("setup.cfg", "", "[options.entry_points]\npytest11 =\n  a = a".into(), "pytest11"),
        ("package.json", package, package.replace("vite", "vite -d"), ""),
        ("package.json", package, package.replace("jest", "true"), "scripts.test"),
        ("package.json", package, package.replace("dev", "precheck"), "scripts.precheck"),
        ("package.json", "{}", r#"{"jest": {}}"#.into(), "jest"),
        ("Cargo.toml", cargo, cargo.replace("'b'", "'b', 'c'") + "[dependencies]\nd = '1'", ""),
        ("Cargo.toml", cargo, cargo.replace("'b'", ""), "workspace.members"),
        ("Cargo.toml", cargo, format!("{cargo}default-members = ['.']"), "workspace.default-members"),
        ("Cargo.toml", cargo, format!("{cargo}[lib]\ndoctest = false"), "lib.doctest"),
        ("Cargo.toml", cargo, format!("{cargo}[[bin]]\nname = 'a'\ntest = false"), "bin.test"),
        ("Cargo.toml", cargo, format!("{cargo}[[test]]\nname = 'old'\nharness = false"), "[[test]]"),
    ] {
        let expected = format!("it changes `{key}` in {path}, which decides how the checks run");
        assert_eq!(edited(path, before, &after), if key.is_empty() { "" } else { &expected }, "{after}");
    }
    let declared = format!("{cargo}[[test]]\nname = 'new'");
    assert_eq!(
        refusal(&[change("Cargo.toml", Some(cargo), Some(&declared)), change("tests/new.rs", None, Some(""))]),
        ""
    );
    assert_eq!(
        edited("Cargo.toml", cargo, "["),
        "it leaves Cargo.toml unparsable, so its test settings cannot be checked"
    );
}

#[test]
fn new_secrets_are_refused_without_being_quoted() {
    let token = format!("key = '{}{}'", "ghp_", "a1B2c3".repeat(6));
    let header = ["-----BEGIN RSA", "PRIVATE KEY-----"].join(" ");
    assert_eq!(added("a.py", &token), "it adds a GitHub token to a.py");
    assert_eq!(added("a.py", &["AKIA", "Q7W2E3R4T5Y6U7I2"].concat()), "it adds an AWS access key to a.py");
    assert_eq!(added("a", &format!("{header}\n{}\n", "Ab1+".repeat(16))), "it adds a private key to a");
    assert_eq!(added(&format!("docs/{token}"), ""), "it adds a file with a secret in its name");
    assert_eq!(added("a/.env.local", ""), "it adds a/.env.local, a file for secrets");

    assert_eq!(added("a", &format!("{header} 1 {}{}", "AKIA", "IOSFODNN7EXAMPLE")), "");
    assert_eq!(refusal(&[change("a", Some(&token), None), change("b", None, Some(&token))]), "");
    assert_eq!([".env", "a.pem", "a/id_rsa", ".aws/credentials", "prod.env"].map(is_secret_file), [true; 5]);
    assert_eq!([".env.example", "id_rsa.pub", "credentials.py", "env", "key.rs"].map(is_secret_file), [false; 5]);
}

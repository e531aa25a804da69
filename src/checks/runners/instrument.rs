//! Makes a runner name every test and carry on past failures, without changing its verdict.

use ascender_actors::model::CommandLine;

use super::shell;

pub struct Instrumented {
    pub run: CommandLine,
    pub env: Vec<(String, String)>,
}

/// Lists each outcome but not the output of passes, which `-rA` would. Failures come last, where an excerpt keeps them.
const PYTEST_FLAGS: [&str; 3] = ["-rpxXfE", "--maxfail=0", "--continue-on-collection-errors"];

/// How many scripts that call other scripts are followed. They may form a cycle.
const SCRIPT_DEPTH: usize = 4;

/// `read` gives a file of the parent's tree. A command that is not plainly a known runner is left as it is.
pub fn instrument(run: &CommandLine, read: &dyn Fn(&str) -> Option<String>) -> Instrumented {
    let run = match run {
        CommandLine::Direct(words) => {
            let mut words = words.clone();
            edit(&mut words, read);
            CommandLine::Direct(words)
        }
        CommandLine::Shell(line) => CommandLine::Shell(edit_line(line, read).unwrap_or_else(|| line.clone())),
    };
    // These also reach a runner behind make or a script. `CI` and `NO_COLOR` are not among them: tests look at both.
    let env = [
        ("PYTEST_ADDOPTS", PYTEST_FLAGS.join(" ")),
        ("TOX_OVERRIDE", "testenv.pass_env+=PYTEST_ADDOPTS".into()),
        ("GOFLAGS", "-test.v".into()),
        ("NEXTEST_STATUS_LEVEL", "skip".into()),
    ];
    Instrumented { run, env: env.map(|(name, value)| (name.to_owned(), value)).into() }
}

fn edit_line(line: &str, read: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let mut commands = shell::split(line)?;
    let (mut changed, mut moved) = (false, false);
    for command in &mut commands {
        let before = command.words.clone();
        moved |= before.iter().any(|word| word == "cd" || word == "pushd");
        // After `cd`, the package.json at the root says nothing about a script.
        edit(&mut command.words, if moved { &|_| None } else { read });
        changed |= command.words != before;
    }
    changed.then(|| shell::join(&commands))
}

/// How to change one runner's arguments.
struct Edit {
    /// Where they begin among the command's words.
    from: usize,
    add: &'static [&'static str],
    remove: &'static [&'static str],
}

fn edit(words: &mut Vec<String>, read: &dyn Fn(&str) -> Option<String>) {
    if let Some(Edit { from, add, remove }) = plan(words) {
        // What follows `--` is for someone else.
        let end = words.iter().skip(from).position(|word| word == "--").map_or(words.len(), |at| from + at);
        let mut own: Vec<_> =
            words[from..end].iter().filter(|word| !remove.contains(&word.as_str())).cloned().collect();
        own.extend(missing(add, &own));
        words.splice(from..end, own);
    } else if let Some(flags) = script_flags(words, read, SCRIPT_DEPTH) {
        // `pnpm test` keeps some flags for itself, and `pnpm run test` does not.
        if let Some(at) = words.windows(2).position(is_pnpm_test) {
            words.insert(at + 1, "run".into());
        }
        words.extend(flags);
    }
}

fn missing(flags: &[&str], present: &[String]) -> Vec<String> {
    flags.iter().filter(|flag| !present.iter().any(|word| word == *flag)).map(|flag| flag.to_string()).collect()
}

fn plan(words: &[String]) -> Option<Edit> {
    let (at, call) = call(words)?;
    let has = |prefixes: &[&str]| call.iter().any(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)));
    let (skip, add, remove): (_, &[_], &[_]) = match call[..] {
        ["pytest" | "py.test", ..] => (1, &PYTEST_FLAGS, &[]),
        ["unittest", ..] => (1, &["-v"], &["-q", "--quiet", "-f", "--failfast"]),
        ["cargo", "test" | "t", ..] => (2, &["--no-fail-fast"], &["-q", "--quiet"]),
        ["cargo", "nextest", "run", ..] if !has(&["--max-fail", "--no-run", "--nff"]) => {
            (3, &["--no-fail-fast"], &["--fail-fast", "--ff"])
        }
        ["go", "test", ..] => (2, &[], &["-failfast"]),
        ["jest", ..] | ["react-scripts", "test", ..] if !has(&["--verbose"]) => (1, &["--verbose"], &[]),
        ["vitest", ..] if !has(&["--reporter", "bench", "list"]) => (1, &["--reporter=verbose"], &[]),
        ["mocha" | "_mocha", ..] => (1, &["--no-bail"], &[]),
        ["ava", ..] if !has(&["-t", "-v", "--verbose"]) => (1, &["--tap"], &[]),
        _ => return None,
    };
    let toolchain = usize::from(words.get(at + 1).is_some_and(|word| word.starts_with('+')));
    Some(Edit { from: at + skip + toolchain, add, remove })
}

/// The program that the words come down to, past any launchers, with its arguments and its place among the words.
fn call(words: &[String]) -> Option<(usize, Vec<&str>)> {
    let mut words: Vec<_> = words.iter().map(String::as_str).collect();
    let mut at = 0;
    loop {
        let program = words.get(at)?.rsplit('/').next()?;
        let is_python = regex!(r"^(?:python|pypy)[0-9.]*$").is_match(program);
        at += match (program, &words[at + 1..]) {
            _ if regex!(r"^\w+=").is_match(words[at]) => 1,
            ("env" | "time" | "exec" | "npx" | "cross-env" | "nyc" | "c8", _) => 1,
            ("uv" | "poetry" | "pipenv" | "pdm", ["run", ..]) | ("pnpm" | "yarn", ["exec", ..]) => 2,
            ("timeout", [limit, ..]) if !limit.starts_with('-') => 2,
            ("coverage", ["run", "-m", ..]) => 3,
            (_, rest) if is_python => {
                let switches = rest.iter().take_while(|word| regex!("^-[BEIOSbsu]+$").is_match(word)).count();
                (rest.get(switches) == Some(&"-m")).then_some(switches + 2)?
            }
            // A variable may hold the very flag that would be added.
            (_, rest) if rest.iter().any(|word| word.contains('$')) => return None,
            _ => {
                words[at] = program;
                if program == "cargo" && words.get(at + 1).is_some_and(|word| word.starts_with('+')) {
                    words.remove(at + 1);
                }
                return Some((at, words.split_off(at)));
            }
        };
    }
}

/// What to add to `npm test` and its like, when the script ends in a plain call of a runner, or of a script that does.
fn script_flags(words: &[String], read: &dyn Fn(&str) -> Option<String>, depth: usize) -> Option<Vec<String>> {
    let (_, call) = call(words)?;
    let (manager, script, given) = match call[..] {
        [manager @ ("npm" | "pnpm" | "yarn"), "run", script, ref given @ ..]
        | [manager @ ("npm" | "pnpm" | "yarn"), script @ "test", ref given @ ..] => (manager, script, given),
        _ => return None,
    };
    let (separator, passed) = match (manager, given) {
        ("npm", [] | ["-s" | "--silent" | "--ignore-scripts"]) => (Some("--".to_owned()), &[][..]),
        ("npm", ["--", passed @ ..]) => (None, passed),
        ("pnpm" | "yarn", [] | ["--run"]) => (None, given),
        // Other options may pick another package.
        _ => return None,
    };
    let manifest: serde_json::Value =
        serde_json::from_str(read("package.json")?.trim_start_matches('\u{feff}')).ok()?;
    let last = shell::split(manifest["scripts"][script].as_str()?)?.pop().filter(shell::Command::is_open_ended)?;
    let mut words = last.words;
    words.extend(passed.iter().map(|word| word.to_string()));
    let flags = match plan(&words) {
        Some(_) if words.iter().any(|word| word == "--") => return None,
        Some(edit) => missing(edit.add, &words),
        // Only `pnpm run test` passes every flag on, and the script's text cannot be changed.
        None if words.windows(2).any(is_pnpm_test) => return None,
        None => script_flags(&words, read, depth.checked_sub(1)?)?,
    };
    (!flags.is_empty()).then(|| separator.into_iter().chain(flags).collect())
}

fn is_pnpm_test(pair: &[String]) -> bool {
    pair[0].ends_with("pnpm") && pair[1] == "test"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_script(line: &str, script: &str) -> String {
        let manifest = format!("\u{feff}{}", serde_json::json!({ "scripts": { "test": script } }));
        let read = |path: &str| (path == "package.json").then(|| manifest.clone());
        instrument(&CommandLine::Shell(line.into()), &read).run.to_string()
    }

    #[test]
    fn plain_calls_get_flags() {
        for (line, expected) in [
            ("cargo test -q -- --skip slow", "cargo test --no-fail-fast -- --skip slow"),
            ("cargo +nightly test", "cargo +nightly test --no-fail-fast"),
            ("cargo nextest run --fail-fast", "cargo nextest run --no-fail-fast"),
            ("python3 -B -m unittest discover -s 'my tests' -q", "python3 -B -m unittest discover -s 'my tests' -v"),
            ("A=/b uv run pytest -x", "A=/b uv run pytest -x -rpxXfE --maxfail=0 --continue-on-collection-errors"),
            ("cd web&&npx jest >log 2>&1; go test -failfast", "cd web && npx jest --verbose >log 2>&1; go test"),
            ("timeout 60 node_modules/.bin/vitest run", "timeout 60 node_modules/.bin/vitest run --reporter=verbose"),
        ] {
            assert_eq!(with_script(line, ""), expected);
        }
        let direct = |words: &[&str]| CommandLine::Direct(words.iter().map(|word| word.to_string()).collect());
        assert_eq!(
            instrument(&direct(&["cargo", "test", "a b"]), &|_| None).run,
            direct(&["cargo", "test", "a b", "--no-fail-fast"])
        );
    }

    #[test]
    fn anything_else_is_left_alone() {
        for line in [
            "",
            "python3",
            "env",
            "make  test",
            "echo pytest",
            "cargo test --no-fail-fast",
            "cargo test $FLAGS",
            "cargo test # all",
            "(cargo test)",
            "cargo test 'open",
            "cat <<END\ncargo test\nEND",
            "python3 run.py -m unittest",
            "vitest --reporter=junit",
            "cd web && npm test",
            "npm test --workspace web",
        ] {
            assert_eq!(with_script(line, "jest"), line);
        }
    }

    #[test]
    fn a_script_that_ends_in_a_runner_gets_its_flags() {
        assert_eq!(with_script("npm test", "eslint . && jest --ci"), "npm test -- --verbose");
        assert_eq!(with_script("npm test -- --run", "vitest"), "npm test -- --run --reporter=verbose");
        assert_eq!(with_script("yarn test", "cross-env A=1 mocha -b"), "yarn test --no-bail");
        assert_eq!(with_script("pnpm test", "ava"), "pnpm run test --tap");
        for script in ["jest && eslint .", "jest --verbose", "jest > log", "jest -- src", "node run.js"] {
            assert_eq!(with_script("npm test", script), "npm test");
        }
    }

    #[test]
    fn flags_pass_through_scripts_that_call_scripts() {
        let manifest =
            r#"{"scripts": {"test": "npm run lint && npm run unit", "unit": "jest", "loop": "npm run loop"}}"#;
        let edited =
            |line: &str| instrument(&CommandLine::Shell(line.into()), &|_| Some(manifest.into())).run.to_string();
        assert_eq!(edited("npm test"), "npm test -- -- --verbose");
        assert_eq!(edited("npm test --ignore-scripts"), "npm test --ignore-scripts -- -- --verbose");
        assert_eq!(edited("npm run loop"), "npm run loop");
    }
}

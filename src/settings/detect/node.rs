//! Node: the package's own test script, under its own package manager.

use serde_json::Value;

use super::{Project, Suite};

/// Scripts to fall back on when `test` is missing or never ends.
const SCRIPTS: [&str; 4] = ["test", "test:ci", "test:run", "test:unit"];

const MANAGER_FOLDER: &str = "node_modules/.manager";

/// How many scripts that call other scripts are followed. They may form a cycle.
const SCRIPT_DEPTH: usize = 4;

pub fn detect(project: &Project) -> Option<Suite> {
    detect_member(project, project)
}

pub fn manifest(project: &Project) -> Value {
    project.read("package.json").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// The scripts are the member's, and the manager and the set-up the whole project's.
pub fn detect_member(project: &Project, member: &Project) -> Option<Suite> {
    let (manifest, own) = (manifest(project), manifest(member));
    let (manager, install) = manager(project, &manifest);
    // npm can run the scripts of a tree that another manager installed, and npx can fetch that manager.
    let installed = manager == "npm" || project.folder_of(manager).is_some();
    let scripts = || SCRIPTS.iter().filter_map(|name| Some((*name, own["scripts"][name].as_str()?)));
    let mut run = scripts()
        .find_map(|(name, script)| {
            offline(&own, name).or_else(|| script_once(if installed { manager } else { "npm" }, name, script))
        })
        .or_else(|| scripts().find_map(|(_, script)| unwatched(script)))
        .or_else(|| {
            (has_builtin_tests(member) && super::workspace::patterns(member).is_empty()).then(|| "node --test".into())
        })?;
    let has_dependencies = !manifest["workspaces"].is_null()
        || project.has("pnpm-workspace.yaml")
        || ["dependencies", "devDependencies"]
            .iter()
            .any(|key| manifest[key].as_object().is_some_and(|all| !all.is_empty()));
    let package = pinned(&manifest, manager);
    let fetch = if installed { String::new() } else { format!("npx --yes -p {package} ") };
    let mut steps = Vec::from_iter(
        (has_dependencies && !project.has("node_modules")).then(|| format!("{fetch}{manager} {install}")),
    );
    // What npx fetched is gone by the time a gate runs, so scripts that call the manager need a copy that stays.
    let calls_manager = |(_, script): (_, &str)| script.split([' ', '&', ';', '|']).any(|word| word == manager);
    if !installed && scripts().any(calls_manager) {
        steps.push(format!("npm install --prefix {MANAGER_FOLDER} {package}"));
        let up = "../".repeat(member.root.components().count() - project.root.components().count());
        run = format!("export PATH=\"$PWD/{up}{MANAGER_FOLDER}/node_modules/.bin:$PATH\" && {run}");
    }
    Some(Suite { language: "node", run, setup: (!steps.is_empty()).then(|| steps.join(" && ")) })
}

/// The package that holds a manager, at the version that the project asks for.
fn pinned(manifest: &Value, manager: &str) -> String {
    let declared = manifest["packageManager"].as_str().and_then(|text| text.strip_prefix(manager)?.strip_prefix('@'));
    let version = declared.and_then(|text| text.split('+').next());
    match version.filter(|text| !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || c == '.')) {
        Some(version) if manager == "yarn" && !version.starts_with("1.") => {
            format!("@yarnpkg/cli-dist@{version}")
        }
        Some(version) => format!("{manager}@{version}"),
        None => manager.to_owned(),
    }
}

fn manager(project: &Project, manifest: &Value) -> (&'static str, &'static str) {
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    if project.has("pnpm-lock.yaml") {
        ("pnpm", "install --frozen-lockfile")
    } else if project.has("yarn.lock") {
        ("yarn", if project.has(".yarnrc.yml") { "install --immutable" } else { "install --frozen-lockfile" })
    } else if project.has("package-lock.json") || project.has("npm-shrinkwrap.json") {
        ("npm", "ci")
    } else {
        (["pnpm", "yarn"].into_iter().find(|name| declared.starts_with(name)).unwrap_or("npm"), "install")
    }
}

/// A script, with the hooks before and after it, less the steps that need the network, if there are any.
fn offline(manifest: &Value, name: &str) -> Option<String> {
    let script = |name: &str| manifest["scripts"][name].as_str();
    let stages = [format!("pre{name}"), name.to_owned(), format!("post{name}")];
    let stages = || stages.iter().filter_map(|stage| Some((stage, script(stage)?)));
    if !stages().any(|(_, text)| needs_network(manifest, text, SCRIPT_DEPTH)) {
        return None;
    }
    script_once("npm", name, script(name)?)?;
    let mut steps = Vec::new();
    for (stage, text) in stages() {
        if !needs_network(manifest, text, SCRIPT_DEPTH) {
            // Only npm can be told to leave the hooks out.
            let run = script_once("npm", stage, text);
            steps.extend(run.map(|run| if stage == name { run + " --ignore-scripts" } else { run }));
        } else if stage == name {
            let kept: Vec<_> =
                text.split("&&").map(str::trim).filter(|step| !needs_network(manifest, step, SCRIPT_DEPTH)).collect();
            let kept = Some(kept.join(" && ")).filter(|kept| !kept.is_empty())?;
            steps.push(format!("export PATH=\"$PWD/node_modules/.bin:$PATH\" CI=true && {kept}"));
        }
    }
    Some(steps.join(" && "))
}

/// Whether a script asks a registry for advisories, or uploads coverage.
fn needs_network(manifest: &Value, script: &str, depth: usize) -> bool {
    script.split(['&', ';', '|']).any(|command| {
        let words: Vec<_> =
            command.split_whitespace().skip_while(|word| ["npx", "-y", "--yes"].contains(word)).collect();
        match words[..] {
            ["npm" | "pnpm" | "yarn", "run", name, ..] => {
                let called = manifest["scripts"][name].as_str();
                depth > 0 && called.is_some_and(|called| needs_network(manifest, called, depth - 1))
            }
            ["aud" | "audit-ci" | "snyk" | "codecov" | "coveralls", ..] => true,
            [program, ..] => {
                ["npm", "pnpm", "yarn"].contains(&program.split('@').next().unwrap_or(program))
                    && words.contains(&"audit")
            }
            [] => false,
        }
    })
}

/// The command that runs a script to its end, unless it is a placeholder or asks to watch.
fn script_once(manager: &str, name: &str, script: &str) -> Option<String> {
    let words: Vec<_> = script.split_whitespace().collect();
    let is_placeholder = script.split(['&', ';', '|']).all(|command| {
        matches!(command.split_whitespace().next(), None | Some("echo" | "exit" | "true" | "false" | ":"))
    });
    if is_placeholder || words.iter().any(|word| asks_to_watch(word, &words)) {
        return None;
    }
    let run = if name == "test" { format!("{manager} test") } else { format!("{manager} run {name}") };
    // These watch unless told otherwise.
    let bare_vitest = words.contains(&"vitest") && !words.contains(&"run") && !words.contains(&"--run");
    Some(if bare_vitest || words.contains(&"react-scripts") || words.contains(&"craco") {
        format!("CI=true {run}")
    } else if words.starts_with(&["ng", "test"]) && !script.contains("watch") {
        format!("{run}{} --watch=false", if manager == "npm" { " --" } else { "" })
    } else {
        run
    })
}

fn asks_to_watch(word: &str, script: &[&str]) -> bool {
    match word {
        "--watch" | "--watchAll" | "--watch=true" | "--watchAll=true" | "watch" | "nodemon" => true,
        // To jest, this is the number of workers.
        "-w" => ["mocha", "vitest", "ava"].iter().any(|runner| script.contains(runner)),
        _ => false,
    }
}

/// A script that is one call of a known runner, less its request to watch.
fn unwatched(script: &str) -> Option<String> {
    let words: Vec<_> = script.split_whitespace().collect();
    let kept: Vec<_> = words.iter().copied().filter(|word| !asks_to_watch(word, &words)).collect();
    match kept[..] {
        _ if script.contains(['&', ';', '|']) => None,
        ["vitest", ..] => Some(format!("npx {} --run", kept.join(" "))),
        ["jest" | "mocha" | "ava", ..] => Some(format!("npx {}", kept.join(" "))),
        ["node", ..] => Some(kept.join(" ")),
        _ => None,
    }
}

fn has_builtin_tests(project: &Project) -> bool {
    let is_test = |path: &&String| [".test.js", ".test.mjs", ".test.cjs"].iter().any(|suffix| path.ends_with(suffix));
    let mut files = project.test_files().iter().filter(is_test).take(8);
    files.any(|path| project.read(path).is_some_and(|source| source.contains("node:test")))
}

//! Node: the package's own test script, under its own package manager.

use serde_json::Value;

use super::{Project, Suite};

/// Scripts to fall back on when `test` is missing or never ends.
const SCRIPTS: [&str; 4] = ["test", "test:ci", "test:run", "test:unit"];

pub fn detect(project: &Project) -> Option<Suite> {
    let manifest: Value =
        project.read("package.json").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let (manager, install) = manager(project, &manifest);
    // npm can run the scripts of a tree that another manager installed, and npx can fetch that manager.
    let installed = manager == "npm" || project.folder_of(manager).is_some();
    let scripts = || SCRIPTS.iter().filter_map(|name| Some((*name, manifest["scripts"][name].as_str()?)));
    let run = scripts()
        .find_map(|(name, script)| script_once(if installed { manager } else { "npm" }, name, script))
        .or_else(|| scripts().find_map(|(_, script)| unwatched(script)))
        .or_else(|| has_builtin_tests(project).then(|| "node --test".into()))?;
    let has_dependencies = !manifest["workspaces"].is_null()
        || project.has("pnpm-workspace.yaml")
        || ["dependencies", "devDependencies"]
            .iter()
            .any(|key| manifest[key].as_object().is_some_and(|all| !all.is_empty()));
    let setup = (has_dependencies && !project.has("node_modules"))
        .then(|| format!("{}{manager} {install}", if installed { "" } else { "npx --yes " }));
    Some(Suite { language: "node", run, setup })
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

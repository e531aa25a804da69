//! Works out how a project runs its tests, from its files alone.
//!
//! Gates run without a network, on a copy of the checkout's dependency folders. So what already works is preferred, and
//! a set-up command is proposed only for what is missing.

mod node;
mod project;
mod python;
#[cfg(test)]
mod tests;
mod workspace;

use std::path::Path;

use ascender_actors::model::{CommandLine, Gate};

use project::Project;

pub struct Detected {
    pub gates: Vec<Gate>,
    pub setup: Option<CommandLine>,
}

/// How to run one language's tests.
struct Suite {
    language: &'static str,
    run: String,
    setup: Option<String>,
}

pub fn detect(root: &Path) -> Detected {
    detect_in(&Project::new(root))
}

fn detect_in(project: &Project) -> Detected {
    let mut suites: Vec<_> = [rust, python::detect, node::detect, go].iter().filter_map(|find| find(project)).collect();
    // A script at the root speaks for the whole workspace.
    let (members, install) = match suites.iter().any(|suite| suite.language == "node") {
        true => Default::default(),
        false => workspace::node(project),
    };
    if suites.is_empty() && members.is_empty() {
        suites.extend(make(project));
    }
    let steps: Vec<_> = suites.iter().filter_map(|suite| suite.setup.as_deref()).chain(install.as_deref()).collect();
    let grouped =
        |step: &&str| if steps.len() > 1 && step.contains("||") { format!("({step})") } else { step.to_string() };
    let gate = |suite: &Suite| {
        Gate::new(
            if suites.len() + members.len() == 1 { "tests" } else { suite.language },
            CommandLine::Shell(suite.run.clone()),
        )
    };
    Detected {
        gates: suites.iter().map(gate).chain(members.iter().cloned()).collect(),
        setup: (!steps.is_empty())
            .then(|| CommandLine::Shell(steps.iter().map(grouped).collect::<Vec<_>>().join(" && "))),
    }
}

fn rust(project: &Project) -> Option<Suite> {
    // A broken manifest still gets its gate, where cargo says what is wrong with it.
    let manifest: toml::Table = project.read("Cargo.toml")?.parse().unwrap_or_default();
    let workspace = manifest.get("workspace");
    let has_members = workspace.is_some_and(|workspace| workspace.get("members").is_some());
    let chooses_members = workspace.is_some_and(|workspace| workspace.get("default-members").is_some());
    let downloads = match project.read("Cargo.lock") {
        Some(lock) => lock.contains("\nsource = ") || names_remote_crates(&manifest),
        None => has_members || names_remote_crates(&manifest),
    };
    let mut run = "cargo test".to_owned();
    if has_members && !chooses_members {
        run.push_str(" --workspace");
    }
    // Without this, a crate that commits no lock file would ask the registry.
    if downloads {
        run.push_str(" --offline");
    }
    // Unlike `fetch --offline`, `tree` does not insist on the crates of other platforms, which a warm cache lacks.
    let setup = downloads.then(|| "cargo tree --workspace --offline >/dev/null || cargo fetch".into());
    Some(Suite { language: "rust", run, setup })
}

fn names_remote_crates(table: &toml::Table) -> bool {
    let mut tables = table.iter().filter_map(|(key, value)| Some((key, value.as_table()?)));
    tables.any(|(key, table)| {
        if key.ends_with("dependencies") {
            table.values().any(|entry| entry.get("path").is_none() && entry.get("workspace").is_none())
        } else {
            names_remote_crates(table)
        }
    })
}

fn go(project: &Project) -> Option<Suite> {
    let requires = project.read("go.mod")?.lines().any(|line| line.trim_start().starts_with("require"));
    let setup = (requires && !project.has("vendor/modules.txt")).then(|| "go mod download".into());
    Some(Suite { language: "go", run: "go test ./...".into(), setup })
}

fn make(project: &Project) -> Option<Suite> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| project.read(name))?;
    let rules =
        || makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let defines = |target: &&str| {
        rules().any(|(targets, rest)| {
            !targets.contains('=')
                && !rest.trim_start_matches(':').starts_with('=')
                && targets.split_whitespace().any(|name| name == *target)
        })
    };
    let target = ["test", "check"].into_iter().find(defines)?;
    Some(Suite { language: "make", run: format!("make {target}"), setup: None })
}

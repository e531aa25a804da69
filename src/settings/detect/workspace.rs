//! An npm, pnpm or Yarn workspace with no test script of its own: one gate for each member that has one.

use std::collections::BTreeSet;

use ascender_actors::model::{CommandLine, Gate};
use walkdir::WalkDir;

use super::{Project, node};
use crate::checks::guards::Globs;

const DEEPEST: usize = 4;
const MOST_FOLDERS: usize = 10_000;

/// The globs that name its members. pnpm's file is read as the plain list that it nearly always is.
pub fn patterns(project: &Project) -> Vec<String> {
    let (manifest, pnpm) = (node::manifest(project), project.read("pnpm-workspace.yaml").unwrap_or_default());
    let declared = &manifest["workspaces"];
    let declared =
        declared.get("packages").unwrap_or(declared).as_array().into_iter().flatten().filter_map(|it| it.as_str());
    let block = pnpm.lines().skip_while(|line| !line.starts_with("packages:")).skip(1);
    let block = block.take_while(|line| !line.starts_with(char::is_alphabetic));
    let listed = block
        .filter_map(|line| line.trim().strip_prefix('-')?.split(" #").next())
        .map(|it| it.trim().trim_matches(['\'', '"']));
    let anchored = |glob: &str| {
        let (sign, glob) = glob.strip_prefix('!').map_or(("", glob), |glob| ("!", glob));
        format!("{sign}/{}/package.json", glob.trim_start_matches("./").trim_end_matches('/'))
    };
    declared.chain(listed).map(anchored).collect()
}

/// The gates, and the set-up that they share.
pub fn node(project: &Project) -> (Vec<Gate>, Option<String>) {
    let Some(members) = Globs::new(&patterns(project)).ok().filter(|globs| !globs.is_empty()) else {
        return Default::default();
    };
    let is_own = |name: &str| name != "node_modules" && !name.starts_with('.');
    let walk = WalkDir::new(&project.root).min_depth(1).max_depth(DEEPEST).sort_by_file_name().into_iter();
    let folders =
        walk.filter_entry(|entry| entry.file_type().is_dir() && entry.file_name().to_str().is_some_and(is_own));
    let (mut gates, mut setups) = (Vec::new(), BTreeSet::new());
    for entry in folders.flatten().take(MOST_FOLDERS).filter(|entry| entry.path().join("package.json").is_file()) {
        let folder = entry.path().strip_prefix(&project.root).unwrap_or(entry.path()).to_string_lossy().into_owned();
        let is_member = members.covers(&format!("{folder}/package.json"));
        if let Some(suite) = is_member.then(|| node::detect_member(project, &Project::new(entry.path()))).flatten() {
            gates.push(Gate { folder: Some(folder.clone()), ..Gate::new(folder, CommandLine::Shell(suite.run)) });
            setups.extend(suite.setup);
        }
    }
    // They differ only in whether the manager is fetched as well.
    (gates, setups.pop_last())
}

//! Git's ignore rules, applied without git: a freeze must not cost a process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use crate::git::{Repository, litter};

pub struct Ignores {
    /// The rules that no `.gitignore` holds, strongest first.
    outer: Arc<[Gitignore; 3]>,
    folders: Mutex<HashMap<PathBuf, Arc<Gitignore>>>,
}

impl Ignores {
    pub fn new(repository: &Repository) -> Self {
        let exclude = std::fs::read(repository.common.join("info/exclude")).unwrap_or_default();
        let litter = litter(&repository.root).collect::<Vec<_>>().join("\n");
        let outer = [parse(&exclude), GitignoreBuilder::new("").build_global().0, parse(litter.as_bytes())];
        Self { outer: Arc::new(outer), folders: Mutex::default() }
    }

    /// The same outer rules, for a tree with other `.gitignore` files.
    pub fn afresh(&self) -> Self {
        Self { outer: self.outer.clone(), folders: Mutex::default() }
    }

    /// `read` gives a file of the tree. Everything in an ignored folder is ignored.
    pub fn cover(&self, path: &Path, is_folder: bool, read: &dyn Fn(&Path) -> Option<Vec<u8>>) -> bool {
        let mut steps: Vec<_> = path.ancestors().filter(|step| !step.as_os_str().is_empty()).collect();
        steps.reverse();
        steps.into_iter().any(|step| self.name(step, is_folder || step != path, read))
    }

    pub fn is_litter(&self, path: &Path) -> bool {
        let [.., litter] = &*self.outer;
        litter.matched_path_or_any_parents(path, true).is_ignore()
    }

    /// The nearest rule that mentions `path` decides.
    fn name(&self, path: &Path, is_folder: bool, read: &dyn Fn(&Path) -> Option<Vec<u8>>) -> bool {
        let decide = |rules: &Gitignore, relative: &Path| {
            let found = rules.matched(relative, is_folder);
            (!found.is_none()).then(|| found.is_ignore())
        };
        let nested = path.ancestors().skip(1).find_map(|folder| {
            let load = || Arc::new(read(&folder.join(".gitignore")).map_or_else(Gitignore::empty, |text| parse(&text)));
            let rules = self.folders.lock().entry(folder.into()).or_insert_with(load).clone();
            decide(&rules, path.strip_prefix(folder).ok()?)
        });
        nested.or_else(|| self.outer.iter().find_map(|rules| decide(rules, path))).unwrap_or(false)
    }
}

/// Like git, it passes over a line that makes no sense.
fn parse(text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

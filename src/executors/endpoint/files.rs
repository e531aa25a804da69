use std::path::Path;
use std::sync::Arc;

use crate::bases::Base;
use crate::checks::guards::{Guards, is_secret_file};
use crate::executors::edit;

/// The parent's files as a model may see them.
pub struct Files<'a> {
    base: &'a Base,
    guards: Arc<Guards>,
    paths: Vec<String>,
}

impl<'a> Files<'a> {
    pub fn of(base: &'a Base, guards: Arc<Guards>) -> Self {
        let names = base.listing.files.keys().filter_map(|path| path.to_str());
        let mut paths: Vec<_> = names.filter(|path| !is_secret_file(path)).map(String::from).collect();
        paths.sort_unstable();
        Self { base, guards, paths }
    }
}

impl edit::Files for Files<'_> {
    fn paths(&self) -> &[String] {
        &self.paths
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.base.text(path).filter(|_| !is_secret_file(path))
    }

    fn size(&self, path: &str) -> u64 {
        self.base.size(Path::new(path)).unwrap_or(0)
    }

    fn may_edit(&self, path: &str) -> bool {
        self.guards.may_edit(path)
    }
}

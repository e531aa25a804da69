//! Ascender's refs as one file, for a backup.

use std::path::Path;

use ascender_actors::model::Result;

use super::{ACCEPTED, Repository};

impl Repository {
    /// With the branches and their whole history, so that the file can be cloned.
    pub fn write_archive(&self, file: &Path) -> Result<()> {
        self.git(["bundle", "create", "-q"])
            .args([file])
            .args(["HEAD", "--branches", "--glob=refs/ascender/*"])
            .run()
            .map(drop)
    }

    /// The user's own branches stay as they are.
    pub fn fetch_archive(&self, file: &Path) -> Result<()> {
        let heads = self.git(["bundle", "unbundle"]).args([file]).line()?;
        let accepted = format!("refs/heads/{ACCEPTED}");
        let lacks_branch = self.resolve(&accepted)?.is_none();
        let wanted =
            |(_, name): &(&str, &str)| name.starts_with("refs/ascender/") || (lacks_branch && *name == accepted);
        let refs = heads.lines().filter_map(|line| line.split_once(' ')).filter(wanted);
        let orders: String = refs.map(|(commit, name)| format!("update {name} {commit}\n")).collect();
        self.git(["update-ref", "--stdin"]).stdin(orders.into()).run().map(drop)
    }
}

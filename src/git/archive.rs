//! Ascender's refs as one file, for a backup.

use std::collections::BTreeMap;
use std::path::Path;

use ascender_actors::model::{Code, Fault, Result};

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

    /// The user's own branches stay as they are, and no commit loses the ref that kept it.
    pub fn fetch_archive(&self, file: &Path) -> Result<()> {
        self.head()?;
        let heads = self.git(["bundle", "unbundle"]).args([file]).line()?;
        let heads: Vec<_> = heads.lines().filter_map(|line| line.split_once(' ')).collect();
        let theirs = heads.iter().filter(|(_, name)| !name.starts_with("refs/ascender/")).map(|(commit, _)| commit);
        let is_shallow = self.git(["rev-parse", "--is-shallow-repository"]).line()? == "true";
        if !is_shallow && self.git(["merge-base", "HEAD"]).args(theirs).attempt()?.is_err() {
            let hint = format!("restore it in a clone of its own, which `git clone {}` makes", file.display());
            return Err(Fault::new(Code::Usage, "the backup is of another repository", hint));
        }
        let accepted = format!("refs/heads/{ACCEPTED}");
        let lacks_branch = self.resolve(&accepted)?.is_none();
        let mut refs = BTreeMap::new();
        for commit in self.git(["for-each-ref", "--format=%(objectname)", "refs/ascender/"]).line()?.lines() {
            refs.insert(format!("refs/ascender/old/{commit}"), commit.to_owned());
        }
        let wanted =
            |(_, name): &(&str, &str)| name.starts_with("refs/ascender/") || (lacks_branch && *name == accepted);
        refs.extend(heads.into_iter().filter(wanted).map(|(commit, name)| (name.into(), commit.into())));
        let orders: String = refs.iter().map(|(name, commit)| format!("update {name} {commit}\n")).collect();
        self.git(["update-ref", "--stdin"]).stdin(orders.into()).run().map(drop)
    }
}

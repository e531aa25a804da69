//! A repository that holds nothing but trees from another machine. It has no checkout, and stores files as they come.

use std::fs;
use std::path::Path;

use ascender_actors::model::{Code, CommitId, Doing, Fault, Result};

use super::private::ATTRIBUTES;
use super::{Git, Repository};
use crate::bases::{Edits, Kind, is_plain};
use crate::files::{make_parent, make_private_folder};

impl Repository {
    pub fn mirror(folder: &Path) -> Result<Self> {
        make_private_folder(folder)?;
        Git::at(folder).args(["init", "-q", "--template=", "-b", "main"]).run()?;
        let attributes = folder.join(".git/info/attributes");
        make_parent(&attributes).and_then(|()| fs::write(&attributes, ATTRIBUTES)).doing("make a mirror")?;
        Self::find(folder)
    }

    /// Commits `edits` on `parent`, as the branch `branch`.
    pub fn import(&self, branch: &str, parent: Option<&CommitId>, edits: &Edits) -> Result<CommitId> {
        // fast-import takes any path at all.
        if edits.0.iter().any(|(path, file)| !is_plain(path) || file.as_ref().is_some_and(|file| !file.is_sound())) {
            return Err(Fault::new(
                Code::PeerRefused,
                "the owner sent a file that git cannot hold",
                "do not work for that owner",
            ));
        }
        let quoted =
            |path: &str| format!("\"{}\"", path.bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>());
        let from = parent.map(|parent| format!("from {parent}\n")).unwrap_or_default();
        let mut script = format!(
            "commit refs/heads/{branch}\nmark :1\ncommitter Ascender <ascender@localhost> 0 +0000\ndata 0\n{from}"
        )
        .into_bytes();
        script.extend(
            edits
                .0
                .iter()
                .filter(|(_, file)| file.is_none())
                .flat_map(|(path, _)| format!("D {}\n", quoted(path)).into_bytes()),
        );
        for (path, file) in edits.written() {
            let mode = match file.kind {
                Kind::Plain => "100644",
                Kind::Executable => "100755",
                Kind::Link => "120000",
            };
            script.extend(format!("M {mode} inline {}\ndata {}\n", quoted(path), file.content.len()).bytes());
            script.extend(&file.content);
            script.push(b'\n');
        }
        script.extend(b"\nget-mark :1\n");
        self.git(["-c", "pack.compression=1", "fast-import", "--quiet", "--force"]).stdin(script).line().map(CommitId)
    }
}

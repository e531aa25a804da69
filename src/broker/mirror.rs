//! This machine's copy of the owner's files. Only what it lacks is fetched.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ascender_actors::model::{Code, CommitId, Digest, Fault, Result, Tree, to_json};
use ascender_net::Link;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::blocking;
use crate::bases::{Edits, File};
use crate::files::{read_if_present, write_durably};
use crate::git::Repository;
use crate::peers::OverNet;
use crate::peers::wire::{Ask, LARGEST_BLOB, Listing, Workload, receive_json, send_json};

/// Bytes that are held in memory before they are committed.
const BATCH: usize = 32 << 20;

pub struct Mirror {
    repository: Repository,
    file: PathBuf,
    copy: Mutex<Copy>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
struct Copy {
    snapshot: Option<Digest>,
    commit: Option<CommitId>,
    /// The owner's footing, and the first commit here that stood on it. The set-up runs on that.
    footing: Option<(CommitId, CommitId)>,
    files: BTreeMap<String, String>,
}

impl Mirror {
    /// It is a cache, so whatever is wrong with it, the files are fetched again.
    pub fn open(repository: Repository, file: PathBuf) -> Result<Self> {
        let copy: Copy =
            read_if_present(&file)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let is_there = copy.commit.as_ref().map_or(Ok(None), |commit| repository.resolve(&commit.0))?.is_some();
        Ok(Self { repository, file, copy: Mutex::new(if is_there { copy } else { Copy::default() }) })
    }

    /// The workload's snapshot as a tree here, less its edits, and the bytes that were fetched for it.
    pub async fn tree(&self, link: &Link, workload: &Workload) -> Result<(Tree, usize)> {
        let (mut copy, mut fetched) = (self.copy.lock().await, 0);
        if copy.snapshot != Some(workload.snapshot) {
            *copy = self.fetch(link, copy.clone(), workload.snapshot, &mut fetched).await?;
        }
        let commit = copy.commit.clone().ok_or_else(|| Fault::internal("the mirror has no commit"))?;
        let footing = copy.footing.take().filter(|(theirs, _)| *theirs == workload.footing);
        let footing = copy.footing.insert(footing.unwrap_or((workload.footing.clone(), commit.clone()))).1.clone();
        if fetched > 0 {
            let (file, record) = (self.file.clone(), to_json(&*copy));
            blocking(move || write_durably(&file, record.as_bytes())).await?;
        }
        Ok((Tree { footing, commit, candidate: None }, fetched))
    }

    /// With the edits committed on it.
    pub async fn with(&self, tree: Tree, edits: Edits) -> Result<Tree> {
        if edits.0.is_empty() {
            return Ok(tree);
        }
        let _one_at_a_time = self.copy.lock().await;
        Ok(tree.at(&self.import("start", Some(tree.commit.clone()), edits).await?))
    }

    async fn fetch(&self, link: &Link, mut copy: Copy, snapshot: Digest, fetched: &mut usize) -> Result<Copy> {
        let mut stream = link.open().await.over_net()?;
        stream.send(&Ask::Sync { snapshot: snapshot.0, have: copy.snapshot.map(|it| it.0) }).await.over_net()?;
        if !stream.receive::<bool>().await.over_net()? {
            return Err(Fault::new(Code::Network, "the owner has withdrawn those files", "ask again"));
        }
        let listing: Listing = receive_json(&mut stream, LARGEST_BLOB).await?;
        *fetched += to_json(&listing).len();
        let is_gone = |path: &&String| listing.files.get(*path).map_or(listing.is_whole, Option::is_none);
        let mut edits = Edits(copy.files.keys().filter(is_gone).map(|path| (path.clone(), None)).collect());
        edits.0.keys().for_each(|path| _ = copy.files.remove(path));
        let listed = listing.files.into_iter().filter_map(|(path, id)| Some((path, id?)));
        let lacking: Vec<_> = listed
            .filter(|(path, id)| copy.files.insert(path.clone(), id.clone()).as_ref() != Some(id))
            .map(|it| it.0)
            .collect();
        send_json(&mut stream, &lacking).await?;
        let mut held = 0;
        for path in lacking {
            let kind = stream.receive().await.over_net()?;
            let content = stream.receive_blob(LARGEST_BLOB).await.over_net()?;
            (held, *fetched) = (held + content.len(), *fetched + content.len());
            edits.0.insert(path, Some(File { kind, content }));
            if held >= BATCH {
                (held, copy.commit) = (0, Some(self.import("mirror", copy.commit, std::mem::take(&mut edits)).await?));
            }
        }
        Ok(Copy { snapshot: Some(snapshot), commit: Some(self.import("mirror", copy.commit, edits).await?), ..copy })
    }

    async fn import(&self, branch: &'static str, parent: Option<CommitId>, edits: Edits) -> Result<CommitId> {
        let repository = self.repository.clone();
        blocking(move || repository.import(branch, parent.as_ref(), &edits)).await
    }
}

//! The files that a peer may fetch: those of one tree, while it has work on that tree. There is no history among them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Weak};

use ascender_actors::model::{Digest, Fault, PeerId, Result};
use ascender_net::Stream;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::OverNet;
use super::wire::{Listing, receive_json, send_json};
use crate::bases::{Base, File};
use crate::checks::guards::is_secret_file;

/// A peer that is further behind than this gets the whole listing, and still fetches only what it lacks.
const KEPT: usize = 6;
const FILES_AT_A_TIME: usize = 32;

pub struct Shipment {
    pub digest: Digest,
    is_trusted: bool,
    /// What identifies each file's content and mode.
    files: BTreeMap<String, String>,
    base: Arc<Base>,
}

#[derive(Default)]
pub struct Shipments {
    recent: Mutex<VecDeque<Arc<Shipment>>>,
    loans: Mutex<HashMap<(PeerId, Digest), Weak<Shipment>>>,
}

impl Shipments {
    /// Only a peer that `is_trusted` gets hidden and secret files.
    pub fn lend(&self, peer: PeerId, base: &Arc<Base>, is_trusted: bool) -> Arc<Shipment> {
        let mut recent = self.recent.lock();
        let known = recent.iter().find(|it| it.is_trusted == is_trusted && it.base.has_the_files_of(base)).cloned();
        let shipment = known.unwrap_or_else(|| {
            let files: BTreeMap<_, _> =
                base.contents(is_trusted).filter(|(path, _)| is_trusted || !is_secret_file(path)).collect();
            recent.push_front(Arc::new(Shipment {
                digest: Digest::of_json(&files),
                is_trusted,
                files,
                base: base.clone(),
            }));
            recent.truncate(KEPT);
            recent[0].clone()
        });
        let mut loans = self.loans.lock();
        if loans.insert((peer, shipment.digest), Arc::downgrade(&shipment)).is_none() {
            loans.retain(|_, loan| loan.strong_count() > 0);
        }
        shipment
    }

    pub(super) async fn send(
        &self,
        peer: PeerId,
        wanted: [u8; 32],
        have: Option<[u8; 32]>,
        stream: &mut Stream,
    ) -> Result<()> {
        let on_loan = |digest| self.loans.lock().get(&(peer, Digest(digest))).and_then(Weak::upgrade);
        let (shipment, old) = (on_loan(wanted), have.and_then(on_loan));
        stream.send(&shipment.is_some()).await.over_net()?;
        let Some(shipment) = shipment else { return Ok(()) };
        let before = |path| old.as_ref().and_then(|old| old.files.get(path));
        let changed = shipment
            .files
            .iter()
            .filter(|(path, id)| before(*path) != Some(id))
            .map(|(path, id)| (path.clone(), Some(id.clone())));
        let gone = old.iter().flat_map(|old| old.files.keys()).filter(|path| !shipment.files.contains_key(*path));
        let listing =
            Listing { is_whole: old.is_none(), files: changed.chain(gone.map(|path| (path.clone(), None))).collect() };
        // JSON spells a byte with six at most.
        let longest_answer = listing.files.keys().map(|path| 6 * path.len() + 3).sum::<usize>() + 2;
        send_json(stream, &listing).await?;
        drop(listing);
        let lacking: Vec<String> = receive_json(stream, longest_answer).await?;
        for paths in lacking.chunks(FILES_AT_A_TIME) {
            let (paths, shipment) = (paths.to_vec(), shipment.clone());
            let read = move || paths.iter().map(|path| shipment.read(path)).collect::<Option<Vec<_>>>();
            let files = spawn_blocking(read)
                .await
                .ok()
                .flatten()
                .ok_or_else(|| Fault::internal("a peer asked for a file that is not on loan"))?;
            for File { kind, content } in files {
                stream.send(&kind).await.over_net()?;
                stream.send_blob(&content).await.over_net()?;
            }
        }
        Ok(())
    }
}

impl Shipment {
    fn read(&self, path: &str) -> Option<File> {
        self.files
            .contains_key(path)
            .then(|| self.base.file(Path::new(path)).or_else(|| self.base.hidden_file(Path::new(path))))?
    }
}

//! `ledger recover`: gets an owner going again, without trusting anything that cannot be authenticated.

use std::fs;
use std::path::Path;

use ascender_actors::model::{Code, Doing, Event, Result};
use ascender_actors::ports::Clock;

use super::Node;
use super::reply::{Recovered, Recovery};
use super::session::SystemClock;
use crate::files::if_present;
use crate::git::ACCEPTED;
use crate::ledger::{Ledger, Salvage, Store};

impl Node {
    pub(super) fn recover(&self) -> Result<Recovered> {
        let (_ownership, _writing) = (self.become_owner()?, self.wait_for_ledger()?);
        let check = || Ledger::open(&self.folder)?.map_or(Ok(0), |ledger| ledger.verify());
        let damage = match check().and_then(|_| Store::open(&self.folder, u64::MAX)?.verify()) {
            Ok(_) => return Ok(Recovered { recovery: None }),
            Err(fault) if fault.code == Code::LedgerDamaged => fault.message,
            Err(fault) => return Err(fault),
        };
        let now = SystemClock.now();
        let stamp: String = now.to_string().chars().filter(char::is_ascii_alphanumeric).collect();
        let aside = (1..)
            .map(|nth| self.folder.join(format!("damaged/{stamp}-{nth}")))
            .find(|it| !it.exists())
            .unwrap_or_default();
        let mut salvage = Salvage::begin(&self.folder, &aside)?;
        let (events, until, lost) = (salvage.events(), salvage.until, !salvage.is_whole);

        // The caps that were in force may be among what is lost, so the file's count too, where they are higher.
        let budgets = self.versions(&salvage.state)?.budgets();
        let spend = |budget| salvage.state.spend.most_unrecorded(budget, until.unwrap_or(now), now);
        let presumed = budgets.iter().filter(|_| lost).map(spend).max_by_key(|days| days[0].1).unwrap_or_default();
        let known = |tip: &_| salvage.state.lines.values().any(|line| line.tip == *tip);
        let orphan = self.repository.resolve(&format!("refs/heads/{ACCEPTED}"))?.filter(|tip| lost && !known(tip));
        let branch = orphan.map(|tip| {
            let name = format!("ascender/recovered-{}", tip.short());
            self.repository.set_branch(&name, &tip).map(|()| name)
        });
        let branch = branch.transpose()?;
        let artifacts_lost = self.recover_artifacts(&aside)?;
        salvage.append(now, &Event::LedgerRecovered { why: damage.clone(), presumed })?;
        salvage.finish()?;
        Ok(Recovered {
            recovery: Some(Recovery { damage, events, until, events_lost: lost, artifacts_lost, aside, branch }),
        })
    }

    /// Whether any evidence was lost.
    fn recover_artifacts(&self, aside: &Path) -> Result<bool> {
        match Store::open(&self.folder, u64::MAX).and_then(|store| store.drop_damaged()) {
            Err(fault) if fault.code == Code::LedgerDamaged => {
                for name in ["artifacts.db-wal", "artifacts.db-shm", "artifacts.db"] {
                    if_present(fs::rename(self.folder.join(name), aside.join(name)))
                        .doing("set the artifacts aside")?;
                }
                Ok(true)
            }
            dropped => dropped.map(|count| count > 0),
        }
    }
}

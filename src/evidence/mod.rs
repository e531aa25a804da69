//! The world beyond the repository: sources, the instruments of outcomes, and the owner's own command.

mod github;
mod hook;
mod http;
mod instrument;
mod json;

use std::path::PathBuf;
use std::sync::Arc;

use ascender_actors::model::{
    Collection, Contract, Fault, Feed, GoalId, Harvest, Prior, Result, SourceKind, Wager, Window,
};
use ascender_actors::ports::{Notice, Outside};
use serde_json::Value;

use crate::node::{Console, runtime};
use crate::runner::Runner;
use crate::settings::Settings;
pub use github::api_address;
use http::Session;
pub use http::{check_address, download};
pub use json::instant;

pub struct World {
    pub root: PathBuf,
    pub settings: Settings,
    pub console: Arc<dyn Console>,
    /// Of an owner: when it is cancelled, so is what is under way here.
    pub runner: Option<Arc<Runner>>,
}

impl World {
    pub fn baseline(&self, contract: &Contract) -> Result<Prior, String> {
        instrument::baseline(&self.evidence(contract)?).map_err(|why| format!("in {}, {why}", contract.source))
    }

    /// A frozen contract is good only while the settings still vouch for its file, and so protect it.
    fn evidence(&self, Contract { source, .. }: &Contract) -> Result<Value, String> {
        if !self.settings.outcome.iter().any(|now| now.source == *source && now.independent) {
            return Err(format!("the settings do not say that {source} is `independent`"));
        }
        self.read(source)
    }

    fn read(&self, path: &str) -> Result<Value, String> {
        json::read(&self.root.join(path), self.settings.limits.source_reply).map_err(|why| format!("{path} {why}"))
    }

    async fn harvest(&self, session: &mut Session<'_>, feed: &Feed, paths: &[String]) -> Result<Harvest, String> {
        let document = match &feed.source.kind {
            SourceKind::JsonFile => self.read(&feed.source.location)?,
            SourceKind::HttpJson => session.document().await?,
            SourceKind::GithubRepository => return github::harvest(session, feed).await,
            SourceKind::Other(kind) => return Err(format!("the kind `{kind}` needs an adapter")),
        };
        Ok(Harvest {
            values: paths.iter().map(|path| (path.clone(), json::number(&document, path))).collect(),
            ..Harvest::default()
        })
    }

    async fn cancelled(&self) {
        match &self.runner {
            Some(runner) => runner.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

impl Outside for World {
    fn collect(&self, feed: &Feed, paths: &[String]) -> Result<Collection> {
        let (mut session, runtime) = (Session::new(&feed.source, self.settings.limits.source_reply), runtime()?);
        let harvest = runtime.block_on(async {
            tokio::select! {
                harvest = self.harvest(&mut session, feed, paths) => Ok(harvest),
                () = self.cancelled() => Err(Fault::interrupted()),
            }
        });
        // A name that is still being looked up must not hold anything up.
        runtime.shutdown_background();
        Ok(Collection { source: feed.source.clone(), harvest: harvest?, not_before: session.not_before })
    }

    fn windows(&self, goal: GoalId, wager: &Wager) -> Result<Vec<Window>, String> {
        instrument::windows(&self.evidence(&wager.contract)?, goal, wager)
            .map_err(|why| format!("in {}, {why}", wager.contract.source))
    }

    fn announce(&self, notice: &Notice) -> Result<()> {
        let check = || self.runner.as_ref().map_or(Ok(()), |runner| runner.check_cancelled());
        if let Err(how) = hook::run(&self.settings.notify, &self.root, notice, || check().is_err()) {
            check()?;
            self.console.notice(&format!("notify.run {how}"));
        }
        Ok(())
    }
}

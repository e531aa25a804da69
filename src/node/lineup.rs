//! The settings that a running job obeys at once: executors, caps and policy.

use std::sync::{Arc, OnceLock};

use ascender_actors::model::{CommandLine, ExecutorId, Policy, Recorded, Result, Roster, State};
use parking_lot::RwLock;

use super::Node;
use super::job::{listed, usage};
use crate::executors::{Account, MARKER, cli};
use crate::git::Repository;
use crate::settings::{Adapter, Executor, Settings, Source};

pub enum Selection {
    /// Detection takes every agent that is installed, and the tuner.
    All,
    /// Detection takes either the tuner, or the agents that are signed in.
    ForJob {
        measured: bool,
    },
    Only(String),
    Command(CommandLine),
}

/// A running owner's router and executors share its two lists, so an update reaches both.
pub struct Lineup {
    pub executors: Arc<RwLock<Vec<Executor>>>,
    pub roster: Arc<RwLock<Roster>>,
    user: Option<Source>,
    selection: Selection,
    repository: Repository,
    /// Agents that are installed and signed in, with whom they bill. Finding out starts each of them, so it is done once.
    agents: OnceLock<Vec<(Executor, String)>>,
}

impl Node {
    pub(super) fn lineup(&self, state: &State, selection: Selection) -> Result<Lineup> {
        let ((executors, roster, agents), versions) = (Default::default(), self.versions(state)?);
        let lineup =
            Lineup { executors, roster, agents, user: versions.user, selection, repository: self.repository.clone() };
        lineup.update(versions.accepted.as_deref(), &versions.recorded).map(|()| lineup)
    }
}

impl Lineup {
    pub fn update(&self, accepted: Option<&str>, recorded: &[Recorded]) -> Result<()> {
        let files = Settings::layered(self.user.iter().chain(&accepted.map(Source::product)))?;
        let Settings { executor, budget, authority, lifecycle, portfolio, promotion, evidence, evolution, .. } =
            files.with_recorded(recorded, || self.detect())?;
        let mut executors = executor.unwrap_or_default();
        match &self.selection {
            Selection::All | Selection::ForJob { .. } => {}
            Selection::Command(run) => {
                executors = vec![Executor {
                    id: Some("agent".into()),
                    run: Some(run.clone()),
                    ..Executor::new(Adapter::Command)
                }];
            }
            Selection::Only(id) => {
                let known: Vec<_> = executors.into_iter().chain(needing_no_settings()).collect();
                let unknown = || {
                    usage(
                        format!("there is no executor `{id}`"),
                        format!("choose from: {}", listed(known.iter().map(|it| it.id().0))),
                    )
                };
                executors = vec![known.iter().find(|executor| executor.id().0 == *id).cloned().ok_or_else(unknown)?];
            }
        }
        let roster = Roster {
            routes: executors.iter().map(Executor::route).collect(),
            budget,
            policy: Policy { authority, lifecycle, portfolio, promotion, evidence, evolution: evolution.in_effect() },
        };
        *self.executors.write() = executors;
        *self.roster.write() = roster;
        Ok(())
    }

    /// The detected agents that are in use, with whom they bill.
    pub fn detected(&self) -> Vec<(ExecutorId, String)> {
        let agents =
            self.agents.get().into_iter().flatten().map(|(executor, account)| (executor.id(), account.clone()));
        agents.filter(|(id, _)| self.executors.read().iter().any(|executor| executor.id() == *id)).collect()
    }

    fn detect(&self) -> Vec<Executor> {
        let find =
            || cli::installed().into_iter().filter_map(|it| Some((it.clone(), Account::describe(&it).ok()?))).collect();
        let agents = || self.agents.get_or_init(find).iter().map(|(executor, _)| executor.clone()).collect::<Vec<_>>();
        let tuner = || vec![Executor::new(Adapter::Tune)];
        match &self.selection {
            Selection::All => [cli::installed(), tuner()].concat(),
            // Marking literals is asking for the tuner, and nothing that costs money is started in its place.
            Selection::ForJob { measured: true } if self.repository.mentions(None, MARKER) => tuner(),
            Selection::ForJob { .. } => Some(agents()).filter(|agents| !agents.is_empty()).unwrap_or_else(tuner),
            // Commands may have recorded something about one of these.
            Selection::Only(_) => needing_no_settings().into(),
            Selection::Command(_) => Vec::new(),
        }
    }
}

fn needing_no_settings() -> [Executor; 3] {
    [Adapter::Tune, Adapter::CodexCli, Adapter::ClaudeCli].map(Executor::new)
}

//! The executors and caps in force: from the settings or from detection, then from commands, then from a job's flags.

use std::sync::{Arc, OnceLock};

use ascender_actors::model::{CommandLine, ExecutorId, Input, Recorded, Result, Roster, State};
use parking_lot::RwLock;

use super::Node;
use super::job::{listed, usage};
use crate::executors::{Account, MARKER, cli};
use crate::git::Repository;
use crate::settings::{Adapter, Executor, Settings};

pub enum Selection {
    /// Detection takes every agent that is installed.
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
    settings: Settings,
    selection: Selection,
    repository: Repository,
    /// Agents that are installed and signed in, with whom they bill. Finding out starts each of them, so it is done once.
    agents: OnceLock<Vec<(Executor, String)>>,
}

impl Node {
    pub(super) fn recorded(&self, state: &State) -> Result<Vec<Recorded>> {
        let mut recorded = state.recorded.clone();
        for input in self.waiting_inputs(state)? {
            if let Input::Record { settings } = input {
                settings.into_iter().for_each(|setting| setting.add_to(&mut recorded));
            }
        }
        Ok(recorded)
    }

    pub(super) fn lineup(&self, settings: &Settings, state: &State, selection: Selection) -> Result<Lineup> {
        let (executors, roster, agents) = Default::default();
        let lineup = Lineup {
            executors,
            roster,
            agents,
            settings: settings.clone(),
            selection,
            repository: self.repository.clone(),
        };
        lineup.update(&self.recorded(state)?).map(|()| lineup)
    }
}

impl Lineup {
    pub fn update(&self, recorded: &[Recorded]) -> Result<()> {
        let (mut executors, budget) = self.settings.lineup(recorded, || self.detect())?;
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
                let known: Vec<_> = executors
                    .into_iter()
                    .chain([Adapter::Tune, Adapter::CodexCli, Adapter::ClaudeCli].map(Executor::new))
                    .collect();
                let unknown = || {
                    usage(
                        format!("there is no executor `{id}`"),
                        format!("choose from: {}", listed(known.iter().map(|it| it.id().0))),
                    )
                };
                executors = vec![known.iter().find(|executor| executor.id().0 == *id).cloned().ok_or_else(unknown)?];
            }
        }
        let routes = executors.iter().map(Executor::route).collect();
        (*self.executors.write(), *self.roster.write()) = (executors, Roster { routes, budget });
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
            Selection::ForJob { measured: true } if self.repository.checkout_mentions(MARKER) => tuner(),
            Selection::ForJob { .. } => Some(agents()).filter(|agents| !agents.is_empty()).unwrap_or_else(tuner),
            // Commands may have recorded something about one of these.
            Selection::Only(_) => [Adapter::Tune, Adapter::CodexCli, Adapter::ClaudeCli].map(Executor::new).into(),
            Selection::Command(_) => Vec::new(),
        }
    }
}

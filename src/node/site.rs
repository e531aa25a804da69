//! A broker's own Ascender: a mirror for a repository, this machine's settings, and a ledger for its own caps.

use std::path::Path;
use std::sync::Arc;

use ascender_actors::model::{
    Advice, Answer, Call, Code, CommandLine, Digest, Errand, Event, ExecutorId, Fault, Question, Refusal, Result,
    Route, Transplant, Tree,
};
use ascender_actors::ports::{self, Artifacts, Meter};
use ascender_actors::{Journal, Supervisor, room};
use parking_lot::Mutex;

use super::inbox::Inbox;
use super::lineup::{Lineup, Selection};
use super::machinery::Machinery;
use super::request::Broker;
use super::session::{SystemClock, runtime};
use super::{Console, Node};
use crate::executors::Executors;
use crate::git::Repository;
use crate::ledger::{Store, Writer};
use crate::peers::wire::Product;
use crate::settings::Settings;

pub struct Site {
    node: Node,
    settings: Settings,
    allows_setup: bool,
    lineup: Lineup,
    journal: Journal,
    writer: Writer,
    rigs: Arc<Rigs>,
}

/// For each version of the product's settings that is still in use, the latest last.
struct Rigs(Mutex<Vec<Rig>>);

#[derive(Clone)]
struct Rig {
    product: Product,
    machinery: Arc<Machinery>,
    executors: Arc<Executors>,
}

impl Site {
    pub fn open(folder: &Path, request: &Broker, console: Arc<dyn Console>) -> Result<Self> {
        let node = Node::new(Repository::mirror(&folder.join("product"))?, console);
        crate::files::make_private_folder(&node.folder)?;
        let (writer, state) = Writer::open(&node.folder)?;
        let selection = request
            .agent
            .clone()
            .map_or(Selection::ForJob { measured: false }, |it| Selection::Command(CommandLine::Shell(it)));
        let (settings, lineup) = (node.versions(&state)?.in_force()?, node.lineup(&state, selection)?);
        let journal = Journal::open(writer.clone(), state, Arc::new(SystemClock))?;
        journal.commit_blocking(vec![Event::OwnerStarted { autonomous: true }])?;
        let site = Self {
            node,
            settings,
            allows_setup: request.allow_setup,
            lineup,
            journal,
            writer,
            rigs: Arc::new(Rigs(Mutex::default())),
        };
        // A machine with no sandbox finds out before it spends its ticket.
        site.prepare(&Product::default()).map(|_| site)
    }

    pub fn repository(&self) -> &Repository {
        &self.node.repository
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn store(&self) -> Arc<Store> {
        self.rigs.latest().machinery.store.clone()
    }

    pub fn allows_setup(&self) -> bool {
        self.allows_setup
    }

    /// Only the scope, the services and the set-up are the owner's to say. Limits, the sandbox and the gateway are this machine's.
    pub fn prepare(&self, product: &Product) -> Result<Arc<Machinery>> {
        let mut rigs = self.rigs.0.lock();
        if let Some(rig) = rigs.last().filter(|rig| rig.product == *product) {
            return Ok(rig.machinery.clone());
        }
        if let Some(setup) = product.setup.as_ref().filter(|_| !self.allows_setup) {
            self.node.console.notice(&format!(
                "the product's set-up needs the network, so it is left out unless you pass --allow-setup: {setup}"
            ));
        }
        let mut settings =
            Settings { scope: product.scope.clone(), service: product.services.clone(), ..self.settings.clone() };
        // How far the product may grow is for its owner to check.
        (settings.limits.growth_lines, settings.limits.growth_files) = (u32::MAX, u32::MAX as usize);
        settings.product.setup = product.setup.clone().filter(|_| self.allows_setup);
        settings.product.setup_timeout = product.setup_timeout.min(settings.product.setup_timeout);
        let machinery = Arc::new(self.node.machinery(&settings)?);
        rigs.retain(|rig| Arc::strong_count(&rig.executors) > 1 || Arc::strong_count(&rig.machinery) > 1);
        rigs.push(Rig {
            product: product.clone(),
            executors: self.node.executors(&machinery, &self.lineup).into(),
            machinery: machinery.clone(),
        });
        Ok(machinery)
    }

    pub fn check_executors(&self) -> Result<()> {
        self.lineup
            .detected()
            .iter()
            .for_each(|(id, account)| self.node.console.notice(&format!("using {id}, which bills {account}")));
        if self.lineup.roster.read().routes.iter().any(Route::is_a_mutating_agent) {
            return Ok(());
        }
        let hint = "sign in to Codex or Claude Code, put an [[executor]] in ~/.config/ascender/config.toml, or pass `--agent COMMAND`; this machine has joined, so the same ticket will do";
        Err(Fault::new(Code::NoExecutor, "this machine has no executor that can change files", hint))
    }

    pub fn room(&self) -> Result<u64, String> {
        self.journal.read(|state| room(&self.lineup.roster.read(), state, self.journal.now()))
    }

    pub fn stop(&self, errand: Errand, how: &str) {
        self.rigs.0.lock().iter().for_each(|rig| rig.executors.stop(errand, how));
    }

    /// Keeps what the owner has yet to get.
    pub fn sweep(&self) -> Result<()> {
        let needed = |question: &Question| match &question.answer {
            Some(Ok(Advice::Mutation(made))) => made.attempt.candidate.as_ref().map(|candidate| candidate.digest),
            _ => question.exhibits.first().map(|(_, prompt)| *prompt),
        };
        self.store().sweep(&self.journal.read(|state| state.questions.values().filter_map(needed).collect::<Vec<_>>()))
    }

    /// Runs the router until `stop`.
    pub fn route(&self, stop: impl Future<Output = ()>) -> Result<()> {
        let workshop = self.node.workshop(&self.rigs.latest().machinery, &self.lineup);
        let workshop = ports::Workshop { executors: self.rigs.clone(), ..workshop };
        let supervisor = Supervisor::for_leases(self.journal.clone(), Arc::new(Inbox::of(&self.node.folder)), workshop);
        let stopped = async {
            stop.await;
            Fault::interrupted()
        };
        let outcome = runtime()?.block_on(
            supervisor.run(stopped, || self.rigs.0.lock().iter().for_each(|rig| rig.machinery.runner.cancel())),
        );
        self.writer.seal().and(outcome)
    }
}

impl Rigs {
    fn latest(&self) -> Rig {
        self.0.lock().last().cloned().expect("a site is opened with one")
    }
}

impl ports::Executors for Rigs {
    fn call(&self, call: &Call, meter: Arc<dyn Meter>) -> Result<Answer> {
        match self.latest().executors.call(call, meter) {
            // One run that cannot be made here is no reason for the broker to stop.
            Err(fault) if matches!(fault.code, Code::Git | Code::SetupFailed | Code::InvalidSettings) => {
                Ok(Answer { refusal: Some(Refusal::Unfit(fault)), ..Answer::default() })
            }
            answer => answer,
        }
    }

    fn transplant(&self, losers: &[Digest], winner: &Tree, tip: &Tree) -> Result<Vec<Option<Transplant>>> {
        self.latest().executors.transplant(losers, winner, tip)
    }

    fn probe(&self, executor: &ExecutorId) -> Result<()> {
        self.latest().executors.probe(executor)
    }
}

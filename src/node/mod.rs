//! One product's Ascender: the one handler, which turns a typed request into a typed reply.

mod configuration;
mod demo;
mod doctor;
mod executors;
mod inbox;
mod inspect;
mod job;
mod lineup;
mod machinery;
mod queries;
pub mod reply;
pub mod request;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ascender_actors::model::{Errand, Event, Result, State};

use crate::git::Repository;
use crate::ledger::Ledger;
use reply::Reply;
use request::{
    BudgetRequest, ChangeRequest, ConfigurationRequest, ExecutorRequest, GateRequest, GoalRequest, Request, RunRequest,
};

/// The person or program that made the request.
pub trait Console: Send + Sync {
    /// Something that they should know, and that is no part of the reply.
    fn notice(&self, text: &str);

    /// A step of a job, with the state just after it.
    fn progress(&self, event: &Event, state: &State);

    /// What an executor is doing just now. It is not recorded.
    fn action(&self, errand: Errand, action: &str);

    /// Shows `details` and asks. It is a no where there is nobody to ask.
    fn confirm(&self, details: &str, question: &str) -> bool;

    /// Whether a command may have the caller's own streams.
    fn lends_streams(&self) -> bool;
}

struct Node {
    repository: Repository,
    /// Where the state lives: inside the git folder, where `git clean` and test runners never look.
    folder: PathBuf,
    console: Arc<dyn Console>,
}

pub fn handle(request: Request, directory: &Path, console: Arc<dyn Console>) -> Result<Reply> {
    let node = || Node::at(directory, console.clone());
    match request {
        Request::Demo { folder } => {
            demo::run(folder.map(|folder| directory.join(folder)), console).map(|it| Reply::Demo(it.into()))
        }
        Request::Doctor => Ok(Reply::Doctor(doctor::examine(node()))),
        Request::Init => node()?.init().map(Reply::Accepted),
        Request::Configuration(ConfigurationRequest::Accept) => node()?.accept_settings().map(Reply::Accepted),
        Request::Deliver(request) => node()?.deliver(request).map(|it| Reply::Job(it.into())),
        Request::Optimize(request) => node()?.optimize(request).map(|it| Reply::Job(it.into())),
        Request::Check => node()?.check().map(Reply::Check),
        Request::Verify => node()?.verify().map(Reply::Verified),
        Request::Goal(GoalRequest::List(page)) => Ok(Reply::Goals { goals: node()?.newest(page)? }),
        Request::Change(ChangeRequest::List(page)) => Ok(Reply::Changes { changes: node()?.newest(page)? }),
        Request::Run(RunRequest::List(page)) => Ok(Reply::Runs { runs: node()?.runs(page)? }),
        Request::Run(RunRequest::Show { id }) => node()?.run(id).map(|it| Reply::Run(it.into())),
        Request::Budget(BudgetRequest::Show) => node()?.budget().map(Reply::Budget),
        Request::Budget(BudgetRequest::Set(caps)) => node()?.set_budget(caps).map(Reply::Budget),
        Request::Executor(request) => match *request {
            ExecutorRequest::Status => node()?.executor_status(),
            ExecutorRequest::Attach(request) => node()?.attach(*request),
            ExecutorRequest::Detach { id } => node()?.detach(id),
            ExecutorRequest::RetryPolicy(request) => node()?.set_retry_policy(request),
            ExecutorRequest::Ask(request) => return node()?.ask(request).map(Reply::Advised),
        }
        .map(|executors| Reply::Executors { executors }),
        Request::Gate(GateRequest::Run { names }) => Ok(Reply::Gates { gates: node()?.run_gates(&names)? }),
        Request::Sandbox { command } => node()?.sandboxed(command).map(Reply::Sandboxed),
    }
}

impl Node {
    fn at(directory: &Path, console: Arc<dyn Console>) -> Result<Self> {
        let repository = Repository::find(directory)?;
        Ok(Self { folder: repository.common.join("ascender"), repository, console })
    }

    /// Reading creates nothing, and never waits for an owner.
    fn state(&self) -> Result<State> {
        Ledger::open(&self.folder)?.map_or(Ok(State::default()), |ledger| ledger.state())
    }
}

//! Whatever proposes edits. Each kind ends in the same frozen candidate.

mod command;
mod edit;
mod openai;
mod tune;
mod tuner;

use std::sync::Arc;

use ascender_actors::model::text::excerpt;
use ascender_actors::model::{Answer, Attempt, Call, Fault, Point, Refusal, Result, Status, Verdict};
use ascender_actors::ports::{self, Artifacts};

use crate::bases::{Bases, Edits};
use crate::checks::Checks;
use crate::git::Repository;
use crate::ledger::Store;
use crate::runner::Runner;
use crate::settings::{Adapter, Executor, Limits};

/// Bytes of an executor's own account that go into a record and a commit message.
const SUMMARY: usize = 1_200;

pub struct Executors {
    pub executors: Vec<Executor>,
    pub limits: Limits,
    pub secrets: Vec<String>,
    pub repository: Repository,
    pub bases: Arc<Bases>,
    pub checks: Arc<Checks>,
    pub runner: Arc<Runner>,
    pub store: Arc<Store>,
    pub shared: Shared,
}

/// What the adapters keep from one call to the next.
#[derive(Default)]
pub struct Shared {
    tuner: tuner::Memo,
    endpoints: openai::Clients,
}

/// What an executor did.
#[derive(Default)]
struct Work {
    edits: Edits,
    /// What went wrong. It matters only if there are no edits: an executor's exit status decides nothing.
    trouble: Option<Verdict>,
    summary: String,
    log: String,
    tokens: Option<u64>,
    point: Option<Point>,
}

impl ports::Executors for Executors {
    fn call(&self, call: &Call) -> Result<Answer> {
        let executor = self.executors.iter().find(|executor| executor.id() == call.executor);
        let executor = executor.ok_or_else(|| Fault::internal(format!("there is no executor `{}`", call.executor)))?;
        let base = self.bases.get(&call.parent)?;
        let work: Result<Work, Refusal> = match executor.adapter {
            Adapter::Command => self.run_command(executor, call, &base)?,
            Adapter::Openai => self.complete(executor, call, &base)?,
            Adapter::Tune => self.tune(call, &base)?,
        };
        let Work { edits, trouble, summary, log, tokens, point } = match work {
            Ok(work) => work,
            Err(refusal) => return Ok(Answer::Refused(refusal)),
        };
        let log = (!log.trim().is_empty()).then(|| self.store.put(self.redact(&log).as_bytes())).transpose()?;
        // Before anything is stored, so that no record holds the secret either.
        let leak = edits.written().find(|(path, file)| self.holds_secret(path.as_bytes()) || self.holds_secret(&file.content));
        let frozen = match leak.map(|(path, _)| self.redact(path)) {
            Some(path) => Err(format!("it writes a known secret into {path}")),
            None => edits.into_candidate(&base, &self.store, &self.limits)?,
        };
        let (candidate, verdict) = match frozen {
            Ok(None) => (None, trouble.map(|verdict| Verdict { log, ..verdict })),
            Ok(candidate) => (candidate, None),
            Err(why) => (None, Some(Verdict::new(Status::Rejected, why))),
        };
        let summary = excerpt(self.redact(&summary).trim(), SUMMARY).into();
        Ok(Answer::Worked(Box::new(Attempt { summary, log, tokens, point, candidate }), verdict))
    }
}

impl Executors {
    fn holds_secret(&self, content: &[u8]) -> bool {
        self.secrets.iter().any(|secret| String::from_utf8_lossy(content).contains(secret))
    }

    fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

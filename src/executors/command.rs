//! Any program as an executor: it gets the prompt on stdin, and edits the workspace or prints its answer.

use std::path::{Path, PathBuf};

use ascender_actors::model::text::{headline, last_lines};
use ascender_actors::model::{Code, CommandLine, Errand, Fault, Refusal, Result, derive};

use super::{Account, Task, Work};
use crate::gateway::Gateway;
use crate::runner::{Command, Ran};
use crate::sandbox::{Exit, Grants, Need, Streams};
use crate::settings::Dialect;

impl<'a> Task<'a> {
    pub(super) fn run_command(&self, account: &Account) -> Result<Work> {
        let command = self.executor.run.as_ref().ok_or_else(|| Fault::internal("a command executor has no command"))?;
        let (provider, hosts) =
            (account.provider(self.executor, &self.executors.shared.clients), &self.executors.gatekeeping.hosts);
        let metered = provider.is_some();
        let gateway = (metered || !hosts.is_empty()).then(|| Gateway::new(self.tab.clone(), provider, hosts.clone()));
        let entrance = gateway.map(|gateway| gateway.open_door(self.executors.runner.sandbox(), true)).transpose()?;

        let mut env: Vec<_> = self.executor.model.iter().map(|model| ("ASCENDER_MODEL", model.clone())).collect();
        if let Some(entrance) = &entrance {
            let (url, token) = (entrance.url(), entrance.token.clone());
            env.extend(entrance.proxy_env());
            env.extend(match self.executor.dialect() {
                Some(Dialect::Openai) => vec![
                    ("OPENAI_BASE_URL", format!("{url}/v1")),
                    ("OPENAI_API_BASE", format!("{url}/v1")),
                    ("OPENAI_API_KEY", token),
                ],
                Some(Dialect::Anthropic) => vec![("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_API_KEY", token)],
                None => Vec::new(),
            });
        }
        // A program that is named by its full path would be of no use unseen.
        let read = first_word(command)
            .filter(|path| path.is_absolute() && path.is_file())
            .into_iter()
            .flat_map(|it| self.installation(&it));
        let grants = Grants { read: read.collect(), door: entrance.as_ref().map(|it| &it.door), ..Grants::default() };
        let (mut workspace, prompt) = (self.open_workspace()?, self.prompt());
        let ran = self.program(command, &prompt, grants).env(env).run(workspace.as_mut())?;

        let stdout = ran.stdout();
        let outcome = ran.failure().map_or_else(Work::default, |how| Work::failed(format!("the executor {how}")));
        let dropped =
            self.tab.broken().filter(|_| ran.failure().is_some()).map(|why| Refusal::Busy { why, retry_after: None });
        let unstarted = self.never_started(&ran).map(Refusal::Unfit);
        let work = Work {
            worked: !metered && unstarted.is_none(),
            refusal: unstarted.or(dropped),
            text: if self.writes() { last_lines(&stdout, 10).into() } else { stdout },
            log: ran.output(),
            ..outcome
        };
        let work = self.with_edits(workspace, work)?;
        // One that edited files did start, whatever it then failed to find.
        Ok(if work.edits.0.is_empty() || metered { work } else { Work { refusal: None, ..work } })
    }

    /// What every program that acts as an executor is run with.
    pub(super) fn program<'b>(&'b self, command: &CommandLine, prompt: &'b str, grants: Grants<'b>) -> Command<'b> {
        let call = self.call;
        let env = [
            ("ASCENDER_STAGE", call.stage.to_string()),
            ("ASCENDER_RUN_ID", call.for_run.map_or(call.errand, Errand::Run).to_string()),
            ("ASCENDER_TURN", call.generation.to_string()),
            ("ASCENDER_GENERATION", call.generation.to_string()),
            ("ASCENDER_CANDIDATE", call.number.to_string()),
            ("ASCENDER_CALL_SEED", (derive(call.seed, "call", call.number) >> 33).to_string()),
        ];
        let command = self.executors.runner.command(command, self.executor.timeout).env(env);
        let command = if self.writes() { command.served(Need::Optional) } else { command };
        command.streams(Streams::Captured(prompt.as_bytes())).grants(Grants { stop: Some(&self.tab.bell), ..grants })
    }

    /// Only a program that printed nothing can be taken never to have started. Any other may have cost money.
    pub(super) fn never_started(&self, ran: &Ran) -> Option<Fault> {
        (ran.finished.stdout.is_empty() && matches!(ran.finished.exit, Exit::Code(126 | 127))).then(|| {
            Fault::new(
                Code::MissingProgram,
                format!("the executor `{}` could not be started: {}", self.call.executor, headline(&ran.stderr(), 200)),
                "install the program, or add its folder to `sandbox.read` in ascender.toml; `ascender sandbox -- COMMAND` \
                 shows what it sees",
            )
        })
    }

    /// The program, and the package or environment that it is part of.
    pub(super) fn installation(&self, program: &Path) -> Vec<PathBuf> {
        let real = program.canonicalize().unwrap_or(program.into());
        let is_whole = |folder: &&Path| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists();
        let whole = real.ancestors().filter(is_whole).last().unwrap_or(&real).to_owned();
        let mut paths = vec![whole, program.into()];
        paths.dedup_by(|program, whole| program.starts_with(whole));
        paths.retain(|path| !path.starts_with(&self.executors.repository.root));
        paths
    }
}

pub(super) fn first_word(command: &CommandLine) -> Option<PathBuf> {
    match command {
        CommandLine::Shell(line) => shlex::Shlex::new(line).next().map(Into::into),
        CommandLine::Direct(words) => words.first().map(Into::into),
    }
}

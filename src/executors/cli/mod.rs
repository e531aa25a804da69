//! Codex and Claude Code. Each runs inside the sandbox with its own sandbox off, and with none of the repository's
//! hooks or settings.

mod claude;
mod codex;
pub mod login;
#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use ascender_actors::model::text::{headline, last_lines};
use ascender_actors::model::{Code, CommandLine, Doing, Fault, Form, Refusal, Result, Stage};
use parking_lot::Mutex;
use serde_json::Value;
use wait_timeout::ChildExt;

use super::{Account, Task, Work};
use crate::gateway::{Credential, Gateway, Lines, Tokens, ToolCall};
use crate::runner::Ran;
use crate::sandbox::{Exit, Grants, Tier};
use crate::settings::{Adapter, Executor};
use login::Loan;

const STATUS_TIMEOUT: Duration = Duration::from_secs(20);

/// What differs between the two.
pub struct Cli {
    adapter: Adapter,
    program: &'static str,
    install: &'static str,
    sign_in: &'static str,
    /// The variable that names its folder, that folder's usual name in HOME, and the login file in it.
    home: (&'static str, &'static str, &'static str),
    /// Where it goes with its own login.
    hosts: &'static [&'static str],
    /// The account that it would use by itself, given its login file.
    account: fn(PathBuf) -> Account,
    /// The arguments that ask whether it is signed in, and what it is signed in to, from its answer and its login.
    status: &'static [&'static str],
    signed_in: fn(&str, &Value) -> String,
    launch: fn(&Launch) -> (Vec<String>, Environment),
    hear: fn(&mut Transcript, &Value),
}

type Environment = Vec<(&'static str, String)>;

struct Launch<'a> {
    executor: &'a Executor,
    stage: Stage,
    form: Option<Form>,
    /// The gateway's address and the key's stand-in, unless it has its own login.
    gateway: Option<(String, Credential)>,
    schema_file: Option<&'a Path>,
    /// It can set up a sandbox of its own inside ours.
    can_nest: bool,
    requests: usize,
}

/// What its events have shown. Its prose and its tools' output are never searched for errors.
#[derive(Debug, Default, PartialEq)]
struct Transcript {
    calls: Vec<ToolCall>,
    answer: String,
    tokens: Option<Tokens>,
    ending: Option<Ending>,
}

#[derive(Debug, PartialEq)]
enum Ending {
    Done,
    /// A wait will cure it.
    Wait(Refusal),
    /// A person must: the cause, and the cure.
    Broken(String, &'static str),
    Failed(String),
}

const CLIS: [&Cli; 2] = [&codex::CODEX, &claude::CLAUDE];

/// The agent CLIs on PATH, signed in or not. It starts none of them.
pub fn installed() -> Vec<Executor> {
    CLIS.into_iter()
        .filter_map(|cli| Some(Executor::new(cli.adapter)).filter(|executor| cli.program(executor).is_ok()))
        .collect()
}

impl Cli {
    pub(super) fn of(adapter: Adapter) -> Option<&'static Self> {
        CLIS.into_iter().find(|cli| cli.adapter == adapter)
    }

    pub(super) fn program(&self, executor: &Executor) -> Result<PathBuf> {
        let name = executor.command.as_deref().unwrap_or(self.program);
        which::which(name).ok().and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            let message = format!("the executor `{}` needs `{name}`, which is not installed", executor.id());
            Fault::new(Code::MissingProgram, message, format!("run `{}`, or give its path in `command`", self.install))
        })
    }

    pub(super) fn usual_account(&self) -> Account {
        let (variable, usual, file) = self.home;
        let folder =
            env::var_os(variable).map(PathBuf::from).unwrap_or_else(|| env::home_dir().unwrap_or_default().join(usual));
        (self.account)(folder.join(file))
    }

    /// Asks the CLI itself, away from any repository whose settings it might obey.
    pub(super) fn describe_login(&self, program: &Path, file: &Path) -> Result<String> {
        login::recover()?;
        // Claude Code refreshes a login when asked about it, which would spend a token that a call may have on loan.
        if let Some(login) = login::read(file).filter(login::is_due) {
            return Ok((self.signed_in)("", &login));
        }
        let ask = || {
            let said = tempfile::NamedTempFile::new()?;
            let mut command = Command::new(program);
            command.args(self.status).current_dir("/").env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
            let mut child = command
                .stdin(Stdio::null())
                .stdout(said.as_file().try_clone()?)
                .stderr(said.as_file().try_clone()?)
                .spawn()?;
            let status =
                child.wait_timeout(STATUS_TIMEOUT)?.map_or_else(|| child.kill().and_then(|()| child.wait()), Ok)?;
            std::fs::read(said.path()).map(|said| status.success().then(|| String::from_utf8_lossy(&said).into_owned()))
        };
        let said = ask().doing(format_args!("run {}", program.display()))?;
        let said = said.ok_or_else(|| {
            Fault::new(Code::ExecutorRefused, format!("`{}` is not signed in", self.program), self.sign_in)
        })?;
        Ok((self.signed_in)(&said, &login::read(file).unwrap_or_default()))
    }
}

impl Task<'_> {
    pub(super) fn run_cli(&self, account: &Account) -> Result<Work> {
        let cli = Cli::of(self.executor.adapter).ok_or_else(|| Fault::internal("that adapter is no agent CLI"))?;
        let program = match cli.program(self.executor) {
            Ok(program) => program,
            Err(fault) => return Ok(Work::unfit(fault)),
        };
        let (runner, gatekeeping) = (&self.executors.runner, &self.executors.gatekeeping);
        let loan = if let Account::Login(file) = account {
            Some(Loan::take(file, self.executor.timeout, runner)?)
        } else {
            None
        };
        let own_hosts = cli.hosts.iter().filter(|_| loan.is_some()).map(|host| (*host).into());
        let provider = account.provider(self.executor, &self.executors.shared.clients);
        let gateway =
            Gateway::new(self.tab.clone(), provider, gatekeeping.hosts.iter().cloned().chain(own_hosts).collect());
        let entrance = gateway.open_door(runner.sandbox(), false)?;

        let write_schema = |schema: Value| {
            tempfile::NamedTempFile::new().and_then(|file| std::fs::write(&file, schema.to_string()).map(|()| file))
        };
        let schema_file = self.call.form.map(Form::schema).map(write_schema).transpose().doing("write a schema")?;
        let stand_in = match account {
            Account::Key { credential: Credential::Bearer(_), .. } => Credential::Bearer(entrance.token.clone()),
            _ => Credential::Header(entrance.token.clone()),
        };
        let launch = Launch {
            executor: self.executor,
            stage: self.call.stage,
            form: self.call.form,
            gateway: loan.is_none().then(|| (entrance.url(), stand_in)),
            schema_file: schema_file.as_ref().map(|file| file.path()),
            can_nest: runner.sandbox().tier() == Tier::Namespaces,
            requests: gatekeeping.requests,
        };
        let (arguments, mut env) = (cli.launch)(&launch);
        env.extend(entrance.proxy_env());
        env.extend(loan.iter().map(|loan| (cli.home.0, loan.folder().to_string_lossy().into())));

        let heard = Mutex::new((Lines::default(), Transcript::default()));
        let tap = |bytes: &[u8]| {
            let (lines, transcript) = &mut *heard.lock();
            lines.feed(bytes, |line| self.follow(cli, transcript, line, loan.is_some()));
        };
        let real = program.canonicalize().doing(format_args!("find {}", program.display()))?;
        let grants = Grants {
            read: self.installation(&real).into_iter().chain(launch.schema_file.map(Into::into)).collect(),
            write: loan.iter().map(Loan::folder).collect(),
            door: Some(&entrance.door),
            tap: Some(&tap),
            ..Grants::default()
        };
        let command = CommandLine::Direct([real.to_string_lossy().into()].into_iter().chain(arguments).collect());
        let (mut workspace, prompt) = (self.open_workspace()?, self.prompt());
        let ran = self.program(&command, &prompt, grants).env(env).run(workspace.as_mut())?;
        tap(b"\n");

        let transcript = heard.into_inner().1;
        let secrets = loan.map(Loan::give_back).transpose()?.unwrap_or_default();
        let unreached = cli.hosts.iter().copied().find(|host| gateway.failed_to_reach(host));
        self.with_edits(workspace, Work { secrets, log: ran.output(), ..self.judge(transcript, &ran, unreached) })
    }

    /// With its own login the gateway sees nothing but a tunnel, so the events have to stand in for the requests.
    fn follow(&self, cli: &Cli, transcript: &mut Transcript, line: &[u8], tunnelled: bool) {
        let known = transcript.calls.len();
        (cli.hear)(transcript, &serde_json::from_slice(line).unwrap_or_default());
        for call in &transcript.calls[known..] {
            self.tab.narrate(call);
            if tunnelled {
                self.tab.watch(&transcript.calls);
                self.tab.count_requests(transcript.calls.len());
            }
        }
    }

    /// `unreached` is a host of its own that the tunnel could not connect to.
    fn judge(
        &self,
        Transcript { calls, answer, tokens, ending }: Transcript,
        ran: &Ran,
        unreached: Option<&str>,
    ) -> Work {
        if let Some(tokens) = tokens.filter(|tokens| tokens.total() > 0 && !self.tab.served()) {
            self.tab.report(tokens);
        }
        let worked = self.tab.served() || !calls.is_empty() || !answer.is_empty();
        let cannot = |why: &str, hint: &str| {
            Work::unfit(Fault::new(
                Code::ExecutorRefused,
                format!("the executor `{}` cannot work: {why}", self.call.executor),
                hint,
            ))
        };
        let ending = ending.unwrap_or_else(|| {
            let how = ran.failure().unwrap_or("ended without a result".into());
            Ending::Failed(
                format!("it {how}: {}", headline(last_lines(&ran.stderr(), 1), 200))
                    .trim_end_matches([':', ' '])
                    .into(),
            )
        });
        // Each has its own words for a network that is down, and they blame the proxy, the login or nothing at all.
        let ending = match (ending, unreached) {
            (ending @ (Ending::Done | Ending::Wait(Refusal::UsageLimit { .. })), _) => ending,
            (ending, Some(host)) if !worked || matches!(ending, Ending::Wait(_)) => {
                Ending::Wait(Refusal::Busy { why: format!("{host} cannot be reached"), retry_after: None })
            }
            (ending, _) => ending,
        };
        let outcome = match (ending, self.never_started(ran)) {
            (_, Some(fault)) => Work::unfit(fault),
            (Ending::Done, _) => Work::default(),
            (Ending::Wait(refusal), _) => Work { refusal: Some(refusal), ..Work::default() },
            (Ending::Broken(why, hint), _) => cannot(&why, hint),
            // It gave up before a model did anything, and would again: a flag that its version lacks, a model that is not there.
            (Ending::Failed(why), _) if !worked && matches!(ran.finished.exit, Exit::Code(_)) => {
                cannot(&why, "check its `model` and `effort`, and that its version is one that the manual names")
            }
            (Ending::Failed(why), _) => Work::failed(why),
        };
        Work { worked, text: answer, ..outcome }
    }
}

fn strings<const N: usize>(words: [&str; N]) -> impl Iterator<Item = String> {
    words.into_iter().map(String::from)
}

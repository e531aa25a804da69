//! Runs commands in the sandbox, and shares the machine among them.

use std::time::Duration;

use ascender_actors::model::{CommandLine, Doing, Fault, Result, Service};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use crate::gpus::Gpus;
use crate::sandbox::{
    Cancel, Exit, Finished, Grants, Invocation, Need, Reach, Sandbox, Streams, UNSERVED, UNSERVED_SIGN, Workspace,
};

pub struct Runner {
    sandbox: Box<dyn Sandbox>,
    services: Vec<Service>,
    pub gpus: Gpus,
    cancel: Cancel,
    cancelled: CancellationToken,
    /// Shared by ordinary commands, and held alone by one that is being timed.
    machine: RwLock<()>,
}

impl Runner {
    pub fn new(sandbox: Box<dyn Sandbox>, services: Vec<Service>, gpus: Gpus) -> Result<Self> {
        let cancel = Cancel::new().doing("prepare for interruption")?;
        Ok(Self { sandbox, services, gpus, cancel, cancelled: CancellationToken::new(), machine: RwLock::default() })
    }

    pub fn sandbox(&self) -> &dyn Sandbox {
        self.sandbox.as_ref()
    }

    pub fn command<'a>(&'a self, command: &CommandLine, timeout: Duration) -> Command<'a> {
        let (argv, streams) = (command.argv(), Streams::Captured(&[]));
        let invocation = Invocation {
            argv,
            env: Vec::new(),
            streams,
            timeout,
            reach: Reach::Sealed,
            collect: None,
            services: Vec::new(),
            grants: Grants::default(),
        };
        Command { runner: self, invocation, alone: false, wants_gpu: false }
    }

    /// Ends every command and request under way, and all later ones.
    pub fn cancel(&self) {
        self.cancel.cancel();
        self.cancelled.cancel();
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Fault::interrupted()) } else { Ok(()) }
    }

    pub async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }
}

pub struct Command<'a> {
    runner: &'a Runner,
    invocation: Invocation<'a>,
    alone: bool,
    wants_gpu: bool,
}

impl<'a> Command<'a> {
    pub fn env(mut self, env: impl IntoIterator<Item = (impl Into<String>, String)>) -> Self {
        self.invocation.env.extend(env.into_iter().map(|(name, value)| (name.into(), value)));
        self
    }

    pub fn streams(mut self, streams: Streams<'a>) -> Self {
        self.invocation.streams = streams;
        self
    }

    pub fn grants(mut self, grants: Grants<'a>) -> Self {
        self.invocation.grants = grants;
        self
    }

    pub fn reach(mut self, reach: Reach) -> Self {
        self.invocation.reach = reach;
        self
    }

    pub fn collect(mut self, file: Option<String>) -> Self {
        self.invocation.collect = file;
        self
    }

    /// The product's services run beside it.
    pub fn served(mut self, need: Need) -> Self {
        self.invocation.services.extend(self.runner.services.iter().map(|service| (service.clone(), need)));
        self
    }

    pub fn beside(mut self, program: Option<Service>) -> Self {
        self.invocation.services.extend(program.map(|program| (program, Need::Required)));
        self
    }

    pub fn alone(self, alone: bool) -> Self {
        Self { alone, ..self }
    }

    pub fn on_a_gpu(self, wants_gpu: bool) -> Self {
        Self { wants_gpu, ..self }
    }

    pub fn run(mut self, workspace: &mut dyn Workspace) -> Result<Ran> {
        let (Runner { machine, cancel, gpus, .. }, timeout) = (self.runner, self.invocation.timeout);
        let _turn = (self.alone.then(|| machine.write()), (!self.alone).then(|| machine.read()));
        self.runner.check_cancelled()?;
        // It holds the GPU while its services start, too.
        let start_up = self.invocation.services.iter().map(|(service, _)| service.timeout).sum();
        let gpu =
            self.wants_gpu.then(|| gpus.take(timeout + start_up, || self.runner.check_cancelled())).transpose()?;
        if let Some(gpu) = &gpu {
            self.invocation.timeout = gpu.length.checked_sub(start_up).ok_or_else(|| gpus.spent())?;
            self.invocation.grants.devices = gpu.devices.clone();
        }
        match workspace.run(&self.invocation, cancel)? {
            // The cap cut it short, which says nothing of the candidate.
            Finished { exit: Exit::TimedOut, .. } if self.invocation.timeout < timeout => Err(gpus.spent()),
            finished => Ok(Ran { finished, timeout }),
        }
    }
}

pub struct Ran {
    pub finished: Finished,
    timeout: Duration,
}

impl Ran {
    /// How it went wrong, to follow the command's name.
    pub fn failure(&self) -> Option<String> {
        Some(match self.finished.exit {
            Exit::Code(0) => return None,
            Exit::Code(UNSERVED)
                if let Some(why) = self.stderr().lines().find_map(|line| line.strip_prefix(UNSERVED_SIGN)) =>
            {
                format!("did not run: {}", ascender_actors::model::text::headline(why, 200))
            }
            Exit::Code(code) => format!("exited with status {code}"),
            Exit::Signal(signal) => format!("was killed by signal {signal}"),
            Exit::TimedOut => format!("did not finish within {}", humantime::format_duration(self.timeout)),
            Exit::OutOfMemory => "used more memory than limits.memory allows".into(),
            Exit::TooManyProcesses => "started more processes than limits.processes allows".into(),
            Exit::Stopped => "was stopped".into(),
        })
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.finished.stdout).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.finished.stderr).into()
    }

    pub fn output(&self) -> String {
        let streams = [self.stdout(), self.stderr()];
        streams.iter().map(|text| text.trim_end()).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// The line that says that a program is not installed. A missing `bin/script` may be the very thing to write.
    pub fn missing_program(&self) -> Option<String> {
        const TOOLS: [&str; 5] = ["pytest", "tox", "nox", "mypy", "ruff"];
        let stderr = self.stderr();
        let is_own = |word: &str| {
            word.contains('/') && !word.starts_with('/') && !word.contains("venv/") && !word.contains("node_modules/")
        };
        let names_own_file = |line: &str| line.split(": ").any(is_own);
        let says_so = |line: &&str| match self.finished.exit {
            Exit::Code(127) => {
                ["not found", "No such file"].iter().any(|words| line.contains(words)) && !names_own_file(line)
            }
            Exit::Code(1) => line.rsplit_once(": No module named ").is_some_and(|(_, module)| TOOLS.contains(&module)),
            _ => false,
        };
        stderr.lines().rev().find(says_so).map(|line| ascender_actors::model::text::headline(line, 200))
    }

    /// A command that fails for want of space says nothing about the candidate.
    pub fn ran_out_of_space(&self) -> bool {
        self.failure().is_some() && self.output().contains("No space left on device")
    }
}

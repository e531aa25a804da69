//! Every setting. These types are the registry: their fields are the keys, and their comments are the reference.

pub mod detect;
mod evolving;
mod executor;
mod file;
mod recorded;
pub mod registry;
pub mod template;

use std::path::PathBuf;
use std::time::Duration;

use ascender_actors::model::{
    Authority, Budget, CommandLine, Contract, Digest, Gate, Gathering, Lifecycle, Metric, Portfolio, Promotion, Rules,
    Scope, Service,
};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::guards::is_secret_file;
use crate::sandbox::Tier;
pub use evolving::Evolving;
pub use executor::{Adapter, Dialect, Executor, Mode, Prices};
pub use file::{FILE, Source};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub product: Product,
    pub scope: Scope,
    /// The commands that pass or fail. Unset: detected.
    pub gate: Option<Vec<Gate>>,
    /// Servers that run beside each gate, metric and agent, inside its sandbox.
    pub service: Vec<Service>,
    /// The numbers to improve.
    pub metric: Vec<Metric>,
    /// Who proposes changes. Unset: detected.
    pub executor: Option<Vec<Executor>>,
    /// The experiments that can show whether a goal was worth meeting.
    pub outcome: Vec<Contract>,
    pub budget: Budget,
    pub authority: Authority,
    pub lifecycle: Lifecycle,
    pub portfolio: Portfolio,
    pub promotion: Promotion,
    pub evidence: Gathering,
    pub evolution: Evolving,
    pub report: Reporting,
    pub notify: Notifying,
    pub fleet: Fleet,
    pub submission: Submitting,
    pub gateway: Gatekeeping,
    pub dependencies: Fetching,
    pub gpu: Accelerators,
    pub limits: Limits,
    pub sandbox: Sandboxing,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Product {
    /// Where the product is heading. Every executor is told.
    pub intent: Option<String>,
    /// The Markdown file that governs it. No candidate may break its structure, or take a rule out of it.
    pub specification: Option<String>,
    /// Headings that this file must have.
    pub sections: Vec<String>,
    /// Fetches dependencies: the one step with a network, run on your own commit only. Detected along with the gates; `""` for none.
    pub setup: Option<CommandLine>,
    /// How long the set-up may take.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub setup_timeout: Duration,
}

impl Default for Product {
    fn default() -> Self {
        Self {
            intent: None,
            specification: None,
            sections: Vec::new(),
            setup: None,
            setup_timeout: Duration::from_secs(30 * 60),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reporting {
    /// When a report is written: never, on `report export`, or after each generation and job as well.
    pub refresh: Refresh,
    /// Where, from the repository's root. Unset: `report` in the state's folder.
    pub folder: Option<String>,
    /// Whether it always has a workbook.
    pub xlsx: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Refresh {
    Disabled,
    #[default]
    #[serde(alias = "on_demand")]
    OnDemand,
    #[serde(alias = "on_checkpoint")]
    OnCheckpoint,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Notifying {
    /// Runs as you, outside the sandbox, when a change is accepted or a decision is needed. The details are on its stdin.
    pub run: Option<CommandLine>,
    /// How long it may take.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub timeout: Duration,
}

impl Default for Notifying {
    fn default() -> Self {
        Self { run: None, timeout: Duration::from_secs(30) }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fleet {
    /// How long a broker keeps a run after its last heartbeat. A silent link ends after half of it. It holds from the owner's start.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub lease: Duration,
    /// How long a broker's executor may take over one run.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub run_timeout: Duration,
    /// You vouch that no check can read a secret, so brokers and exported runs get what checks have printed.
    pub share_output: bool,
}

impl Default for Fleet {
    fn default() -> Self {
        Self { lease: Duration::from_secs(30), run_timeout: Duration::from_secs(15 * 60), share_output: false }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Submitting {
    /// The keys whose bundles are shown as trusted, as `submission key` prints them. Trust never accepts anything.
    pub signers: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fetching {
    /// Hosts from which a candidate's new dependencies may be fetched, written as in `gateway.hosts`. Empty: none are.
    pub registries: Vec<String>,
    /// Installs them, for any language but Rust and Go. Unset: `product.setup`.
    pub fetch: Option<CommandLine>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Accelerators {
    /// Each GPU's device file, such as `/dev/nvidia0`. A command that has `gpu = true` gets one, and sees no other.
    pub devices: Vec<PathBuf>,
    /// Device files that go with any of them. Those that do not exist are left out.
    pub shared: Vec<PathBuf>,
    /// Time on all of them together, in any 24 hours.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub daily_time: Duration,
}

impl Default for Accelerators {
    fn default() -> Self {
        let shared =
            ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/kfd"].map(PathBuf::from).into();
        Self { devices: Vec::new(), shared, daily_time: Duration::from_hours(8) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gatekeeping {
    /// Hosts that executors may reach by a tunnel, as `name`, `*.name` or `name:port`. The port is 443 unless given. Gates reach none.
    pub hosts: Vec<String>,
    /// Provider requests in one call.
    pub requests: usize,
    /// Ends a call that makes the same tool call this many times in a row. 0 never does.
    pub repeats: usize,
    /// Ends a call that should change files, and has changed none after this many tool calls. 0 never does.
    pub exploration: usize,
}

impl Default for Gatekeeping {
    fn default() -> Self {
        Self { hosts: Vec::new(), requests: 200, repeats: 6, exploration: 80 }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// The size of `ascender.toml`. Only your own settings file can raise it.
    #[serde(serialize_with = "recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub settings_file: ByteSize,
    /// One reply of a source, an outcome's file, or the governing document.
    #[serde(serialize_with = "recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub source_reply: ByteSize,
    /// A goal's text.
    #[serde(serialize_with = "recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub text: ByteSize,
    /// The files that one candidate writes, together. Larger untracked files of yours stay out of snapshots.
    #[serde(serialize_with = "recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub diff_bytes: ByteSize,
    /// The number of files that one candidate changes.
    pub diff_files: usize,
    /// The lines that one change may add, less those that it removes.
    pub growth_lines: u32,
    /// The same for files.
    pub growth_files: usize,
    /// What is kept of each output stream of a command: its head and its tail.
    #[serde(serialize_with = "recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub output: ByteSize,
    /// The resident memory of one command's processes, together.
    #[serde(serialize_with = "recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub memory: ByteSize,
    /// One command's processes and threads.
    pub processes: u64,
    /// Logs and losing candidates. The oldest go first, but never what a change rests on.
    #[serde(serialize_with = "recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub retention: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            settings_file: ByteSize::mib(1),
            source_reply: ByteSize::mib(1),
            text: ByteSize::kib(64),
            diff_bytes: ByteSize::mib(10),
            diff_files: 2_000,
            growth_lines: 20_000,
            growth_files: 500,
            output: ByteSize::mib(16),
            memory: ByteSize::gib(8),
            processes: 2_048,
            retention: ByteSize::gib(5),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sandboxing {
    /// Unset: the best that works on this machine.
    pub tier: Option<Tier>,
    /// Files and folders outside the checkout that commands may read. `~/` is your home folder.
    pub read: Vec<String>,
    /// Names of your environment variables that commands get. Candidates can read them.
    pub env: Vec<String>,
    /// TCP ports of this machine's loopback that commands may connect to. All candidates share whatever is there.
    pub forward: Vec<u16>,
    /// Globs of git-ignored files that commands need, beyond the usual dependency and build folders.
    pub carry: Vec<String>,
}

impl Settings {
    pub fn gates(&self) -> &[Gate] {
        self.gate.as_deref().unwrap_or_default()
    }

    /// Whether a check of a tree with these files could read something that an outsider must not.
    pub fn exposes_secrets<'a>(&self, mut files: impl Iterator<Item = &'a PathBuf>) -> bool {
        let Sandboxing { env, carry, read, forward, .. } = &self.sandbox;
        let passes_more = [env, carry, read].iter().any(|granted| !granted.is_empty()) || !forward.is_empty();
        !self.fleet.share_output && (passes_more || files.any(|path| path.to_str().is_some_and(is_secret_file)))
    }

    pub fn rules(&self) -> Rules {
        let Product { intent, specification, sections, setup, .. } = &self.product;
        let governs = specification
            .as_ref()
            .map(|path| format!("{path} governs the project. Follow it, and keep each of its rules."));
        Rules {
            intent: intent.iter().cloned().chain(governs).reduce(|intent, governs| format!("{intent}\n\n{governs}")),
            for_itself: false,
            scope: self.scope.clone(),
            gates: self.gates().into(),
            metrics: self.metric.clone(),
            digest: Digest::of_json(&(
                &self.gate,
                &self.service,
                &self.dependencies,
                &self.metric,
                &self.scope,
                setup,
                specification,
                sections,
            )),
        }
    }

    /// Fills in from the checkout what the files leave unsaid.
    pub fn or_detected(mut self, root: &std::path::Path) -> Self {
        if self.gate.is_none() {
            let detected = detect::detect(root);
            self.gate = Some(detected.gates);
            self.product.setup = self.product.setup.or(detected.setup);
        }
        self.product.setup = self.product.setup.filter(|setup| !setup.is_empty());
        self
    }
}

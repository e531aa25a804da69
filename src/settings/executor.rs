use std::env;
use std::time::Duration;

use ascender_actors::model::{Code, CommandLine, ExecutorId, Fault, Result, Route};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Executor {
    /// Names the executor in reports and to `--executor`. Unset: its adapter.
    pub id: Option<String>,
    /// What kind of executor it is.
    pub adapter: Adapter,
    /// For `command`: it runs in the workspace, with the prompt on stdin.
    pub run: Option<CommandLine>,
    /// For `openai`: one completion that answers with edit blocks.
    #[serde(default)]
    pub mode: Mode,
    /// For `openai`: where `/chat/completions` is. Unset: OpenAI's own.
    pub base_url: Option<String>,
    /// For `openai`.
    pub model: Option<String>,
    /// For `openai`: the environment variable that holds the key. Unset: no key is sent.
    pub credential_env: Option<String>,
    /// For `openai`: how much of the repository one request may hold.
    #[serde(default = "context")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub context: ByteSize,
    /// The stages that it may serve. Making a candidate is `mutation`.
    #[serde(default = "capabilities")]
    pub capabilities: Vec<Stage>,
    /// Higher goes first. Equals take turns.
    #[serde(default = "priority")]
    pub priority: i32,
    /// How long one call may take.
    #[serde(default = "timeout", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Adapter {
    Command,
    Openai,
    Tune,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Edit,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Discovery,
    Planning,
    Mutation,
    Evaluation,
}

impl Adapter {
    fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Openai => "openai",
            Self::Tune => "tune",
        }
    }
}

impl Executor {
    pub fn new(adapter: Adapter) -> Self {
        Self {
            id: None,
            adapter,
            run: None,
            mode: Mode::default(),
            base_url: None,
            model: None,
            credential_env: None,
            context: context(),
            capabilities: capabilities(),
            priority: priority(),
            timeout: timeout(),
        }
    }

    pub fn id(&self) -> ExecutorId {
        ExecutorId(self.id.as_deref().unwrap_or(self.adapter.name()).into())
    }

    pub fn base_url(&self) -> &str {
        self.base_url.as_deref().unwrap_or("https://api.openai.com/v1")
    }

    /// `None` if it cannot make candidates.
    pub fn route(&self) -> Option<Route> {
        let route = Route { id: self.id(), priority: self.priority, charged: self.adapter != Adapter::Tune };
        self.capabilities.contains(&Stage::Mutation).then_some(route)
    }

    pub fn credential(&self) -> Result<Option<String>> {
        let Some(name) = &self.credential_env else { return Ok(None) };
        let key = env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        key.map(Some).ok_or_else(|| {
            let message = format!("the executor `{}` needs a key in {name}, which is not set", self.id());
            Fault::new(Code::ExecutorRefused, message, format!("run `export {name}=…`, then the same command again"))
        })
    }

    /// What is wrong with it, if anything.
    pub(super) fn flaw(&self) -> Option<&'static str> {
        let is_name = |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_url = reqwest::Url::parse(self.base_url()).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        match self.adapter {
            Adapter::Command if self.run.as_ref().is_none_or(CommandLine::is_empty) => Some("needs a command in `run`"),
            Adapter::Openai if self.model.is_none() => Some("needs a `model`"),
            Adapter::Openai if !is_url => Some("needs a `base_url` that starts with http:// or https://"),
            _ if !self.credential_env.iter().all(is_name) => {
                Some("needs the name of a variable in `credential_env`, not the key itself")
            }
            _ => None,
        }
    }
}

fn context() -> ByteSize {
    ByteSize::kib(96)
}

fn capabilities() -> Vec<Stage> {
    vec![Stage::Mutation]
}

fn priority() -> i32 {
    100
}

fn timeout() -> Duration {
    Duration::from_secs(15 * 60)
}

use std::collections::BTreeMap;
use std::time::Duration;

use ascender_actors::model::{CommandLine, ExecutorId, RetryMode, RetryPolicy, Route, Stage};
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
    /// For `command`: the API that the gateway offers it. Unset: `openai` if it has a `base_url` or a key, else none.
    pub api: Option<Dialect>,
    /// For `codex-cli` and `claude-cli`: the program. Unset: `codex` or `claude`, on your PATH.
    pub command: Option<String>,
    /// For `openai` and `anthropic`: one completion that answers with edit blocks, or a tool loop.
    #[serde(default)]
    pub mode: Mode,
    /// Where the provider's API is. Unset: OpenAI's or Anthropic's own.
    pub base_url: Option<String>,
    /// The environment variable that holds the key. Unset: no key if there is a `base_url`, else the usual variable or the CLI's own login.
    pub credential_env: Option<String>,
    /// The only model that it may use. Unset: an agent's own default.
    pub model: Option<String>,
    /// The reasoning effort, in the provider's words, such as `low` or `high`.
    pub effort: Option<String>,
    /// For `edit` mode: how much of the repository one request may hold.
    #[serde(default = "context", serialize_with = "super::recorded::exact_size")]
    #[schemars(with = "String", extend("kind" = "size"))]
    pub context: ByteSize,
    /// For `openai` and `anthropic`: the longest reply. Unset: the server's own limit, or 16,000 for `anthropic`.
    pub max_output_tokens: Option<u32>,
    /// The stages that it may serve. Unset: `mutation` for `command` and `tune`, else all.
    pub capabilities: Option<Vec<Stage>>,
    /// Higher goes first. Those less than 5 apart take turns.
    #[serde(default = "priority")]
    pub priority: i32,
    /// A goal that has stalled moves to an executor for which this is higher.
    #[serde(default)]
    pub strength: i32,
    /// Other priorities for some stages, such as `{ planning = 120 }`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("kind" = "table"))]
    pub priorities: BTreeMap<Stage, i32>,
    /// How long one call may take.
    #[serde(default = "timeout", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub timeout: Duration,
    /// Its own ceiling on calls in any 24 hours.
    pub daily_calls: Option<u64>,
    /// Its own ceiling on calls in any 30 days.
    pub monthly_calls: Option<u64>,
    /// After a usage limit: wait for the reset that the provider reports, or always for `retry_fallback`.
    #[serde(default)]
    pub retry_mode: RetryMode,
    /// Added to a reported reset.
    #[serde(default = "retry_delay", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub retry_delay: Duration,
    /// The wait when no reset is reported.
    #[serde(default = "retry_fallback", with = "humantime_serde")]
    #[schemars(with = "String", extend("kind" = "duration"))]
    pub retry_fallback: Duration,
    /// Dollars for a million input tokens. Unset: its cost is unknown, unless the provider reports it.
    pub price_input: Option<f64>,
    /// The same for output tokens.
    pub price_output: Option<f64>,
    /// The same for tokens read from a cache. Unset: `price_input`.
    pub price_cached: Option<f64>,
    /// The same for tokens written to a cache. Unset: 1.25 times `price_input`.
    pub price_cache_write: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Adapter {
    CodexCli,
    ClaudeCli,
    Openai,
    Anthropic,
    Command,
    Tune,
}

/// Whose API a provider speaks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Openai,
    Anthropic,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Edit,
    Agent,
}

/// Dollars for a million tokens of each kind.
#[derive(Debug, Clone, Copy)]
pub struct Prices {
    pub input: f64,
    pub cached: f64,
    pub cache_write: f64,
    pub output: f64,
}

impl Executor {
    /// With every other setting at its default.
    pub fn new(adapter: Adapter) -> Self {
        serde_json::from_value(serde_json::json!({ "adapter": adapter })).expect("only the adapter is required")
    }

    pub fn id(&self) -> ExecutorId {
        ExecutorId(self.id.clone().unwrap_or_else(|| ascender_actors::model::text::word(self.adapter)))
    }

    pub fn dialect(&self) -> Option<Dialect> {
        match self.adapter {
            Adapter::Openai | Adapter::CodexCli => Some(Dialect::Openai),
            Adapter::Anthropic | Adapter::ClaudeCli => Some(Dialect::Anthropic),
            Adapter::Command => {
                self.api.or(self.base_url.as_ref().or(self.credential_env.as_ref()).map(|_| Dialect::Openai))
            }
            Adapter::Tune => None,
        }
    }

    /// By custom an OpenAI address ends in `/v1` and an Anthropic one does not. Either is taken for the latter.
    pub fn api_root(&self, dialect: Dialect) -> String {
        let given = self.base_url.as_deref().map(|url| url.trim_end_matches('/'));
        match dialect {
            Dialect::Openai => given.unwrap_or("https://api.openai.com/v1").into(),
            Dialect::Anthropic => {
                format!("{}/v1", given.unwrap_or("https://api.anthropic.com").trim_end_matches("/v1"))
            }
        }
    }

    pub fn prices(&self) -> Option<Prices> {
        let (input, output) = self.price_input.zip(self.price_output)?;
        Some(Prices {
            input,
            output,
            cached: self.price_cached.unwrap_or(input),
            cache_write: self.price_cache_write.unwrap_or(1.25 * input),
        })
    }

    pub fn route(&self) -> Route {
        let usual: &[_] =
            if matches!(self.adapter, Adapter::Command | Adapter::Tune) { &[Stage::Mutation] } else { &Stage::ALL };
        let stages = self.capabilities.as_deref().unwrap_or(usual).iter();
        Route {
            id: self.id(),
            priorities: stages.map(|stage| (*stage, *self.priorities.get(stage).unwrap_or(&self.priority))).collect(),
            strength: self.strength,
            charged: self.adapter != Adapter::Tune,
            // One that has no prices may still report a cost, so only a free one is let past a spent money cap.
            free: self.prices().is_some_and(|prices| prices.input + prices.output == 0.0),
            daily_calls: self.daily_calls,
            monthly_calls: self.monthly_calls,
            retry: RetryPolicy { mode: self.retry_mode, delay: self.retry_delay, fallback: self.retry_fallback },
        }
    }

    /// What is wrong with it, if anything.
    pub(super) fn flaw(&self) -> Option<&'static str> {
        let is_name = |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_url = |url: &String| reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let prices = [self.price_input, self.price_output, self.price_cached, self.price_cache_write];
        let waits = [self.retry_delay, self.retry_fallback];
        Some(match self.adapter {
            Adapter::Command if self.run.as_ref().is_none_or(CommandLine::is_empty) => "needs a command in `run`",
            Adapter::Openai | Adapter::Anthropic if self.model.is_none() => "needs a `model`",
            Adapter::Tune if self.capabilities.iter().flatten().any(|stage| *stage != Stage::Mutation) => {
                "can only serve `mutation`"
            }
            _ if self.id.as_ref().is_some_and(|id| id.is_empty() || id.contains(char::is_control)) => {
                "needs an `id` of one line"
            }
            _ if !self.base_url.iter().all(is_url) => "needs a `base_url` that starts with http:// or https://",
            _ if !self.credential_env.iter().all(is_name) => {
                "needs the name of a variable in `credential_env`, not the key itself"
            }
            _ if prices.iter().flatten().any(|price| !(price.is_finite() && *price >= 0.0)) => {
                "needs prices of 0 or more"
            }
            _ if prices.iter().any(Option::is_some) && self.prices().is_none() => {
                "needs both `price_input` and `price_output`"
            }
            _ if waits.iter().any(|wait| *wait > super::LONGEST_TIMEOUT) => "needs waits of under a year",
            _ if self.retry_fallback < Duration::from_secs(1) => "needs a `retry_fallback` of a second or more",
            _ => return None,
        })
    }
}

fn context() -> ByteSize {
    ByteSize::kib(96)
}

fn priority() -> i32 {
    100
}

fn timeout() -> Duration {
    Duration::from_secs(15 * 60)
}

fn retry_delay() -> Duration {
    Duration::from_secs(60)
}

fn retry_fallback() -> Duration {
    Duration::from_secs(5 * 60 * 60)
}

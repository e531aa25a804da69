//! `claude -p`.

use std::time::{Duration, UNIX_EPOCH};

use ascender_actors::model::text::headline;
use ascender_actors::model::{Refusal, Stage, Time};
use serde_json::Value;

use super::{Cli, Ending, Environment, Launch, Transcript, strings};
use crate::executors::Account;
use crate::gateway::{Credential, Tokens, ToolCall, items};
use crate::settings::{Adapter, Dialect};

const SIGN_IN: &str = "run `claude auth login`, or check the key that it is given";

pub const CLAUDE: Cli = Cli {
    adapter: Adapter::ClaudeCli,
    program: "claude",
    install: "npm install -g @anthropic-ai/claude-code",
    sign_in: SIGN_IN,
    home: ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    hosts: &["api.anthropic.com", "platform.claude.com"],
    account: |file| {
        let mut keys = ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"].into_iter();
        keys.find_map(|name| Account::from_env(name, Some(Dialect::Anthropic))).unwrap_or(Account::Login(file))
    },
    status: &["auth", "status", "--json"],
    signed_in: |said, login| {
        let status: Value = serde_json::from_str(said).unwrap_or_default();
        let plan = status["subscriptionType"].as_str().or(login["claudeAiOauth"]["subscriptionType"].as_str());
        let account = plan.map(|plan| format!("your Claude subscription ({plan})"));
        let email = status["email"].as_str().map(|email| format!(", as {email}"));
        account.unwrap_or("the account that Claude Code is signed in to".into()) + &email.unwrap_or_default()
    },
    launch,
    hear,
};

fn launch(Launch { executor, stage, form, gateway, requests, .. }: &Launch) -> (Vec<String>, Environment) {
    let tools = if *stage == Stage::Mutation { "Bash,Read,Edit,Write,Glob,Grep" } else { "Read,Glob,Grep" };
    let arguments = strings(["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"])
        // Safe mode alone would still let the repository's settings change the base URL.
        .chain(strings(["--safe-mode", "--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"]))
        .chain(strings(["--permission-mode", "dontAsk", "--tools", tools, "--allowedTools", tools]))
        .chain(["--max-turns".into(), requests.to_string()])
        .chain(executor.model.iter().flat_map(|model| strings(["--model", model])))
        .chain(executor.effort.iter().flat_map(|effort| strings(["--effort", effort])))
        .chain(form.iter().flat_map(|form| ["--json-schema".into(), form.schema().to_string()]));
    let mut env = vec![
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        // Otherwise an `@path` in a goal or a log would pull that file into the prompt.
        ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1".into()),
        ("CLAUDE_CODE_MAX_RETRIES", "2".into()),
    ];
    if let Some((url, stand_in)) = gateway {
        let name =
            if matches!(stand_in, Credential::Bearer(_)) { "CLAUDE_CODE_OAUTH_TOKEN" } else { "ANTHROPIC_API_KEY" };
        env.extend([("ANTHROPIC_BASE_URL", url.clone()), (name, stand_in.secret().into())]);
    }
    (arguments.collect(), env)
}

pub(super) fn hear(transcript: &mut Transcript, event: &Value) {
    let blocks = || items(&event["message"]["content"]);
    let limited = matches!(transcript.ending, Some(Ending::Wait(Refusal::UsageLimit { .. })));
    match event["type"].as_str() {
        // The same event also comes on healthy runs, with another status.
        Some("rate_limit_event") if event["rate_limit_info"]["status"] == "rejected" => {
            let reset = event["rate_limit_info"]["resetsAt"]
                .as_u64()
                .map(|seconds| Time(UNIX_EPOCH + Duration::from_secs(seconds.min(1 << 36))));
            transcript.ending =
                Some(Ending::Wait(Refusal::UsageLimit { why: "its usage limit is reached".into(), reset }));
        }
        Some("assistant") if event["error"].is_null() => {
            let uses = blocks().filter(|block| block["type"] == "tool_use");
            transcript.calls.extend(uses.map(|block| ToolCall::new(&block["name"], &block["input"])));
        }
        Some("assistant") if !limited => {
            let why = headline(blocks().find_map(|block| block["text"].as_str()).unwrap_or_default(), 300);
            transcript.ending = Some(match event["error"].as_str() {
                _ if event["api_error"] == "usage_limit_reached" => {
                    Ending::Wait(Refusal::UsageLimit { why, reset: None })
                }
                Some("rate_limit" | "server_error") => Ending::Wait(Refusal::Busy { why, retry_after: None }),
                Some("authentication_failed") => Ending::Broken(why, SIGN_IN),
                Some("billing_error") => Ending::Broken(why, "add credit to the account"),
                _ => Ending::Failed(why),
            });
        }
        // Its `total_cost_usd` is a local guess, made up for models that it does not know, so only tokens are taken.
        Some("result") => {
            transcript.tokens = Tokens::read(&event["usage"]);
            let result = event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or_default();
            // A failure of the API has the subtype "success".
            if event["is_error"] == false {
                transcript.answer =
                    event.get("structured_output").filter(|it| !it.is_null()).map_or(result.into(), Value::to_string);
                transcript.ending = Some(Ending::Done);
            } else {
                transcript.ending.get_or_insert(Ending::Failed(headline(result, 300)));
            }
        }
        _ => {}
    }
}

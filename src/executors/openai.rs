//! One chat completion from an OpenAI-compatible endpoint, applied as edit blocks. The key never enters a sandbox.

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ascender_actors::model::text::headline;
use ascender_actors::model::{Call, Code, ExecutorId, Fault, Refusal, Result, Status, Verdict};
use parking_lot::Mutex;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, StatusCode, redirect};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::{Executors, Work, edit};
use crate::bases::{Base, Edits};
use crate::checks::guards::{Guards, is_secret_file};
use crate::settings::Executor;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Clients {
    /// For plain and for secure addresses: only the second has to load the system's certificates.
    clients: Mutex<[Option<Client>; 2]>,
    /// One that has answered before is having an outage. One that never has is more likely at the wrong address.
    reached: Mutex<HashSet<ExecutorId>>,
}

struct Reply {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Executors {
    pub(super) fn complete(&self, executor: &Executor, call: &Call, base: &Base) -> Result<Result<Work, Refusal>> {
        let key = match executor.credential() {
            Ok(key) => key,
            Err(fault) => return Ok(Err(Refusal::Unfit(fault))),
        };
        let files = Files::of(base, self.checks.guards(&call.parent.commit, base)?);
        let context = edit::context(&files, &call.prompt, executor.context.0 as usize);
        let request = json!({
            "model": executor.model,
            "messages": [
                { "role": "system", "content": edit::INSTRUCTIONS },
                { "role": "user", "content": format!("{}\n# The repository\n\n{context}", call.prompt) },
            ],
        });
        let url = format!("{}/chat/completions", executor.base_url().trim_end_matches('/'));
        let mut post = self.shared.endpoints.client(&url)?.post(&url).timeout(executor.timeout).json(&request);
        if let Some(key) = key {
            post = post.bearer_auth(key);
        }
        let sent = Handle::current().block_on(async {
            tokio::select! {
                reply = receive(post, self.limits.output.0 as usize) => Ok(reply),
                () = self.runner.cancelled() => Err(Fault::interrupted()),
            }
        })?;
        let reply = match sent {
            Ok(reply) => reply,
            Err(error) => return Ok(self.unanswered(&call.executor, &url, &error)),
        };
        self.shared.endpoints.reached.lock().insert(call.executor.clone());
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let raw = String::from_utf8_lossy(&reply.body);
        if !reply.status.is_success() {
            let said = self.redact(body["error"]["message"].as_str().unwrap_or(&raw));
            return Ok(Err(refusal(&call.executor, &reply, &body, &headline(&said, 300))));
        }
        Ok(Ok(apply(&files, &body, &raw)))
    }

    fn unanswered(&self, executor: &ExecutorId, url: &str, error: &reqwest::Error) -> Result<Work, Refusal> {
        let causes = std::iter::successors(Some(error as &dyn Error), |error| Error::source(*error));
        let why = causes.last().map(ToString::to_string).unwrap_or_default();
        if error.is_builder() || (error.is_connect() && !self.shared.endpoints.reached.lock().contains(executor)) {
            return Err(Refusal::Unfit(Fault::new(
                Code::ProviderUnreachable,
                format!("the executor `{executor}` cannot reach {url}: {why}"),
                "check its `base_url` and that the server is up, then run the same command again",
            )));
        }
        // The provider may bill for a reply that we stopped waiting for, so this call stays charged.
        if error.is_timeout() && !error.is_connect() {
            let trouble = Verdict::new(Status::Failed, "the model did not answer within the executor's timeout");
            return Ok(Work { trouble: Some(trouble), ..Work::default() });
        }
        Err(Refusal::Busy { why, retry_after: None })
    }
}

impl Clients {
    fn client(&self, url: &str) -> Result<Client> {
        let secure = !url.starts_with("http://");
        let slot = &mut self.clients.lock()[usize::from(secure)];
        if let Some(client) = slot {
            return Ok(client.clone());
        }
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds in a fraction of aws-lc's time"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A redirect would carry the prompt, and perhaps the key, to a host that the owner never named.
        let builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        let client = if secure { builder } else { builder.tls_certs_only([]) }.build().map_err(|error| {
            Fault::new(
                Code::ProviderUnreachable,
                format!("HTTPS is not available: {error}"),
                "install the system's CA certificates",
            )
        })?;
        Ok(slot.insert(client).clone())
    }
}

async fn receive(request: reqwest::RequestBuilder, limit: usize) -> reqwest::Result<Reply> {
    let mut response = request.send().await?;
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| parse_retry_after(value.to_str().ok()?));
    let mut reply = Reply { status: response.status(), retry_after, body: Vec::new() };
    while reply.body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        reply.body.extend(chunk);
    }
    Ok(reply)
}

fn parse_retry_after(value: &str) -> Option<Duration> {
    let seconds = value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok())
}

/// Only the status and the error's code count. What a model writes about limits never does.
fn refusal(executor: &ExecutorId, reply: &Reply, body: &Value, said: &str) -> Refusal {
    let why = format!("{}: {said}", reply.status);
    let no_credit = [&body["error"]["code"], &body["error"]["type"]].iter().any(|it| *it == "insufficient_quota");
    let hint = match reply.status.as_u16() {
        _ if no_credit => "add credit to the account",
        408 | 409 | 429 | 500.. => return Refusal::Busy { why, retry_after: reply.retry_after },
        401..=403 => "check the key in the variable that its `credential_env` names",
        300..=399 | 404 | 405 => "check its `base_url` (most end in /v1) and its `model`",
        _ => "check its `model`; if the prompt is too long for it, lower its `context`",
    };
    Refusal::Unfit(Fault::new(Code::ExecutorRefused, format!("the executor `{executor}` was refused with {why}"), hint))
}

fn apply(files: &Files, body: &Value, raw: &str) -> Work {
    // Cached tokens are part of `prompt_tokens`.
    let usage = ["prompt_tokens", "completion_tokens"].map(|field| body["usage"][field].as_u64());
    let tokens = usage.into_iter().flatten().reduce(u64::saturating_add);
    let failed = |why: String| Work { trouble: Some(Verdict::new(Status::Failed, why)), tokens, ..Work::default() };
    let choice = &body["choices"][0];
    let Some(text) = choice["message"]["content"].as_str() else {
        return Work { log: raw.into(), ..failed("the endpoint's reply holds no text from the model".into()) };
    };
    let work = match edit::apply(files, text) {
        _ if choice["finish_reason"] == "length" => failed("the reply was cut off at the model's length limit".into()),
        Ok(applied) => Work {
            edits: Edits::rewriting(files.base, applied.files),
            summary: applied.summary,
            tokens,
            ..Work::default()
        },
        Err(why) => failed(why),
    };
    Work { log: text.into(), ..work }
}

/// The parent's files as a model may see them.
struct Files<'a> {
    base: &'a Base,
    guards: Arc<Guards>,
    paths: Vec<String>,
}

impl<'a> Files<'a> {
    fn of(base: &'a Base, guards: Arc<Guards>) -> Self {
        let names = base.listing.files.keys().filter_map(|path| path.to_str());
        let mut paths: Vec<_> = names.filter(|path| !is_secret_file(path)).map(String::from).collect();
        paths.sort_unstable();
        Self { base, guards, paths }
    }
}

impl edit::Files for Files<'_> {
    fn paths(&self) -> &[String] {
        &self.paths
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.base.text(path).filter(|_| !is_secret_file(path))
    }

    fn size(&self, path: &str) -> u64 {
        self.base.size(Path::new(path)).unwrap_or(0)
    }

    fn may_edit(&self, path: &str) -> bool {
        self.guards.may_edit(path)
    }
}

//! Who pays for an executor's calls, and whether a call could work.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use ascender_actors::model::{Code, Fault, Result};

use super::cli::Cli;
use crate::gateway::{Api, Clients, Credential, Provider};
use crate::settings::{Adapter, Dialect, Executor};

pub enum Account {
    /// It stays outside the sandbox. `source` says where it came from.
    Key { credential: Credential, source: String },
    /// An agent CLI's own login, in this file.
    Login(PathBuf),
    /// A local server, or no provider at all.
    Open,
}

impl Account {
    pub fn of(executor: &Executor) -> Result<Self> {
        let dialect = executor.dialect();
        if let Some(name) = &executor.credential_env {
            return Self::from_env(name, dialect).ok_or_else(|| {
                let message = format!("the executor `{}` needs a key in {name}, which is not set", executor.id());
                Fault::new(
                    Code::ExecutorRefused,
                    message,
                    format!("run `export {name}=…`, then the same command again"),
                )
            });
        }
        // A key that nobody named is never sent to an address that somebody did.
        Ok(match (Cli::of(executor.adapter), dialect) {
            _ if executor.base_url.is_some() => Self::Open,
            (Some(cli), _) => cli.usual_account(),
            (None, Some(Dialect::Openai)) => Self::from_env("OPENAI_API_KEY", dialect).unwrap_or(Self::Open),
            (None, Some(Dialect::Anthropic)) => Self::from_env("ANTHROPIC_API_KEY", dialect).unwrap_or(Self::Open),
            (None, None) => Self::Open,
        })
    }

    pub(super) fn from_env(name: &str, dialect: Option<Dialect>) -> Option<Self> {
        let key = env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())?;
        let is_oauth = name == "CLAUDE_CODE_OAUTH_TOKEN" || key.starts_with("sk-ant-oat");
        let credential = if dialect == Some(Dialect::Anthropic) && !is_oauth {
            Credential::Header(key)
        } else {
            Credential::Bearer(key)
        };
        Some(Self::Key { credential, source: name.into() })
    }

    pub(super) fn secret(&self) -> Option<&str> {
        if let Self::Key { credential, .. } = self { Some(credential.secret()) } else { None }
    }

    /// `None` where requests do not go through the gateway.
    pub(super) fn provider(&self, executor: &Executor, clients: &Arc<Clients>) -> Option<Provider> {
        let dialect = executor.dialect().filter(|_| !matches!(self, Self::Login(_)))?;
        let is_claude = executor.adapter == Adapter::ClaudeCli;
        let model =
            executor.model.as_deref().and_then(|model| if is_claude { as_claude_asks(model) } else { Some(model) });
        Some(Provider {
            executor: executor.id(),
            apis: if dialect == Dialect::Anthropic { &[Api::Messages] } else { &[Api::Chat, Api::Responses] },
            root: executor.api_root(dialect),
            credential: if let Self::Key { credential, .. } = self { Some(credential.clone()) } else { None },
            model: model.map(Into::into),
            model_is_alias: is_claude && model.is_some_and(|model| model.chars().all(char::is_alphabetic)),
            clients: clients.clone(),
        })
    }

    /// Whom a call would bill. It makes no request, though it may ask an agent CLI whether it is signed in.
    pub fn describe(executor: &Executor) -> Result<String> {
        let cli =
            Cli::of(executor.adapter).map(|cli| cli.program(executor).map(|program| (cli, program))).transpose()?;
        let at = executor.dialect().map(|dialect| executor.api_root(dialect));
        Ok(match (Self::of(executor)?, cli, at) {
            (Self::Login(file), Some((cli, program)), _) => cli.describe_login(&program, &file)?,
            (Self::Key { source, .. }, _, Some(at)) => format!("the key in {source}, at {at}"),
            (_, _, Some(at)) => format!("no key is sent to {at}"),
            _ if executor.adapter == Adapter::Tune => "nobody: it is built in, and changes marked literals only".into(),
            _ => "nothing that Ascender can see, but each run counts as a call".into(),
        })
    }
}

/// What Claude Code's requests will show of a model's name. A suffix such as `[1m]` goes in a header, and some aliases
/// leave the choice to it.
fn as_claude_asks(model: &str) -> Option<&str> {
    model.split('[').next().filter(|name| !["default", "best", "opusplan"].contains(name))
}

/// Whether a call could work now, without making one. Returns whom it would bill.
pub async fn probe(executor: &Executor, clients: &Arc<Clients>) -> Result<String> {
    let bills = Account::describe(executor)?;
    match Account::of(executor)?.provider(executor, clients) {
        Some(provider) => provider.probe().await.map(|()| bills),
        None => Ok(bills),
    }
}

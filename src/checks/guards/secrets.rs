//! Secrets that a candidate must not bring into the history.

use std::collections::HashSet;

use super::{FileChange, paths, text};

const AWS_ID: usize = 16;

/// What a token is, how it starts, and the fewest characters that follow. The first row that fits names it.
const TOKENS: &[(&str, &[&str], usize)] = &[
    ("an AWS access key", &["AKIA", "ASIA"], AWS_ID),
    ("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 36),
    ("a GitLab token", &["glpat-"], 20),
    ("an Anthropic key", &["sk-ant-"], 32),
    ("an OpenAI key", &["sk-"], 40),
    ("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xapp-"], 24),
    ("a Stripe key", &["sk_live_", "rk_live_"], 24),
    ("a Google API key", &["AIza"], 35),
    ("an npm token", &["npm_"], 36),
    ("a PyPI token", &["pypi-AgE"], 50),
];

/// Whether a file's name says that it holds secrets. Templates such as `.env.example` do not.
pub fn is_secret_file(path: &str) -> bool {
    const NAMES: &[&str] = &[
        ".env",
        ".netrc",
        "_netrc",
        ".npmrc",
        ".pypirc",
        ".pgpass",
        ".htpasswd",
        ".git-credentials",
        "id_rsa",
        "id_dsa",
        "id_ecdsa",
        "id_ed25519",
    ];
    const TEMPLATES: &[&str] = &["example", "sample", "template", "dist", "defaults", "schema"];
    let name = paths::name(path);
    match paths::stem_and_extension(path) {
        ("credentials" | ".credentials", "" | "json" | "toml" | "yml" | "yaml" | "ini") => true,
        (_, "pem" | "key" | "p12" | "pfx" | "jks" | "keystore") => true,
        (_, extension) if extension == "env" || name.starts_with(".env.") => {
            !name.split('.').any(|part| TEMPLATES.contains(&part))
        }
        _ => NAMES.contains(&name),
    }
}

pub fn holds_secret(text: &str) -> bool {
    find(text).next().is_some()
}

pub fn inspect(changes: &[FileChange]) -> Result<(), String> {
    let mut found = Vec::new();
    for change in changes {
        if change.before.is_none() && find(change.path).next().is_some() {
            return Err("it adds a file with a secret in its name".into());
        }
        let after = text(change.after.unwrap_or_default());
        found.extend(find(&after).map(|(what, value)| (change.path, what, value.to_owned())));
    }
    if found.is_empty() {
        return Ok(());
    }
    // What any changed file held already is not new, so a file may move.
    let before: Vec<_> = changes.iter().filter_map(|change| change.before).map(text).collect();
    let old: HashSet<_> = before.iter().flat_map(|text| find(text)).map(|(_, value)| value).collect();
    match found.iter().find(|(_, _, value)| !old.contains(value.as_str())) {
        Some((path, what, _)) => Err(format!("it adds {what} to {path}")),
        None => Ok(()),
    }
}

/// Each secret in `text`, with what it is.
fn find(text: &str) -> impl Iterator<Item = (&'static str, &str)> {
    tokens(text).chain(private_keys(text))
}

fn tokens(text: &str) -> impl Iterator<Item = (&'static str, &str)> {
    let words = text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && !b"_-".contains(byte));
    words.filter(|word| word.len() >= 20).filter_map(|word| {
        let word = str::from_utf8(word).ok()?;
        let (what, ..) = TOKENS.iter().find(|(_, prefixes, least)| {
            prefixes.iter().filter_map(|prefix| word.strip_prefix(prefix)).any(|rest| match *least {
                // So short a token is told from a constant or from base64 by its exact form.
                AWS_ID => rest.len() == AWS_ID && rest.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9')),
                _ => rest.len() >= *least && rest.bytes().any(|byte| byte.is_ascii_digit()),
            })
        })?;
        (!is_placeholder(word)).then_some((*what, word))
    })
}

fn is_placeholder(token: &str) -> bool {
    let token = token.to_ascii_lowercase();
    token.contains("example") || token.contains("xxxxxxxx") || token.contains("00000000")
}

/// The start of each key's body. A header alone, as a parser holds it, is no key.
fn private_keys(text: &str) -> impl Iterator<Item = (&'static str, &str)> {
    text.split("-----BEGIN ").skip(1).filter_map(|block| {
        let mut parts = block.split("-----");
        let body = parts.next().filter(|label| label.contains("PRIVATE KEY")).and(parts.next())?;
        let mut runs = body.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/');
        Some(("a private key", runs.find(|run| run.len() >= 48)?))
    })
}

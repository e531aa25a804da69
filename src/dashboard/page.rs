//! The one page. Live, its script asks the server; in a report, the answers are inside it.

use std::collections::BTreeMap;

use ascender_actors::model::{Digest, to_json};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

const STYLE: &str = include_str!("web/style.css");
const SCRIPT: &str = concat!(
    include_str!("web/elements.js"),
    include_str!("web/charts.js"),
    include_str!("web/views.js"),
    include_str!("web/main.js")
);

pub fn live() -> String {
    page("null", "'self'")
}

/// `replies` are by command line.
pub fn frozen(replies: &BTreeMap<String, Value>) -> String {
    // Then nothing in it can close its element, or open a comment.
    page(&to_json(replies).replace('<', "\\u003c"), "'none'")
}

fn page(replies: &str, reach: &str) -> String {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Digest::of(text).0));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; connect-src {reach}; base-uri 'none'; form-action 'none'"
    );
    format!(include_str!("web/page.html"), policy = policy, style = STYLE, replies = replies, script = SCRIPT)
}

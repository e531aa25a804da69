//! A bundle of tables and one page, made of the replies to ordinary commands. Nothing is ever decided from it.

mod bundle;
mod prometheus;
mod sheets;
mod tables;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ascender_actors::model::{Code, Fault, Result};
use serde_json::Value;

use crate::client::{Client, parse};
use crate::dashboard::page;
use crate::node::reply::{Exported, ReportStatus};
use crate::settings::Refresh;
use bundle::Draft;
pub use bundle::Manifest;
pub use prometheus::prometheus;

pub const PAGE: &str = "index.html";
/// What the page's views ask for. `views.js` has the same lines.
const VIEWS: [&str; 9] = [
    "vitals",
    "change list --limit 50",
    "run list --limit 50",
    "goal list --limit 200",
    "goal forecast --limit 200",
    "executor status --no-probe",
    "peer list --limit 200",
    "portfolio agora-show",
    "metric history --limit 2000",
];
/// Bytes of each diff and log on the page.
const EXCERPT: usize = 32 << 10;

pub fn export(client: &Client, folder: Option<PathBuf>, xlsx: bool) -> Result<Exported> {
    let status: ReportStatus = client.ask("report status")?;
    if status.refresh == Refresh::Disabled {
        return Err(Fault::new(
            Code::Reserved,
            "reports are disabled",
            "run `ascender policy set analytics-export on-demand`",
        ));
    }
    let nowhere = || Fault::new(Code::Usage, "the report is written on this machine", "say where, with --output");
    let draft = Draft::begin(&folder.or((!client.is_remote).then_some(status.folder)).ok_or_else(nowhere)?)?;
    let replies = replies(client)?;
    draft.write(PAGE, page::frozen(&replies).as_bytes())?;
    sheets::write(client, &replies, &draft, xlsx || status.xlsx)?;
    // Inside a checkout, it would otherwise pass for the user's own work.
    draft.write(".gitignore", b"*\n")?;
    draft.publish(status.events)
}

fn replies(client: &Client) -> Result<BTreeMap<String, Value>> {
    let ask = |line: String| Ok((line.clone(), parse(&client.json(&line)?)?));
    let mut all: BTreeMap<_, Value> = VIEWS.into_iter().map(String::from).map(ask).collect::<Result<_>>()?;
    let lines = |view: &str, list: &str, field: &str, command: &str| {
        let rows = all[view][list].as_array().into_iter().flatten();
        rows.filter_map(|row| Some(format!("{command} {}", row[field].as_str()?))).collect::<Vec<_>>()
    };
    let details = [
        lines(VIEWS[0], "progress", "goal", "goal history"),
        lines(VIEWS[1], "changes", "run", "run show"),
        lines(VIEWS[2], "runs", "id", "run show"),
    ];
    for line in details.concat().into_iter().collect::<std::collections::BTreeSet<_>>() {
        let (line, mut reply): (_, Value) = ask(line)?;
        let texts = reply.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
        texts.filter(|text| text.as_str().is_some_and(|text| text.len() > EXCERPT)).for_each(|text| {
            *text = ascender_actors::model::text::excerpt(text.as_str().unwrap_or_default(), EXCERPT).into();
        });
        all.insert(line, reply);
    }
    Ok(all)
}

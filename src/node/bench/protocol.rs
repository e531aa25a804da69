//! From the command line to all that is fixed before a comparison is run.

use std::path::Path;

use ascender_actors::model::{Arm, CommitId, ExecutorId, GoalSpec, Protocol, Result};
use serde::Deserialize;

use crate::node::job::{USUAL_CANDIDATES, goal_spec, metric, usage};
use crate::node::keys::recorded;
use crate::node::request::{Paired, Yardstick};
use crate::settings::{Settings, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suite {
    task: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    text: String,
    metric: Option<String>,
    #[serde(default)]
    gates: Vec<String>,
}

pub fn of(request: Paired, directory: &Path, settings: &Settings, commit: CommitId) -> Result<Protocol> {
    let Paired { text, yardstick, gates, suite, a, mut b, seeds, calls, margin, .. } = request;
    let tasks = match suite {
        Some(file) => read_suite(&Source::required(&directory.join(file), settings.limits.settings_file)?, settings)?,
        None => vec![task(text.unwrap_or_default(), &yardstick, &gates, settings)?],
    };
    if a.is_empty() && b.is_empty() {
        b.push("candidates=1".into());
    }
    Ok(Protocol {
        commit,
        rules: settings.rules().digest,
        tasks,
        arms: [arm(&a, settings)?, arm(&b, settings)?],
        seeds,
        calls,
        margin,
    })
}

fn task(text: String, yardstick: &Yardstick, gates: &[String], settings: &Settings) -> Result<GoalSpec> {
    let measured = gates.is_empty() || yardstick.metric.is_some() || yardstick.run.is_some();
    goal_spec(text, gates, measured.then(|| metric(yardstick, settings)).transpose()?, settings)
}

fn read_suite(source: &Source, settings: &Settings) -> Result<Vec<GoalSpec>> {
    const SHAPE: &str = "write one [[task]] or more, each with `text`, and `metric = \"NAME\"` or `gates = [\"CMD\"]`";
    let suite: Suite = toml::from_str(&source.text)
        .map_err(|why| source.fault(why.span().map(|span| span.start), why.message(), SHAPE))?;
    if suite.task.is_empty() {
        return Err(source.fault(None, "it has no task", SHAPE));
    }
    let read =
        |Task { text, metric, gates }| task(text, &Yardstick { metric, ..Yardstick::default() }, &gates, settings);
    suite.task.into_iter().map(read).collect()
}

fn arm(differences: &[String], settings: &Settings) -> Result<Arm> {
    let (mut candidates, mut executor, mut portfolio) = (USUAL_CANDIDATES, None, Vec::new());
    for difference in differences {
        let bad = || {
            usage(
                format!("`{difference}` is no way for an arm to differ"),
                "write candidates=N (1 to 1,024), executor=ID or portfolio.KEY=VALUE, for any key but mode",
            )
        };
        match difference.split_once('=').map(|(key, value)| (key.trim(), value.trim())).ok_or_else(bad)? {
            ("candidates", count) => {
                candidates = count.parse().ok().filter(|count| (1..=1_024).contains(count)).ok_or_else(bad)?
            }
            ("executor", id) => executor = Some(ExecutorId(id.into())),
            (key, value) if key.starts_with("portfolio.") && key != "portfolio.mode" => {
                portfolio.push(recorded(key, Some(value))?)
            }
            _ => return Err(bad()),
        }
    }
    Ok(Arm { candidates, executor, portfolio: settings.with_recorded(&portfolio, Vec::new)?.portfolio })
}

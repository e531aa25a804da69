//! `ascender demo`: a real repository, improved by the tuner through the whole pipeline.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ascender_actors::model::{Code, CommandLine, Direction, Doing, Fault, Measure, Metric, Result, Tree, mean};
use ascender_actors::ports::{Checks, Clock};

use super::reply::{Demo, HeldOut, Reply};
use super::request::{Contest, Means, Optimize};
use super::session::SystemClock;
use super::{Console, Node};
use crate::files::{if_present, make_parent};
use crate::git::Repository;
use crate::settings::FILE;

macro_rules! sample {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../examples/cache/", $path)))),*] };
}

const FILES: [(&str, &str); 7] = sample!(
    "ascender.toml",
    "README.md",
    "src/cache.rs",
    "tests/invariants.rs",
    "bench/simulate.rs",
    "bench/workload.rs",
    "holdout/holdout.rs"
);
const HELD_OUT_SEEDS: usize = 3;

pub(super) fn run(folder: Option<PathBuf>, console: Arc<dyn Console>) -> Result<Demo> {
    let temporary =
        || Ok(tempfile::Builder::new().prefix("ascender-demo-").tempdir().doing("make a folder for the demo")?.keep());
    let folder = folder.map_or_else(temporary, Ok)?;
    create(&folder)?;
    console.notice(&format!("tuning a cache's eviction policy in {}", folder.display()));
    let node = Node::at(&folder, console)?;
    node.accept_settings()?;
    let reply = node.optimize(Optimize {
        text: "Raise the cache's hit rate".into(),
        // Whatever executors the user's own settings name, the demo spends nothing.
        contest: Contest { means: Means { executor: Some("tune".into()), ..Means::default() }, ..Contest::default() },
        generations: 10,
        dry_run: false,
    })?;
    let Reply::Job(job) = reply else { return Err(Fault::internal("the demo ran no job")) };
    let mut job = *job;
    if let Some(fault) = job.shortfall.as_mut().filter(|fault| fault.code == Code::Interrupted) {
        fault.hint =
            format!("`ascender demo {}` resumes", shlex::try_quote(&folder.to_string_lossy()).unwrap_or_default());
    }
    let held_out = if job.shortfall.is_none() { node.held_out()? } else { None };
    Ok(Demo { folder: node.repository.root, job, held_out })
}

/// A folder that holds the demo already is carried on with.
fn create(folder: &Path) -> Result<()> {
    if folder.join(".git").is_dir() && fs::read_to_string(folder.join(FILE)).is_ok_and(|text| text == FILES[0].1) {
        return Ok(());
    }
    if folder.is_file()
        || if_present(fs::read_dir(folder))
            .doing("read that folder")?
            .is_some_and(|mut entries| entries.next().is_some())
    {
        return Err(Fault::new(
            Code::Usage,
            format!("{} is not an empty folder", folder.display()),
            "name a new folder, or none",
        ));
    }
    for (name, text) in FILES.into_iter().chain([(".gitignore", "/target\n")]) {
        let path = folder.join(name);
        make_parent(&path).and_then(|()| fs::write(&path, text)).doing(format_args!("write {}", path.display()))?;
    }
    Repository::create(folder, "Add a block cache").map(drop)
}

impl Node {
    /// Measures the first and the last commit on the hidden workload. Only a `score` can see that.
    fn held_out(&self) -> Result<Option<HeldOut>> {
        let state = self.state()?;
        let Some(after) = state.line().map(|line| line.tree()) else { return Ok(None) };
        let score = "rustc --edition 2021 holdout/holdout.rs --out-dir target && target/holdout";
        let metric = Metric {
            score: Some(CommandLine::Shell(score.into())),
            ..Metric::new("hit_rate", CommandLine::Shell("true".into()), Direction::Max, Measure::Output)
        };
        let machinery = self.machinery(&self.settings(&state)?)?;
        let seeds = [(); HELD_OUT_SEEDS].map(|()| (SystemClock.random() >> 33) as u32);
        let measure = |tree: &Tree| -> Result<f64> {
            let mut bench = machinery.checks.bench(tree, Vec::new())?;
            let mut value = |seed| {
                bench
                    .measure(&metric, seed)?
                    .map_err(|miss| Fault::internal(format!("the held-out metric {}", miss.how)))
            };
            Ok(mean(seeds.into_iter().map(&mut value).collect::<Result<Vec<_>>>()?.into_iter()))
        };
        Ok(Some(HeldOut {
            seeds: HELD_OUT_SEEDS,
            before: measure(&after.at(&after.footing))?,
            after: measure(&after)?,
        }))
    }
}

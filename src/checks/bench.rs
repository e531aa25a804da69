//! One tree under test: the parent's base, plus the frozen edits, plus what was built from those two.

use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{mem, thread};

use ascender_actors::model::{Code, CommandLine, Fault, Gate, GateEnd, GateResult, Measure, Metric, Result, Tree};
use ascender_actors::ports::{self, Miss};

use super::runners::{self, Instrumented};
use super::{Checks, value};
use crate::bases::{Base, Edits, Keep, Layer};
use crate::runner::{Command, Ran};
use crate::sandbox::{Exit, Streams, Workspace};

/// Differences and sums of values must stay finite.
const LARGEST_VALUE: f64 = 1e300;
/// Below this much free space, a command that complains of a full disk is believed.
const NEARLY_FULL: u64 = 64 << 20;

pub struct Bench<'a> {
    checks: &'a Checks,
    tree: Tree,
    base: Arc<Base>,
    candidate: Option<Arc<Layer>>,
    /// No source file is newer.
    stamped: SystemTime,
    /// The gates that a measurement must follow. Emptied once the caller runs gates itself.
    ungated: Option<Vec<Gate>>,
    /// Where visible gates run, one after another.
    workspace: Option<Box<dyn Workspace>>,
    built: Option<Arc<Layer>>,
    /// `built` is complete, and other benches may be using it.
    ready: bool,
}

impl<'a> Bench<'a> {
    pub fn new(checks: &'a Checks, tree: &Tree, gates: Vec<Gate>) -> Result<Self> {
        let base = checks.bases.get(tree)?;
        let edits = Edits::load(&checks.store, tree.candidate)?;
        let candidate = tree.candidate.map(|_| checks.bases.lay(&base, &edits)).transpose()?;
        let (tree, stamped) = (tree.clone(), base.next_stamp());
        Ok(Self {
            checks,
            tree,
            base,
            candidate,
            stamped,
            ungated: Some(gates),
            workspace: None,
            built: None,
            ready: false,
        })
    }

    fn open(&self, sees_hidden: bool) -> Result<Box<dyn Workspace>> {
        let stack = self.base.stack(sees_hidden, self.candidate.as_deref(), self.built.as_deref());
        self.checks.runner.sandbox().workspace(&stack)
    }

    fn run(&self, command: Command, workspace: &mut dyn Workspace) -> Result<Ran> {
        let ran = command.run(workspace)?;
        let nearly_full = || {
            rustix::fs::statvfs(self.checks.bases.scratch())
                .is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NEARLY_FULL)
        };
        if ran.ran_out_of_space() && nearly_full() { Err(Fault::disk_full("run a check")) } else { Ok(ran) }
    }

    fn keep(&mut self, mut workspace: Box<dyn Workspace>, keep: Keep) -> Result<()> {
        let output = match workspace.touched(&mut |_, _| false) {
            // Output too deeply nested to walk is not kept. That is the tree's loss, and no reason to stop the job.
            Err(fault) if fault.code == Code::LimitExceeded => Vec::new(),
            touched => keep.select(&self.base, touched?),
        };
        if output.is_empty() {
            return Ok(());
        }
        let built = self.built.take().map_or_else(|| self.checks.bases.new_layer(), Ok)?;
        let built = self.built.insert(built);
        built.absorb(self.checks.runner.sandbox(), workspace.as_mut(), output, &self.base.output_layers())
    }

    fn close_gates(&mut self) -> Result<()> {
        self.workspace.take().map_or(Ok(()), |workspace| self.keep(workspace, Keep::Everything))
    }

    fn seeded(&self, command: &CommandLine, metric: &Metric, seed: u32) -> Command<'a> {
        self.checks.runner.command(command, metric.timeout).env([("ASCENDER_SEED", seed.to_string())])
    }

    /// Everything that comes before the first measurement.
    fn build(&mut self, metric: &Metric, seed: u32) -> Result<Result<(), Miss>> {
        if self.ungated.is_some()
            && let Some(built) = self.checks.built(&self.tree)
        {
            (self.built, self.ready) = (built, true);
            return Ok(Ok(()));
        }
        for gate in self.ungated.take().iter().flatten().filter(|gate| !gate.hidden) {
            ports::Bench::gate(self, gate)?;
        }
        self.close_gates()?;
        let timed = metric.measure != Measure::Output;
        if timed {
            // A source stamped in the future would be compiled again inside every measurement.
            thread::sleep(
                self.stamped.duration_since(SystemTime::now()).unwrap_or_default().min(Duration::from_secs(2)),
            );
        }
        // Without a build command, an untimed first run does the building. It gets a seed that no pair will use.
        let step = metric.build.as_ref().map(|build| (build, Keep::Everything));
        let Some((command, keep)) = step.or(timed.then_some((&metric.run, Keep::BuildOutput))) else {
            return Ok(Ok(()));
        };
        let mut workspace = self.open(false)?;
        let ran = self.run(self.seeded(command, metric, seed ^ (u32::MAX >> 1)), workspace.as_mut())?;
        if let Some(how) = ran.failure() {
            return Ok(Err(miss(if metric.build.is_some() { format!("has a build that {how}") } else { how }, &ran)));
        }
        self.keep(workspace, keep)?;
        self.share();
        Ok(Ok(()))
    }

    fn share(&mut self) {
        self.ready = true;
        self.checks.remember(&self.tree, self.built.clone());
    }

    /// The scorer runs on the parent's tree, where none of the candidate's code is.
    fn score(&self, score: &CommandLine, metric: &Metric, seed: u32, run: &Ran) -> Result<Result<f64, Miss>> {
        let parent = self.tree.at(&self.tree.commit);
        let built = if self.candidate.is_none() { self.built.clone() } else { self.checks.built(&parent).flatten() };
        let mut workspace = self.checks.runner.sandbox().workspace(&self.base.stack(true, None, built.as_deref()))?;
        let command = self.seeded(score, metric, seed).streams(Streams::Captured(&run.finished.stdout));
        let scored = self.run(command, workspace.as_mut())?;
        Ok(read_value(metric, &scored).map_err(|how| match self.candidate {
            Some(_) => miss("got no value from its score".into(), run),
            None => miss(format!("has a score that {how}"), &scored),
        }))
    }
}

impl ports::Bench for Bench<'_> {
    fn gate(&mut self, gate: &Gate) -> Result<GateResult> {
        self.ungated = None;
        if gate.hidden {
            self.close_gates()?;
        }
        let mut workspace = self.workspace.take().map_or_else(|| self.open(gate.hidden), Ok)?;
        let read = |path: &str| String::from_utf8(self.base.text(path)?).ok();
        // Asking a runner for more output could replace the reporter that writes the JUnit file.
        let Instrumented { run, env } = match gate.junit {
            Some(_) => Instrumented { run: gate.run.clone(), env: Vec::new() },
            None => runners::instrument(&gate.run, &read),
        };
        let command = self.checks.runner.command(&run, gate.timeout).env(env).collect(gate.junit.clone());
        let ran = self.run(command, workspace.as_mut())?;
        // Whatever a hidden gate wrote may hold what it read.
        self.workspace = (!gate.hidden).then_some(workspace);

        let junit = ran.finished.collected.as_deref().and_then(runners::parse_junit);
        let tests = junit.or_else(|| runners::parse(&ran.stdout(), &ran.stderr()));
        let end = match (ran.failure(), ran.missing_program().filter(|_| tests.is_none())) {
            (None, _) => GateEnd::Passed,
            _ if ran.finished.exit == Exit::TimedOut => GateEnd::TimedOut,
            (_, Some(words)) => GateEnd::MissingProgram(words),
            (Some(how), None) => GateEnd::Failed(how),
        };
        let output =
            if end != GateEnd::Passed && tests.is_some() { without_passes(&ran.output()) } else { ran.output() };
        Ok(GateResult { end, tests, output })
    }

    fn measure(&mut self, metric: &Metric, seed: u32) -> Result<Result<f64, Miss>> {
        if !self.ready
            && let Err(miss) = self.build(metric, seed)?
        {
            return Ok(Err(miss));
        }
        let mut workspace = self.open(false)?;
        let command = self.seeded(&metric.run, metric, seed).alone(metric.measure != Measure::Output);
        let ran = self.run(command, workspace.as_mut())?;
        if !self.ready {
            self.keep(workspace, Keep::BuildOutput)?;
            self.share();
        }
        if let Some(how) = ran.failure() {
            return Ok(Err(miss(how, &ran)));
        }
        Ok(match (metric.measure, &metric.score) {
            (Measure::Time, _) => Ok(ran.finished.elapsed.as_secs_f64()),
            (Measure::Memory, _) => Ok(ran.finished.peak_memory as f64),
            (Measure::Output, Some(score)) => self.score(score, metric, seed, &ran)?,
            (Measure::Output, None) => read_value(metric, &ran).map_err(|how| miss(how, &ran)),
        })
    }

    fn keep_build(mut self: Box<Self>) -> Result<()> {
        self.close_gates()?;
        let built = mem::take(&mut self.built);
        self.checks.bases.keep_build(&self.tree, (*self.base).clone(), built.as_deref())
    }
}

/// Logs are cut to fit a screen or a prompt, and a long list of passes would crowd out the failure.
fn without_passes(output: &str) -> String {
    let is_pass = |line: &str| {
        ["PASSED ", "PASS [", "=== RUN", "--- PASS", "✔", "✓", "ok "].iter().any(|start| line.starts_with(start))
            || line.ends_with("... ok")
            || line.contains(" PASSED ")
    };
    output.lines().filter(|line| !is_pass(line.trim())).flat_map(|line| [line, "\n"]).collect()
}

/// A value counts only from a command that then exits 0.
fn read_value(metric: &Metric, ran: &Ran) -> Result<f64, String> {
    match ran.failure().map_or_else(|| value::read(&metric.name, &ran.stdout()), Err)? {
        value if value.abs() > LARGEST_VALUE => Err(format!("printed {value:e}, which is too large to compare")),
        value => Ok(value),
    }
}

fn miss(how: String, ran: &Ran) -> Miss {
    Miss { how, output: ran.output(), missing_program: ran.missing_program().is_some() }
}

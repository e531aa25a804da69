//! One tree under test: the parent's base, plus the frozen edits, plus what was built from those two.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{mem, thread};

use ascender_actors::model::text::excerpt;
use ascender_actors::model::{
    Code, CommandLine, Digest, Doing, Fault, Gate, GateEnd, GateResult, GateTier, Measure, Metric, Result, Service,
    Tree,
};
use ascender_actors::ports::{self, Miss};

use super::runners::{self, Instrumented};
use super::{Checks, keepsakes, value};
use crate::bases::{Base, Edits, File, Keep, Layer, escapes_make};
use crate::runner::{Command, Ran};
use crate::sandbox::{Exit, HOME, Need, Streams, TREE, Touch, Touched, Workspace};

/// Differences and sums of values must stay finite.
const LARGEST_VALUE: f64 = 1e300;
/// Bytes of what a metric prints that are kept for executors.
const DIAGNOSTICS: usize = 4_000;
/// Below this much free space, a command that complains of a full disk is believed.
const NEARLY_FULL: u64 = 64 << 20;

/// A tree's layers. They go together: output is only as fresh as the times on the sources that it was built from.
#[derive(Clone)]
pub struct Built {
    /// Of the gates and the metric that made the output.
    pub recipe: Digest,
    base: Arc<Base>,
    candidate: Option<Arc<Layer>>,
    output: Option<Arc<Layer>>,
}

pub struct Bench<'a> {
    checks: &'a Checks,
    tree: Tree,
    built: Built,
    /// No source file is newer.
    stamped: SystemTime,
    gates: Vec<Gate>,
    /// No gate has run yet, so a measurement must find the tree built or run them first.
    ungated: bool,
    /// The gates that have run since the build was last kept, with how they ended.
    gated: Vec<(Gate, GateEnd)>,
    /// The last gate's, whose output is taken over only if something comes after it.
    workspace: Option<Box<dyn Workspace>>,
    /// `built` is complete, and other benches may be using it.
    ready: bool,
    /// The metric's build gives something else each time.
    build_varies: bool,
    diagnostics: String,
    /// Then nothing can be run on it.
    unfetched: Option<Miss>,
}

impl<'a> Bench<'a> {
    pub fn new(checks: &'a Checks, tree: &Tree, gates: Vec<Gate>) -> Result<Self> {
        let mut base = checks.bases.get(tree)?;
        let edits = Edits::load(&checks.store, tree.candidate)?;
        if edits.0.iter().any(|(path, file)| escapes_make(Path::new(path), file.is_none())) {
            base = Arc::new(checks.bases.without_build(&base)?);
        }
        let candidate = tree.candidate.map(|_| checks.bases.lay(&base, &edits)).transpose()?;
        let (fetched, mut unfetched) = (checks.fetch(tree, &base, &edits, candidate.as_deref())?, None);
        match fetched {
            Ok(None) => {}
            Ok(layer) => base = Arc::new(base.with_fetched(layer)),
            Err(miss) => unfetched = Some(miss),
        }
        Ok(Self {
            gates,
            unfetched,
            ..Self::on(checks, tree, Built { recipe: Digest::default(), base, candidate, output: None })
        })
    }

    fn on(checks: &'a Checks, tree: &Tree, built: Built) -> Self {
        let (tree, stamped) = (tree.clone(), built.base.next_stamp());
        Self {
            checks,
            tree,
            built,
            stamped,
            gates: Vec::new(),
            ungated: true,
            gated: Vec::new(),
            workspace: None,
            ready: false,
            build_varies: false,
            diagnostics: String::new(),
            unfetched: None,
        }
    }

    /// Keeps only what is safe to keep without trying the gates on it.
    pub fn keep_caches(mut self) -> Result<()> {
        self.close_gate()?;
        self.adopt(self.with_build(&self.built.base, Keep::Caches)?)
    }

    fn with_build(&self, base: &Base, keep: Keep) -> Result<Base> {
        self.checks.bases.with_build(base, self.built.output.as_deref(), keep)
    }

    fn adopt(&mut self, base: Base) -> Result<()> {
        self.checks.bases.adopt(&self.tree, base).map(|base| self.built.base = base)
    }

    fn layers(&self, sees_hidden: bool) -> Vec<PathBuf> {
        let Built { base, candidate, output, .. } = &self.built;
        base.stack(sees_hidden, candidate.as_deref(), output.as_deref())
    }

    fn open(&self, sees_hidden: bool) -> Result<Box<dyn Workspace>> {
        self.checks.runner.sandbox().workspace(&self.layers(sees_hidden))
    }

    /// A file that the gates have built. It is read in the sandbox, where no link leads to one of the user's.
    pub fn product(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        self.close_gate()?;
        let copy = CommandLine::of_words(["sh", "-c", r#"cat "./$0" >"$HOME/product""#, path].map(String::from).into());
        let (mut workspace, wanted) = (self.open(false)?, Path::new(HOME).join("product"));
        let ran = self.run(self.checks.runner.command(&copy, Duration::from_secs(10 * 60)), workspace.as_mut())?;
        let touched = workspace.touched(&mut |_, _| false)?;
        let is_there = ran.failure().is_none() && touched.iter().any(|it| it.path == wanted && it.kind == Touch::File);
        is_there.then(|| std::fs::read(workspace.written().join(wanted)).doing("read what was built")).transpose()
    }

    fn run(&self, command: Command, workspace: &mut dyn Workspace) -> Result<Ran> {
        let ran = command.run(workspace)?;
        let nearly_full = || {
            rustix::fs::statvfs(self.checks.bases.scratch())
                .is_ok_and(|disk| disk.f_bavail * disk.f_frsize < NEARLY_FULL)
        };
        if ran.ran_out_of_space() && nearly_full() { Err(Fault::disk_full("run a check")) } else { Ok(ran) }
    }

    fn output_of(&self, workspace: &mut dyn Workspace, keep: Keep) -> Result<Vec<Touched>> {
        match workspace.touched(&mut |_, _| false) {
            // Output too deeply nested to walk is not kept. That is the tree's loss, and no reason to stop the job.
            Err(fault) if fault.code == Code::LimitExceeded => Ok(Vec::new()),
            touched => Ok(keep.select(&self.built.base, touched?)),
        }
    }

    fn keep(&mut self, mut workspace: Box<dyn Workspace>, keep: Keep) -> Result<()> {
        let written = self.output_of(workspace.as_mut(), keep)?;
        if written.is_empty() {
            return Ok(());
        }
        let output = self.built.output.take().map_or_else(|| self.checks.bases.new_layer(), Ok)?;
        let output = self.built.output.insert(output);
        output.absorb(self.checks.runner.sandbox(), workspace.as_mut(), written, &self.built.base.output_layers())
    }

    /// What a gate built goes on to the next step. What it did to tracked files does not.
    fn close_gate(&mut self) -> Result<()> {
        self.workspace.take().map_or(Ok(()), |workspace| self.keep(workspace, Keep::Everything))
    }

    fn seeded(&self, command: &CommandLine, metric: &Metric, seed: u32) -> Command<'a> {
        self.checks
            .runner
            .command(command, metric.timeout)
            .env([("ASCENDER_SEED", seed.to_string())])
            .served(Need::Required)
    }

    /// Everything that comes before the first measurement.
    fn build(&mut self, metric: &Metric, seed: u32) -> Result<Result<(), Miss>> {
        self.built.recipe = Digest::of_json(&(&self.gates, metric));
        if self.ungated
            && let Some(built) = self.checks.built(&self.tree, self.built.recipe)
        {
            (self.built, self.ready) = (built, true);
            return Ok(Ok(()));
        }
        let due = if self.ungated { self.gates.clone() } else { Vec::new() };
        for gate in due.iter().filter(|gate| !gate.hidden && gate.tier == GateTier::Quick) {
            ports::Bench::gate(self, gate)?;
        }
        self.close_gate()?;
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
        if let Err(miss) = self.run_build(command, metric, seed ^ (u32::MAX >> 1), workspace.as_mut())? {
            return Ok(Err(miss));
        }
        self.keep(workspace, keep)?;
        self.share();
        Ok(Ok(()))
    }

    fn run_build(
        &self,
        command: &CommandLine,
        metric: &Metric,
        seed: u32,
        workspace: &mut dyn Workspace,
    ) -> Result<Result<(), Miss>> {
        let ran = self.run(self.seeded(command, metric, seed).on_a_gpu(metric.gpu), workspace)?;
        let how = ran.failure().map(|how| if metric.build.is_some() { format!("has a build that {how}") } else { how });
        Ok(how.map_or(Ok(()), |how| Err(miss(how, &ran))))
    }

    fn share(&mut self) {
        self.ready = true;
        self.checks.remember(&self.tree, self.built.clone());
    }

    /// The scorer runs on the parent's tree, where none of the candidate's code is.
    fn score(&self, score: &CommandLine, metric: &Metric, seed: u32, run: &Ran) -> Result<Result<f64, Miss>> {
        let known = self
            .built
            .candidate
            .as_ref()
            .and_then(|_| self.checks.built(&self.tree.at(&self.tree.commit), self.built.recipe));
        let Built { base, output, .. } = known.as_ref().unwrap_or(&self.built);
        let output = output.as_deref().filter(|_| known.is_some() || self.tree.candidate.is_none());
        let mut workspace = self.checks.runner.sandbox().workspace(&base.stack(true, None, output))?;
        let command = self.seeded(score, metric, seed).streams(Streams::Captured(&run.finished.stdout));
        let scored = self.run(command, workspace.as_mut())?;
        Ok(read_value(metric, &scored).map_err(|how| match self.tree.candidate {
            Some(_) => miss("got no value from its score".into(), run),
            None => miss(format!("has a score that {how}"), &scored),
        }))
    }
}

impl ports::Bench for Bench<'_> {
    fn gate(&mut self, gate: &Gate) -> Result<GateResult> {
        if let Some(Miss { how, output, .. }) = self.unfetched.clone() {
            return Ok(GateResult { end: GateEnd::Failed(how), tests: None, build_errors: 0, output });
        }
        self.ungated = false;
        self.close_gate()?;
        if let Some(audition) = self.checks.protection.audition.as_ref().filter(|it| it.stands_for(gate)) {
            let layers = [vec![audition.layer()], self.layers(false)].concat();
            let mut workspace = self.checks.runner.sandbox().workspace(&layers)?;
            let end = audition
                .judge(&self.run(self.checks.runner.command(&audition.command(), gate.timeout), workspace.as_mut())?);
            self.gated.push((gate.clone(), end.clone()));
            return Ok(GateResult { end, tests: None, build_errors: 0, output: String::new() });
        }
        let mut workspace = self.open(gate.hidden)?;
        let folder = Path::new(gate.folder.as_deref().unwrap_or_default().trim_start_matches("./"));
        let read = |path: &str| String::from_utf8(self.built.base.text(folder.join(path))?).ok();
        // Asking a runner for more output could replace the reporter that writes the JUnit file.
        let Instrumented { run, env } = match gate.junit {
            Some(_) => Instrumented { run: gate.run.clone(), env: Vec::new() },
            None => runners::instrument(&gate.run, &read),
        };
        let command =
            self.checks.runner.command(&gate.in_folder(&run), gate.timeout).env(env).collect(gate.junit.clone());
        let command = command.served(Need::Required).beside(Service::of(gate)).on_a_gpu(gate.gpu);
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
        let output = runners::without_colour(&ran.output()).into_owned();
        let output = if end != GateEnd::Passed && tests.is_some() { without_passes(&output) } else { output };
        self.gated.push((gate.clone(), end.clone()));
        Ok(GateResult { end, tests, build_errors: output.lines().filter(|line| is_build_error(line)).count(), output })
    }

    fn measure(&mut self, metric: &Metric, seed: u32) -> Result<Result<f64, Miss>> {
        if let Some(miss) = &self.unfetched {
            return Ok(Err(miss.clone()));
        }
        if !self.ready
            && let Err(miss) = self.build(metric, seed)?
        {
            return Ok(Err(miss));
        }
        let mut workspace = self.open(false)?;
        if let Some(build) = metric.build.as_ref().filter(|_| self.build_varies)
            && let Err(miss) = self.run_build(build, metric, seed, workspace.as_mut())?
        {
            return Ok(Err(miss));
        }
        let command = self.seeded(&metric.run, metric, seed).alone(metric.measure != Measure::Output);
        let ran = self.run(command.on_a_gpu(metric.gpu), workspace.as_mut())?;
        if let Some(candidate) = self.tree.candidate.filter(|_| !metric.artifacts.is_empty() && ran.failure().is_none())
        {
            keepsakes::set_aside(self.checks.bases.work(), candidate, metric, workspace.as_mut())?;
        }
        if !self.ready {
            self.keep(workspace, Keep::BuildOutput)?;
            self.share();
        }
        if let Some(how) = ran.failure() {
            return Ok(Err(miss(how, &ran)));
        }
        // A scored run's stdout is its answers, and a lone line is the value.
        let said = if metric.score.is_some() { ran.stderr() } else { ran.output() };
        let is_the_value = metric.measure == Measure::Output && metric.score.is_none() && !said.trim().contains('\n');
        self.diagnostics = if is_the_value { String::new() } else { excerpt(&said, DIAGNOSTICS).into() };
        Ok(match (metric.measure, &metric.score) {
            (Measure::Time, _) => Ok(ran.finished.elapsed.as_secs_f64()),
            (Measure::Memory, _) => Ok(ran.finished.peak_memory as f64),
            (Measure::Output, Some(score)) => self.score(score, metric, seed, &ran)?,
            (Measure::Output, None) => read_value(metric, &ran).map_err(|how| miss(how, &ran)),
        })
    }

    fn diagnostics(&mut self) -> String {
        mem::take(&mut self.diagnostics)
    }

    fn rule_out_a_lucky_build(&mut self, metric: &Metric, seed: u32) -> Result<Result<(), Miss>> {
        let Some(build) = &metric.build else { return Ok(Ok(())) };
        if let Err(miss) = self.build(metric, seed)? {
            return Ok(Err(miss));
        }
        let mut workspace = self.open(false)?;
        if let Err(miss) = self.run_build(build, metric, seed, workspace.as_mut())? {
            return Ok(Err(miss));
        }
        let written = self.output_of(workspace.as_mut(), Keep::Everything)?;
        let read = |layer: &Path, path: &Path| File::read(&layer.join(path)).ok();
        let first = |path: &Path| self.built.output.as_ref().and_then(|output| read(&output.path, path));
        let mut files = written.iter().filter(|it| it.kind == Touch::File && it.path.starts_with(TREE));
        self.build_varies = files.any(|file| read(workspace.written(), &file.path) != first(&file.path));
        Ok(Ok(()))
    }

    fn keep_build(&mut self) -> Result<Option<Vec<GateResult>>> {
        self.close_gate()?;
        let (bases, base, gated) = (&self.checks.bases, self.built.base.clone(), mem::take(&mut self.gated));
        let gates = Digest::of_json(&self.gates);
        let size = |keep| bases.output(&base, self.built.output.as_deref(), keep).map(|output| output.len());
        // Well-known caches are trusted. Other leftovers may change a gate's verdict, and so may any if it ran out of time.
        let timed_out = gated.iter().any(|(_, end)| *end == GateEnd::TimedOut);
        let known = base.reusable_by(gates);
        if known.is_some()
            || gated.is_empty()
            || size(Keep::BuildOutput)? <= if timed_out { 0 } else { size(Keep::Caches)? }
        {
            let keep = if known == Some(false) { Keep::Caches } else { Keep::BuildOutput };
            return self.adopt(self.with_build(&base, keep)?).map(|()| None);
        }
        let warm = self.with_build(&base, Keep::BuildOutput)?;
        let mut again = Self::on(
            self.checks,
            &self.tree,
            Built { recipe: Digest::default(), base: Arc::new(warm.clone()), candidate: None, output: None },
        );
        let results = gated.iter().map(|(gate, _)| again.gate(gate)).collect::<Result<Vec<_>>>()?;
        let reusable = gated.iter().zip(&results).all(|((_, cold), warm)| *cold != GateEnd::Passed || warm.passed());
        let kept = if reusable { warm } else { self.with_build(&bases.without_build(&base)?, Keep::Caches)? };
        self.adopt(kept.tried_by(gates, reusable)).map(|()| reusable.then_some(results))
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

fn is_build_error(line: &str) -> bool {
    const SIGNS: [&str; 9] = [
        "error[E",
        ": error:",
        "error TS",
        "SyntaxError",
        "IndentationError",
        "ImportError",
        "Syntax error",
        "[build failed]",
        "could not compile",
    ];
    SIGNS.iter().any(|sign| line.contains(sign))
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

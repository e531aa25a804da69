//! `run export`: what of a run may leave this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ascender_actors::model::{
    Change, Code, CommandLine, Conditions, Doing, Fault, Gate, Goal, GoalSpec, Result, Review, Run, RunId, RunOutcome,
    RunRole, Status, to_json,
};
use ascender_actors::ports::Artifacts;
use walkdir::{DirEntry, WalkDir};

use super::Node;
use super::job::usage;
use super::records::{gone, pinned, settings_of, versions};
use super::reply::Bundled;
use super::visible::Visible;
use crate::bases::Edits;
use crate::bundle::{
    Bundle, Claimed, EDITS, Established, Intent, ORIGINALS, Pins, Predicate, Scrubber, WITHHELD, signing_key,
};
use crate::checks::guards::{Globs, is_secret_file};
use crate::ledger::Store;
use crate::settings::Settings;

/// A larger file is no list of secrets.
const LARGEST_SECRET_FILE: u64 = 1 << 20;
/// The parts of a statement that hold free text.
const WORDED: [&str; 5] = ["goal", "claimed", "established", "caveats", "versions"];

impl Node {
    pub(super) fn export(&self, id: RunId, folder: &Path) -> Result<Bundled> {
        let (run, state, store) = (self.product_run(id)?, self.state()?, Store::open(&self.folder, u64::MAX)?);
        let outcome = run.outcome().ok_or_else(|| usage(format!("{id} has not ended"), "export it when it has"))?;
        let (now, conditions) = (self.settings_to_show(&state)?.0, pinned::<Conditions>(&store, run.conditions)?);
        let then = conditions.as_ref().map(settings_of).transpose()?;
        // A file that has been hidden since was in plain view then.
        let was_open = then.as_ref().is_none_or(|then| then.scope.hidden != now.scope.hidden);
        let was_open = was_open && !now.scope.hidden.is_empty();
        // What was hidden or secret then, or is now, stays here. Trust in peers is no trust in whoever gets a bundle.
        let mut settings = now.clone();
        settings.fleet.share_output = false;
        if let Some(then) = then {
            settings.scope.hidden.splice(..0, then.scope.hidden);
            settings.sandbox.env.extend(then.sandbox.env);
            settings.sandbox.carry.extend(then.sandbox.carry);
            settings.sandbox.read.extend(then.sandbox.read);
        }
        self.repository.resolve(&run.parent.0)?.ok_or_else(|| gone(id))?;
        let parent = self.visible(&run.parent, &settings)?;
        let is_discreet = was_open || settings.exposes_secrets(parent.listing.files.keys());
        let mut scrubber = self.scrubber(&settings, &parent)?;
        // An unnamed gate goes by its command.
        let judges = conditions.iter().flat_map(|it| &it.gates).map(|(gate, _)| gate);
        for (number, gate) in (1..).zip(judges.chain(now.gates())).filter(|(_, gate)| gate.hidden) {
            scrubber.rename(&gate.name, &format!("gate {number}"));
        }

        let (mut artifacts, mut withheld) = match files(&run, &store, &parent, &scrubber) {
            // A failure is worth its record even without its files.
            Err(Fault { code, .. })
                if outcome != RunOutcome::Success && [Code::NotFound, Code::Reserved].contains(&code) =>
            {
                let why =
                    if code == Code::NotFound { "they are no longer kept" } else { "they hold something private" };
                (BTreeMap::new(), vec![format!("the changed files: {why}")])
            }
            found => (found?, Vec::new()),
        };
        let (attempt, gates) =
            (run.attempt.clone().unwrap_or_default(), run.findings.clone().unwrap_or_default().gates);
        let logs = (1..).zip(&gates).map(|(number, gate)| (format!("gate-{number}.log"), gate.log));
        for (name, digest) in
            [("prompt.txt".into(), attempt.prompt), ("events.log".into(), attempt.log)].into_iter().chain(logs)
        {
            match (digest, store.text(digest)?.map(|text| scrubber.clean(&text))) {
                (None, _) => {}
                (_, None) => withheld.push(format!("{name}: it is no longer kept")),
                _ if is_discreet => withheld
                    .push(format!("{name}: the sandbox could read secrets or hidden files, which it may disguise")),
                (_, Some(None)) => withheld.push(format!("{name}: it holds a secret")),
                (_, Some(Some(text))) => _ = artifacts.insert(name, text.into()),
            }
        }

        let (goal, change) = (
            self.find::<Goal>(run.goal.0)?.map(|goal| goal.spec).unwrap_or_default(),
            run.change.map(|it| self.find::<Change>(it.0)),
        );
        let mut confirmation = run.confirmation.clone();
        confirmation.iter_mut().for_each(|it| it.guardrails.retain(|guardrail| !guardrail.held_out));
        let said = |text: &str| if is_discreet { WITHHELD.into() } else { text.to_owned() };
        let review =
            |it: &Review| Review { summary: said(&it.summary), test: it.test.as_deref().map(said), ..it.clone() };
        let reason = run
            .verdict
            .as_ref()
            .map(|it| if it.status == Status::Accepted { it.reason.clone() } else { said(&it.reason) });
        let hides = |at: usize| conditions.as_ref().and_then(|it| it.gates.get(at)).is_none_or(|(gate, _)| gate.hidden);
        let gates = gates.into_iter().enumerate().map(|(at, mut gate)| {
            if hides(at) {
                gate.name = format!("gate {}", at + 1);
            }
            gate
        });
        let doubts = state.residuals.values().filter(|it| it.run == Some(id) && it.blocking).map(|it| said(&it.text));
        let predicate = Predicate {
            run: id,
            role: RunRole::Producer,
            outcome,
            status: run.status(),
            started: run.started,
            goal: intent(goal, conditions.as_ref(), &scrubber, &mut withheld),
            claimed: Claimed {
                executor: run.executor.clone(),
                summary: Some(said(&attempt.summary)).filter(|_| !attempt.summary.is_empty()),
            },
            established: Established {
                reason,
                gates: gates.collect(),
                confirmation,
                reviews: run.reviews.iter().map(review).collect(),
            },
            caveats: change
                .transpose()?
                .flatten()
                .into_iter()
                .flat_map(|change| change.caveats)
                .chain(doubts)
                .collect(),
            pins: Pins::of(&run),
            versions: versions(&store, &run)?,
            withheld,
        };
        let mut predicate = serde_json::to_value(predicate).map_err(Fault::internal)?;
        WORDED.iter().for_each(|part| scrubber.clean_all(&mut predicate[part]));
        Bundle::write(
            folder,
            serde_json::from_value(predicate).map_err(Fault::internal)?,
            &artifacts,
            &signing_key(&self.folder)?,
        )?;
        Ok(self.describe(Bundle::open(folder)?, folder, &now))
    }

    fn scrubber(&self, settings: &Settings, parent: &Visible) -> Result<Scrubber> {
        let mut scrubber = Scrubber::default();
        let keys = settings.executor.iter().flatten().filter_map(|executor| executor.credential_env.as_ref());
        keys.filter_map(|name| env::var(name).ok()).for_each(|value| scrubber.add_secret("key", &value));
        for name in &settings.sandbox.env {
            scrubber.add_secret(name, &env::var(name).unwrap_or_default());
        }
        parent.secret_files()?.written().for_each(|(_, file)| scrubber.add_secret_file(&file.content));
        for file in self.carried_secret_files(settings)? {
            scrubber.add_secret_file(&fs::read(&file).doing(format!("read {}", file.display()))?);
        }
        scrubber.add_place(self.repository.common.clone(), "$GIT");
        scrubber.add_place(self.repository.root.clone(), "$REPOSITORY");
        env::home_dir().into_iter().for_each(|home| scrubber.add_place(home, "$HOME"));
        Ok(scrubber)
    }

    /// Those that a sandbox was given although git does not hold them.
    fn carried_secret_files(&self, settings: &Settings) -> Result<Vec<PathBuf>> {
        let (root, carry) = (&self.repository.root, Globs::new(&settings.sandbox.carry).map_err(Fault::internal)?);
        let is_carried = |path: &PathBuf| path.strip_prefix(root).is_ok_and(|it| carry.covers(&it.to_string_lossy()));
        let walk = WalkDir::new(root).max_depth(if carry.is_empty() { 0 } else { usize::MAX }).into_iter();
        let carried = walk.filter_entry(|it| it.file_name() != ".git").flatten().map(DirEntry::into_path);
        let granted = settings.sandbox.read.iter().map(|path| {
            path.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest))).unwrap_or(root.join(path))
        });
        let is_small = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_SECRET_FILE);
        let all = carried.filter(is_carried).chain(granted);
        Ok(all.filter(|path| is_secret_file(&path.to_string_lossy())).filter(is_small).collect())
    }
}

/// The candidate cannot be rewritten, so one that holds anything private is not exported at all.
fn files(run: &Run, store: &Store, parent: &Visible, scrubber: &Scrubber) -> Result<BTreeMap<String, Vec<u8>>> {
    let (id, Some(candidate)) = (run.id, run.candidate()) else { return Ok(BTreeMap::new()) };
    let edits: Edits = pinned(store, Some(candidate.digest))?.ok_or_else(|| gone(id))?;
    let originals = parent.files(edits.0.keys().cloned())?;
    let is_private = |(path, file): &(&str, &crate::bases::File)| {
        scrubber.is_private(path) || scrubber.is_private(&String::from_utf8_lossy(&file.content))
    };
    let closed = edits.0.keys().map(String::as_str).find(|path| !parent.may_show(path));
    if let Some(path) =
        closed.or_else(|| edits.written().chain(originals.written()).find(is_private).map(|(path, _)| path))
    {
        let message = format!("{id} changes {path}, which is hidden, or holds a secret or a path of this machine's");
        return Err(Fault::new(
            Code::Reserved,
            message,
            "take that out and run the goal again, or hand the change over with git",
        ));
    }
    let all = [(EDITS, to_json(&edits)), (ORIGINALS, to_json(&originals)), ("change.diff", edits.patch(&originals))];
    Ok(all.into_iter().map(|(name, text)| (name.into(), text.into())).collect())
}

/// A command with a stand-in would not run, so one that needs any is left out.
fn intent(goal: GoalSpec, conditions: Option<&Conditions>, scrubber: &Scrubber, withheld: &mut Vec<String>) -> Intent {
    let own = conditions
        .map_or(goal.gates, |it| it.gates.iter().filter(|(_, own)| *own).map(|(gate, _)| gate.clone()).collect());
    let mut travels = |what: &str, commands: &[&CommandLine]| {
        let is_clean = commands.iter().map(ToString::to_string).all(|it| scrubber.clean(&it).as_ref() == Some(&it));
        withheld.extend((!is_clean).then(|| format!("{what}: it holds a secret or a path of this machine's")));
        is_clean
    };
    let gates = own.into_iter().filter(|gate: &Gate| {
        !gate.hidden && gate.start.is_none() && travels("a gate of the goal's", &[&gate.command()])
    });
    Intent {
        text: goal.text,
        gates: gates.collect(),
        metric: goal.metric.as_ref().map(|metric| metric.name.clone()),
        measurement: goal.metric.filter(|it| {
            it.score.is_none() && travels("the metric's command", &[&it.run, it.build.as_ref().unwrap_or(&it.run)])
        }),
    }
}

//! `run export`: what of a run may leave this machine.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use ascender_actors::model::{
    Change, Code, Conditions, Fault, Gate, Goal, GoalSpec, Result, Review, Run, RunId, RunRole, Status, to_json,
};
use ascender_actors::ports::Artifacts;
use serde_json::Value;

use super::Node;
use super::job::usage;
use super::records::{pinned, versions};
use super::reply::Bundled;
use super::visible::Visible;
use crate::bases::Edits;
use crate::bundle::{Bundle, Claimed, EDITS, Established, Intent, ORIGINALS, Pins, Predicate, signing_key};
use crate::checks::guards::holds_secret;
use crate::ledger::Store;
use crate::settings::Settings;

/// A shorter value is in too many texts by chance.
const SHORTEST_SECRET: usize = 8;
const WITHHELD: &str = "[withheld]";

struct Scrubber {
    secrets: Vec<String>,
    /// Each with its stand-in, the longest first.
    places: Vec<(String, &'static str)>,
}

impl Scrubber {
    fn is_secret(&self, text: &str) -> bool {
        holds_secret(text) || self.secrets.iter().any(|secret| text.contains(secret))
    }

    /// For what cannot be rewritten. A place as short as `/root` is in too many texts by chance.
    fn is_private(&self, text: &str) -> bool {
        self.is_secret(text)
            || self.places.iter().any(|(place, _)| place.matches('/').count() > 1 && text.contains(place))
    }

    fn clean(&self, text: &str) -> Option<String> {
        let moved =
            || self.places.iter().fold(text.to_owned(), |text, (place, stand_in)| text.replace(place, stand_in));
        (!self.is_secret(text)).then(moved)
    }

    fn clean_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.clean(text).unwrap_or(WITHHELD.into()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.clean_all(field)),
            _ => {}
        }
    }
}

impl Node {
    pub(super) fn export(&self, id: RunId, folder: &Path) -> Result<Bundled> {
        let (run, state, store) = (self.find_run(id)?, self.state()?, Store::open(&self.folder, u64::MAX)?);
        let outcome = run.outcome().ok_or_else(|| usage(format!("{id} has not ended"), "export it when it has"))?;
        let (now, conditions) = (self.settings_to_show(&state)?.0, pinned::<Conditions>(&store, run.conditions)?);
        // What was hidden or secret then, or is now, stays here.
        let mut settings = now.clone();
        if let Some(then) =
            conditions.as_ref().map(|it| serde_json::from_value::<Settings>(it.surroundings["settings"].clone()))
        {
            let then = then.map_err(Fault::internal)?;
            settings.scope.hidden.splice(..0, then.scope.hidden);
            settings.sandbox.env.extend(then.sandbox.env);
            settings.sandbox.carry.extend(then.sandbox.carry);
            settings.sandbox.read.extend(then.sandbox.read);
        }
        let parent = self.visible(&run.parent, &settings)?;
        let (scrubber, is_discreet) =
            (self.scrubber(&settings, &parent)?, settings.exposes_secrets(parent.listing.files.keys()));

        let (mut artifacts, mut withheld) = (files(&run, &store, &parent, &scrubber)?, Vec::new());
        let (attempt, gates) =
            (run.attempt.clone().unwrap_or_default(), run.findings.clone().unwrap_or_default().gates);
        let logs = (1..).zip(&gates).map(|(number, gate)| (format!("gate-{number}.log"), gate.log));
        for (name, digest) in
            [("prompt.txt".into(), attempt.prompt), ("events.log".into(), attempt.log)].into_iter().chain(logs)
        {
            match (digest, store.text(digest)?.map(|text| scrubber.clean(&text))) {
                (None, _) => {}
                (_, None) => withheld.push(format!("{name}: it is no longer kept")),
                _ if is_discreet => {
                    withheld.push(format!("{name}: the sandbox could read secrets, which it may disguise"))
                }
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
            // An unnamed gate goes by its command.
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
            goal: intent(goal, conditions.as_ref()),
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
        scrubber.clean_all(&mut predicate);
        Bundle::write(
            folder,
            serde_json::from_value(predicate).map_err(Fault::internal)?,
            &artifacts,
            &signing_key(&self.folder)?,
        )?;
        Ok(self.describe(Bundle::open(folder)?, folder, &now))
    }

    fn scrubber(&self, settings: &Settings, parent: &Visible) -> Result<Scrubber> {
        let keys = settings.executor.iter().flatten().filter_map(|executor| executor.credential_env.as_ref());
        let values = settings.sandbox.env.iter().chain(keys).filter_map(|name| env::var(name).ok());
        let secrets = values.chain(parent.secret_values()?).filter(|value| value.len() >= SHORTEST_SECRET).collect();
        let places = [
            (Some(self.repository.common.clone()), "$GIT"),
            (Some(self.repository.root.clone()), "$REPOSITORY"),
            (env::home_dir(), "$HOME"),
        ];
        let mut places: Vec<_> = places
            .into_iter()
            .filter_map(|(path, name)| Some((path?.to_str()?.trim_end_matches('/').to_owned(), name)))
            .collect();
        places.retain(|(place, _)| !place.is_empty());
        places.sort_by_key(|(place, _)| std::cmp::Reverse(place.len()));
        Ok(Scrubber { secrets, places })
    }
}

/// The candidate cannot be rewritten, so one that holds anything private is not exported at all.
fn files(run: &Run, store: &Store, parent: &Visible, scrubber: &Scrubber) -> Result<BTreeMap<String, Vec<u8>>> {
    let (id, Some(candidate)) = (run.id, run.candidate()) else { return Ok(BTreeMap::new()) };
    let gone = || {
        Fault::new(
            Code::NotFound,
            format!("the files of {id} are no longer kept"),
            "only what a change rests on is kept for good",
        )
    };
    let edits: Edits = pinned(store, Some(candidate.digest))?.ok_or_else(gone)?;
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

fn intent(goal: GoalSpec, conditions: Option<&Conditions>) -> Intent {
    let own = conditions
        .map_or(goal.gates, |it| it.gates.iter().filter(|(_, own)| *own).map(|(gate, _)| gate.clone()).collect());
    Intent {
        text: goal.text,
        gates: own.into_iter().filter(|gate: &Gate| !gate.hidden).collect(),
        metric: goal.metric.as_ref().map(|metric| metric.name.clone()),
        measurement: goal.metric.filter(|metric| metric.score.is_none()),
    }
}

//! Which changes to the sources, gauges, vitals and weights are in order.

use std::collections::BTreeSet;

use crate::model::text::headline;
use crate::model::{Amendment, Code, Event, Fault, Lead, Meaning, Source, SourceId, SourceKind, State};

/// Of sources, of gauges and of vitals.
const MOST: usize = 200;
/// Suggested sources that may wait for a person.
const MOST_LEADS: usize = 5;

pub fn meaning(state: &State, amendment: Amendment) -> Meaning {
    let evidence = &state.evidence;
    let known = |noun: &str, name: &str, is_known: bool| {
        let hint = format!("`ascender {noun} list` shows them");
        is_known
            .then(|| name.to_owned())
            .ok_or_else(|| Fault::new(Code::NotFound, format!("there is no {noun} `{name}`"), hint))
    };
    let source = |id: &SourceId| known("source", &id.0, evidence.feeds.contains_key(id));
    let gauge = |name: &String| known("metric", name, evidence.gauges.contains_key(name));
    let fresh = |noun: &str, name: &str, is_same: Option<bool>, count: usize| match is_same {
        Some(false) => Err(Fault::new(
            Code::Usage,
            format!("there is another {noun} `{name}` already"),
            format!("choose another name, or run `ascender {noun} remove {name}` first"),
        )),
        None if count >= MOST => {
            Err(Fault::new(Code::LimitExceeded, format!("there are {MOST} {noun}s already"), "remove one first"))
        }
        _ => Ok((name.to_owned(), is_same.is_none())),
    };
    let (name, is_news) = match &amendment {
        Amendment::AddSource(new) => {
            fresh("source", &new.id.0, evidence.feeds.get(&new.id).map(|it| it.source == *new), evidence.feeds.len())?
        }
        Amendment::AddGauge(new) => {
            source(&new.source)?;
            fresh("metric", &new.name, evidence.gauges.get(&new.name).map(|it| it == new), evidence.gauges.len())?
        }
        Amendment::AddVital(new) => {
            new.denominator.iter().chain([&new.numerator]).try_for_each(|name| gauge(name).map(drop))?;
            fresh("vital", &new.name, evidence.vitals.get(&new.name).map(|it| it == new), evidence.vitals.len())?
        }
        Amendment::Switch { source: id, .. } | Amendment::RemoveSource(id) => (source(id)?, true),
        Amendment::RemoveGauge(name) => (gauge(name)?, true),
        Amendment::RemoveVital(name) => (known("vital", name, evidence.vitals.contains_key(name))?, true),
        Amendment::Weight(component, 0.0)
            if state.evaluator.weights.iter().all(|(it, weight)| it == component || *weight == 0.0) =>
        {
            return Err(Fault::new(Code::Usage, "that would leave every weight at 0", "raise another first"));
        }
        Amendment::Weight(..) | Amendment::Minimum(_) => (String::new(), true),
    };
    Ok((Vec::from_iter(is_news.then_some(Event::EvidenceAmended { amendment })), Some(name)))
}

/// An executor's leads become sources that are off, public and without a credential. Only a person enables one.
pub fn suggest(state: &State, leads: Vec<Lead>) -> Vec<Event> {
    let sources = || state.evidence.feeds.values().map(|feed| &feed.source);
    let room = MOST_LEADS.saturating_sub(sources().filter(|it| it.suggested.is_some()).count());
    let mut known: BTreeSet<_> = sources().map(|it| it.location.clone()).collect();
    let is_fit = |Lead { location, .. }: &Lead| {
        let is_plain = location.len() <= 300 && location.chars().all(|c| c.is_ascii_graphic() && c != '@');
        is_plain && location.starts_with("https://") && known.insert(location.clone())
    };
    let names =
        (1..).map(|number| SourceId(format!("suggested-{number}"))).filter(|id| !state.evidence.feeds.contains_key(id));
    let add = |(Lead { location, why }, id): (Lead, _)| {
        let kind = if location.starts_with("https://github.com/") {
            SourceKind::GithubRepository
        } else {
            SourceKind::HttpJson
        };
        let suggested = Some(headline(&why, 200));
        let source = Source { id, kind, location, credential_env: None, private: false, enabled: false, suggested };
        Event::EvidenceAmended { amendment: Amendment::AddSource(source) }
    };
    leads
        .into_iter()
        .filter(is_fit)
        .zip(names)
        .take(room.min(MOST.saturating_sub(sources().count())))
        .map(add)
        .collect()
}

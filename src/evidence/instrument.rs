//! The file in which an experiment's instrument reports.

use ascender_actors::model::text::{headline, printable};
use ascender_actors::model::{GoalId, Prior, Sample, Time, Wager, Window};
use serde_json::Value;

use super::json::{as_number, field, instant};

/// Sums of counts must stay exact.
const LARGEST_COUNT: f64 = 1e12;

pub fn baseline(document: &Value) -> Result<Prior, String> {
    let baseline = required(document, "baseline", "an object", |value| value.is_object().then_some(value))?;
    let read = || Ok(Prior { id: text(baseline, "id")?, at: time(baseline, "at")?, sample: sample(baseline, "")? });
    read().map_err(|why: String| format!("in the baseline, {why}"))
}

/// Those of this goal and its experiment. A window may name the goal or one of its changes.
pub fn windows(document: &Value, goal: GoalId, wager: &Wager) -> Result<Vec<Window>, String> {
    let all = optional(document, "observations", "a list", Value::as_array)?;
    let (mut ours, mut others) = (Vec::new(), Vec::new());
    for (number, entry) in (1..).zip(all.into_iter().flatten()) {
        let mut read = || {
            if text(entry, "experiment_id")? != wager.contract.experiment_id {
                return Ok(());
            }
            let about = text(entry, if field(entry, "operation_id")?.is_some() { "operation_id" } else { "goal" })?
                .to_lowercase();
            match about == goal.to_string() || wager.changes.keys().any(|change| change.to_string() == about) {
                true => ours.push(window(entry, wager)?),
                false => others.push(text(entry, "id")?),
            }
            Ok(())
        };
        read().map_err(|why: String| format!("in observation {number}, {why}"))?;
    }
    match ours.iter().find(|window| others.contains(&window.id)) {
        Some(shared) => Err(format!("the window `{}` is claimed for another goal as well", shared.id)),
        None => Ok(ours),
    }
}

fn window(entry: &Value, wager: &Wager) -> Result<Window, String> {
    if field(entry, "contested")?.is_some_and(|said| *said != false) {
        return Err("the instrument says that it is contested".into());
    }
    let reported = field(entry, "guardrails")?.unwrap_or(&Value::Null);
    let guardrail = |name: &String| {
        Some(optional(reported, name, "a number", as_number).transpose()?.map(|value| (name.clone(), value)))
    };
    Ok(Window {
        id: text(entry, "id")?,
        start: time(entry, "window_start")?,
        end: time(entry, "at")?,
        treated: sample(entry, "")?,
        control: sample(entry, "control_")?,
        cost: optional(entry, "cost", "a number of USD, 0 or more", |value| {
            as_number(value).filter(|usd| *usd >= 0.0)
        })?,
        guardrails: wager.contract.guardrails.keys().filter_map(guardrail).collect::<Result<_, _>>()?,
    })
}

fn sample(entry: &Value, group: &str) -> Result<Sample, String> {
    let whole = |value: &Value| {
        as_number(value).filter(|it| it.fract() == 0.0 && (0.0..LARGEST_COUNT).contains(it)).map(|it| it as u64)
    };
    let trials =
        required(entry, &format!("{group}trials"), "a whole number above 0", |it| whole(it).filter(|it| *it > 0))?;
    let successes = required(entry, &format!("{group}successes"), "a whole number, up to the trials", |it| {
        whole(it).filter(|it| *it <= trials)
    })?;
    Ok(Sample { successes, trials })
}

fn text(entry: &Value, name: &str) -> Result<String, String> {
    let read = |value: &Value| {
        value.as_str().map(|text| text.trim().to_owned()).or_else(|| value.as_u64().map(|it| it.to_string()))
    };
    required(entry, name, "one line of up to 200 characters", |value| {
        read(value).filter(|it| printable(&headline(it, 200)) == *it)
    })
}

fn time(entry: &Value, name: &str) -> Result<Time, String> {
    required(entry, name, "a time such as 2027-03-01T09:00Z", |value| instant(value.as_str()?.trim()))
}

fn optional<'a, T>(
    entry: &'a Value,
    name: &str,
    kind: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<Option<T>, String> {
    field(entry, name)?.map(|value| read(value).ok_or_else(|| format!("`{name}` must be {kind}"))).transpose()
}

fn required<'a, T>(
    entry: &'a Value,
    name: &str,
    kind: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<T, String> {
    optional(entry, name, kind, read)?.ok_or_else(|| format!("`{name}` is missing"))
}

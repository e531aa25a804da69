//! Says where a value departs from a schema. Of a union, it follows the branch that was most likely meant.

use std::fmt::Write;

use ascender_actors::model::text::headline;
use ascender_actors::model::{Fault, Result};
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::paths::{Location, LocationSegment};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use crate::node::reply::Problem;

/// Values in a document. The validator holds every error at once, so in a larger one it stops at the first.
const EXPLAINED_IN_FULL: usize = 10_000;

pub struct Checker(Validator);

/// How a branch of a union fails, from the most likely to have been meant to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Misfit {
    Within,
    OtherKeys,
    OtherTag,
    OtherValue,
    OtherType,
}

impl Checker {
    pub fn new(schema: &Value) -> Result<Self> {
        jsonschema::options().should_validate_formats(true).build(schema).map(Self).map_err(Fault::internal)
    }

    pub fn problems(&self, value: &Value, most: usize) -> Vec<Problem> {
        let errors = match size(value) > EXPLAINED_IN_FULL {
            true => Vec::from_iter(self.0.validate(value).err()),
            false => self.0.iter_errors(value).collect(),
        };
        errors.iter().flat_map(explain).take(most).collect()
    }
}

fn size(value: &Value) -> usize {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    1 + fields.chain(value.as_array().into_iter().flatten()).map(size).sum::<usize>()
}

fn explain(error: &ValidationError) -> Vec<Problem> {
    let at = error.instance_path();
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => explain_union(at, context),
        Kind::Required { property } => vec![problem(&at.join(property.as_str().unwrap_or_default()), "is missing")],
        Kind::AdditionalProperties { unexpected } => {
            unexpected.iter().map(|key| problem(&at.join(key), "is not a known key")).collect()
        }
        Kind::FalseSchema => vec![problem(at, "is not allowed here")],
        Kind::Constant { .. } | Kind::Enum { .. } => vec![not_one_of(error, choices(error))],
        _ => vec![problem(at, error.masked_with(brief(error.instance())).to_string())],
    }
}

fn explain_union(at: &Location, branches: &[Vec<ValidationError>]) -> Vec<Problem> {
    let worst = |branch: &[ValidationError]| branch.iter().map(|error| misfit(at, error)).max();
    let is_missing =
        |error: &&ValidationError| matches!(error.kind(), Kind::Required { .. }) && error.instance_path() == at;
    let best =
        branches.iter().min_by_key(|branch| (worst(branch), branch.iter().filter(is_missing).count(), branch.len()));
    let Some(best) = best else { return vec![problem(at, "is not allowed here")] };
    // No branch has this tag or this value, so what else one of them wants is beside the point.
    let is_unknown = |error: &&ValidationError| matches!(misfit(at, error), Misfit::OtherTag | Misfit::OtherValue);
    match best.iter().find(is_unknown) {
        Some(unknown) => {
            let rivals = branches.iter().flatten().filter(|other| other.instance_path() == unknown.instance_path());
            vec![not_one_of(unknown, rivals.flat_map(choices).collect())]
        }
        None => best.iter().flat_map(explain).collect(),
    }
}

fn misfit(union: &Location, error: &ValidationError) -> Misfit {
    match (error.instance_path().iter().count().saturating_sub(union.iter().count()), error.kind()) {
        (0, Kind::Type { .. }) => Misfit::OtherType,
        (0, Kind::Constant { .. } | Kind::Enum { .. }) => Misfit::OtherValue,
        (1, Kind::Constant { .. }) => Misfit::OtherTag,
        (0, Kind::AdditionalProperties { .. }) | (1, Kind::FalseSchema) => Misfit::OtherKeys,
        _ => Misfit::Within,
    }
}

fn choices(error: &ValidationError) -> Vec<String> {
    match error.kind() {
        Kind::Constant { expected_value } => vec![expected_value.to_string()],
        Kind::Enum { options } => options.as_array().into_iter().flatten().map(Value::to_string).collect(),
        _ => Vec::new(),
    }
}

fn not_one_of(error: &ValidationError, choices: Vec<String>) -> Problem {
    problem(error.instance_path(), format!("{} is not {}", brief(error.instance()), choices.join(" or ")))
}

fn brief(value: &Value) -> String {
    match value {
        Value::Object(_) => "an object".into(),
        Value::Array(_) => "an array".into(),
        plain => headline(&plain.to_string(), 60),
    }
}

fn problem(at: &Location, message: impl AsRef<str>) -> Problem {
    let is_plain = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut path = String::from("$");
    for segment in at {
        _ = match segment {
            LocationSegment::Index(index) => write!(path, "[{index}]"),
            LocationSegment::Property(key) if is_plain(&key) => write!(path, ".{}", headline(&key, 100)),
            LocationSegment::Property(key) => write!(path, "[{}]", brief(&key.into())),
        };
    }
    Problem { line: None, path, message: headline(message.as_ref(), 300) }
}

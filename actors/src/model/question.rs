//! The stages at which an executor answers and changes nothing, and the only shapes that its answer may have.

use std::fmt;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::text::headline;
use super::{
    Attempt, Choice, Decision, Digest, Event, ExecutorId, Fault, GoalId, Hypothesis, Placement, RunId, RunRole, Token,
    Tree, VariantId, Verdict,
};

const LARGEST_ANSWER: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Discovery,
    Planning,
    Mutation,
    Evaluation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub purpose: Purpose,
    pub stage: Stage,
    pub text: String,
    /// Artifacts to quote after it, each with its heading.
    pub exhibits: Vec<(String, Digest)>,
    /// Of a leased run.
    pub placement: Option<Placement>,
    /// What the executor may read.
    pub tree: Tree,
    /// The executor that has it, or that answered it.
    pub executor: Option<ExecutorId>,
    pub answer: Option<Result<Advice, Fault>>,
}

/// Who is waiting for the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Person,
    Discovery,
    Plan(GoalId),
    Critique(GoalId),
    Judge(GoalId, RunId),
    Review(GoalId, RunId, RunRole),
    Approaches(GoalId),
    Ranking(GoalId),
    Ballot(VariantId),
    /// On a broker, its owner. The one exhibit is the whole prompt.
    Lease(Token),
}

/// The shape of an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Suggestions,
    Plan,
    Approaches,
    Judgement,
    Challenge,
    Preference,
    Ballot,
}

impl Question {
    pub fn new(purpose: Purpose, stage: Stage, text: String, tree: Tree) -> Self {
        Self { purpose, stage, text, exhibits: Vec::new(), placement: None, tree, executor: None, answer: None }
    }

    pub fn ask(purpose: Purpose, stage: Stage, text: String, tree: Tree) -> Event {
        Event::QuestionAsked { question: Box::new(Self::new(purpose, stage, text, tree)) }
    }

    /// Mutation answers with files.
    pub fn form(&self) -> Option<Form> {
        Some(match (self.purpose, self.stage) {
            (Purpose::Approaches(_), _) => Form::Approaches,
            (Purpose::Review(.., RunRole::Adversary), _) => Form::Challenge,
            (Purpose::Ranking(_), _) => Form::Preference,
            (Purpose::Ballot(_), _) => Form::Ballot,
            (_, Stage::Discovery) => Form::Suggestions,
            (_, Stage::Planning) => Form::Plan,
            (_, Stage::Evaluation) => Form::Judgement,
            (_, Stage::Mutation) => return None,
        })
    }
}

/// An executor's opinion. It is checked for its shape, and is no evidence of anything.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Advice {
    Discovery(Suggestions),
    Planning(Plan),
    Evaluation(Judgement),
    Challenge(Challenge),
    Approaches(Approaches),
    Preference(Preference),
    Ballot(Ballot),
    Mutation(Box<Made>),
}

/// What came of a leased run, until the owner has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Made {
    pub attempt: Attempt,
    pub trouble: Option<Verdict>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suggestions {
    /// Best first. Empty if nothing is worth doing.
    pub goals: Vec<Suggestion>,
    #[serde(default)]
    pub hypotheses: Vec<Hypothesis>,
    /// Empty unless the request asks for them.
    #[serde(default)]
    pub sources: Vec<Lead>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lead {
    /// The https address of a GitHub repository, or of public JSON.
    pub location: String,
    /// What it would show.
    pub why: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suggestion {
    /// One piece of work.
    pub text: String,
    /// What in the repository shows that it is worth doing.
    pub evidence: String,
    /// A shell command that fails now and will pass once the work is done, or empty.
    #[serde(default)]
    pub gate: String,
    /// From 0 to 1, like the next two.
    #[serde(default)]
    pub value: f64,
    #[serde(default)]
    pub risk: f64,
    #[serde(default)]
    pub confidence: f64,
    /// Any of these that the work would involve.
    #[serde(default)]
    pub needs: Vec<Decision>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// In order, each small enough to make and check alone.
    pub steps: Vec<PlanStep>,
    /// A self-contained shell script that fails now, and will exit 0 once the goal is met however that is done. It has no network. Empty if no command could tell.
    #[serde(default)]
    pub gate: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanStep {
    pub text: String,
    /// Paths of files that this step settles, and that later steps must leave alone.
    #[serde(default)]
    pub interfaces: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Judgement {
    pub verdict: Opinion,
    /// The reasons, briefly.
    pub summary: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Challenge {
    /// A self-contained shell script that runs the product and exits non-zero because of the flaw, and would exit 0 without it. It has no network. Empty if you found no flaw.
    pub counterexample: String,
    /// What it shows, briefly.
    pub summary: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Opinion {
    Pass,
    Fail,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approaches {
    /// One for each attempt, most promising first: what to change, and why that should help. No two alike.
    pub approaches: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Preference {
    /// The candidates' numbers, best first.
    pub ranking: Vec<u32>,
    /// The reasons, briefly.
    pub summary: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ballot {
    pub votes: Vec<Vote>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vote {
    /// Its number.
    pub proposal: u32,
    pub choice: Choice,
    #[serde(default)]
    pub reason: String,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Discovery, Self::Planning, Self::Mutation, Self::Evaluation];
}

impl Form {
    pub fn schema(self) -> Value {
        let settings = SchemaSettings::default().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        // Providers that enforce a schema want every field required, and know no defaults.
        let strict = RecursiveTransform(|schema: &mut Schema| {
            ["default", "format"].iter().for_each(|key| _ = schema.remove(*key));
            if let Some(fields) =
                schema.get("properties").and_then(Value::as_object).map(|all| all.keys().cloned().collect())
            {
                schema.insert("required".into(), fields);
            }
        });
        let generator = settings.with_transform(strict).into_generator();
        let schema = match self {
            Self::Suggestions => generator.into_root_schema_for::<Suggestions>(),
            Self::Plan => generator.into_root_schema_for::<Plan>(),
            Self::Approaches => generator.into_root_schema_for::<Approaches>(),
            Self::Judgement => generator.into_root_schema_for::<Judgement>(),
            Self::Challenge => generator.into_root_schema_for::<Challenge>(),
            Self::Preference => generator.into_root_schema_for::<Preference>(),
            Self::Ballot => generator.into_root_schema_for::<Ballot>(),
        };
        schema.to_value()
    }

    /// Whatever an executor promised about its output, it is checked here.
    pub fn read(self, answer: &str) -> Result<Advice, String> {
        match self {
            _ if answer.len() > LARGEST_ANSWER => Err("it is longer than 64 KiB".into()),
            Self::Suggestions => last_object(answer).map(Advice::Discovery),
            Self::Plan => last_object(answer).map(Advice::Planning),
            Self::Approaches => last_object(answer).map(Advice::Approaches),
            Self::Judgement => last_object(answer).map(Advice::Evaluation),
            Self::Challenge => last_object(answer).map(Advice::Challenge),
            Self::Preference => last_object(answer).map(Advice::Preference),
            Self::Ballot => last_object(answer).map(Advice::Ballot),
        }
    }
}

/// Models put prose, fences and drafts round their JSON, so the last whole object is the answer.
fn last_object<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let (mut rest, mut last) = (text, None);
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let parsed = values.next().and_then(Result::ok);
        rest = &rest[start + if parsed.is_some() { values.byte_offset() } else { 1 }..];
        last = parsed.or(last);
    }
    let object = last.ok_or_else(|| format!("it holds no JSON object: {:?}", headline(text, 80)))?;
    serde_json::from_value(object).map_err(|why| headline(&why.to_string(), 200))
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_must_have_exactly_its_stages_shape() {
        let read = |text| Form::Judgement.read(text);
        let passed = Ok(Advice::Evaluation(Judgement { verdict: Opinion::Pass, summary: "{fine}".into() }));
        assert_eq!(
            read("Not {this} or {\"a\":1}.\n```json\n{\"verdict\":\"pass\",\"summary\":\"{fine}\"}\n```"),
            passed
        );
        for (text, complaint) in [
            ("not json", "no JSON object"),
            (r#"{"verdict":"maybe","summary":""}"#, "unknown variant `maybe`"),
            (r#"{"verdict":"pass"}"#, "missing field `summary`"),
            (r#"{"verdict":"pass","summary":"","accept":true}"#, "unknown field `accept`"),
        ] {
            assert!(read(text).unwrap_err().contains(complaint), "{text}");
        }
    }
}
